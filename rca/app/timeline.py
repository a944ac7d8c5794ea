"""One node over time, beside its siblings, the outcome and the events."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from rca.app import charts
from rca.app.charts import Part, Scale, colour, numbers, trace
from rca.app.visit import Visit
from rca.evidence.outcome import Results
from rca.model.arrays import Floats
from rca.model.errors import ConfigError
from rca.model.graph import TIME
from rca.model.request import parse_time
from rca.questions.looks import MOST_GROUPS, Values, means, thinned
from rca.report.draw import svg
from rca.store import Store
from rca.store.zoom import outlines

POINTS = 400
MOST_DOTS = 1500
MOST_EVENTS = 40
MOST_TICKS = 10


@dataclass(frozen=True)
class Span:
    """In epoch seconds. None is the start, or the end, of the analysed data."""

    start: float | None
    end: float | None

    @classmethod
    def of(cls, visit: Visit) -> "Span":
        texts = (visit.query.get(key) for key in ("from", "to"))
        span = cls(*(parse_time(text, visit.plant.timezone).timestamp() if text else None for text in texts))
        if span.start is not None and span.end is not None and span.start >= span.end:
            raise ConfigError("The period must start before it ends.")
        return span

    def text(self, visit: Visit) -> str:
        def said(time: float | None, otherwise: str, year: bool) -> str:
            if time is None:
                return otherwise
            if visit.browser.words.scope.clock == "order":
                starts, units = unit_starts(visit)
                return f"unit {units[int(np.where(starts <= time, starts, -np.inf).argmax())]}"
            return visit.words.time(datetime.fromtimestamp(time, UTC), year, exact=True)

        return f"{said(self.start, 'The start', True)} to {said(self.end, 'the end', False)}"


def unit_starts(visit: Visit) -> tuple[Floats, Sequence[str]]:
    table = visit.browser.survey.table
    return np.asarray(table.step_time(next(iter(table.stays)))), table.units


def timeline(visit: Visit, node: str | None, results: Results | None, label: str | None = None) -> Part | None:
    """A number is drawn above the outcome. A label splits the outcome, with `label` against all the others."""
    drawing = _Drawing(visit, node or "", label)
    panels = [above] if (above := drawing.readings() or drawing.units()) else []
    if results:
        panels.append(drawing.outcome(results, "y2" if panels else "y"))
    if not panels:
        return None
    domains = [(0.4, 1), (0, 0.33)] if len(panels) > 1 else [(0, 1)]
    layout: Part = {
        name: panel | {"domain": domain, "fixedrange": drawing.is_timed}
        for name, panel, domain in zip(("yaxis", "yaxis2"), panels, domains, strict=False)
    }
    ends = drawing.start, drawing.end
    layout["xaxis"] = drawing.x.axis(range=drawing.x(ends), anchor="y2" if len(panels) > 1 else "y")
    if drawing.words.scope.clock == "order":  # the dates are made up
        starts, units = unit_starts(visit)
        some = thinned((starts >= ends[0]) & (starts < ends[1]), MOST_TICKS)
        layout["xaxis"] |= {"tickvals": drawing.x(starts[some]), "ticktext": [charts.text(units[k]) for k in some]}
    layout |= _marks(visit, node, results, *ends) if drawing.is_timed else {}
    return charts.figure(drawing.data, 190 + 150 * len(panels), showlegend=len(drawing.data) > 1, **layout)


class _Drawing:
    """Each method adds its traces to `data`, and gives their axis. Units stand where they passed the node's step."""

    def __init__(self, visit: Visit, node: str, label: str | None) -> None:
        self.visit, self.node, self.data = visit, node, list[Part]()
        self.survey, self.words = survey, words = visit.browser.survey, visit.browser.words
        span, column = Span.of(visit), survey.columns.get(node)
        clock = survey.table.step_time(column.home if column else None)
        self.is_timed, self.time = clock is not None, Values.of(survey, TIME) if clock is None else Values(TIME, clock)
        self.x, times = Scale(words, self.time, self.is_timed), self.time.values
        self.start = float(times.min()) - 1 if span.start is None else span.start
        self.end = max(float(times.max()) + 1 if span.end is None else span.end, self.start + 0.001)
        self.rows = rows = (times >= self.start) & (times < self.end)
        by = node if column and column.levels else f"{column.home}.machine" if column else ""
        split = Values.of(survey, by) if by in survey.columns else None
        self.groups = split.groups(rows) if split else {}
        is_many = split is not None and len(split.levels) > MOST_GROUPS
        if split and is_many and label in split.levels:
            chosen = split.values == split.levels.index(str(label))
            self.groups = {str(label): rows & chosen, "all others": rows & ~chosen & ~np.isnan(split.values)}
        self._names = list(split.levels if split and not is_many else self.groups)

    def _tint(self, name: str) -> str:
        """A machine keeps its colour in both panels, and from zoom to zoom."""
        if name not in self._names:
            self._names.append(name)
        return colour(self._names.index(name))

    def readings(self) -> Part | None:
        if not (tags := self.visit.browser.tags.get(self.node)):
            return None
        store, ends = Store(self.visit.plant.store), (self.start, self.end)
        found = self.visit.read((self.node, ends), lambda: outlines(store, list(tags.values()), *ends, POINTS))
        for name, outline in ((name, found[tag]) for name, tag in tags.items() if tag in found):
            times, tint, levels = self.x(outline.time), self._tint(name), outline.levels
            if outline.low is not None and outline.high is not None and not levels:
                self.data += charts.band(name, times, numbers(outline.low), numbers(outline.high), tint)
            states = [None if np.isnan(code) else charts.text(levels[int(code)]) for code in outline.value if levels]
            mode = "lines+markers" if len(times) <= 150 else "lines"
            self.data.append(trace(name, times, states or numbers(outline.value), tint, mode))
            self.data[-1]["line"]["shape"] = "hv" if levels else "linear"
        levels = next((one.levels for one in found.values() if one.levels), ())
        return Scale(self.words, Values(self.node, np.empty(0), levels)).axis()

    def units(self) -> Part | None:
        if self.node not in self.survey.columns or (own := Values.of(self.survey, self.node)).levels:
            return None
        y, groups = Scale(self.words, own), self.groups or {f"{self.words.unit}s": self.rows}
        for name, rows in groups.items():
            some = thinned(rows & ~np.isnan(own.values), MOST_DOTS // len(groups))
            dots = trace(name, self.x(self.time.values[some]), y(own.values[some]), self._tint(name), "markers")
            dots["marker"] |= {"size": 4, "opacity": 0.6}
            self.data.append(dots)
        return y.axis()

    def outcome(self, results: Results, on: str) -> Part:
        own = Values.of(self.survey, results.response.name)
        y, drawn = Scale(self.words, own), {one["name"] for one in self.data}
        groups = self.groups or {f"all {self.words.unit}s": self.rows}
        for name, found in means(self.time, own, groups, self.words.zone if self.is_timed else None).items():
            tint, more = self._tint(name) if self.groups else svg.RED, {"showlegend": charts.text(name) not in drawn}
            self.data.append(charts.mean_trace(name, found, self.x, y, tint, not self.groups, yaxis=on, **more))
        return y.axis() | (charts.axis("Defect rate" if own.is_rate else y.title, room=150) if on == "y2" else {})


def _marks(visit: Visit, node: str | None, results: Results | None, start: float, end: float) -> Part:
    """The onsets of this outcome's causes, and the logged events of this node's step."""
    browser, words = visit.browser, visit.browser.words
    step = words.typed(node or "").step
    marks = [
        (finding.onset.timestamp(), "onset", words.claim(finding), svg.RED)
        for finding in browser.survey.causes(results.response.name if results else None)
        if finding.onset
    ]
    events = visit.read("events", Store(visit.plant.store).events).drop_nulls("time")
    events = events.filter(pl.col("time").dt.epoch("ms").is_between(1000 * start, 1000 * end))
    machines = browser.survey.table.stays[step].machines if step in browser.survey.table.stays else ()
    for time, event, at, machine in events.select("time", "event", "step", "machine").iter_rows():
        if step is None or not (at or machine) or at == step or (machine and machine in machines):
            marks.append(
                (time.timestamp(), "◆", ", ".join(filter(None, [event, machine or at, words.time(time)])), svg.MUTED)
            )
    marks = [mark for mark in marks if start <= mark[0] <= end][:MOST_EVENTS]
    shapes, notes = [], []
    for at, (_, sign, detail, tint) in zip(charts.clock((mark[0] for mark in marks), words), marks, strict=True):
        line = {"color": tint, "width": 1, "dash": "dot"}
        shapes.append({"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": line})
        place = {"x": at, "yref": "paper", "y": 1, "yanchor": "top", "xanchor": "left", "showarrow": False}
        notes.append(place | {"text": sign, "hovertext": charts.text(detail), "font": {"color": tint}})
    return {"shapes": shapes, "annotations": notes}
