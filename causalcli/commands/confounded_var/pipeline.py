"""`confounded-var`: the effects among the recorded series when others that drive them are not recorded."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.commands.confounded_var import ConfoundedVarOptions
from causalcli.commands.shared.estimate import to_graph
from causalcli.commands.shared.hidden_time import (
    Consensus,
    DynamicsPicture,
    FitRow,
    StandardSeries,
    TransitionModel,
    fit_row,
)
from causalcli.errors import InputError, Note, counted
from causalcli.limits.hidden import CONFOUNDED_LAGS, CONFOUNDED_SERIES, HIDDEN_SERIES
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
    # Links within a row have other explanations, which need no hidden series.
    other = found.alternative or (found.by_hidden[0] if hidden and plain_lags == 1 else None)
    alternatives = other.solutions if other and options.hidden is None else ()
    trusted = found.chosen.fits and not observed.dominated
    consensus = Consensus(observed, found.chosen, options.level, alternatives, hidden, trusted)
    warnings = list(_warnings(consensus, found, plain_lags))
    fits: list[FitRow] = [{"hidden": number, "lags": 1, **fit_row(fit)} for number, fit in found.by_hidden.items()]
    model: ConfoundedModel = {
        "hidden": len(hidden),
        "lags": found.longer_lags if found.chosen is found.longer else 1,
        **consensus.matrices(identifiable=not warnings),
        **_naive_links(consensus),
        "feedback": bool(found.chosen.model.free[series.size :, : series.size].any()),
        "fits": [*fits, {"hidden": 0, "lags": found.longer_lags, **fit_row(found.longer)}],
        "gaussian_p_value": moments.gaussian_p_value,
    }
    if hidden and moments.gaussian:
        text = "The noise cannot be told from Gaussian, so the fit rests on covariances alone."
        warnings.append(Note("gaussian-noise", text))
    reason = _reason(found, len(hidden), options)
    settings = {"method": "cumulants", "alpha": options.level, "reason": reason}
    graph = to_graph("confounded-var", series, consensus.estimate(settings, model, warnings, moments.rows))
    return replace(graph, picture=_picture(consensus, found, model, reason)) if options.plot else graph


def _naive_links(consensus: Consensus) -> NaiveLinks:
    """A naive link is spurious only if its weight is ruled out. Otherwise it may merely be too weak to confirm."""
    observed, d = consensus.observed, consensus.observed.series.size
    naive, drawn = observed.naive_links(consensus.level), consensus.drawn[:d, :d]
    weights, bar = observed.measured, 2 * observed.widening[0]
    apart = [np.abs(s.matrix[:d, :d] - weights) > bar * s.errors[:d, :d] for s in consensus.solutions]
    refuted = np.all(apart, axis=0) & consensus.trusted
    spurious, unconfirmed, missed = (
        [{"source": source, "target": target} for source, target in observed.named(links.T)]
        for links in (naive & ~drawn & refuted, naive & ~drawn & ~refuted, drawn & ~naive)
    )
    return {"naive": observed.filed(weights), "spurious": spurious, "unconfirmed": unconfirmed, "missed": missed}


def _reason(found: Confounding, hidden: int, options: ConfoundedVarOptions) -> Note:
    if options.hidden is not None:
        return Note("given", f"The number of hidden series, {hidden}, was given.")
    if found.chosen is found.longer:
        text = f"A plain VAR of {found.longer_lags} lags explains the series better than hidden ones do."
        return Note("longer-var", text)
    if not hidden:
        return Note("no-hidden-series", "No hidden series is needed to explain the data.")
    verb = "explains" if hidden == 1 else "explain"
    return Note("hidden-series", f"{hidden} hidden series {verb} the data best for the parameters spent.")


def _warnings(consensus: Consensus, found: Confounding, plain_lags: int) -> Iterator[Note]:
    """Each is a reason why the answer is not identifiable."""
    yield from consensus.warnings(
        "Its noises are not independent of one another or of the past: suspect curves, seasons, changing variance or "
        "slow sampling (`causalcli subsample`). `causalcli granger` assumes less."
    )
    withheld = bool(consensus.alternatives)
    if consensus.hidden and plain_lags == 1:
        text = (
            "The hidden series show only as links within a row. Effects within a step, or sampling that is too slow, "
            "would look the same: try `causalcli subsample`."
        )
        yield Note("same-step-only", text + " No arrow is drawn from them." * withheld)
    if found.alternative:
        text = (
            f"Hidden series cannot be told from a plain VAR of {found.longer_lags} lags here: both fit about as well."
        )
        yield Note("longer-var-fits", text + " Only the arrows that they share are drawn." * withheld)


def _picture(consensus: Consensus, found: Confounding, model: ConfoundedModel, reason: str) -> DynamicsPicture:
    fits = {str(number): fit for number, fit in found.by_hidden.items()}
    fits[f"0, with\n{found.longer_lags} lags"] = found.longer
    spurious = len(model["spurious"])
    headline = f"{model['hidden'] or 'No'} hidden series" + f", {counted(spurious, 'spurious link')}" * bool(spurious)
    return DynamicsPicture(
        headline if model["identifiable"] else f"In doubt: {headline.lower()}",
        reason,
        consensus.observed.series.as_filed,
        *consensus.panels("Naive VAR", "Corrected"),
        "hidden series",
        {label: fit.cost for label, fit in fits.items()},
        next(label for label, fit in fits.items() if fit is found.chosen),
    )
