"""Moved to `ranks`."""

from causalcli.methods.latent.ranks import polychoric as polychoric
from causalcli.methods.latent.ranks import scored as scored
