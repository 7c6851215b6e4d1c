"""Repeats any pipeline. What its callers need before any run is here, where it loads no numpy."""

from collections.abc import Mapping, Sequence
from typing import Any

from causalcli.errors import InputError
from causalcli.results import Result

GROUPS_STAGE, RESAMPLES_STAGE = OUTER_STAGES = "Groups", "Half-samples"
"""The stages of progress that enclose those of each run."""

MOST_EXPLAINED = 8


class GroupError(InputError):
    """Some groups were refused. `results` holds those of the others, and `refused` the reason for each group."""

    def __init__(self, column: str, results: Sequence[Result], refused: Mapping[Any, str]) -> None:
        super().__init__(column, results, refused)
        self.column, self.results, self.refused = column, list(results), dict(refused)

    def __str__(self) -> str:
        reasons = set(self.refused.values())
        if not self.results and len(reasons) == 1:
            return f"No group of {self.column!r} could be used. {reasons.pop()}"
        lines = [f"{len(self.refused)} of {len(self.refused) + len(self.results)} groups could not be used."]
        lines += [f"  {self.column} = {value!r}: {reason}" for value, reason in self.refused.items()]
        if len(self.refused) > MOST_EXPLAINED:
            lines[MOST_EXPLAINED + 1 :] = [f"  Also {', '.join(map(repr, list(self.refused)[MOST_EXPLAINED:]))}."]
        return "\n".join(lines)
