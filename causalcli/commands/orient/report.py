"""What a graph that was found with a context says of its changes."""

from causalcli.commands.changes.report import graph_lines as lines

__all__ = ["lines"]
