from dataclasses import replace

import numpy as np
import pytest

from causalcli.graph.equivalence import unshielded_triples
from causalcli.methods.changing.design import Segments
from causalcli.methods.changing.regression import ContextRows
from causalcli.methods.changing.search import ScoreTests, lagged_mechanisms, triples_of
from causalcli.prepare.context import Context, features_of, linear_lagged_rows
from causalcli.stats.time.series import Series
from causalcli.table import Column

SITES = np.repeat(np.arange(4.0), 200)


def rows_of(*columns):
    everywhere = np.ones(len(columns), dtype=bool)
    features = features_of(np.column_stack(columns), [Column(str(k)) for k in range(len(columns))])
    return ContextRows(*features, SITES, Segments.of_domains(SITES), everywhere, everywhere)


@pytest.mark.parametrize("spread", [1 + 0 * SITES, 1 + SITES])
def test_a_score_statistic_is_near_that_of_a_fit(spread):
    parent, other, noise = np.random.default_rng(0).normal(size=(3, len(SITES)))
    rows = rows_of(parent, parent + other, parent + 0.3 * other + spread * noise)
    exact = rows.fit(2, [0, 1]).cause_tests[1].statistic
    assert ScoreTests(rows).statistics(2, [0])[1] == pytest.approx(exact, rel=0.1)


def test_triples_around_a_hub_need_no_fit_each_and_a_curved_one_is_still_decided():
    hub, other, *noises = np.random.default_rng(1).normal(size=(12, len(SITES)))
    rows = rows_of(hub, other, hub**2 + other + noises[0], *(hub + noise for noise in noises[1:]))
    dag = np.zeros((13, 13), dtype=bool)
    dag[0, 2:12] = dag[1, 2] = True
    triples = triples_of(dag, rows)
    at_hub = triples.nodes[:, 1] == 0
    assert triples.collider.tolist() == (~at_hub).tolist()
    assert triples.non_collider.tolist() == at_hub.tolist()
    assert len(rows._fits) < len(unshielded_triples(dag | dag.T))


@pytest.mark.parametrize("forbidden", [False, True])
def test_a_lag_whose_slope_changes_sign_is_found_unless_forbidden(forbidden):
    values = np.random.default_rng(2).normal(size=(len(SITES), 3))
    values[1:, 2] += 0.5 * (-1) ** SITES[1:] * values[:-1, 0]
    rows = linear_lagged_rows(replace(Series.of(values), context=SITES), Context(Column("site"), True), 1)
    *steady, (causes, fit) = lagged_mechanisms(rows, [[3], [4], [5]], np.full((3, 3), forbidden))
    assert not any(each.changes for _, each in steady)
    assert (causes, list(fit.changes)) == (([5], []) if forbidden else ([3, 5], [0]))
