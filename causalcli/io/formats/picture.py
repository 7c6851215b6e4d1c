"""Moved to causalcli.io.formats.dot."""

from causalcli.io.formats.dot import write_pdf as write_pdf
from causalcli.io.formats.dot import write_png as write_png
from causalcli.io.formats.dot import write_svg as write_svg
