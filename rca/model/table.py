"""The unit table: everything known about each unit, one row for each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.kinds import KINDS, Kind
from rca.model.kinds import Origin as Origin
from rca.model.result import Candidate, CyclePart, LeftOut

Summary = Literal["value", "mean", "max", "min", "spread", "slope", "part"]
DAY = 86_400  # times are in seconds
_MOMENTS = 50  # of a whole run, that a clock must tell apart for a drift to be followed on it


def outside(values: Floats, low: float | None, high: float | None) -> Mask:
    """Compared at the values' own precision, so that one on its limit stays within it."""
    return (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))


@dataclass(frozen=True)
class Column:
    """One value for each unit, as float32. A label is an index into `levels`, which is sorted.

    A signal has a column for each summary, which spans its step's machines. An ambient tag has a `mean` for
    each step, over the stay there. All others have one `value`. A wait is in seconds. A signal with a cycle, and
    the duration of a stay with phases, also have a column for each `part`.
    """

    step: str | None
    factor: str
    origin: Origin
    summary: Summary
    size: int
    data: Floats
    rows: Ints | None = None  # of `data`, where most units have no value
    levels: tuple[str, ...] = ()
    part: CyclePart | None = None

    @classmethod
    def of(
        cls,
        step: str | None,
        factor: str,
        origin: Origin,
        values: Floats,
        summary: Summary = "value",
        levels: tuple[str, ...] = (),
        part: CyclePart | None = None,
    ) -> "Column":
        data = values.astype(np.float32, copy=False)
        present = ~np.isnan(data)
        if np.count_nonzero(present) > 0.4 * len(data):
            return cls(step, factor, origin, summary, len(data), data, None, levels, part)
        rows = np.flatnonzero(present).astype(np.int32)
        return cls(step, factor, origin, summary, len(data), data[rows], rows, levels, part)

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
        return np.fmax(self.values, -1).astype(np.int32)

    @property
    def kind(self) -> Kind:
        return KINDS[self.origin]

    @property
    def is_duration(self) -> bool:
        return self.kind.in_seconds and not self.levels

    @property
    def home(self) -> str | None:
        """The step that its node belongs to."""
        return None if self.kind.plant_wide else self.step

    @cached_property
    def node(self) -> str:
        """Its name in the causal graph."""
        return self.factor if self.home is None else f"{self.step}.{self.factor}"

    def candidate(self, machine: str | None = None, code: int | None = None) -> Candidate:
        """A number on one machine or on all, or one level of a label."""
        level = None if code is None else self.levels[code]
        if self.origin == "tool":
            return Candidate(step=None, machine=self.factor, factor="machine")
        if self.origin == "machine":
            return Candidate(step=self.step, machine=level, factor=self.factor)
        return Candidate(step=self.home, machine=machine, factor=self.factor, level=level)


Recut = Callable[[Column, Floats, Floats], Floats]
"""A signal's column again, from the raw series, between these starts and ends in place of the units' stays."""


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

    @cached_property
    def machine_or_first(self) -> Ints:
        return np.maximum(self.machine, 0)


@dataclass(frozen=True)
class Cycle:
    """A signal's curve for each unit, aligned. `values` is (units, parts), in the sensor's unit."""

    parts: tuple[CyclePart, ...]
    values: Floats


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
    target: float | None = None
    part: Ints | None = None  # from 0, where several rows repeat the one result of a part
    logged_bad: Mask | None = None  # includes the defects that `values` leaves out, as where only failures were logged

    @property
    def aim(self) -> float | None:
        """The best value of a measurement that can be too high as well as too low."""
        low, high = self.limits or (None, None)
        return (low + high) / 2 if self.target is None and low is not None and high is not None else self.target

    @property
    def sign(self) -> int:
        """-1 where lower values are worse."""
        is_lower = self.limits[1] is None if self.limits else self.worse == "lower"
        return -1 if is_lower else 1

    @property
    def harm(self) -> Floats:
        """Higher is worse."""
        values = self.values.astype(np.float64)
        return self.sign * values if self.aim is None else np.abs(values - self.aim)

    @property
    def outside(self) -> Mask:
        return outside(self.values, *(self.limits or (None, None)))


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
    serials: tuple[str, ...] | None = None  # of each row, where a unit has a row for each position
    cycles: dict[str, Cycle] = field(default_factory=dict)  # by node
    position: Floats | None = None  # without `time`: the order of the rows, where that is the order of production

    def __len__(self) -> int:
        return len(self.units)

    @property
    def sequence(self) -> Floats | None:
        """What stands for time."""
        return self.position if self.time is None else self.time

    @cached_property
    def made(self) -> Floats | None:
        """The clock of the process's drift. Results may come hours after a unit left the line, and later for bad units
        or for those of one machine. Then it is the time of leaving, by which the rows are not sorted."""
        left = next((stays.end for stays in reversed(self.stays.values()) if np.isnan(stays.end).mean() < 1 / 2), None)
        if self.time is None or left is None or len(np.unique(left)) < _MOMENTS:
            return self.sequence
        soonest, usual, latest = np.nanquantile(self.time - left, [0.002, 0.5, 0.998])
        return (
            np.where(np.isnan(left), self.time - usual, left)
            if latest - soonest > np.ptp(self.time) / _MOMENTS
            else self.time
        )

    @cached_property
    def nodes(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.node, []).append(column)
        return found

    def find(self, node: str) -> Iterator[Column]:
        return iter(self.nodes.get(node, ()))

    def column(
        self, node: str, summary: str | None = None, step: str | None = None, part: CyclePart | None = None
    ) -> Column:
        """The node's column with that summary, part and step, or else the nearest to it: its mean, or its value."""
        return min(
            self.find(node),
            key=lambda c: ((c.summary, c.part) != (summary, part), c.summary not in ("mean", "value"), c.step != step),
        )

    def of_origin(self, origin: Origin) -> list[Column]:
        return [self.column(node) for node, columns in sorted(self.nodes.items()) if columns[0].origin == origin]

    def step_time(self, step: str | None) -> Floats | None:
        """When each unit was at the step, or else when it got its result."""
        if self.time is None or step not in self.stays:
            return self.time
        stays = self.stays[step]
        known = np.where(np.isnan(stays.start), stays.end, stays.start)
        return np.where(np.isnan(known), self.time, known)

    def clock_of(self, column: Column) -> Floats | None:
        """When each of a column's values came about. A wait begins before its step does."""
        clock = self.step_time(column.step)
        return clock - np.nan_to_num(column.values) if clock is not None and column.origin == "wait" else clock

    def machines_of(self, column: Column) -> tuple[Ints, tuple[str | None, ...]]:
        """The machine behind each of a column's values, since siblings' sensors differ in calibration."""
        if column.home is None:
            return np.zeros(column.size, np.int32), (None,)
        stays = self.stays[column.home]
        return stays.machine_or_first, stays.machines

    def rows_by_machine(self, column: Column) -> dict[str | None, Ints]:
        """For each machine, its units that have a value, in the order that it made them."""
        if (key := (column.step, column.home, column.origin == "wait")) not in self._orders:
            (machine, names), clock = self.machines_of(column), self.clock_of(column)
            order = np.lexsort((machine,) if clock is None else (clock, machine)).astype(np.int32)
            self._orders[key] = dict(
                zip(names, np.split(order, np.bincount(machine, None, len(names)).cumsum()), strict=False)
            )
        present = ~np.isnan(column.values)
        return {name: own for name, rows in self._orders[key].items() if len(own := rows.compress(present.take(rows)))}

    @cached_property
    def _orders(self) -> dict[tuple[str | None, str | None, bool], dict[str | None, Ints]]:
        return {}

    def is_running_total(self, column: Column) -> bool:
        """On one machine it says no more than the time. Only siblings that count at other rates show its effect."""
        if self.time is None or column.levels or column.summary in ("spread", "slope", "part"):
            return False
        if column.home is None or len(self.stays[column.home].machines) < 2:
            return False
        machine, clock = self.machines_of(column)[0], np.asarray(self.step_time(column.step))
        rows = np.flatnonzero(~np.isnan(column.data)) if column.rows is None else column.rows
        rows = rows[:: len(rows) // 500 + 1]
        rows = rows[np.lexsort((clock[rows], machine[rows]))]
        rises = np.diff(column.values[rows])[np.diff(machine[rows]) == 0]
        return bool(len(rises) >= 20 and rises.min() >= 0 and np.median(rises) > 0)
