from functools import partial
from itertools import combinations

import numpy as np
import pytest

from causalcli.search.stepwise import select_parents, stepwise, weakest
from causalcli.stats.basis import Layout
from causalcli.stats.gram import gram_of
from causalcli.stats.scores import GaussianScore

CAUSES = range(6)


def family_of_last(seed):
    """The last of seven columns depends on 0, 2 and 3. Column 5 is a proxy for 0 and 2, and so is chosen first."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(2000, 7))
    values[:, 5] = values[:, 0] + values[:, 2] + 0.5 * values[:, 5]
    values[:, 6] += values[:, 0] + values[:, 2] + 0.4 * values[:, 3]
    return partial(GaussianScore(gram_of(lambda: [values], Layout.straight([1] * 7))).family, 6)


@pytest.mark.parametrize("seed", range(5))
def test_the_selection_is_the_best_of_all_subsets(seed):
    family = family_of_last(seed)
    subsets = [list(subset) for size in range(7) for subset in combinations(CAUSES, size)]
    assert family([]).additions[0] == 5
    assert select_parents(family, CAUSES) == min(subsets, key=lambda subset: family(subset).cost) == [0, 2, 3]


def test_required_parents_stay_and_others_need_to_be_allowed():
    assert select_parents(family_of_last(0), {0, 2}, required={1}, start=[1, 4]) == [0, 1, 2]


def test_backward_elimination_drops_the_weakest_first():
    worth, fitted = {"a": -1, "b": 2, "c": -3, "d": -5}, []

    def fit(chosen):
        fitted.append("".join(chosen))
        return [worth[term] for term in chosen]

    assert stepwise(fit, "abcd", partial(weakest, required="d")) == (["b", "d"], [2, -5])
    assert fitted == ["abcd", "abd", "bd"]


def test_a_refused_move_gives_way_to_the_next():
    chosen, total = stepwise(
        sum, [], lambda chosen, _: (term for term in (8, 4, 2, 1) if term not in chosen), lambda _, new, __: new <= 5
    )
    assert (chosen, total) == ([4, 1], 5)
