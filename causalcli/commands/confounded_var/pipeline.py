"""`confounded-var`: the effects among the recorded series when others that drive them are not recorded."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.commands.confounded_var import ConfoundedVarOptions
from causalcli.commands.shared.hidden_time import Findings, Recording, fit_of
from causalcli.commands.shared.results import Candidate, DynamicsPicture
from causalcli.errors import InputError, counted
from causalcli.methods.hidden_time.confounding import MOST_HIDDEN, Confounding, confounding
from causalcli.results import Graph
from causalcli.stats.time.var import choose_lags
from causalcli.table import Table

MOST_SERIES = 10
_ROWS_PER_SERIES = 25
_MOST_LAGS = 12


def confounded_var(table: Table, options: ConfoundedVarOptions, rng: Generator) -> Graph:
    recording = Recording.of(table, options, MOST_SERIES, _ROWS_PER_SERIES)
    series = recording.series
    if (options.hidden or 0) > (most := min(series.size, MOST_HIDDEN)):
        raise InputError(f"Behind {series.size} series, --hidden can be {most} at most, not {options.hidden}.")
    plain_lags = choose_lags(series)
    # A hidden series leaves a trace at every lag. The more rows, the more of what is cut off would show as misfit.
    lags = min(max(plain_lags + 2, round(2 * np.log10(len(recording.naive.rows))) - 1), _MOST_LAGS)
    moments = recording.moments(lags, _ROWS_PER_SERIES)
    found = confounding(moments, recording.free, options.hidden, plain_lags, rng)
    unused = (f"hidden{k}" for k in count(1) if f"hidden{k}" not in (*series.names, *series.unused))
    hidden = list(islice(unused, len(found.chosen.model.free) - series.size))
    # Links within a row have other explanations, which need no hidden series.
    rival = found.rival or (found.by_hidden[0] if hidden and plain_lags == 1 else None)
    rivals = rival.solutions if rival and options.hidden is None else ()
    trusted = found.chosen.fits and not recording.dominated
    findings = Findings(recording, found.chosen, options.level, rivals, hidden, trusted)
    doubts = list(_doubts(findings, found, plain_lags))
    model = {
        "hidden": len(hidden),
        "lags": _longer_lags(found) if found.chosen is found.longer else 1,
        **findings.matrices(),
        "identifiable": not doubts,
        "naive": recording.filed(recording.measured),
        **_verdicts(findings),
        "feedback": bool(found.chosen.model.free[series.size :, : series.size].any()),
        "fits": [
            *({"hidden": number, "lags": 1, **fit_of(answer)} for number, answer in found.by_hidden.items()),
            {"hidden": 0, "lags": _longer_lags(found), **fit_of(found.longer)},
        ],
        "gaussian_p_value": moments.gaussian_p_value,
    }
    told = {"method": "cumulants", "alpha": options.level, "reason": _reason(found, len(hidden), options)}
    if hidden and moments.gaussian:
        doubts.append("The noise cannot be told from Gaussian, so the fit rests on covariances alone.")
    graph = replace(recording.graph("confounded-var", findings.edges(), told, model, doubts, hidden), rows=moments.rows)
    return replace(graph, picture=_picture(findings, found, graph)) if options.plot else graph


def _longer_lags(found: Confounding) -> int:
    series, terms = found.longer.model.free.shape
    return int(terms // series)


def _verdicts(findings: Findings) -> dict[str, list[dict[str, str]]]:
    """A naive link is spurious only if its weight is ruled out. Otherwise it may merely be too weak to confirm."""
    recording, d = findings.recording, findings.recording.series.size
    naive, drawn = recording.naive_links(findings.level), findings.drawn[:d, :d]
    weights = recording.measured
    gaps = [np.abs(s.matrix[:d, :d] - weights) > 2 * recording.widening * s.errors[:d, :d] for s in findings.solutions]
    refuted = np.all(gaps, axis=0) & findings.trusted

    def named(links: Mask) -> list[dict[str, str]]:
        return [{"source": source, "target": target} for source, target in recording.named(links.T)]

    return {
        "spurious": named(naive & ~drawn & refuted),
        "unconfirmed": named(naive & ~drawn & ~refuted),
        "missed": named(drawn & ~naive),
    }


def _reason(found: Confounding, hidden: int, options: ConfoundedVarOptions) -> str:
    if options.hidden is not None:
        return f"The number of hidden series, {hidden}, was given."
    if found.chosen is found.longer:
        return f"A plain VAR of {_longer_lags(found)} lags explains the series better than hidden ones do."
    if not hidden:
        return "No hidden series is needed to explain the data."
    return f"{hidden} hidden series {'explains' if hidden == 1 else 'explain'} the data best for the parameters spent."


def _doubts(findings: Findings, found: Confounding, plain_lags: int) -> Iterator[str]:
    """Each is a reason why the answer is not identifiable."""
    yield from findings.doubts(
        "Its noises are not independent of one another or of the past: suspect curves, seasons, changing variance or "
        "slow sampling (`causalcli subsample`). `causalcli granger` assumes less."
    )
    if findings.hidden and plain_lags == 1:
        yield (
            "The hidden series show only as links within a row. Effects within a step, or sampling that is too slow, "
            "would look the same: try `causalcli subsample`."
        ) + " No arrow is drawn from them." * bool(findings.rivals)
    if found.rival:
        yield (
            f"Hidden series cannot be told from a plain VAR of {_longer_lags(found)} lags here: both fit about as well."
        ) + " Only the arrows that they share are drawn." * bool(findings.rivals)


def _picture(findings: Findings, found: Confounding, graph: Graph) -> DynamicsPicture:
    recording, hidden, spurious = findings.recording, len(findings.hidden), len(graph.model["spurious"])
    answers = {str(number): answer for number, answer in found.by_hidden.items()}
    answers[f"0, with\n{_longer_lags(found)} lags"] = found.longer
    headline = f"{hidden or 'No'} hidden series" + f", {counted(spurious, 'spurious link')}" * bool(spurious)
    return DynamicsPicture(
        headline if graph.model["identifiable"] else f"In doubt: {headline.lower()}",
        graph.settings["reason"],
        recording.series.as_filed,
        recording.naive_effects("Naive VAR", findings.level),
        recording.effects("Corrected", found.chosen.best.matrix, findings.drawn),
        "hidden series",
        "Misfit (χ²)",
        tuple(Candidate(label, answer.cost, answer is found.chosen) for label, answer in answers.items()),
    )
