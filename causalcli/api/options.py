"""The keywords that the functions share, each declared once. Each is the command-line option of the same name.

A keyword reaches the field of that name in ReadOptions or Settings.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Union

from causalcli.errors import InputError, listed
from causalcli.results import Graph
from causalcli.settings import Knowledge

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from numpy.typing import ArrayLike

File: TypeAlias = str | PathLike[str]
Data: TypeAlias = Union[File, "pl.DataFrame", "pd.DataFrame", "ArrayLike"]
Graphs: TypeAlias = Graph | Sequence[Graph] | File

DEFAULT_SEED = 0


class Reading(TypedDict, total=False):
    categorical: Sequence[str] | None
    levels: Sequence[str] | None
    missing: Sequence[str | float] | None
    separator: str | None
    encoding: str | None


class Testing(Reading, total=False):
    test: str | None
    seed: int | None


class Searching(Testing, total=False):
    columns: Sequence[str] | None
    exclude: Sequence[str] | None
    method: str | None
    alpha: float | None
    depth: int | None
    knowledge: Knowledge | File | None


class Orienting(Searching, total=False):
    graph: Graph | File | None
    latent: bool
    best_guess: bool
    plot: bool


class Simulating(TypedDict, total=False):
    variables: int
    rows: int
    degree: float | None
    gaps: float
    seed: int | None


def given_options(options: Mapping[str, Any], declared: type) -> dict[str, Any]:
    """The keywords that are not None. One that the function does not declare is an error, as in any call."""
    if unknown := options.keys() - declared.__annotations__.keys():
        known = ", ".join(declared.__annotations__)
        raise TypeError(f"Unexpected keyword {listed(sorted(unknown))}. The options here are {known}.")
    return {name: value for name, value in options.items() if value is not None}


def checked_seed(seed: int) -> int:
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    return seed
