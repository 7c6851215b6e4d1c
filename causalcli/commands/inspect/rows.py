"""Moved to `checks`."""

from causalcli.commands.inspect.checks import as_series

__all__ = ["as_series"]
