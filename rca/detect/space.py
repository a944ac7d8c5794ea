"""Everything that is searched, and each test's share of the error budget.

The shares depend on the candidates alone, never on the outcome, so a weighted Bonferroni bound holds over them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np
from scipy.special import ndtr

from rca.detect.shapes import LEVEL, RANK_EDGES, TIME_BINS, Form, Shapes, time_shapes, value_shapes
from rca.model.arrays import Floats, Ints, Mask
from rca.model.result import Candidate
from rca.model.table import Column, UnitTable
from rca.stats.changes import SIBLING_OFFSET
from rca.stats.groups import equal_bins, group_means
from rca.stats.threads import mapped

_BUDGET = {
    "machine": 0.13,
    "in time": 0.10,
    "signal": 0.40,
    "ambient": 0.08,
    "wait": 0.04,
    "number": 0.10,
    "label": 0.09,
    "together": 0.06,
    "cycle": 0.25,
}
PAIR_BUDGET, STEP_BUDGET = 0.04, 0.04  # of the whole; the groups above share the rest
_SUMMARY_WEIGHT = {"value": 1.0, "mean": 1.0, "max": 0.15, "min": 0.15, "spread": 0.15, "slope": 0.05, "part": 1.0}
_MOVED_WEIGHT = 8.0
_MOST_CONDITIONS = 12
_MOST_POSITIONS = 128  # cavities of a mould
_MOST_NUMBERS = 200  # of a step, among which set points are looked for
_FURTHEST_PAIR = 8  # steps apart; all pairs beyond would together get a fourteenth of the weight
_LEAST_UNITS = 5
_RANK_SHARES = ndtr(RANK_EDGES)


@dataclass(frozen=True, eq=False)
class HypothesisFamily:
    """One way to sort units into scopes (machines, levels or pairs), and each scope's units into bins.

    `codes` is `scope * bins + bin` for the units in `rows`. With `pooled`, one more scope holds all the others.
    In a family `with` a second column, a scope is `own level * its levels + its level`.
    """

    column: Column
    group: str  # whose share of the budget it draws on
    shapes: Shapes
    rows: Ints | slice
    codes: Ints
    weights: Floats  # of each scope
    pooled: bool = False
    other: Column | None = None
    partner: Column | None = None  # a second number, with which it shares the bins

    def sums(self, series: Sequence[Floats]) -> Floats:
        """(series, scopes, bins), of series that hold only the family's rows."""
        codes, shape = self.codes.astype(np.intp), (len(series), len(self.weights), len(self.shapes.regressors))
        sums = np.array([np.bincount(codes, v, shape[1] * shape[2]) for v in series], float).reshape(shape)
        if self.pooled:
            sums[:, -1] = sums.sum(axis=1)
        return sums


@dataclass(frozen=True)
class Contrast:
    """One test: a shape in one scope of a family."""

    family: HypothesisFamily
    scope: int
    shape: int

    @property
    def cost(self) -> float:
        return float(self.family.shapes.cost[self.shape] - np.log(self.family.weights[self.scope]))

    @property
    def form(self) -> Form:
        return self.family.shapes.forms[self.shape]

    @property
    def everywhere(self) -> bool:
        return len(self.family.weights) == 1 or (self.family.pooled and self.scope == len(self.family.weights) - 1)

    @property
    def condition(self) -> tuple[Column, int] | None:
        """The level of the second column, in a family that has one."""
        other = self.family.other
        return None if other is None else (other, self.scope % len(other.levels))

    def candidate(self, table: UnitTable) -> Candidate:
        column, other = self.family.column, self.family.other
        if column.levels:
            return column.candidate(code=self.scope // (len(other.levels) if other else 1))
        names = table.machines_of(column)[1]
        return column.candidate(
            names[0] if len(names) == 1 else None if other or self.everywhere else names[self.scope]
        )

    def regressor(self, rows: Ints | slice = slice(None)) -> Floats:
        """NaN for the units that the family does not cover."""
        family = self.family
        by_code = np.zeros((len(family.weights), len(family.shapes.regressors)))
        by_code[slice(None) if self.everywhere else self.scope] = family.shapes.regressors[:, self.shape]
        covered = by_code.take(family.codes)
        if rows is family.rows or isinstance(family.rows, slice):
            return covered if rows is family.rows else covered[rows]
        regressor = np.full(family.column.size, np.nan)
        regressor[family.rows] = covered
        return regressor[rows]


def search_space(table: UnitTable) -> list[HypothesisFamily]:
    columns = sorted(table.columns, key=lambda c: (c.node, c.step or "", c.summary))
    givens = [c for c in columns if c.origin == "given" and 1 < len(c.levels) <= _MOST_CONDITIONS]

    def families_of(column: Column) -> list[HypothesisFamily]:
        return list((_labels if column.levels else _numbers)(table, column, givens))

    own = mapped(families_of, (column for column in columns if column.origin != "given"), len(table))
    pairs = _pairs(table, [column for column in columns if column.origin == "machine"])
    families = [family for family in chain(pairs, _deviations(table), *own) if family.weights.any()]
    totals: Counter[str] = Counter()
    for family in families:
        totals[family.group] += family.weights.sum()
    budget = sum(_BUDGET[group] for group in totals) / (1 - PAIR_BUDGET - STEP_BUDGET)
    return [replace(t, weights=t.weights * _BUDGET[t.group] / budget / totals[t.group]) for t in families]


def independent_tests(families: list[HypothesisFamily]) -> int:
    return round(sum(np.count_nonzero(family.weights) * family.shapes.tests for family in families))


def _covered(present: Mask) -> Ints | slice:
    return slice(None) if present.all() else np.flatnonzero(present).astype(np.int32)


def _levels(column: Column, group: str, other: Column | None = None, weight: float = 1.0) -> HypothesisFamily:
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
    if group == "label":
        # A label with a thousand levels does not take the budget of one with three.
        weights = weights / np.sqrt(max(weights.sum(), 1))
    return HypothesisFamily(
        column, group, LEVEL, rows, codes[rows].astype(np.min_scalar_type(count)), weights, other=other
    )


def _labels(table: UnitTable, column: Column, givens: list[Column]) -> Iterator[HypothesisFamily]:
    is_machine = column.origin == "machine"
    yield (always := _levels(column, "machine" if is_machine else "label"))
    if column.origin == "factor" and f"{column.step}.machine" in table.nodes and len(column.levels) <= _MOST_POSITIONS:
        yield _levels(column, "together", table.column(f"{column.step}.machine"), 3.0)
    for given in givens:
        yield _levels(column, "together", given, 3.0 if is_machine else 0.3)
    clock = table.step_time(column.step)
    if clock is not None and always.weights.any() and (is_machine or len(column.levels) <= _MOST_CONDITIONS):
        bins = equal_bins(clock[always.rows], TIME_BINS)
        # Where times are coarse, such as dates, there are fewer bins; each keeps its place in the whole span.
        sizes = np.bincount(bins)
        bins = np.minimum(np.rint((np.cumsum(sizes) - sizes) * TIME_BINS / len(bins)), TIME_BINS - 1).astype(int)[bins]
        codes = always.codes.astype(np.int32) * TIME_BINS + bins
        # A tester or a mould can go bad as a machine does. A lot, which is in use only briefly, cannot.
        in_use = np.bincount(np.unique(codes) // TIME_BINS, minlength=len(always.weights)) > 0.6 * len(sizes)
        weights = always.weights * (1.0 if is_machine else 0.5 * in_use)
        yield HypothesisFamily(column, "in time", time_shapes(), always.rows, codes, weights)


def _pairs(table: UnitTable, machines: list[Column]) -> Iterator[HypothesisFamily]:
    place = {step: k for k, step in enumerate(table.stays)}
    for first, second in combinations(sorted(machines, key=lambda m: place[m.step or ""]), 2):
        apart = place[second.step or ""] - place[first.step or ""]
        if len(first.levels) > 1 < len(second.levels) and apart <= _FURTHEST_PAIR:
            yield _levels(first, "together", second, 3.0 / apart**2)


def _deviations(table: UnitTable) -> Iterator[HypothesisFamily]:
    """An actual value may do harm by how far it lies from its set point, which the set point's own range hides."""
    by_step = defaultdict[str | None, list[Column]](list)
    for column in map(table.column, sorted(table.nodes)):
        if column.origin in ("signal", "factor") and not column.levels and column.rows is None:
            by_step[column.step].append(column)
    for columns in (columns for columns in by_step.values() if 1 < len(columns) <= _MOST_NUMBERS):
        some = np.array([column.data[:: len(table) // 1000 + 1] for column in columns], np.float64)
        distinct = [len(np.unique(values)) for values in some]
        for actual, values, count in zip(columns, some, distinct, strict=True):
            # A set point has few values, and its actual value stays near it.
            both = ((b, ~np.isnan(values + some[b])) for b in range(len(columns)) if 1 < distinct[b] < count / 4)
            left = [
                (np.var((values - some[b])[known]) / (np.var(some[b][known]) or np.nan), b)
                for b, known in both
                if known.mean() > 1 / 4
            ]
            if near := [pair for pair in left if 0 < pair[0] < 1 / 4]:
                wanted = columns[min(near)[1]]
                rows = _covered(~np.isnan(gaps := actual.data - wanted.data))
                bins, weights = _rank_bins(gaps[rows]), np.array([3.0])
                yield HypothesisFamily(actual, "together", value_shapes(False), rows, bins, weights, partner=wanted)


def _rank_bins(values: Floats) -> Ints:
    edges = np.sort(values)[(_RANK_SHARES * len(values)).astype(int)]
    bins = (values >= edges[:, None]).sum(axis=0, dtype=np.uint8)  # several times as quick as a binary search
    if (edges[1:] == edges[:-1]).any():
        bins = (bins + (values > edges[:, None]).sum(axis=0, dtype=np.uint8)) // 2
    return np.asarray(bins)


def _moved(bins: Ints) -> bool:
    """Whether a series' level or spread differs from one sixth of the time to another."""
    if len(bins) < 120:
        return False
    sixths = 0.25 * bins[: len(bins) // 6 * 6].reshape(6, -1)
    means = sixths.sum(axis=1) / sixths.shape[1]
    variances = np.vecdot(sixths, sixths) / sixths.shape[1] - means**2
    return bool(means.max() - means.min() > 1.0 or variances.max() > 1.5**2 * variances.min())


def _apart(values: Floats, machine: Ints) -> bool:
    """Whether siblings' levels differ by more than calibration would explain."""
    levels = group_means(values.astype(np.float64), machine)
    return bool(np.ptp(levels) > SIBLING_OFFSET * np.std(values - levels))


def _numbers(table: UnitTable, column: Column, givens: list[Column]) -> Iterator[HypothesisFamily]:
    shapes, (machine, names) = value_shapes(column.origin == "tool"), table.machines_of(column)
    rows = _covered(~np.isnan(column.data)) if column.rows is None else column.rows
    values, machine = column.data[rows] if column.rows is None else column.data, machine[rows]
    bins, weights = np.zeros(len(values), np.uint8), np.zeros(len(names))
    for k in range(len(names)):
        if len(own := np.flatnonzero(machine == k)) >= 4 * _LEAST_UNITS:
            bins[own] = ranked = _rank_bins(values[own])
            weights[k] = (_MOVED_WEIGHT if table.time is not None and _moved(ranked) else 1) * (np.ptp(ranked) > 0)
        elif len(own):  # too few to rank among themselves
            bins[own] = _rank_bins(values)[own]
    group = "cycle" if column.part and column.origin == "signal" else column.kind.budget
    if table.is_running_total(column):
        yield HypothesisFamily(column, group, shapes, rows, _rank_bins(values), np.ones(1))
        return
    weights *= _SUMMARY_WEIGHT[column.summary]

    def coded(scope: Ints, count: int) -> Ints:
        return (scope * len(shapes.regressors) + bins).astype(np.min_scalar_type(count * len(shapes.regressors)))

    together = max(weights.mean(), _SUMMARY_WEIGHT[column.summary]) * (len(names) if column.origin == "wait" else 1)
    pooled = len(names) > 1
    scopes = np.append(weights / (4 if column.origin == "wait" else 1), together) if pooled else weights
    yield HypothesisFamily(column, group, shapes, rows, coded(machine, len(names)), scopes, pooled)
    if pooled and column.summary in ("mean", "value") and _apart(values, machine):
        yield HypothesisFamily(column, group, shapes, rows, _rank_bins(values), np.array([_MOVED_WEIGHT]))
    for given in givens if column.summary in ("mean", "value") else ():
        count = len(given.levels)
        # Units with no label go to one more scope, which is not tested.
        codes = coded(given.codes[rows] % (count + 1), count + 1)
        yield HypothesisFamily(
            column, "together", shapes, rows, codes, np.append(np.full(count, weights.mean() / 8), 0), other=given
        )
