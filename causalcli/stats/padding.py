"""Sets of different sizes in one array."""

from collections.abc import Collection, Sequence

import numpy as np

from causalcli.arrays import Indices

PAD = -1
"""Fills the rows of an array that holds sets of different sizes."""


def padded(sets: Sequence[Collection[int]]) -> Indices:
    """Sets of any sizes as the rows of one array."""
    sizes = np.array([len(members) for members in sets], dtype=np.intp)
    table = np.full((len(sets), sizes.max(initial=0)), PAD)
    table[np.arange(table.shape[1]) < sizes[:, None]] = [member for members in sets for member in members]
    return table
