"""Cycles of a fixed period, found as lines in the periodogram."""

from collections.abc import Iterator, Sequence
from math import log

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import HARMONICS, PERIODOGRAM_CELLS
from causalcli.stats.time.autocorrelation import prewhitened

FEWEST_CYCLES = 3
_BAND = 64
"""How many neighbouring frequencies tell the level from which a line must stand out."""
_STRONG = 150
_ROUND = 256


def waves(ticks: Indices, frequencies: Sequence[float]) -> Floats:
    """A cosine and a sine for each frequency, in cycles per step. Shape: (steps, 2 * frequencies)."""
    if not frequencies:
        return np.empty((len(ticks), 0))
    # Two short tables and a product take the place of a sine for every step.
    (rounds, rests), turn = np.divmod(ticks, _ROUND), 2j * np.pi * np.array(frequencies)
    turned = np.exp(np.outer(np.arange(_ROUND), turn))[rests]
    turned *= np.exp(np.outer(np.arange(rounds.max() + 1) * _ROUND, turn))[rounds]
    pairs: Floats = turned.view(float)
    return pairs


def cycles(values: Floats, ticks: Indices, bar: float | None = None) -> list[list[float]]:
    """Each series' strongest cycle, if it has one: its frequency, then those of the harmonics that show.

    `values` (steps, p) are standardized, with 0 for a missing cell. A strong cycle can hide weaker ones, so ask
    again once it is removed. A line must be `bar` times as high as the spectrum around it, which by chance happens
    at about exp(-bar) of the frequencies (Fisher's test). The default allows for the number of steps and series.
    """
    span, size = int(ticks.max()) + 1, values.shape[1]
    if span < 8 * FEWEST_CYCLES or span * size > max(PERIODOGRAM_CELLS, 2 * values.size):
        return []
    signals = prewhitened(_on_grid(values, ticks, span))
    heights = _heights(signals)
    bar = bar or 1.5 * log(span * size) + 7
    found: list[list[float]] = []
    for k in np.argsort(-heights[:, 2 * FEWEST_CYCLES :].max(axis=1), kind="stable").tolist():
        peak = int(heights[k, 2 * FEWEST_CYCLES :].argmax()) + 2 * FEWEST_CYCLES
        known = [frequency for cycle in found for frequency in cycle]
        if heights[k, peak] > bar and _is_line(heights[k], peak) and all(abs(peak / 2 - f * span) > 1 for f in known):
            top = _refined(signals[k], peak / (2 * span))
            frequency = _fundamental(heights, top, 1.5 / np.sqrt(heights[k, peak]) / span, span)
            # Beside a very strong line, a second one makes up for the error in its frequency.
            twin = [top - 0.05 / span] if heights[k, peak] > _STRONG else []
            found.append([frequency, *_harmonics(heights, frequency, span), *twin])
    return found


def _is_line(heights: Floats, peak: int) -> bool:
    """Whether a peak is narrow, unlike the hump of a series that merely swings slowly."""
    sides = (heights[max(peak - 16, 2) : peak - 3], heights[peak + 4 : peak + 17])
    return all(heights[peak] > 10 * np.sort(side)[len(side) // 2] for side in sides if len(side))


def _on_grid(values: Floats, ticks: Indices, span: int) -> Floats:
    """Shape (p, span): the series on the full grid, with the rows of one tick added up."""
    if len(ticks) == span and (np.diff(ticks) == 1).all():
        return values.T
    return np.array([np.bincount(ticks, column, span) for column in values.T])


def _heights(signals: Floats) -> Floats:
    """The periodogram at half the usual spacing, over its local level. By chance, each is about exponential."""
    spectrum = np.fft.rfft(signals.astype(np.float32), 2 * signals.shape[1])
    power: Floats = spectrum.real**2 + spectrum.imag**2
    for band in np.array_split(power, max(power.shape[1] // (2 * _BAND), 1), axis=1):
        middle = band.shape[1] // 2
        band /= np.partition(band, middle, axis=1)[:, [middle]] / log(2) + 1e-9
    return power


def _refined(signal: Floats, frequency: float) -> float:
    """The top of the peak near a frequency."""
    steps = np.arange(len(signal))
    tapered = signal * np.sin(np.pi * (steps + 0.5) / len(signal))
    for reach in (0.5, 0.125, 0.03, 0.008):
        near = frequency + np.linspace(-reach, reach, 9) / len(signal)
        power = (tapered @ waves(steps, near.tolist())).reshape(-1, 2) ** 2
        frequency = float(near[power.sum(axis=1).argmax()])
    return min(frequency, 0.5)


def _fundamental(heights: Floats, frequency: float, error: float, span: int) -> float:
    """The slowest cycle of which this is a harmonic. Its period is a round number, if the error allows one."""
    slower = [m for m in range(2, 8) if frequency / m * span >= FEWEST_CYCLES]
    shown = [m for m in slower if heights[:, round(2 * span * frequency / m)].max() > 9 + log(len(heights))]
    multiple = max(shown, default=1)
    periods = np.arange(np.ceil(multiple / (frequency + error)), multiple / (frequency - error))
    divisors = (periods[:, None] % np.arange(2, 13) == 0).sum(axis=1)
    return float(1 / periods[divisors.argmax()]) if len(periods) else frequency / multiple


def _harmonics(heights: Floats, frequency: float, span: int) -> Iterator[float]:
    """A known place needs less evidence than a search over all places did."""
    for multiple in range(2, min(int(0.5 / frequency + 1e-9), HARMONICS) + 1):
        at = heights[:, round(2 * span * multiple * frequency)]
        if at.max() > 3 + log(len(at)) or at.mean() > 1 + 2.5 / np.sqrt(len(at)):
            yield multiple * frequency
