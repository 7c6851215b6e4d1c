"""A first guess at the causal order, from the inverse of a correlation matrix."""

import numpy as np

from causalcli.arrays import Floats, Indices

CLEAR_Z_SQUARED = 12
WIDEST_BLANKET = 40


def sinks_last(correlation: Floats, rows: float) -> list[int]:
    """Peel off, last first, the variable without which the rest is sparsest.

    Leaving out a variable with no effects unlinks its parents in the inverse; leaving out any other links its
    neighbours.
    """
    size = len(correlation)
    ridge = max(1e-3, min(size / rows, 2.0) - 0.5)  # more columns than rows leave no inverse
    precision = np.asarray(np.linalg.inv(correlation + ridge * np.eye(size)), float)
    clear = CLEAR_Z_SQUARED / max(rows - size, rows / 2)
    remaining = np.ones(size, dtype=bool)

    def blanket(node: int) -> Indices:
        strength = remaining * precision[node] ** 2 / precision.diagonal()
        strength[node] = 0
        linked = (strength > clear * precision[node, node]).nonzero()[0]
        return linked if len(linked) <= WIDEST_BLANKET else np.argsort(-strength)[:WIDEST_BLANKET]

    def links(block: Floats) -> float:
        diagonal = block.diagonal()
        return float(np.minimum(block**2 / (clear * diagonal * diagonal[:, None]), 1).sum())

    def links_gained(node: int) -> float:
        around = blanket(node)
        if len(around) < 2:
            return 0.0
        block, row = precision[around[:, None], around], precision[node, around]
        return round(links(block - row[:, None] * (row / precision[node, node])) - links(block), 3)

    gained = np.array([links_gained(node) for node in range(size)])
    peeled = []
    for _ in range(size):
        node = int(gained.argmin())
        around = blanket(node)
        peeled.append(node)
        remaining[node], gained[node] = False, np.inf
        # The Schur complement, but for the entries among strangers to the node, which hardly move.
        precision[around] -= precision[node, around, None] * (precision[node] / precision[node, node])
        precision[around, around] = np.maximum(precision[around, around], 1 / (1 + ridge))
        precision[:, around] = precision[around].T
        gained[around] = [links_gained(other) for other in around]
    return peeled[::-1]
