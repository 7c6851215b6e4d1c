"""Moved to causalcli.io.plots."""

from causalcli.io.plots import CHOSEN as CHOSEN
from causalcli.io.plots import FAINT as FAINT
from causalcli.io.plots import INK as INK
from causalcli.io.plots import LONGEST_NAME as LONGEST_NAME
from causalcli.io.plots import REJECTED as REJECTED
from causalcli.io.plots import RULE as RULE
from causalcli.io.plots import UNDECIDED as UNDECIDED
from causalcli.io.plots import dots as dots
from causalcli.io.plots import label as label
