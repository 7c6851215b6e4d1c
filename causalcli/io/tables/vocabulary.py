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
        return looked_up(self.numbered(distinct), text.cast(pl.Enum(distinct)).to_physical().to_numpy())

    def numbered(self, text: pl.Series) -> Floats:
        """As `encode`, and quicker where the cells are few or all different."""
        known = self._numbers
        return np.array(
            [np.nan if word is None else known.setdefault(word, len(known)) for word in text.to_list()], float
        )
