"""The errors that users are meant to read."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the fix; the command exits with status 2."""


def listed(names: Iterable[str], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
