"""Moved to causalcli.io.tables."""

from causalcli.io.tables import ReadOptions as ReadOptions
