"""Moved to causalcli.io.side_files."""

from causalcli.io.side_files import read_knowledge as read_knowledge
