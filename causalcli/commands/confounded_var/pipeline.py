"""`confounded-var`: the effects among the recorded series when others that drive them are not recorded."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.commands.confounded_var import ConfoundedVarOptions
from causalcli.commands.shared.estimate import to_graph
from causalcli.commands.shared.hidden_time import Consensus, FitRow, StandardSeries, TransitionModel, fit_row
from causalcli.errors import InputError, Note, counted
from causalcli.limits import CONFOUNDED_LAGS, CONFOUNDED_SERIES, HIDDEN_SERIES
from causalcli.methods.hidden_time.confounding import Confounding, confounding
from causalcli.results import Graph
from causalcli.stats.time.var import choose_lags
from causalcli.table import Table

_ROWS_PER_SERIES = 25


class NaiveLinks(TypedDict):
    """The plain VAR(1), and the links on which it differs, each with its "source" and "target"."""

    naive: list[list[float]]
    spurious: list[dict[str, str]]
    unconfirmed: list[dict[str, str]]
    missed: list[dict[str, str]]


class ConfoundedModel(TransitionModel, NaiveLinks):
    hidden: int
    lags: int
    feedback: bool
    fits: list[FitRow]
    gaussian_p_value: float


def confounded_var(table: Table, options: ConfoundedVarOptions, rng: Generator) -> Graph:
    observed = StandardSeries.of(table, options, CONFOUNDED_SERIES, _ROWS_PER_SERIES)
    series = observed.series
    if (options.hidden or 0) > (most := min(series.size, HIDDEN_SERIES)):
        raise InputError(f"Behind {series.size} series, --hidden can be {most} at most, not {options.hidden}.")
    plain_lags = choose_lags(series)
    # A hidden series leaves a trace at every lag. The more rows, the more of what is cut off would show as misfit.
    lags = min(max(plain_lags + 2, round(2 * np.log10(len(observed.naive.rows))) - 1), CONFOUNDED_LAGS)
    moments = observed.moments(lags, _ROWS_PER_SERIES)
    found = confounding(moments, observed.free, options.hidden, plain_lags, rng)
    unused = (f"hidden{k}" for k in count(1) if f"hidden{k}" not in (*series.names, *series.unused))
    hidden = list(islice(unused, len(found.chosen.model.free) - series.size))
    place = list(found.tried.values()).index(found.chosen)
    fits: list[FitRow] = [{"hidden": h, "lags": lags, **fit_row(fit)} for (h, lags), fit in found.tried.items()]
    failed = list(_failed_checks(observed, found, moments.lags if hidden else fits[place]["lags"], fits[place]["lags"]))
    # Links within a row have other explanations, which need no hidden series.
    other = found.alternative or (found.tried[0, 1] if hidden and plain_lags == 1 else None)
    alternatives = other.solutions if other and options.hidden is None else ()
    consensus = Consensus(observed, found.chosen, options.level, alternatives, hidden, not failed)
    warnings = [*failed, *consensus.warnings(), *_ambiguities(consensus, found, plain_lags, fits[-1]["lags"])]
    model: ConfoundedModel = {
        "hidden": len(hidden),
        "lags": fits[place]["lags"],
        **consensus.matrices(identifiable=not warnings),
        **_naive_links(consensus),
        "feedback": bool(found.chosen.model.free[series.size :, : series.size].any()),
        "fits": fits,
        "gaussian_p_value": moments.gaussian_p_value,
    }
    if hidden and moments.gaussian:
        warnings.append(Note("gaussian-noise", "The noise may be Gaussian, so the fit rests on covariances alone."))
    headline = f"{len(hidden) or 'No'} hidden series" + f" and {model['lags']} lags" * (model["lags"] > 1)
    chosen = "this explains the data best for the parameters spent" if options.hidden is None else "as given"
    reason = Note("hidden-series", f"{headline}: {chosen}.")
    estimate = consensus.estimate({"method": "cumulants", "alpha": options.level, "reason": reason}, model, warnings)
    headline += f", {counted(len(model['spurious']), 'spurious link')}" * bool(model["spurious"])
    picture = consensus.picture("In doubt: " * (not model["identifiable"]) + headline, reason, fits, place)
    estimate = replace(estimate, rows=moments.rows, picture=picture if options.plot else None)
    return to_graph("confounded-var", series, estimate)


def _naive_links(consensus: Consensus) -> NaiveLinks:
    """A naive link is spurious only if its weight is ruled out. Otherwise it may merely be too weak to confirm."""
    observed, d = consensus.observed, consensus.observed.series.size
    naive, drawn = observed.naive_links(consensus.level), consensus.drawn[:d, :d]
    weights, (matrices, errors) = observed.measured, consensus.stacked[:, :, :d, :d]
    refuted = (np.abs(matrices - weights) > 2 * observed.widening[0] * errors).all(axis=0) & consensus.trusted
    spurious, unconfirmed, missed = (
        [{"source": source, "target": target} for source, target in observed.named(links.T)]
        for links in (naive & ~drawn & refuted, naive & ~drawn & ~refuted, drawn & ~naive)
    )
    return {"naive": observed.filed(weights), "spurious": spurious, "unconfirmed": unconfirmed, "missed": missed}


def _failed_checks(observed: StandardSeries, found: Confounding, fitted_lags: int, lags: int) -> Iterator[Note]:
    suspects = "Suspect curves, seasons or slow sampling (`causalcli subsample`)."
    yield from observed.failed_checks(found.chosen, fitted_lags, suspects)
    # A VAR of three lags is one of one lag with twice as many hidden series as recorded ones, which nothing identifies.
    if lags > 2:
        text = f"The series remember {lags} rows back, which more hidden series than can be fitted would explain too"
        yield Note("long-memory", f"{text}, so no arrow is set. `causalcli granger` gives the lagged links.", lags=lags)


def _ambiguities(consensus: Consensus, found: Confounding, plain_lags: int, longer_lags: int) -> Iterator[Note]:
    shared = " Only the arrows that both share are drawn." * bool(consensus.alternatives and consensus.trusted)
    if consensus.hidden and plain_lags == 1:
        text = "The hidden series show only as links within a row, as would effects within a step or slow sampling"
        yield Note("same-step-only", f"{text} (try `causalcli subsample`).{shared}")
    if found.alternative:
        yield Note("longer-var-fits", f"Hidden series and a plain VAR of {longer_lags} lags fit about as well.{shared}")
