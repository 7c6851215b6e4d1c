"""What a user should know of a lagged graph: what was corrected for, and what the model leaves unexplained."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger.study import Found, TimeStudy
from causalcli.commands.shared.estimate import OVERRULED
from causalcli.errors import counted, listed, listed_pairs
from causalcli.graph.mixed import Pair, ordered, pairs_in
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import critical_value
from causalcli.stats.redundancy import seldom_together
from causalcli.stats.time.deterministic import deterministic_terms

_LEVEL = 0.001
"""Shared among all the checks of one kind."""
_NOTABLE = 0.1
"""A correlation below this is not worth a warning, however sure."""
_LITTLE_LEFT = 0.05
_MOST_ROWS = 4000
_FURTHEST_LAG = 60
_MOST_WORK = 2e9


def corrections(study: TimeStudy, found: Found) -> Iterator[tuple[str, Any]]:
    """For the result's settings."""
    deterministic = study.deterministic
    if found.dynamics.told["method"] == "var" or found.dynamics.told.get("test") in ("chisq", "gsq"):
        return
    if deterministic.degree:
        yield "trend_degree", deterministic.degree
    if deterministic.periods:
        yield "periods", sorted(round(period, 2) for period in deterministic.periods)
    if deterministic.units is not None:
        yield "trend_per_unit", True
    if deterministic.shifts:
        yield "level_shifts", len(deterministic.shifts)
    if deterministic.unit_root.any():
        yield "drifting", _names(study, deterministic.unit_root)


def reason(told: dict[str, Any], lags: int) -> str:
    """One sentence on what was run."""
    name = {"sparse": "Sparse search", "var": "Textbook VAR", "pcmci": f"PCMCI with the {told.get('test')} test"}
    parts = [f"{name[told['method']]} over {counted(lags, 'lag')} ({told['order']})"]
    if told.get("bends"):
        parts.append("with curves, since some links bend")
    if told.get("ranked"):
        parts.append("with bursty series read by their ranks")
    periods = ", ".join(f"{period:g}" for period in told.get("periods", ())[:4])
    removed = {"a trend": told.get("trend_degree"), f"cycles of {periods} steps": periods}
    removed |= {"shifts of level": told.get("level_shifts"), _factors(told): told.get("factors")}
    if any(removed.values()):
        parts.append("allowing for " + " and ".join(what for what, done in removed.items() if done))
    return ", ".join(parts) + "."


def doubts(study: TimeStudy, found: Found) -> Iterator[str]:
    names, dynamics = study.whole.names, found.dynamics
    for link in study.copies:
        yield (
            f"{names[link.target]!r} is an exact copy of {names[link.source]!r} at lag {link.lag}, "
            "so it was given that link and no other."
        )
    yield from _nonstationary(study, found)
    if study.series.notes.get("difference"):
        levels = deterministic_terms(study.series.holding(np.nancumsum(study.series.values, axis=0)))
        if steady := _names(study, ~levels.unit_root):
            yield (
                f"No drift shows in {listed(steady)}. The changes of a steady series spread each effect over many "
                "lags and can make false links. Without --difference, the default method allows for drift itself."
            )
    if lacking := int(np.isnan(study.series.values[study.series.history > 0]).sum()):
        cost = "the rows whose lags reach them" if dynamics.told["method"] == "var" else "only the fits that use them"
        yield f"{lacking:,} of {study.series.values.size:,} cells are missing. They cost {cost}."
        if apart := pairs_in(seldom_together(study.series.values)):
            pairs_named = listed_pairs(apart, study.series.names)
            yield f"These are hardly ever seen together, so their link cannot be tested: {pairs_named}."
    unsupported = [(link.source, link.target) for link in dynamics.links if link.required]
    if pairs := sorted({*pairs_in(dynamics.overruled), *unsupported}):
        yield OVERRULED.format(_pairs(study, pairs, "->"))
    yield from _residual_checks(study, found)


def _nonstationary(study: TimeStudy, found: Found) -> Iterator[str]:
    deterministic, method = study.deterministic, found.dynamics.told["method"]
    unit_root = listed(_names(study, deterministic.unit_root))
    if method == "var":
        faults = {
            f"{unit_root} may drift (a unit root)": unit_root,
            "there is a trend": deterministic.degree and not unit_root,
        }
        faults[f"there is a cycle of {max(deterministic.periods, default=0):.4g} steps"] = bool(deterministic.periods)
        if told := " and ".join(fault for fault, present in faults.items() if present):
            yield (
                f"The textbook F tests may find false links, since {told}. "
                "The default method allows for that, and --difference does for drift."
            )
        return
    if deterministic.fitted:
        yield from _explained_by_time(study, found)
    if unit_root:
        how = {
            "sparse": "Such a series is tested by its changes, and by its level only against a higher bar",
            "pcmci": "Each test holds its source's own past fixed, which allows for that",
        }
        yield f"{unit_root} may drift (a unit root). {how[method]}."


def _explained_by_time(study: TimeStudy, found: Found) -> Iterator[str]:
    """Series that only rise together may well be linked, so the lack of an edge must not pass for a finding."""
    scaled = study.series.values / standardized(study.series.values).sd
    left = np.nanvar(study.deterministic.removed(scaled), axis=0)
    if not left.all():
        names = listed(_names(study, left == 0))
        yield f"Time alone explains {names}, so its effects cannot be told from those of time."
    timed = (left > 0) & (left < _LITTLE_LEFT)
    unlinked = np.triu(np.outer(timed, timed), 1)
    for link in found.dynamics.links:
        unlinked[ordered(link.source, link.target)] = False
    if unlinked.any():
        yield (
            f"Trends and cycles are nearly all of the motion in {_pairs(study, pairs_in(unlinked), '-')}. What is left "
            "shows no link, and the data cannot tell whether one of them drives the other's trend or cycle."
        )


def _residual_checks(study: TimeStudy, found: Found) -> Iterator[str]:
    residuals = standardized(found.dynamics.residuals[:_MOST_ROWS]).values
    rows, size = residuals.shape
    if found.dynamics.told.get("factors"):
        yield (
            f"Most series move together, as by {_factors(found.dynamics.told)}. That was allowed for, so the links are "
            "those beyond it; `causalcli confounded-var` models hidden series."
        )
    elif found.within is None and (
        pairs := _correlated(np.triu(residuals.T @ residuals / rows, 1), rows, size**2 // 2)
    ):
        yield (
            f"The lags leave {_pairs(study, pairs, '-')} dependent within a step. To find effects that are faster "
            "than a step, add --instantaneous. If no direction fits then, try `causalcli subsample` (the steps are too "
            "long) or `causalcli confounded-var` (a series is hidden)."
        )
    if found.misfits:
        yield (
            f"Within a step, neither direction fits {_pairs(study, found.misfits, '-')}. The steps may be too long "
            "(try `causalcli subsample`) or a series hidden (try `causalcli confounded-var`)."
        )
    memory = np.diag((residuals[1:] * residuals[:-1]).sum(axis=0) / rows)
    if study.series.unit_count == 1 and (pairs := _correlated(memory, rows, size)):
        names, fix = listed(study.series.names[k] for k, _ in pairs), f"Try --lags {2 * found.dynamics.lags}."
        yield f"What the lags leave of {names} still depends on its own past, so links may be false. {fix}"
    yield from _later_effects(study, found, residuals)


def _later_effects(study: TimeStudy, found: Found, residuals: Floats) -> Iterator[str]:
    """Beyond the last lag, one series' news should say nothing of another's. Clipping keeps spikes from meeting."""
    rows, size = residuals.shape
    news, places = standardized(residuals.clip(-2, 2)).values, found.dynamics.rows[:rows]
    spread = np.zeros((places[-1] + 1, size))
    spread[places], history = news, study.series.history[places]
    lags = range(found.dynamics.lags + 1, min(rows // 8, _FURTHEST_LAG, int(_MOST_WORK / (rows * size**2))) + 1)
    for lag in reversed(lags):
        later = places[history >= lag]
        shared = spread[later - lag].T @ spread[later] / rows * ~(study.rules.forbidden | np.eye(size, dtype=bool))
        if pairs := _correlated(shared, rows / 2, size**2 * len(lags)):
            yield f"There may be a later effect, at lag {lag}: {_pairs(study, pairs, '->')}. Try --lags {lag}."
            return


def _correlated(correlations: Floats, rows: float, checks: int) -> list[Pair]:
    """The clear ones, strongest first."""
    bar = max(critical_value(_LEVEL / max(checks, 1), 1) / rows, _NOTABLE**2)
    pairs = np.argwhere(correlations**2 > bar)
    return [(a, b) for a, b in pairs[np.argsort(-np.abs(correlations[tuple(pairs.T)]), kind="stable")].tolist()]


def _factors(told: Mapping[str, Any]) -> str:
    return f"{told['factors']} common factors" if told.get("factors", 0) > 1 else "a common factor"


def _names(study: TimeStudy, which: Mask) -> list[str]:
    return [name for name, chosen in zip(study.series.names, which, strict=True) if chosen]


def _pairs(study: TimeStudy, pairs: Sequence[Pair], link: str) -> str:
    return listed_pairs(pairs, study.series.names, link, most=4)
