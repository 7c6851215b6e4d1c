"""The mixed graph and the rules that act on it. No data enters here."""
