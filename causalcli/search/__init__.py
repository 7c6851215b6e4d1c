"""Searches over graphs. They see a test or a score, never data."""
