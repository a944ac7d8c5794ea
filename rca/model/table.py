"""The unit table: everything known about each unit, one row for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.result import LeftOut

Origin = Literal["signal", "ambient", "factor", "machine", "wait", "event", "given"]
Summary = Literal["value", "mean", "max", "min", "spread", "slope"]


@dataclass(frozen=True)
class Column:
    """One value for each unit, as float32. A label is an index into `levels`, which is sorted.

    A signal has a column for each summary, which spans its step's machines. An ambient tag has a `mean` for
    each step, over the stay there. All others have one `value`. A wait is in seconds.
    """

    step: str | None
    factor: str
    origin: Origin
    summary: Summary
    size: int
    data: Floats
    rows: Ints | None = None  # of `data`, where most units have no value
    levels: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        step: str | None,
        factor: str,
        origin: Origin,
        values: Floats,
        summary: Summary = "value",
        levels: tuple[str, ...] = (),
    ) -> "Column":
        data = values.astype(np.float32, copy=False)
        present = ~np.isnan(data)
        if np.count_nonzero(present) > 0.4 * len(data):
            return cls(step, factor, origin, summary, len(data), data, None, levels)
        rows = np.flatnonzero(present).astype(np.int32)
        return cls(step, factor, origin, summary, len(data), data[rows], rows, levels)

    @property
    def values(self) -> Floats:
        if self.rows is None:
            return self.data
        values = np.full(self.size, np.nan, np.float32)
        values[self.rows] = self.data
        return values

    @property
    def codes(self) -> Ints:
        """A label's index, or -1."""
        return np.nan_to_num(self.values, nan=-1).astype(np.int32)

    @property
    def node(self) -> str:
        """Its name in the causal graph."""
        return self.factor if self.step is None or self.origin == "ambient" else f"{self.step}.{self.factor}"


@dataclass(frozen=True)
class Stays:
    """Each unit's stay at one step.

    `machine` indexes `machines`, and is -1 for a unit that was not there. A step without machines has the one
    name None. `start` and `end` are NaN where unknown.
    """

    machines: tuple[str | None, ...]
    machine: Ints
    start: Floats
    end: Floats


@dataclass(frozen=True)
class Response:
    """An outcome for each unit: 1 for a defect and 0 for none, a count, or a measurement. NaN: not tested."""

    name: str
    outcome: str  # the config's outcome; differs from `name` for one of its defect codes
    kind: Literal["binary", "count", "measure"]
    values: Floats
    worse: Literal["higher", "lower"] = "higher"
    limits: tuple[float | None, float | None] | None = None
    weights: Floats | None = None  # inverse chance of being tested, where the picking was not random


@dataclass(frozen=True)
class UnitTable:
    """Rows are in order of `time`, then of `units`, and include the baseline before the window."""

    units: tuple[str, ...]
    time: Floats | None  # of the result, or of the last stay where there is none; never NaN
    in_window: Mask
    batch: Ints | None  # from 0; a unit with no batch has one of its own
    stays: dict[str, Stays]  # for every step, in process order
    columns: tuple[Column, ...]
    responses: tuple[Response, ...]
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()  # what was done to the data, in words for the report

    def __len__(self) -> int:
        return len(self.units)

    def find(self, node: str) -> Iterator[Column]:
        return (column for column in self.columns if column.node == node)

    def column(self, node: str, summary: Summary | None = None, step: str | None = None) -> Column:
        """The node's column with that summary and step, or else the nearest to it: its mean, or its value."""
        return min(
            self.find(node), key=lambda c: (c.summary != summary, c.summary not in ("mean", "value"), c.step != step)
        )
