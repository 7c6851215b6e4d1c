"""Ordered scales of words, from --levels."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalcli.errors import InputError, listed
from causalcli.io.tables.spellings import folded, tidied
from causalcli.table import Column, Recoding, Table, looked_up

Scale = dict[str, str]
"""From each level's folded spelling to the user's, lowest level first."""


def parse_scales(written: tuple[str, ...]) -> list[Scale]:
    scales = [{folded(level): tidied(level) for level in text.split("<")} for text in written]
    for text, scale in zip(written, scales, strict=True):
        if "" in scale or not 2 <= len(scale) == text.count("<") + 1:
            raise InputError(f"--levels takes different words in rising order, as in 'low<mid<high', not {text!r}.")
    return scales


def apply_scales(table: Table, scales: list[Scale]) -> Table:
    """Make an ordinal of each category whose levels all lie on one scale."""
    if not scales:
        return table
    columns, used = list(table.columns), []
    recodings: dict[int, Recoding] = {}
    for k, column in enumerate(columns):
        if column.kind == "category" and (scale := _scale_of(column, scales)):
            steps = np.array([list(scale).index(folded(level)) for level in column.levels], dtype=float)
            columns[k] = replace(column, kind="ordinal", levels=tuple(scale.values()), declared=True)
            recodings[k] = partial(looked_up, steps)
            used.append(scale)
    if unused := [scale for scale in scales if scale not in used]:
        raise InputError(f"No column of words has the --levels {'<'.join(unused[0].values())!r}. Check the spelling.")
    return table.recoded(recodings).described(columns)


def _scale_of(column: Column, scales: list[Scale]) -> Scale | None:
    levels = set(map(folded, column.levels))
    scale = max(scales, key=lambda scale: (len(levels & scale.keys()), -len(scale)))
    strays = [level for level in column.levels if folded(level) not in scale]
    if strays and len(strays) < len(levels) / 2 and not column.declared:
        raise InputError(
            f"Column {column.name!r} has {listed(strays)}, which --levels does not place. "
            "Add it to the scale, or to --missing if it is no answer."
        )
    return None if strays else scale
