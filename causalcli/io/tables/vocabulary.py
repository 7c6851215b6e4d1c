"""Numbers for the different texts in a column."""

import numpy as np
import polars as pl

from causalcli.arrays import Floats
from causalcli.table import looked_up


class Vocabulary:
    """Numbers each text once, however many chunks it appears in."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def words(self) -> list[str]:
        return list(self._numbers)

    def encode(self, text: pl.Series, distinct: pl.Series | None = None) -> Floats:
        """`distinct` spares a caller that already has the different values of `text` a second search."""
        distinct = text.unique().drop_nulls() if distinct is None else distinct
        numbers = [self._numbers.setdefault(word, len(self._numbers)) for word in distinct.to_list()]
        return looked_up(np.array(numbers, dtype=float), text.cast(pl.Enum(distinct)).to_physical().to_numpy())
