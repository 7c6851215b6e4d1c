"""What a graph that was found with a context says of its changes."""

from causalcli.io.formats.reports.changes import graph_lines as lines

__all__ = ["lines"]
