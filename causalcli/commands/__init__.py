"""One module or package per command, (table, settings, rng) -> result, and the steps that they share."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from numpy.random import Generator

from causalcli.results import Result
from causalcli.settings import Settings
from causalcli.table import Table

R = TypeVar("R", bound=Result)

Pipeline: TypeAlias = Callable[[Table, Settings, Generator], R]
"""A pipeline reads no file and prints nothing, so `run` can repeat it on any part of a table."""
