"""Background knowledge, by position instead of by name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np

from causalcli.arrays import Mask
from causalcli.errors import InputError, listed, refuse_unknown
from causalcli.graph.mixed import MixedGraph, Pair, ordered, pairs_in
from causalcli.graph.walks import reachable, topological_order
from causalcli.results import OTHERS, Knowledge, Tiers


@dataclass(frozen=True)
class Constraints:
    """Each mask is (p, p), indexed [cause, effect]."""

    forbidden: Mask
    """No direct effect. It includes `not_ancestor`."""
    required: Mask
    not_ancestor: Mask
    """No effect at all, direct or through others, as from a later tier to an earlier one. It has no cycle."""
    randomized: frozenset[int] = field(default=frozenset(), kw_only=True)
    """Variables with no cause at all. That no measured one causes them is in `not_ancestor`."""

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(*np.zeros((3, size, size), dtype=bool))

    @classmethod
    def of(cls, knowledge: Knowledge | None, names: Sequence[str], ignored: Collection[str] = ()) -> Self:
        """Check knowledge and number it by `names`. What it says of `ignored` columns is checked, then dropped."""
        if knowledge is None:
            return cls.none(len(names))
        known = list(dict.fromkeys([*names, *sorted(ignored)]))
        refuse_unknown(sorted(knowledge.names), known, "the knowledge")
        position = {name: k for k, name in enumerate(known)}
        orders = (_spelt_out(tiers, known) for tiers in (knowledge.tiers, *knowledge.orders))
        not_ancestor = np.logical_or.reduce([_later_tier(tiers, position) for tiers in orders])
        randomized = [position[name] for name in knowledge.randomized]
        forbidden, required = _mask(knowledge.forbidden, position), _mask(knowledge.required, position)
        _refuse_contradictions(forbidden, required, not_ancestor, known)
        for a, b in pairs_in(required):
            if b in randomized:
                raise InputError(f"The knowledge requires {known[a]!r} -> {known[b]!r}, which is randomized. Drop one.")
        not_ancestor[:, randomized] = True
        # What was randomized may as well come first of all, once its edges to earlier tiers are forbidden.
        forbidden |= not_ancestor
        not_ancestor[randomized] = False
        np.fill_diagonal(forbidden, False)
        kept = np.s_[: len(names), : len(names)]
        by_chance = frozenset(k for k in randomized if k < len(names))
        return cls(forbidden[kept], required[kept], not_ancestor[kept], randomized=by_chance)

    @property
    def empty(self) -> bool:
        return not (self.forbidden.any() or self.required.any())

    def bind(self, links: Mask) -> Mask:
        """A skeleton with every required link, and with none that is forbidden both ways."""
        return links if self.empty else links & ~(self.forbidden & self.forbidden.T) | self.required | self.required.T

    def denied_by(self, unbound: MixedGraph) -> set[Pair]:
        """Where a graph found without the knowledge has what it forbids, or lacks what it requires."""
        barred = self.forbidden & self.forbidden.T
        against = unbound.arrows & (self.forbidden | self.required.T) | unbound.links & barred
        return {ordered(a, b) for a, b in pairs_in(against | self.required & ~unbound.links)}

    def with_hidden_causes(self) -> Self:
        """What binds a search for links if some causes are hidden: a link then need not be a direct effect."""
        return replace(self, forbidden=self.not_ancestor)


def _spelt_out(tiers: Tiers, known: Sequence[str]) -> Tiers:
    """With the wildcard replaced by the columns that no tier names, unless a column is itself called so."""
    if OTHERS in known:
        return tiers
    if sum(OTHERS in tier for tier in tiers) > 1:
        raise InputError(f"The knowledge puts {OTHERS!r} in two tiers. Keep it in one.")
    others = sorted(set(known).difference(*tiers))
    return tuple(tuple(chain(*(others if name == OTHERS else [name] for name in tier))) for tier in tiers)


def _mask(pairs: Sequence[tuple[str, str]], position: dict[str, int]) -> Mask:
    mask = np.zeros((len(position), len(position)), dtype=bool)
    for cause, effect in pairs:
        mask[position[cause], position[effect]] = True
    return mask


def _later_tier(tiers: Sequence[Sequence[str]], position: dict[str, int]) -> Mask:
    """Whether a is in a later tier than b, indexed [a, b]. A variable in no tier is free."""
    tier_of = np.full(len(position), -1)
    for number, tier in enumerate(tiers):
        for name in tier:
            if tier_of[position[name]] not in (-1, number):
                raise InputError(f"The knowledge puts {name!r} in two tiers. Keep it in one.")
            tier_of[position[name]] = number
    later: Mask = (tier_of[:, None] > tier_of) & (tier_of >= 0)
    return later


def _refuse_contradictions(forbidden: Mask, required: Mask, not_ancestor: Mask, names: Sequence[str]) -> None:
    for a, b in pairs_in(required & forbidden):
        raise InputError(f"The knowledge both requires and forbids {names[a]!r} -> {names[b]!r}. Remove one of them.")
    if cycle := _cycle(required, names):
        raise InputError(f"The required edges form a cycle through {cycle}. Remove one.")
    for a, b in pairs_in(reachable(required) & not_ancestor) if required.any() else ():
        way = f"from {names[a]!r} to {names[b]!r}, which is in an earlier tier"
        raise InputError(f"The required edges lead {way}. Change the tiers or remove an edge.")
    if cycle := _cycle(required | not_ancestor.T, names):
        raise InputError(f"The tiers put each of {cycle} both before and after the others. Keep one order.")


def _cycle(arrows: Mask, names: Sequence[str]) -> str:
    """The members of one, for a message. Empty if there is none."""
    if len(topological_order(arrows)) == len(names):
        return ""
    joined = (reach := reachable(arrows)) & reach.T
    first = (arrows & reach.T).any(axis=1).argmax()
    return listed(sorted(names[k] for k in np.flatnonzero(joined[first]).tolist()))
