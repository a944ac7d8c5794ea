"""An outcome as models: one that is robust to search in, and one in which loss is counted."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.model.table import Column, Response, UnitTable
from rca.stats.groups import crossed, equal_bins, normal_scores
from rca.stats.mixed import Background, Model

_MOST_LEVELS = 150
_UNITS_IN_RUN = 16
_LEAST_UNITS = 30
_LEAST_DEFECTS = 5
_SPARSE = 0.3  # of units with a count of zero
_MOST_CROSSED = 40
_KNOTS = (-3, -2, -1.4, -0.9, -0.45, 0, 0.45, 0.9, 1.4, 2)  # normal scores at which a `given` number may bend


@dataclass(frozen=True)
class Scale:
    """Loss is `worth` times the sum, over units, of `counted` times the sizing model's mean."""

    search: Model
    sizing: Model
    covariates: Floats  # (units, columns): the `given` numbers
    counted: Floats  # how many of the window's units each row stands for
    unit_size: float  # 1 on the sizing model's scale, in the outcome's own unit
    unit: Literal["units", "defects", "mean"]
    adjusted_for: tuple[str, ...]

    @property
    def worth(self) -> float:
        return self.unit_size / float(self.counted.sum()) if self.unit == "mean" else 1.0

    @property
    def loss(self) -> float | None:
        return None if self.unit == "mean" else float(self.counted @ self.sizing.y)


def why_not(table: UnitTable, response: Response) -> str | None:
    """Why the outcome cannot be explained at all."""
    values = response.values[~np.isnan(response.values)]
    if np.isnan(response.values[table.in_window]).all():
        return "No unit in the window has a result."
    if len(values) < _LEAST_UNITS:
        return f"Only {len(values)} units have a result; at least {_LEAST_UNITS} are needed."
    if values.min() == values.max():
        return "There are no defects." if response.kind != "measure" and not values[0] else "The result never varies."
    if response.kind != "measure" and np.count_nonzero(values) < _LEAST_DEFECTS:
        return f"There are too few defects to explain: {np.count_nonzero(values)}."
    if response.kind == "binary" and (good := np.count_nonzero(values == 0)) < _LEAST_DEFECTS:
        return f"There are too few good units to compare the defects with: {good}."
    return None


def scale_of(table: UnitTable, response: Response) -> Scale:
    tested = ~np.isnan(response.values)
    stands_for = np.where(tested, 1.0 if response.weights is None else response.weights, 0.0)
    weights = stands_for * stands_for.sum() / (stands_for @ stands_for)
    counted, values = stands_for * table.in_window, response.values.astype(np.float64)
    givens = sorted((c for c in table.columns if c.origin == "given"), key=lambda c: c.node)
    events = np.count_nonzero(tested if response.kind == "measure" else values > 0)
    background = _background(table, givens, int(np.clip(events // 5, 8, 96)))

    def model(family: Literal["binary", "count", "measure"], y: Floats) -> Model:
        return Model(family, np.where(tested, y, 0.0), weights, background)

    unit: Literal["units", "defects", "mean"] = "units"
    spread = 1.0
    if response.kind == "binary":
        search = sizing = model("binary", values)
    elif response.kind == "count":
        search, sizing, unit = model("count", _events(values)), model("count", values), "defects"
    else:
        low, high = response.limits or (None, None)
        harm = values * (-1 if (high is None if response.limits else response.worse == "lower") else 1)
        harm = harm if low is None or high is None else np.abs(values - (low + high) / 2)
        search = model("measure", normal_scores(harm))
        outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
        if _LEAST_DEFECTS <= outside.sum() < tested.sum():
            sizing = model("binary", outside.astype(float))
        else:
            # One mistyped reading would outweigh all the others.
            low, high = np.nanquantile(harm, [0.001, 0.999], method="nearest")
            harm = np.clip(harm, 2 * low - high, 2 * high - low) if low < high else harm
            spread = float(np.nanstd(harm))
            sizing, unit = model("measure", (harm - np.nanmean(harm)) / spread), "mean"
    names = [c.node for c in givens] + ["batch"] * (table.batch is not None) + ["time"] * (table.time is not None)
    return Scale(search, sizing, _covariates(givens, len(table)), counted, spread, unit, tuple(names))


def _events(counts: Floats) -> Floats:
    """One unit with a hundred pinholes is one event, not a hundred."""
    capped: Floats = np.minimum(counts, np.quantile(counts[counts > 0], 0.98, method="higher"))
    if np.count_nonzero(counts == 0) < _SPARSE * np.count_nonzero(counts >= 0):
        return capped
    # The fit would take each clump for a bad batch, and then find too little noise among units.
    damped = np.log1p(capped)
    return damped * float(np.nanmean(damped) / np.nanvar(damped))


def _covariates(givens: list[Column], units: int) -> Floats:
    bases = []
    for column in givens:
        if not column.levels:
            values = column.values.astype(np.float64)
            z, ranks = np.clip((values - np.nanmean(values)) / (np.nanstd(values) or 1), -5, 5), normal_scores(values)
            bases += [z, *(np.maximum(ranks - knot, 0) for knot in _KNOTS), np.isnan(values)]
    return np.asarray(np.nan_to_num(np.array(bases, float)).reshape(-1, units).T)


def _commonest(codes: Ints) -> Ints:
    """The rarest levels of a label with very many share one."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), _MOST_LEVELS)[codes]


def _background(table: UnitTable, givens: list[Column], bins: int) -> Background:
    labels = [_commonest(column.codes) for column in givens if column.levels]
    if len(labels) > 1 and (product := crossed(labels, len(table))).max() < _MOST_CROSSED:
        labels.append(product)  # one size of one style may be harder to make than either says
    zeros = np.zeros(len(table), np.int64)
    if table.time is None:
        return Background.of(zeros if table.batch is None else table.batch, labels, zeros, np.empty(0), 1.0)
    batch = table.batch
    if batch is None or batch.max() + 1 > len(table) / 2:
        # Units made one after another share more than the drift holds, whether or not a batch is declared.
        batch = equal_bins(table.time, min(len(table) // _UNITS_IN_RUN, 10_000))
    time_bin = equal_bins(table.time, bins)
    bin_times = np.bincount(time_bin, table.time - table.time[0]) / np.bincount(time_bin)
    # From the usual width of a bin, so that a gap in the data does not stretch the drift's memory.
    span = float(np.median(np.diff(bin_times))) * len(bin_times) if len(bin_times) > 1 else 1.0
    return Background.of(batch, labels, time_bin, bin_times, span / 10)
