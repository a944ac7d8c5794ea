"""A frame with two axes, a legend above it, and marks in the data's own coordinates."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rca.report.draw import svg
from rca.report.numbers import number

Ticks = list[tuple[float, str]]
Key = tuple[str, Callable[[float, float], str]]  # a legend's text, and how to draw its sample
HOUR, DAY = 3600, 86400
TIME_STEPS = (
    *(1, 10, 60, 300, 900),
    *(HOUR * n for n in (1, 3, 6, 12)),
    *(DAY * n for n in (1, 2, 4, 7, 14, 28, 56, 91, 182, 364)),
)


@dataclass(frozen=True)
class Axis:
    """`percent` shows shares as percentages. With a `zone`, the values are times. Ticks count in units of `per`.

    `marks` are named values, which then are the only ticks.
    """

    low: float
    high: float
    title: str = ""
    percent: bool = False
    zone: ZoneInfo | None = None
    per: float = 1
    dates_only: bool = False
    marks: Sequence[tuple[float, str]] = ()

    @classmethod
    def over(
        cls, values: Iterable[float], title: str = "", percent: bool = False, zone: ZoneInfo | None = None
    ) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        margin = (high - low) * (0.015 if zone else 0.05) or (HOUR if zone else abs(high) / 10 or 0.01)
        return cls(low - margin * (low != 0), high + margin, title, percent, zone)

    def ticks(self, most: float) -> Ticks:
        if self.marks:
            spaced: Ticks = []
            for value, text in self.marks:
                if self.low <= value <= self.high and (
                    not spaced or value - spaced[-1][0] >= (self.high - self.low) / max(min(most, 10), 2)
                ):
                    spaced.append((value, text))
            return spaced
        if self.per != 1:
            scaled = Axis(self.low / self.per, self.high / self.per)
            return [(value * self.per, text) for value, text in scaled.ticks(most)]
        rough = (self.high - self.low) / max(most, 2)
        if self.zone:
            return self._times(max(rough, DAY) if self.dates_only else rough, self.zone)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough)
        digits = max(1, math.ceil(math.log10(max(abs(self.low), abs(self.high)) / step)) + 1)
        values = [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(v, f"{number(100 * v, digits)}%" if self.percent else number(v, digits)) for v in values]

    def _times(self, rough: float, zone: ZoneInfo) -> Ticks:
        step = next((step for step in TIME_STEPS if step >= rough), math.ceil(rough / TIME_STEPS[-1]) * TIME_STEPS[-1])
        first = datetime.fromtimestamp(self.low, zone)
        midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
        moment = midnight + timedelta(seconds=(first - midnight).total_seconds() // step * step)
        ticks, has_new_year = [], datetime.fromtimestamp(self.high, zone).year != first.year
        while moment.timestamp() <= self.high:
            if step >= 91 * DAY:
                text = f"{moment:%b %Y}"
            elif moment.hour == moment.minute == moment.second == 0:
                text = f"{moment.day} {moment:%b %Y}" if has_new_year else f"{moment.day} {moment:%b}"
            else:
                text = f"{moment:%H:%M}" if step >= 60 else f"{moment:%H:%M:%S}"
            if moment.timestamp() >= self.low:
                ticks.append((moment.timestamp(), text))
            moment += timedelta(seconds=step)
        if len(ticks) < 2 and step > 2 * DAY:
            return self._times(max(shorter for shorter in TIME_STEPS if shorter < step), zone)
        return ticks


def line_key(text: str, colour: str, width: float = 2, dash: str | None = None) -> Key:
    return text, lambda x, y: svg.line([(x - 8, y), (x + 8, y)], colour, width, dash)


def area_key(text: str, colour: str) -> Key:
    return text, lambda x, y: svg.box(x - 8, y - 6, 16, 12, colour, svg.RULE)


def legend(keys: Sequence[Key], width: float) -> tuple[list[str], float]:
    """The keys in rows, and the height at which they end."""
    parts, x, y = [], 0.0, 10.0
    for text, sample in keys:
        needed = min(svg.width_of(text), width - 30) + 22
        if x and x + needed > width:
            x, y = 0, y + 19
        label, more = svg.paragraph(x + 22, y, text, width - 30, colour=svg.MUTED)
        parts += [sample(x + 9, y), label]
        x, y = x + needed + 10, y + more
    return parts, y + 10 if keys else y - 10


class Plot:
    """Without a `y` axis, the caller lays out rows, to the right of `left`."""

    def __init__(
        self, width: int, height: float, x: Axis, y: Axis | None, keys: Sequence[Key] = (), left: float = 0
    ) -> None:
        self.width, self.x_axis, self.y_axis = width, x, y or Axis(0, 1)
        self.parts, top = legend(keys, width)
        if y and y.title:
            title, more = svg.paragraph(0, top + 12, y.title, width, bold=True)
            self.parts.append(title)
            top += 22 + more
        self.top, self.bottom, self.right = top + 10, top + 10 + height, width - 12
        y_ticks = y.ticks(height / 36) if y else []
        self.left = max([left, 12, *(svg.width_of(text) + 10 for _, text in y_ticks)])
        self.behind: list[str] = []
        for value, text in y_ticks:
            self.parts.append(svg.line([(self.left, self.y(value)), (self.right, self.y(value))], "#E1E4E9"))
            self.parts.append(svg.label(self.left - 6, self.y(value), text, "end", svg.MUTED))
        self.parts.append(svg.line([(self.left, self.bottom), (self.right, self.bottom)], svg.MUTED))
        widest = max((svg.width_of(text) for _, text in x.ticks(6)), default=0)
        for value, text in x.ticks((self.right - self.left) / (widest + 12)):
            place = self.x(value)
            self.parts.append(svg.line([(place, self.bottom), (place, self.bottom + 4)], svg.MUTED))
            middle = min(max(place, svg.width_of(text) / 2), width - svg.width_of(text) / 2)
            self.parts.append(svg.label(middle, self.bottom + 14, text, "middle", svg.MUTED))
        self.height = self.bottom + 26
        if x.title:
            title, more = svg.paragraph(self.right, self.bottom + 33, x.title, self.right, "end", bold=True)
            self.parts.append(title)
            self.height += 18 + more

    def x(self, value: float) -> float:
        return self.left + _share(value, self.x_axis) * (self.right - self.left)

    def y(self, value: float) -> float:
        return self.bottom - _share(value, self.y_axis) * (self.bottom - self.top)

    def points(self, xs: Iterable[float], ys: Iterable[float]) -> list[tuple[float, float]]:
        return [(self.x(x), self.y(y)) for x, y in zip(xs, ys, strict=True)]

    def shade(self, low: float, high: float, colour: str) -> None:
        width = max(self.x(high) - self.x(low), 1)
        self.behind.insert(0, svg.box(self.x(low), self.top, width, self.bottom - self.top, colour))

    def upright(self, value: float, colour: str, dash: str | None = "5 3", width: float = 1.5) -> None:
        self.parts.append(svg.line([(self.x(value), self.top), (self.x(value), self.bottom)], colour, width, dash))

    def level(self, value: float, colour: str, dash: str | None = None) -> None:
        self.parts.append(svg.line([(self.left, self.y(value)), (self.right, self.y(value))], colour, 1.5, dash))

    def svg(self) -> str:
        return svg.picture(self.width, self.height, self.behind + self.parts)


def _share(value: float, axis: Axis) -> float:
    return min(max((value - axis.low) / (axis.high - axis.low), 0), 1)
