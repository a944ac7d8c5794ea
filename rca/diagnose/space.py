"""Everything that is searched, and each test's share of the error budget.

The shares depend on the candidates alone, never on the outcome, so a weighted Bonferroni bound holds over them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from rca.diagnose.shapes import LEVEL, RANK_EDGES, TIME_BINS, Form, Shapes, time_shapes, value_shapes
from rca.model.arrays import Floats, Ints, Mask
from rca.model.table import Column, UnitTable
from rca.stats.groups import equal_bins, group_means

_BUDGET = {
    "machine": 0.13,
    "in time": 0.10,
    "signal": 0.40,
    "ambient": 0.08,
    "wait": 0.04,
    "number": 0.10,
    "label": 0.09,
    "together": 0.06,
}
_SUMMARY_WEIGHT = {"value": 1.0, "mean": 1.0, "max": 0.15, "min": 0.15, "spread": 0.15, "slope": 0.05}
_MOVED_WEIGHT = 8.0
_MOST_CONDITIONS = 12
_LEAST_UNITS = 5
SIBLING_OFFSET = 1.5  # standard deviations; siblings' sensors differ by less in calibration alone


@dataclass(frozen=True, eq=False)
class Track:
    """One way to sort units into scopes (machines, levels or pairs), and each scope's units into bins.

    `codes` is `scope * bins + bin` for the units in `rows`. With `pooled`, one more scope holds all the others.
    In a track `with` a second column, a scope is `own level * its levels + its level`.
    """

    column: Column
    family: str
    shapes: Shapes
    rows: Ints | slice
    codes: Ints
    weights: Floats  # of each scope
    pooled: bool = False
    other: Column | None = None

    def sums(self, values: Floats) -> Floats:
        """(scopes, bins)."""
        bins = len(self.shapes.doses)
        sums = np.bincount(self.codes, values[self.rows], (len(self.weights) - self.pooled) * bins).reshape(-1, bins)
        return np.asarray(np.vstack([sums, sums.sum(axis=0)]) if self.pooled else sums, float)


@dataclass(frozen=True)
class Probe:
    """One test: a shape in one scope of a track."""

    track: Track
    scope: int
    shape: int

    @property
    def cost(self) -> float:
        return float(self.track.shapes.cost[self.shape] - np.log(self.track.weights[self.scope]))

    @property
    def form(self) -> Form:
        return self.track.shapes.forms[self.shape]

    @property
    def everywhere(self) -> bool:
        return len(self.track.weights) == 1 or (self.track.pooled and self.scope == len(self.track.weights) - 1)

    def dose(self) -> Floats:
        """NaN for the units that the track does not cover."""
        track = self.track
        by_code = np.zeros((len(track.weights), len(track.shapes.doses)))
        by_code[slice(None) if self.everywhere else self.scope] = track.shapes.doses[:, self.shape]
        dose = np.full(track.column.size, np.nan)
        dose[track.rows] = by_code.ravel()[track.codes]
        return dose


def search_space(table: UnitTable) -> list[Track]:
    columns = sorted(table.columns, key=lambda c: (c.node, c.step or "", c.summary))
    givens = [c for c in columns if c.origin == "given" and 1 < len(c.levels) <= _MOST_CONDITIONS]
    tracks = [*_pairs(table, [c for c in columns if c.origin == "machine"])]
    for column in columns:
        if column.origin != "given":
            tracks += _labels(table, column, givens) if column.levels else _numbers(table, column, givens)
    tracks = [track for track in tracks if track.weights.any()]
    totals: Counter[str] = Counter()
    for track in tracks:
        totals[track.family] += track.weights.sum()
    budget = sum(_BUDGET[family] for family in totals)
    return [replace(t, weights=t.weights * _BUDGET[t.family] / budget / totals[t.family]) for t in tracks]


def independent_tests(tracks: list[Track]) -> int:
    return round(sum(np.count_nonzero(track.weights) * track.shapes.tests for track in tracks))


def _covered(present: Mask) -> Ints | slice:
    return slice(None) if present.all() else np.flatnonzero(present).astype(np.int32)


def _levels(column: Column, family: str, other: Column | None = None, weight: float = 1.0) -> Track:
    codes, count = column.codes, len(column.levels)
    present = codes >= 0
    if other is not None:
        # Units that never reached the other step, as when scrapped, stay in the comparison: in a last scope.
        count *= len(other.levels)
        codes = np.where(other.codes >= 0, codes * len(other.levels) + other.codes, count)
    rows = _covered(present)
    sizes = np.bincount(codes[rows], minlength=count + 1)
    weights = weight * ((sizes >= _LEAST_UNITS) & (sizes <= sizes.sum() - _LEAST_UNITS))
    weights[count] = 0
    if family == "label":
        # A label with a thousand levels does not take the budget of one with three.
        weights = weights / np.sqrt(max(weights.sum(), 1))
    return Track(column, family, LEVEL, rows, codes[rows].astype(np.min_scalar_type(count)), weights, other=other)


def _labels(table: UnitTable, column: Column, givens: list[Column]) -> Iterator[Track]:
    is_machine = column.origin == "machine"
    yield (always := _levels(column, "machine" if is_machine else "label"))
    for given in givens:
        yield _levels(column, "together", given, 3.0 if is_machine else 0.3)
    clock = step_time(table, column.step)
    if clock is not None and always.weights.any() and (is_machine or len(column.levels) <= _MOST_CONDITIONS):
        bins = equal_bins(clock[always.rows], TIME_BINS)
        # Where times are coarse, such as dates, there are fewer bins; each keeps its place in the whole span.
        sizes = np.bincount(bins)
        bins = np.minimum(np.rint((np.cumsum(sizes) - sizes) * TIME_BINS / len(bins)), TIME_BINS - 1).astype(int)[bins]
        codes = always.codes.astype(np.int32) * TIME_BINS + bins
        # A tester or a mould can go bad as a machine does. A lot, which is in use only briefly, cannot.
        in_use = np.bincount(np.unique(codes) // TIME_BINS, minlength=len(always.weights)) > 0.6 * len(sizes)
        weights = always.weights * (1.0 if is_machine else 0.5 * in_use)
        yield Track(column, "in time", time_shapes(), always.rows, codes, weights)


def _pairs(table: UnitTable, machines: list[Column]) -> Iterator[Track]:
    place = {step: k for k, step in enumerate(table.stays)}
    for first, second in combinations(sorted(machines, key=lambda m: place[m.step or ""]), 2):
        if len(first.levels) > 1 < len(second.levels):
            yield _levels(first, "together", second, 3.0 / (place[second.step or ""] - place[first.step or ""]) ** 2)


def step_time(table: UnitTable, step: str | None) -> Floats | None:
    """When each unit was at the step, or else when it got its result."""
    if table.time is None or step is None:
        return table.time
    stays = table.stays[step]
    known = np.where(np.isnan(stays.start), stays.end, stays.start)
    return np.where(np.isnan(known), table.time, known)


def clock_of(table: UnitTable, column: Column) -> Floats | None:
    """When each of a column's values came about. A wait begins before its step does."""
    clock = step_time(table, column.step)
    return clock - np.nan_to_num(column.values) if clock is not None and column.origin == "wait" else clock


def machines_of(table: UnitTable, column: Column) -> tuple[Ints, tuple[str | None, ...]]:
    """The machine behind each of a column's values, since siblings' sensors differ in calibration."""
    if column.step is None or column.origin == "ambient":
        return np.zeros(column.size, np.int32), (None,)
    stays = table.stays[column.step]
    return np.maximum(stays.machine, 0), stays.machines


def _rank_bins(values: Floats) -> Ints:
    edges = np.sort(values)[(ndtr(RANK_EDGES) * len(values)).astype(int)]
    bins = np.searchsorted(edges, values, side="right")
    return bins if (np.diff(edges) > 0).all() else (bins + np.searchsorted(edges, values)) // 2


def _moved(bins: Ints) -> bool:
    """Whether a series' level or spread differs from one sixth of the time to another."""
    if len(bins) < 120:
        return False
    sixths = 0.25 * bins[: len(bins) // 6 * 6].reshape(6, -1)
    spread = sixths.std(axis=1)
    return bool(np.ptp(sixths.mean(axis=1)) > 1.0 or spread.max() > 1.5 * spread.min())


def _apart(values: Floats, machine: Ints) -> bool:
    """Whether siblings' levels differ by more than calibration would explain."""
    levels = group_means(values.astype(np.float64), machine)
    return bool(np.ptp(levels) > SIBLING_OFFSET * np.std(values - levels))


def _numbers(table: UnitTable, column: Column, givens: list[Column]) -> Iterator[Track]:
    shapes, (machine, names) = value_shapes(), machines_of(table, column)
    rows = _covered(~np.isnan(column.data)) if column.rows is None else column.rows
    values, machine = column.data[rows] if column.rows is None else column.data, machine[rows]
    bins, weights = np.zeros(len(values), np.uint8), np.zeros(len(names))
    for k in range(len(names)):
        if len(own := np.flatnonzero(machine == k)) >= 4 * _LEAST_UNITS:
            bins[own] = ranked = _rank_bins(values[own])
            weights[k] = (_MOVED_WEIGHT if table.time is not None and _moved(ranked) else 1) * (np.ptp(ranked) > 0)
        elif len(own):  # too few to rank among themselves
            bins[own] = _rank_bins(values)[own]
    family = {"signal": "signal", "ambient": "ambient", "wait": "wait"}.get(column.origin, "number")
    weights *= _SUMMARY_WEIGHT[column.summary]

    def coded(scope: Ints, count: int) -> Ints:
        return (scope * len(shapes.doses) + bins).astype(np.min_scalar_type(count * len(shapes.doses)))

    together = max(weights.mean(), _SUMMARY_WEIGHT[column.summary]) * (len(names) if column.origin == "wait" else 1)
    pooled = len(names) > 1
    scopes = np.append(weights / (4 if column.origin == "wait" else 1), together) if pooled else weights
    yield Track(column, family, shapes, rows, coded(machine, len(names)), scopes, pooled)
    if pooled and column.summary in ("mean", "value") and _apart(values, machine):
        yield Track(column, family, shapes, rows, _rank_bins(values), np.array([_MOVED_WEIGHT]))
    for given in givens if column.summary in ("mean", "value") else ():
        count = len(given.levels)
        # Units with no label go to one more scope, which is not tested.
        codes = coded(given.codes[rows] % (count + 1), count + 1)
        yield Track(
            column, "together", shapes, rows, codes, np.append(np.full(count, weights.mean() / 8), 0), other=given
        )
