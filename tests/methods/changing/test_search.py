from dataclasses import replace

import numpy as np
import pytest

from causalcli.methods.changing.design import Segments
from causalcli.methods.changing.regression import ContextRows
from causalcli.methods.changing.search import ChangingScore, lagged_mechanisms
from causalcli.prepare.context import Context, features_of, linear_lagged_rows
from causalcli.stats.time.series import Series
from causalcli.table import Column

SITES = np.repeat(np.arange(4.0), 200)


def rows_of(*columns):
    everywhere = np.ones(len(columns), dtype=bool)
    features = features_of(np.column_stack(columns), [Column(str(k)) for k in range(len(columns))])
    return ContextRows(*features, SITES, Segments.of_domains(SITES), everywhere, everywhere)


@pytest.mark.parametrize("link", ["line", "curve", "slope that changes sign"])
def test_a_further_parent_is_proposed_and_a_stranger_is_not(link):
    parent, other, stranger, noise = np.random.default_rng(0).normal(size=(4, len(SITES)))
    effect = {"line": other, "curve": other**2}.get(link, (-1) ** SITES * other)
    rows = rows_of(parent, other, stranger, parent + 0.4 * effect + noise)
    assert ChangingScore(rows).proposals(3, [0]) == [1]


@pytest.mark.parametrize("forbidden", [False, True])
def test_a_lag_whose_slope_changes_sign_is_found_unless_forbidden(forbidden):
    values = np.random.default_rng(2).normal(size=(len(SITES), 3))
    values[1:, 2] += 0.5 * (-1) ** SITES[1:] * values[:-1, 0]
    rows = linear_lagged_rows(replace(Series.of(values), context=SITES), Context(Column("site"), True), 1)
    *steady, (causes, fit) = lagged_mechanisms(rows, [[3], [4], [5]], np.full((3, 3), forbidden))
    assert not any(each.changes for _, each in steady)
    assert (causes, list(fit.changes)) == (([5], []) if forbidden else ([3, 5], [0]))
