"""An effect without lags: the estimate of each case, by adjustment, an instrument, a front door or a date."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from causalcli import progress
from causalcli.commands.effect.plan import Plan, points
from causalcli.commands.effect.results import Case, Effect, EffectPicture, Overlap, Point, Sensitivity, overall
from causalcli.commands.effect.sample import Rows, Sample
from causalcli.errors import InputError, Note, listed
from causalcli.limits import EFFECT_DOTS
from causalcli.methods.effects import average, indirect
from causalcli.methods.effects.controls import regress, with_steps
from causalcli.methods.effects.interrupted import interrupted
from causalcli.stats.cumulants import hidden_cause_fit
from causalcli.stats.regression import Estimates

NO_OVERLAP, POOR_OVERLAP, MOST_UNMATCHED = 1e-4, 0.05, 0.1
"""Two shares of the cause's variance that the adjustment may leave, and one of rows that may lack their like."""
WEAK_INSTRUMENT = 10
"""The usual bar for the first stage's F statistic."""
NO_HIDDEN_CAUSE_LEVEL, ONE_HIDDEN_CAUSE_LEVEL = 0.001, 0.01
_LEANS = "so the estimate leans on the form of the regression."


def static_effect(sample: Sample, plan: Plan, doubts: Sequence[Note]) -> Effect:
    run = _Run(sample, plan, sample.table_rows)
    if sample.options.latent and plan.unbounded:
        run.size_hidden_cause()
    cases, fitted = [], dict[Case, Case]()
    for done, case in enumerate(planned := run.plan.cases):
        progress.report("Estimating each case", done / len(planned))
        if (key := replace(case, assuming=None)) not in fitted:
            fitted[key] = run.estimated(key) if case.adjustment is not None and case.estimate is None else key
        cases.append(replace(fitted[key], assuming=case.assuming))
    result = replace(run.plan, cases=cases).answer(sample.options, sample.meaning)
    warnings = (*doubts, *run.warnings.values())
    return replace(result, rows=run.rows, settings=run.settings, warnings=warnings, picture=run.picture)


@dataclass
class _Run:
    """Gathers what the cases show beside their figures. Each kind of warning is given once."""

    sample: Sample
    plan: Plan
    rows: int
    settings: dict[str, Any] = field(default_factory=lambda: {"method": "adjustment"})
    warnings: dict[str, Note] = field(default_factory=dict)
    picture: EffectPicture = field(default_factory=EffectPicture)

    def _warn(self, code: str, text: str, columns: Sequence[str]) -> None:
        self.warnings.setdefault(code, Note(code, text, columns))

    def _give_up(self, case: Case, code: str, text: str, columns: Sequence[str]) -> Case:
        self.plan = replace(self.plan, unbounded=self.plan.unbounded or Note(code, text, columns))
        return case

    def _rows(self, case: Case) -> Rows:
        rows = self.sample.rows(case.adjustment or (), case.instruments or case.mediators or ())
        self.rows = min(self.rows, len(rows.at))
        self.warnings = {note.code: note for note in rows.warnings} | self.warnings
        self.settings |= {"clustered_by": rows.clustered_by} if rows.clustered_by else {}
        return rows

    def estimated(self, case: Case) -> Case:
        """An outcome of several categories takes a regression for the chance of each."""
        sample, rows = self.sample, self._rows(case)
        way = self._dated if sample.is_dated else self._adjusted
        if case.instruments or case.mediators:
            way = self._instrumented if case.instruments else self._front_door
            if sample.options.on == "treated":
                raise InputError("--on treated cannot go with an instrument or a front door. Leave it out.")
        if not sample.watched:
            return way(case, rows)
        cells = sample.cells[sample.outcome.name][rows.at]
        each = {sample.outcome.levels[k]: way(case, rows.watching(1.0 * (cells == k))) for k in sample.watched}
        chances = tuple(replace(point, at=level) for level, found in each.items() if (point := overall(found)))
        return replace(next(iter(each.values())), chances=chances or None)

    def _with_effects(self, case: Case, rows: Rows, estimates: Estimates) -> Case:
        """`estimates` are a baseline, and then the effect of each of the cause's columns."""
        places = [self.sample.cause.levels[k] for k in self.sample.levels[1:]] or [""]
        each = points(places, estimates.combined(np.eye(len(places) + 1)[:, 1:] * rows.scale))
        levels = each if self.sample.levels and len(self.sample.cause.levels) > 2 else None
        return replace(case, estimate=each[0].estimate, interval=each[0].interval, levels=levels)

    def _adjusted(self, case: Case, rows: Rows) -> Case:
        sample, names, weighting = self.sample, case.adjustment or (), rows.weighting
        rows = rows._replace(controls=with_steps(rows.controls, rows.cause, rows.outcome, weighting.clusters))
        centred = rows.cause - rows.cause.mean(axis=0)
        left, noise = np.hsplit(regress(np.column_stack([rows.cause, rows.outcome]), rows.controls.all).residuals, [-1])
        share = np.linalg.eigvals(np.linalg.solve(centred.T @ centred, left.T @ left)).real.min()
        if share < NO_OVERLAP or noise.var() < 1e-9 * rows.outcome.var():
            which, tied = int(share >= NO_OVERLAP), rows.ties()
            fixing = [name for name in names if name in tied and tied[name][which] > 0.5] or names
            text = f"The {('cause', 'outcome')[which]} follows from {listed(fixing)}, so it never moves alone."
            return self._give_up(case, "no-overlap", f"{text} Leave out any column that restates it.", fixing)
        if sample.levels and names:
            weighting, case = self._balanced(case, rows)
        elif share < POOR_OVERLAP:
            text = f"Adjusting for {listed(names)} leaves only {share:.1%} of the variance of {sample.cause.name!r}"
            self._warn("poor-overlap", f"{text}, {_LEANS}", names)
        found = average.average_effect(rows.cause, rows.outcome, rows.controls, weighting, bool(sample.levels))
        case = replace(self._with_effects(case, rows, found.estimates), sensitivity=_sensitivity(rows, found.estimates))
        case = case if sample.levels else self._with_curve(case, rows, found)
        # A curve passes for an effect that varies with whatever is tied to the cause.
        self.settings |= {"varies": True} if found.varies and not case.curve else {}
        events = (cells := sample.cells[sample.outcome.name][rows.at]) - cells.min()
        if not (sample.levels and set(events) == {0, 1} and (ratio := average.risk_ratio(found.estimates, events))):
            return case
        return replace(case, risk_ratio=Point(sample.cause.levels[sample.levels[1]], ratio[0], (ratio[1], ratio[2])))

    def _balanced(self, case: Case, rows: Rows) -> tuple[average.Weighting, Case]:
        sample, arms = self.sample, np.column_stack([1 - rows.cause.sum(axis=1), rows.cause])
        chances = average.propensities(arms, rows.controls, rows.weighting.fit)
        weighting = average.balanced(rows.weighting, arms, chances, sample.options.on == "treated")
        unmatched = float(np.average((chances < chances.mean(axis=0) / 10).any(axis=1), weights=weighting.target))
        if unmatched > MOST_UNMATCHED:
            text = f"For {unmatched:.0%} of the rows, hardly any that are alike differ in the cause, {_LEANS}"
            self._warn("poor-overlap", text + " Try --on treated." * (sample.options.on == "all"), [sample.cause.name])
        worth = (weighting.fit @ arms) ** 2 / (weighting.fit**2 @ arms)
        effective = {sample.cause.levels[k]: round(count) for k, count in zip(sample.levels, worth, strict=True)}
        span = round(float(chances[:, 1].min()), 4), round(float(chances[:, 1].max()), 4)
        return weighting, replace(case, overlap=Overlap(span, unmatched, effective))

    def _with_curve(self, case: Case, rows: Rows, found: average.AverageEffect) -> Case:
        name, curve = self.sample.cause.name, average.dose_response(found, rows.weighting)
        x = self.sample.cells[name][rows.at]
        line = points(x[curve.rows].tolist(), curve.heights.combined(np.eye(len(curve.rows)) * rows.spread))
        self.picture = EffectPicture(line, np.column_stack([x, curve.partial_residuals * rows.spread])[:EFFECT_DOTS])
        if curve.is_nonlinear:
            self._warn("nonlinear-effect", f"The effect of {name!r} bends, so this is an average slope.", [name])
        return replace(case, curve=line if curve.is_nonlinear else None)

    def _instrumented(self, case: Case, rows: Rows) -> Case:
        names, cause = case.instruments or (), self.sample.cause.name
        if rows.cause.shape[1] > 1:
            raise InputError(f"An instrument needs a number or two levels as its cause. Merge the levels of {cause!r}.")
        instruments = regress(self.sample.features(names, rows.at).linear, rows.controls.all).residuals
        if not (instruments := instruments[:, instruments.var(axis=0) > NO_OVERLAP]).size:
            text = f"The instrument {listed(names)} never moves while the adjusted columns stay put."
            return self._give_up(case, "no-overlap", text, names)
        found = indirect.instrumented(rows.cause[:, 0], rows.outcome, instruments, rows.controls, rows.weighting)
        self.settings |= {"method": "instrument", "first_stage_f": float(f"{found.first_stage:.4g}")}
        weak = f"{listed(names)} says little of {cause!r} (first-stage F = {found.first_stage:.2g})"
        if found.interval is None:
            text = f"No one effect fits all the values of {listed(names)}: it is no instrument, or the effect varies."
            return self._give_up(case, "invalid-instrument", text, names)
        estimate, low, high = (value * rows.scale for value in (found.estimate, *found.interval))
        if np.isinf(high):
            return self._give_up(case, "weak-instrument", f"{weak}, so the data sets no bounds on the effect.", names)
        if found.first_stage < WEAK_INSTRUMENT:
            self._warn("weak-instrument", f"{weak}, so trust the interval more than the estimate.", names)
        return replace(case, estimate=estimate, interval=(low, high))

    def _front_door(self, case: Case, rows: Rows) -> Case:
        self.settings["method"], discrete = "front-door", bool(self.sample.levels)
        mediators = self.sample.features(case.mediators or (), rows.at).coarse
        found = indirect.front_door(rows.cause, rows.outcome, mediators, rows.controls, rows.weighting, discrete)
        return self._with_effects(case, rows, found)

    def _dated(self, case: Case, rows: Rows) -> Case:
        columns = np.column_stack([rows.cause, rows.outcome, rows.controls.linear])
        gaps, last, seasons = interrupted(self.sample.times(rows.at), columns, rows.weighting.fit)
        text = "It is the mean gap to the earlier trend and season, so nothing else may have changed at that time."
        self.plan = replace(self.plan, why=Note("interrupted", text))
        self.settings = {"method": "interrupted", "time": self.sample.time, "seasons": seasons}
        mean, *ends = points([0, 0, last], gaps.combined(np.eye(3) * rows.scale))
        return replace(case, estimate=mean.estimate, interval=mean.interval, response=tuple(ends))

    def size_hidden_cause(self) -> None:
        """The two effects that the cumulants allow, for the first case under which exactly one hidden cause fits."""
        reason = "with categories, the noise cannot size one"
        for case in () if self.sample.levels or self.sample.outcome.kind == "category" else self.plan.cases:
            rows = self._rows(case)
            left = regress(np.column_stack([rows.cause, rows.outcome]), rows.controls.all).residuals
            fit = hidden_cause_fit(left[:, 0], left[:, 1], rows.weighting.clusters)
            if fit.without > NO_HIDDEN_CAUSE_LEVEL:
                reason = "none shows in the noise, though a Gaussian one would not"
            elif fit.with_one < ONE_HIDDEN_CAUSE_LEVEL or fit.effects is None:
                reason = "no linear model with just one fits"
            else:
                ways = map(astuple, points(("raises", "lowers"), fit.effects.combined(np.eye(2) * rows.scale)))
                cases = [replace(case, assuming=(f"it {at} the slope",), estimate=b, interval=i) for at, b, i in ways]
                text = "A linear effect with one hidden cause fits. The data cannot tell which way that biases it."
                self.plan, self.settings["method"] = Plan(cases, why=Note("two-effects", text)), "cumulants"
                return
        text = f"{self.plan.unbounded} No case allows for a hidden cause: {reason}."
        self.plan = replace(self.plan, unbounded=Note("hidden-cause", text))


def _sensitivity(rows: Rows, estimates: Estimates) -> Sensitivity:
    value = average.robustness_value(estimates.values[1], rows.cause, rows.outcome, rows.controls, rows.weighting)
    if not (measured := rows.ties()):
        return Sensitivity(value)
    # The squared bias that each would bring, in units in which the robustness value gives the effect's own square.
    bias = {name: tie.with_cause * tie.with_outcome / max(1 - tie.with_cause, 1e-12) for name, tie in measured.items()}
    name = max(bias, key=bias.__getitem__)
    return Sensitivity(value, name, *measured[name][:2], erases=bias[name] * (1 - value) >= value**2)
