"""Which products of residuals are matched, as tables of indices."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import factorial, prod

import numpy as np

from causalcli.arrays import Floats, Indices

_MOST_PRODUCTS = 1100
_ALL_MIXED_UP_TO = 3
"""With more series, a product across two steps has exactly one factor from the later step."""


@dataclass(frozen=True, eq=False)
class Products:
    """q products of up to four of `width` variables, by rising order. The index `width` stands for a constant 1."""

    width: int
    orders: Indices
    """(q,)."""
    factors: Indices
    """(q, 4)."""
    stems: Indices
    """(b, 3): every product that is left when one factor is taken out."""
    without: Indices
    """(q, 4): the stem that is left without each factor."""
    polynomials: Indices
    """(q, 4): degree * width + variable, for each variable in a product."""
    variances: Floats
    """(q,): of the Hermite products, were the variables Gaussian."""

    def hermite(self, values: Floats) -> Floats:
        """Shapes: (width, n) -> (q, n). For white variables, the means of these are their joint cumulants."""
        squares = values**2
        table = np.concatenate([values**0, values, squares - 1, values * (squares - 3), squares * (squares - 6) + 3])
        products: Floats = table[self.polynomials[:, 0]]
        for column in self.polynomials.T[1:]:
            products *= table[column]
        return products


@cache
def products_of(series: int, across_steps: bool, highest: int) -> Products:
    """The variables are the residuals of one step, and then those of the step before if `across_steps`."""
    width = series * (1 + across_steps)
    chosen = [p for n in range(1, highest + 1) for p in combinations_with_replacement(range(series), n)]
    for order in range(2, highest + 1) if across_steps else ():
        most_late = order - 1 if series <= _ALL_MIXED_UP_TO else 1
        mixed = combinations_with_replacement(range(width), order)
        added = [p for p in mixed if 1 <= sum(k < series for k in p) <= most_late]
        if len(chosen) + len(added) <= _MOST_PRODUCTS:
            chosen += added
    chosen.sort(key=len)
    left = [[p[:k] + p[k + 1 :] for k in range(len(p))] for p in chosen]
    stems = {stem: k for k, stem in enumerate(sorted({stem for row in left for stem in row}))}
    return Products(
        width,
        np.array([len(p) for p in chosen]),
        _table([list(p) for p in chosen], 4, width),
        _table([list(stem) for stem in stems], 3, width),
        _table([[stems[stem] for stem in row] for row in left], 4, 0),
        _table([[p.count(k) * width + k for k in sorted(set(p))] for p in chosen], 4, 0),
        np.array([prod(factorial(p.count(k)) for k in set(p)) for p in chosen], dtype=np.float64),
    )


def _table(rows: list[list[int]], length: int, filler: int) -> Indices:
    return np.array([row + [filler] * (length - len(row)) for row in rows], dtype=np.intp)
