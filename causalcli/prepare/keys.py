"""Moved to `time_grid`."""

from causalcli.prepare.time_grid import Key as Key
