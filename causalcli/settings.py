"""What a user asks of a pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self, TypeVar

from causalcli.errors import InputError
from causalcli.results import Graph

Method = TypeVar("Method")

DEFAULT_ALPHA = 0.01
TESTS = ("auto", "fisherz", "rank", "chisq", "gsq", "mixed", "kernel")


@dataclass(frozen=True)
class Knowledge:
    """What the user knows beforehand, by column name. Pairs are (cause, effect)."""

    tiers: tuple[tuple[str, ...], ...] = ()
    """No variable causes one in an earlier tier, directly or through others."""
    forbidden: tuple[tuple[str, str], ...] = ()
    required: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Settings:
    """A field that keeps its default was not asked for."""

    method: str = "auto"
    alpha: float | None = None
    depth: int | None = None
    test: str = "auto"
    knowledge: Knowledge | None = None
    graph: Graph | None = None
    latent: bool = False
    best_guess: bool = False

    def __post_init__(self) -> None:
        if self.alpha is not None and not 0 < self.alpha < 1:
            raise InputError(f"--alpha is a probability and must lie between 0 and 1, not {self.alpha:g}.")
        if self.depth is not None and self.depth < 0:
            raise InputError(f"--depth counts variables and must be 0 or more, not {self.depth}.")
        if self.test not in TESTS:
            raise InputError(f"There is no --test {self.test!r}. Choose from {', '.join(TESTS)}.")

    @property
    def level(self) -> float:
        """The significance level of each test."""
        return DEFAULT_ALPHA if self.alpha is None else self.alpha

    def resolved(self) -> Self:
        """To ask `auto` for a test or a depth is to ask for PC, unless hidden causes give it a use for them."""
        tested = self.test != "auto" or self.depth is not None
        return replace(self, method="pc") if self.method == "auto" and tested and not self.latent else self

    def method_among(self, methods: Mapping[str, Method]) -> Method:
        if self.method not in methods:
            raise InputError(f"There is no --method {self.method!r} here. Choose from {', '.join(methods)}.")
        return methods[self.method]

    def allow_only(self, *usable: str) -> None:
        """Refuse any option that the chosen method would have to ignore."""
        for option in fields(self):
            if option.name not in ("method", *usable) and getattr(self, option.name) != option.default:
                flag = "--" + option.name.replace("_", "-")
                raise InputError(f"--method {self.method} cannot use {flag}. Leave it out, or choose another method.")
