"""Small tables of categories for tests."""

import numpy as np

from causalcli.stats.counts import Counts
from causalcli.table import Column, Table


def table_of(*columns):
    return Table.of(np.column_stack(columns).astype(float), [Column(f"x{k}", "category") for k in range(len(columns))])


def counts_of(*columns):
    return Counts.of(table_of(*columns))


def noisy_copy(rng, codes, levels, faithful=0.7):
    return np.where(rng.uniform(size=len(codes)) < faithful, codes, rng.integers(0, levels, len(codes)))
