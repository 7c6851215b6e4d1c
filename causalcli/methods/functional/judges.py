"""One judge of an edge's direction for each method."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.judgement import Judgement, arrow
from causalcli.methods.functional.mechanism import fit_mechanisms
from causalcli.stats.entropy import spread_ties

Judge: TypeAlias = Callable[[Floats, Floats, Floats, Floats, np.random.Generator], Judgement]


def judge_auto(a: Floats, b: Floats, a_parents: Floats, b_parents: Floats, rng: np.random.Generator) -> Judgement:
    """Compare location-scale fits both ways round. Shapes: (n,), (n,), (n, j), (n, k)."""
    a, b = (spread_ties(column[:3000], rng) for column in (a, b))
    a, b = a / a.std(), b / b.std()
    given = np.unique(np.c_[a_parents, b_parents][:3000], axis=1)
    forward, backward = (
        fit_mechanisms(given, x)[1].cost + fit_mechanisms(np.c_[x, given], y)[1].cost for x, y in ((a, b), (b, a))
    )
    leaning = (backward - forward) * len(a) ** 0.5
    return Judgement(arrow(leaning) if abs(leaning) > 1 else "both", leaning, "location-scale")


JUDGES: dict[str, Judge] = {"auto": judge_auto}
