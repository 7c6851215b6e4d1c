"""One series regressed on its terms, on the rows themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.methods.temporal.terms import Terms
from causalcli.stats.diagnostics import non_gaussian, skewness_and_kurtosis
from causalcli.stats.distributions import Mixture
from causalcli.stats.groups import Groups, groups_of
from causalcli.stats.time.series import thinned

RIDGE = 1e-12
_MANY_UNITS = 10
_EM_STEPS = 15
_ROWS_FOR_A_SHAPE = 5000


def deviance(explained: Floats, df: float, width: Indices | int) -> Floats:
    """From what `width` features explain over what is then left: a statistic that is all but exactly chi-squared."""
    return np.maximum(df + width / 2 - 1, 0) * np.log1p(explained)


@dataclass(frozen=True, eq=False)
class Equation:
    """Weights are those of the standardized features."""

    terms: Terms
    target: int
    chosen: Sequence[int]
    _evidence: dict[tuple[int, ...], float] = field(default_factory=dict, init=False)

    @cached_property
    def df(self) -> int:
        return max(len(self._noise) - len(self._precision) - self.terms.fitted - self._unit_count, 0)

    @cached_property
    def weights(self) -> Floats:
        """In a panel, each unit's own level biases them by about 1 / its steps. Half the steps show by how much."""
        if not self._has_many_units:
            return self._least_squares
        inputs, output, units, _ = self._data
        inputs, output = map(units.halved(shortest=4).centred, (inputs, output))
        corrected: Floats = 2 * self._least_squares - _inverse(inputs @ inputs.T) @ (inputs @ output)
        return corrected

    @cached_property
    def residuals(self) -> Floats:
        """Shape (rows,), with NaN where the equation lacks a cell."""
        residuals = np.full(len(self.terms.rows), np.nan)
        residuals[self._data[3]] = self._noise
        return residuals

    def lightened(self) -> Self:
        """The same equation without its copy of the rows, which it gathers again if it must."""
        _ = self.residuals, self.df, self.weights, self._robust
        vars(self).pop("_data", None)
        return self

    def weight(self, term: int, likeliest: bool) -> float:
        """That of a term of one feature, in the data's units; by least squares, or the `likeliest`."""
        weights = self._likeliest_weights if likeliest else self.weights
        return float(weights[self._places[term][0]]) * self.terms.scale(self.target) / self.terms.scale(term)

    def part(self, terms: Sequence[int]) -> Floats:
        """Shape (rows,): what these terms add to the standardized target, with 0 for a missing cell."""
        return self.weights[self._at(terms)] @ np.nan_to_num(self.terms.gather(self.terms.features(terms)))

    def explained(self, terms: Sequence[int]) -> float:
        """What these terms explain beside the others, over what all leave."""
        return _form(self._precision, self.weights, self._at(terms)) / self._left

    def evidence(self, terms: Sequence[int]) -> float:
        """The deviance of these terms, less where it rests on a few rows or on rows that are noisier than most."""
        if (key := tuple(terms)) not in self._evidence:
            self._evidence[key] = self._robust_deviance(terms)
        return self._evidence[key]

    def _robust_deviance(self, terms: Sequence[int]) -> float:
        at = self._at(terms)
        plain, robust = self.explained(terms), _form(self._robust, self.weights, at) / max(self.df, 1)
        if any(self.terms.width[term] > 1 for term in terms):
            robust = min(robust, self._seen_from_the_null(at))
        is_inflated = self._has_many_units or plain > robust * (1 + 5 / np.sqrt(max(self.df, 1)))
        return float(deviance(np.array(min(plain, robust) if is_inflated else plain), self.df, len(at)))

    @cached_property
    def _likeliest_weights(self) -> Floats:
        """Under noise of whatever shape it has, where that is not Gaussian. Least squares ignores what it tells."""
        inputs, output, *_ = self._data
        skewness, kurtosis = skewness_and_kurtosis(self._noise[:, None])
        has_shape = self._noise.any() and non_gaussian(skewness, kurtosis, np.array([self.df]))[0]
        if self._has_many_units or not has_shape:
            return self.weights
        inputs, noise, weights = np.vstack([inputs, np.ones(len(output))]), self._noise, self.weights
        # Evenly spaced quantiles show the shape, with its extremes.
        some = np.argsort(noise)[thinned(len(noise), _ROWS_FOR_A_SHAPE)]
        mixture = Mixture.fit(noise[some])
        for _ in range(_EM_STEPS):
            trust, offsets = mixture.as_least_squares(noise)
            weights = _inverse(inputs * trust @ inputs.T) @ (inputs @ (trust * (output - offsets)))
            noise = output - weights @ inputs
            mixture = mixture.refined(noise[some], 2)
        return weights[:-1]

    def _seen_from_the_null(self, at: list[int]) -> float:
        """As `explained`, with each row's noise taken from the fit without these features, which can chase a few."""
        pulls, weights = self._precision[at] @ self._data[0], self.weights[at]
        pulls *= self._noise + weights @ _inverse(self._precision[np.ix_(at, at)], 1e-200) @ pulls
        share = min(float(weights @ _inverse(pulls @ pulls.T, 1e-200) @ weights) / len(self._noise), 0.999)
        return share / (1 - share)

    def _at(self, terms: Sequence[int]) -> list[int]:
        """Where the features of these terms stand among the weights."""
        return [place for term in terms for place in self._places[term]]

    @cached_property
    def _places(self) -> dict[int, range]:
        widths = self.terms.width[list(self.chosen)].tolist()
        ends = np.cumsum(widths, dtype=np.intp).tolist()
        return {term: range(end - width, end) for term, width, end in zip(self.chosen, widths, ends, strict=True)}

    @cached_property
    def _data(self) -> tuple[Floats, Floats, Groups, Indices]:
        """The inputs (k, n) and the output, centred in each unit; the units, and each row's place among all rows."""
        values = self.terms.gather([self.target, *self.terms.features(self.chosen)])
        kept = np.flatnonzero(~np.isnan(values.sum(axis=0)))
        labels = self.terms.units
        if len(kept) < len(labels):
            values, labels = values[:, kept], labels[kept]
        units = groups_of(labels)
        values = units.centred(values)
        return values[1:], values[0], units, kept

    @cached_property
    def _unit_count(self) -> int:
        return len(self._data[2])

    @property
    def _has_many_units(self) -> bool:
        return self._unit_count >= _MANY_UNITS

    @cached_property
    def _precision(self) -> Floats:
        return _inverse(self._data[0] @ self._data[0].T)

    @cached_property
    def _least_squares(self) -> Floats:
        return self._precision @ (self._data[0] @ self._data[1])

    @cached_property
    def _noise(self) -> Floats:
        return self._data[1] - self._least_squares @ self._data[0]

    @cached_property
    def _left(self) -> float:
        return float(self._noise @ self._noise) + RIDGE * (len(self._noise) + 1)

    @cached_property
    def _robust(self) -> Floats:
        """The weights' covariance, from how far leaving out each row would move them (HC3)."""
        inputs = self._data[0]
        pulls = self._precision @ inputs
        pulls *= self._noise / np.maximum(1 - np.einsum("ij,ij->j", pulls, inputs), 1e-6)
        covariance: Floats = pulls @ pulls.T
        if self._has_many_units:  # The halves add noise of their own, and leave some bias.
            shortness = self._unit_count / len(self._noise)
            left = (self.weights - self._least_squares) * min(4 * shortness, 1) / 2
            covariance = covariance * (1 + 8 * shortness) + np.diag(left**2 + (0.4 * shortness) ** 2)
        return covariance


def _form(covariance: Floats, weights: Floats, at: list[int]) -> float:
    if len(at) == 1:
        return float(weights[at[0]] ** 2 / max(covariance[at[0], at[0]], 1e-200))
    return max(float(weights[at] @ _inverse(covariance[np.ix_(at, at)], 1e-200) @ weights[at]), 0.0)


def _inverse(products: Floats, floor: float = RIDGE) -> Floats:
    return np.asarray(np.linalg.inv(products + np.diag(RIDGE * products.diagonal() + floor)), dtype=float)
