"""The difference between two groups' means, where values drift in time and come in batches.

Two periods of a drifting signal always differ a little, and errors from independent pieces overlook that. Here the
means of the pieces are white noise plus an autoregression, whose share and memory are not known. The t test is
averaged over them, weighted by their restricted likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from scipy.special import softmax, stdtr

from rca.model.arrays import Floats, Ints, Mask
from rca.model.result import Interval
from rca.stats.groups import equal_bins, group_means

# The drift's share of a piece's variance, and its correlation from one piece to the next. Each pair is tried.
_SHARES, _MEMORIES = (0.2, 0.5, 0.8, 0.95, 0.995), (0.0, 0.35, 0.6, 0.8, 0.92, 0.97)
_STRETCHES = 96  # enough to tell a short memory from a long one; the cost grows with the cube
_FEWEST_PIECES = 4
_OWN_PIECES = 10  # for one group alone to show the noise
_CLIP = 3.0  # standard deviations
_SPELLS = 8  # of the whole period: where a ramp may begin, and over which the level is taken as steady

# What is not noise: a step between the groups; a jump between a line in each; or, as a function of the pieces, some
# columns of which the first is tested.
Shape = Literal["step", "jump"] | Callable[[Ints], list[Floats | Ints | Mask]]


@dataclass(frozen=True)
class Contrast:
    """`value` is the second group's mean less the first's. Its error is a mixture of t distributions.

    `steps` are the sizes of the shape by generalised least squares, which under a long memory looks at where the groups
    meet.
    """

    value: float
    weights: Floats
    errors: Floats
    freedom: int
    steps: Floats
    step_errors: Floats

    def beyond(self, distance: float) -> float:
        return float(2 * self.weights @ stdtr(self.freedom, -abs(distance) / self.errors))

    def p_value(self) -> float:
        return self.beyond(self.value)

    def p_of_step(self) -> float:
        return float(2 * self.weights @ stdtr(self.freedom, -np.abs(self.steps) / self.step_errors))

    def step(self) -> Interval:
        def point(share: float) -> float:
            def excess(z: float) -> float:
                return float(self.weights @ stdtr(self.freedom, (z * unit - self.steps) / self.step_errors)) - share

            return float(unit * _root(excess, self.steps.min() / unit - 20, self.steps.max() / unit + 20))

        unit = self.step_errors.max()
        return Interval(estimate=point(0.5), low=point(0.025), high=point(0.975))

    def interval(self) -> Interval:
        unit = self.errors.max()
        margin = unit * _root(lambda distance: 0.05 - self.beyond(unit * distance), 0, 20)
        return Interval(estimate=self.value, low=self.value - margin, high=self.value + margin)


@dataclass(frozen=True)
class Groups:
    """`second` marks the second group's units. `pieces` count from 0, and are stretches of time if `in_order`."""

    second: Mask
    pieces: Ints
    in_order: bool

    @classmethod
    def in_time(cls, second: Mask, time: Floats, batch: Ints | None) -> "Groups":
        """In stretches that split no batch. One in which two periods meet is cut there, or the drift would be taken
        as the same on both sides."""
        groups = cls(second, equal_bins(time if batch is None else group_means(time, batch), _STRETCHES), True)
        if not groups.are_periods:
            return groups
        order = group_means(time - time.min(), cells := 2 * groups.pieces + second)
        return cls(second, np.unique(np.c_[groups.pieces, order, cells], axis=0, return_inverse=True)[1], True)

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints]:
        """A cell is one group's part of a piece. Those that have units, each unit's, and the size of each."""
        return _tallied(2 * self.pieces + self.second)

    @cached_property
    def are_periods(self) -> bool:
        """Then they share a piece only at each end."""
        return self.in_order and int(np.count_nonzero(np.diff(self._cells[0] // 2) == 0)) <= 2

    def take(self, rows: Mask) -> "Groups":
        return self if rows.all() else Groups(self.second.compress(rows), self.pieces.compress(rows), self.in_order)

    def gap(self, values: Floats) -> float:
        return float(values[self.second].mean() - values[~self.second].mean())

    def within(self, values: Floats) -> Floats:
        """Less each group's mean, along the first axis."""
        means = np.array([values[~self.second].mean(axis=0), values[self.second].mean(axis=0)])
        return np.asarray(values - means[self.second.astype(int)])

    def local(self, values: Floats) -> Floats:
        """Also less the level of each spell, so that neither a ramp nor a step within a group counts as scatter."""
        own = self.within(values)
        if not self.in_order or len(own) < _SPELLS * _OWN_PIECES:
            return own
        return own - group_means(own, self.pieces * _SPELLS // (self.pieces.max() + 1))

    def size(self, values: Floats) -> float:
        """The difference, for each unit of noise. That of two periods is the whole of the slow movement."""
        noise = self.local(values)
        moved = 2 * (values - noise).std() if self.are_periods else abs(self.gap(values))
        return float(moved / max(np.abs(noise).mean(), 1e-6 * values.std()))

    def contrast(self, values: Floats, noise_of: int | None = None, shape: Shape = "step") -> Contrast | None:
        """The noise is judged from both groups, or from group 0 or 1. None where there are too few pieces."""
        cells, cell, counts = self._cells
        used = len(cells) if noise_of is None else np.count_nonzero(cells % 2 == noise_of)
        if used < (_FEWEST_PIECES if noise_of is None and shape == "step" else _OWN_PIECES) or np.ptp(cells % 2) == 0:
            return None
        centred = values - values.mean()
        means = np.bincount(cell, centred) / counts
        own, bases, precisions, logs, variances = _drifts(cells.tobytes(), counts.tobytes(), self.in_order, noise_of)
        design = _design(shape, cells, counts) if noise_of is None else np.ones((used, 1))
        both = bases @ np.column_stack([design, means[own]])
        products = (both.mT[:, None] * precisions[:, :, None]) @ both[:, None]
        products = products.reshape(-1, *products.shape[2:])
        inverse, crossed, freedom = np.linalg.inv(products[:, :-1, :-1]), products[:, :-1, -1], used - design.shape[1]
        coefficients = (inverse @ crossed[:, :, None])[:, :, 0]
        squares = products[:, -1, -1] - (coefficients * crossed).sum(axis=1)
        squares = np.maximum(squares, 1e-13 * products[:, -1, -1] + 1e-24 * (centred @ centred) / len(values) + 1e-200)
        weights = softmax(-0.5 * (logs - np.linalg.slogdet(inverse)[1] + freedom * np.log(squares)))
        errors, step_errors = np.sqrt(squares / freedom * np.array([variances, inverse[:, 0, 0]]))
        gap = np.diff(np.bincount(cells % 2, means * counts) / np.bincount(cells % 2, counts)).item()
        return Contrast(gap, weights, errors, freedom, coefficients[:, 0], step_errors)

    def p_value(self, values: Floats) -> float:
        """Against two groups that are alike. A few wild values count as three standard deviations.

        A ramp, or a fault in part of one period, would pass for drift. So two periods are also tested for a ramp; and,
        if either is unusual by the other's drift, for a step or an episode at any time.
        """
        if self.second.all() or not self.second.any() or np.ptp(values) == 0:
            return 1.0
        own = (values[~self.second], values[self.second])
        medians = np.array([np.median(part) for part in own])
        spreads = [1.4826 * float(np.median(np.abs(part - m))) for part, m in zip(own, medians, strict=True)]
        middle = medians[self.second.astype(int)]
        if spread := 1.4826 * float(np.median(np.abs(values - middle))):
            values = middle + np.clip(values - middle, -_CLIP * spread, _CLIP * spread)
        tests = [test.p_of_step()] if (test := self.contrast(values)) else []
        if self.are_periods:
            tests.append(self._p_of_ramp(values))
            alone = (self.contrast(values, side) for side in (0, 1) if spreads[side])
            is_unusual = min(tests) < 0.05 or any(own and own.p_value() < 0.05 for own in alone)
            onsets = self._p_of_onsets(values) if is_unusual else [1.0, 1.0]
            tests += onsets if min(onsets) < 0.05 else [1, 1]
        return min(1.0, len(tests) * min(tests)) if tests else 1.0

    def p_of_scatter(self, values: Floats, enough: float) -> float:
        """Levene's test. It must hold for the distances, which are skewed, and for their roots, which a coarse gauge
        upsets. One above `enough` is not worked out further."""
        distances, p_value = np.abs(self.local(values)), 0.0
        for power in (0.5, 1):
            if p_value <= enough:
                p_value = max(p_value, test.p_of_step() if (test := self.contrast(distances**power)) else 1.0)
        return p_value

    def _p_of(self, values: Floats, shape: Shape) -> float:
        return test.p_of_step() if (test := self.contrast(values, shape=shape)) else 1.0

    def _p_of_ramp(self, values: Floats) -> float:
        counts, sums = np.bincount(self.pieces), np.bincount(self.pieces, values - values.mean())
        onsets = np.unique(np.searchsorted(np.cumsum(counts), len(values) * np.arange(_SPELLS) / _SPELLS, "right"))
        ramps = np.maximum(np.arange(len(counts)) - onsets[onsets < len(counts) - 1, None], 0)
        if not len(ramps):
            return 1.0
        best = ramps[np.argmax((ramps @ sums) ** 2 / (ramps**2 @ counts - (ramps @ counts) ** 2 / len(values)))]
        return len(ramps) * self._p_of(values, lambda piece: [best[piece]])

    def _p_of_onsets(self, values: Floats) -> list[float]:
        """For the likeliest step and the likeliest episode, allowing for all the times that each could have had. A
        piece in which it begins or ends has a level of its own."""
        pieces, place, counts = _tallied(self.pieces)
        if len(pieces) < _OWN_PIECES:
            return [1.0, 1.0]
        before, sums = np.cumsum(counts)[:-1], np.cumsum(np.bincount(place, values - values.mean()))[:-1]
        last = int(np.argmax(sums**2 / (before * (len(values) - before))))
        edges = [pieces[k] for k in (last, last + 1) if 0 < k < len(pieces) - 1]
        step = min(self._p_of(values, lambda piece, at=at: [piece > at, piece == at]) for at in edges)  # type: ignore[misc]
        starts, ends = np.triu_indices(len(sums), 3)
        sizes = before[ends] - before[starts]
        best = np.argmax((sums[ends] - sums[starts]) ** 2 / (sizes * (len(values) - sizes)))
        start, end = pieces[starts[best] + 1], pieces[ends[best]]
        episode = self._p_of(values, lambda piece: [(piece > start) & (piece < end), piece == start, piece == end])
        return [len(pieces) * step, len(starts) * episode]


def _tallied(codes: Ints) -> tuple[Ints, Ints, Ints]:
    """What `np.unique` gives with the inverse and the counts, without sorting."""
    counts = np.bincount(codes)
    return np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[codes], counts[counts > 0]


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """By bisection, since scipy.optimize takes longer to import than a comparison takes."""
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2


def _design(shape: Shape, cells: Ints, counts: Ints) -> Floats:
    piece, side = np.divmod(cells, 2)
    columns = [side] if isinstance(shape, str) else shape(piece)
    if shape == "jump":
        line = (np.cumsum(counts) - counts / 2 - counts[side == 0].sum()) / counts.mean()
        columns += [line * (side == k) for k in (0, 1) if np.count_nonzero(side == k) > 1]
    return np.column_stack([*columns, np.ones(len(cells))])


@lru_cache(maxsize=64)
def _drifts(
    cells: bytes, sizes: bytes, in_order: bool, noise_of: int | None
) -> tuple[Mask, Floats, Floats, Floats, Floats]:
    """The cells that show the noise; for each memory, a basis in which both white noise and that drift are diagonal;
    the precisions in it, as (memories, shares, cells); and for each drift, the log determinant of the cells'
    covariance (up to a constant) and the variance of the groups' difference."""
    (piece, side), counts = np.divmod(np.frombuffer(cells, int), 2), np.frombuffer(sizes, int)
    memories, shares = np.array(_MEMORIES if in_order else [0.0])[:, None], np.array([0, *_SHARES])
    drift = (memories ** np.arange(np.ptp(piece) + 1))[:, np.abs(piece[:, None] - piece)]
    white, lever = counts.mean() / counts, (2 * side - 1) * counts / np.bincount(side, counts)[side]
    own = np.ones(len(side), bool) if noise_of is None else side == noise_of
    scale = white[own] ** -0.5
    spectra, vectors = np.linalg.eigh(drift[:, own][:, :, own] * scale * scale[:, None])
    diagonals = 1 + shares[:, None] * (spectra[:, None] - 1)
    logs = np.log(diagonals).sum(axis=2)
    logs[1:, 0] = np.inf  # no drift is one model, whatever its memory
    variances = (1 - shares) * (lever**2 @ white) + shares * (drift @ lever @ lever)[:, None]
    return own, vectors.mT * scale, 1 / diagonals, logs.ravel(), variances.ravel()
