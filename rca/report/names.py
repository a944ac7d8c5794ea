"""A plant's names, times and quantities, as its people would write them."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from rca.model.evidence import Event, Node, Scope
from rca.model.kinds import KINDS
from rca.model.plant import Display, Plant
from rca.model.request import Request
from rca.model.result import Candidate, CyclePart, Finding, Limit
from rca.model.run import RunResult
from rca.report.numbers import counted, duration, number, time_unit

_REMARKED = r"(?<!\w)'(?P<quoted>[^']+)'|(?P<bare>[\w-]+(?:\.[\w-]+)+)|\bunit(?=s?\b)|(?<=% of )stay(?=s)"
SUMMARIES = {"max": "peak", "min": "lowest value", "spread": "spread", "slope": "rise per second"}


def listed(items: Sequence[str], most: int = 6, joint: str = "and") -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def joined(*parts: str, by: str = " ") -> str:
    return by.join(filter(None, parts))


class Names:
    """For one result: its display names, its units of measure and its clock. `unit` is what a row stands for."""

    def __init__(self, result: RunResult, years: bool = False) -> None:
        """`years` gives every date its year, for text that is read away from the report."""
        self.result, self.scope = result, result.scope
        self.zone = ZoneInfo(result.timezone)
        slices = self.scope.slice_seconds
        self.unit = "slice" if slices else "unit"
        self.defect = f"bad {duration(slices)} slice" if slices else "defect"
        self.numbered = any(load.numbered for load in result.loads)
        ends = (self.scope.baseline_first, self.scope.first, self.scope.last)
        self._years = {moment.astimezone(self.zone).year for moment in ends if moment and not years}

    @classmethod
    def of(cls, plant: Plant, scope: Scope | None = None) -> Self:
        """For text that belongs to no one run."""
        blank = RunResult(
            plant=plant.name, timezone=plant.timezone, version="", config_hash="", request=Request(), outcomes=()
        )
        return cls(
            blank.model_copy(update={"display": plant.display, "currency": plant.currency, "scope": scope or Scope()})
        )

    def units(self, count: float, kind: str = "") -> str:
        return counted(count, joined(kind, self.unit))

    def fitted(self, text: str) -> str:
        """The analysis's own remarks call every row a unit, and name nodes as the graph does."""

        def plain(found: re.Match[str]) -> str:
            if (node := found["quoted"] or found["bare"]) is None:
                return self.unit if self.scope.slice_seconds else found[0]
            return self.node(node) if node in self.scope.nodes else found[0]

        return re.sub(_REMARKED, plain, text)

    def noted(self, note: str) -> str:
        """The analysis's own remarks give every date a time of day."""
        note = self.fitted(note) if self.scope.slice_seconds else note
        return re.sub(r"(?<=\d{4}-\d\d-\d\d) 00:00", "", note) if self.scope.clock == "date" else note

    @property
    def timed(self) -> bool:
        return self.scope.clock in ("time", "date")

    def time(self, moment: datetime, year: bool = False, exact: bool = False) -> str:
        """A moment of the data, no more exact than the data. The year goes without saying only if all of it has one."""
        if marks := self.scope.landmarks:
            return f"unit {marks[max(bisect_right(marks, (moment.timestamp() + 1,)) - 1, 0)][1]}"
        local = moment.astimezone(self.zone)
        clock = f"{local:%H:%M:%S}" if exact and local.second else f"{local:%H:%M}"
        shown_year = str(local.year) if year or self._years != {local.year} else ""
        return joined(f"{local:%a} {local.day} {local:%b}", shown_year, "" if self.scope.clock == "date" else clock)

    def stamp(self, moment: datetime) -> str:
        """When a run or a person did something."""
        local = moment.astimezone(self.zone)
        return f"{local:%a} {local.day} {local:%b %Y %H:%M}"

    def window(self) -> str:
        first, last = self.scope.first, self.scope.last
        return f"{self.time(first, True)} to {self.time(last, True)}" if first and last else ""

    def display(self, node: str) -> Display:
        shown = self.result.display
        return shown.get(node) or shown.get(node.partition(".")[2]) or Display()

    def factor(self, step: str | None, factor: str) -> str:
        node = Candidate(step=step, factor=factor).node
        is_age = node in self.scope.event_ages or factor in ("since_stop", "since_changeover")
        plain = f"time since {factor.removeprefix('since_')}" if is_age else factor
        return self.display(node).name or plain

    def typed(self, node: str) -> Node:
        """An outcome, or anything else that is no candidate, stands for itself."""
        return self.scope.nodes.get(node) or Node(step=None, factor=node, origin="factor")

    def key(self, candidate: Candidate) -> str:
        """Its node in the graph. Without serial numbers, each of several machines has nodes of its own."""
        own = f"{candidate.step}.{candidate.machine}.{candidate.factor}"
        return own if own in self.scope.nodes else candidate.node

    def is_duration(self, node: str) -> bool:
        return self.typed(node).in_seconds

    def node(self, node: str) -> str:
        """Such as `pressure at print`."""
        if any(node == diagnosis.name for diagnosis in self.result.outcomes):
            return self.display(node).name or node
        typed = self.typed(node)
        return self.subject(Candidate(step=typed.step, factor=typed.factor))

    def quantity(self, node: str, value: float, digits: int = 3) -> str:
        if self.is_duration(node):
            return duration(value)
        return joined(self.value(node, value, digits), self.display(node).unit or "")

    def apart(self, node: str, one: float, other: float) -> tuple[str, str]:
        """Two quantities, with digits enough to show their difference to two figures."""
        gap, size = abs(one - other), max(abs(one), abs(other))
        digits = min(max(math.floor(math.log10(size)) - math.floor(math.log10(gap)) + 2, 3), 8) if gap else 3
        shown = (joined(number(value, digits), self.display(node).unit or "") for value in (one, other))
        return next(shown), next(shown)

    def difference(self, node: str, value: float, digits: int = 3) -> str:
        return duration(value) if self.is_duration(node) else joined(number(value, digits), self.step_unit(node))

    def step_unit(self, node: str) -> str:
        """The unit of a difference. From 7% to 7.5% is half a point, and no 0.5%."""
        unit = self.display(node).unit or ""
        return "points" if "%" in unit else unit

    def value(self, node: str, value: float | None, digits: int = 3) -> str:
        """With more digits where the node varies only in the later ones, as a bore of 25.003 mm does."""
        if value and math.isfinite(value) and (spread := self.scope.spreads.get(node)):
            digits = max(digits, min(math.ceil(math.log10(abs(value) / spread)) + digits - 2, 8))
        return number(value, digits)

    def subject(self, blamed: Candidate) -> str:
        """Such as `pressure on print-2`, or `material_lot L7 at dye`."""
        # Without serial numbers, the analysis names the signals of parallel machines `machine.signal`.
        machines = (m for station in self.scope.line if station.name == blamed.step for m in station.machines)
        if machine := next((name for name in machines if blamed.factor.startswith(f"{name}.")), None):
            blamed = blamed.model_copy(update={"machine": machine, "factor": blamed.factor[len(machine) + 1 :]})
        step = blamed.step if len(self.scope.line) != 1 else None
        place = f" on {blamed.machine}" if blamed.machine else f" at {step}" if step else ""
        if blamed.factor == "machine":
            name = blamed.machine or blamed.level
            return f"machine {name}" if name else f"the choice of machine{place}"
        # Earlier nights' findings may name nodes that tonight's table lacks; a wait has its kind for a name.
        origin = next((name for name in KINDS if name == blamed.factor), self.typed(blamed.node).origin)
        if origin == "duration" and isinstance(blamed, Finding) and blamed.part:
            return f"the duration of {blamed.part.phase}{place}"
        return KINDS[origin].wording.format(
            factor=self.factor(blamed.step, blamed.factor),
            level="" if blamed.level is None else f" {blamed.level}",
            place=place,
            where=blamed.machine or blamed.step,
        )

    @staticmethod
    def part(part: CyclePart) -> str:
        """Where in the cycle, such as `in the last 3 s of holding`."""
        whole = part.phase or "the cycle"
        if part.kind == "length":
            return f"in the length of {whole}"
        start, end = (share * (1 if part.from_start else part.usual_seconds) for share in (part.start, part.end))
        is_last = end >= 0.98 * part.usual_seconds
        if start == 0:
            return f"throughout {whole}" if is_last else f"in the first {duration(end)} of {whole}"
        if is_last:
            return f"in the last {duration(end - start)} of {whole}"
        unit, per = time_unit(end)
        return f"{number(start / per, 2)} to {number(end / per, 2)} {unit} into {whole}"

    def _off_curve(self, limit: Limit, part: CyclePart) -> str:
        """A part's limit is counted from the normal curve. One that lies on the near side of it is no size to quote."""
        sides = []
        for bound, sign, way, shape in ((limit.low, -1, "below", "a dip"), (limit.high, 1, "above", "an overshoot")):
            size = f"more than {self.difference(limit.node, sign * bound, 2)}" if bound and sign * bound > 0 else ""
            if bound is not None and part.kind == "shape":
                sides.append(joined("with", shape, size and f"of {size}"))
            elif bound is not None:
                sides.append(joined(size, way, "its normal curve"))
        where = self.part(part)
        return joined(" or ".join(sides), where, by=", " if part.kind == "shape" and where[0].isdigit() else " ")

    def _bound(self, limit: Limit, value: float) -> str:
        return duration(value) if limit.part else self.quantity(limit.node, value)

    def _which(self, limit: Limit) -> str:
        """The summary that the limit is of, unless that is plain."""
        if limit.part and not self.is_duration(limit.node):
            return f"length of {limit.part.phase}"
        return SUMMARIES.get(limit.summary, "")

    def beyond(self, limit: Limit) -> str:
        if limit.part and limit.part.kind != "length":
            return self._off_curve(limit, limit.part)
        ends = (("below", limit.low), ("above", limit.high))
        sides = [f"{word} {self._bound(limit, value)}" for word, value in ends if value is not None]
        return joined(self._which(limit), " or ".join(sides)) if sides else ""

    def within(self, limit: Limit) -> str:
        """Nothing for the height of a part of a curve, which nobody can steer by."""
        low, high = (None if bound is None else self._bound(limit, bound) for bound in (limit.low, limit.high))
        if not (low or high) or (limit.part and limit.part.kind != "length"):
            return ""
        safe = f"between {low} and {high}" if low and high else f"above {low}" if low else f"below {high}"
        during = "" if limit.part else "during a slice" if self.scope.slice_seconds else "during a unit's stay"
        return f"{safe} ({joined(which, during)})" if (which := self._which(limit)) else safe

    def event(self, event: Event) -> str:
        return f"{event.name}{f' on {event.place}' if event.place else ''}, {self.time(event.time)}"
