"""Moved to causalcli.io.formats.dot."""

from causalcli.io.formats.dot import unrolled as unrolled
