"""Background knowledge, by position instead of by name."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from causalcli.arrays import Mask


@dataclass(frozen=True)
class Constraints:
    """Each mask is (p, p), indexed [cause, effect]."""

    forbidden: Mask
    """No direct effect. It includes `not_ancestor`."""
    required: Mask
    not_ancestor: Mask
    """No effect at all, direct or through others, as from a later tier to an earlier one."""

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(*np.zeros((3, size, size), dtype=bool))
