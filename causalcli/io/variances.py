"""Moved to causalcli.io.side_files."""

from causalcli.io.side_files import read_variances as read_variances
