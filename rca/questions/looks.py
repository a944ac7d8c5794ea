"""Plain descriptions of the units, as they are: no adjustment, and no claim of a cause."""

from dataclasses import dataclass
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from rca.evidence.control import axis, periods, points_for
from rca.evidence.curves import interval
from rca.evidence.outcome import Results, commonest
from rca.model.arrays import Floats, Ints, Mask
from rca.model.graph import TIME
from rca.model.result import CyclePart, Interval
from rca.model.series import Readings
from rca.model.table import Response, UnitTable
from rca.questions.survey import Survey
from rca.store import Store

MOST_GROUPS = 8
MOST_LEVELS = 40
CURVES_EACH = 25
_CURVES_SPAN = 7 * 86400  # of readings that are fetched for them


@dataclass(frozen=True)
class Values:
    """One value for each unit. With `levels`, an index into them."""

    node: str
    values: Floats
    levels: tuple[str, ...] = ()
    results: Results | None = None  # where it is an outcome

    @classmethod
    def of(cls, survey: Survey, name: str, summary: str | None = None) -> "Values":
        if name == TIME:
            return cls(TIME, axis(survey.table))
        node = survey.node(name)
        if response := survey.responses.get(node):
            return cls(node, response.values.astype(np.float64), results=Results.of(response))
        column = survey.table.column(node, summary, part=blamed_part(survey, node) if summary == "part" else None)
        return cls(node, column.values.astype(np.float64), column.levels)

    @property
    def is_rate(self) -> bool:
        return self.results is not None and self.results.response.kind == "binary"

    def mean(self, rows: Ints) -> Interval:
        values = self.values[rows]
        return interval(values, self.results or Results.of(Response(self.node, self.node, "measure", values)))

    def groups(self, rows: Mask, most: int = MOST_GROUPS) -> dict[str, Mask]:
        """The rows of its commonest labels, in their own order, and then all the others together."""
        codes = np.where(rows & ~np.isnan(self.values), np.nan_to_num(self.values), -1).astype(int)
        kept = commonest(codes, most)
        groups = {self.levels[code]: codes == code for code in kept}
        others = (codes >= 0) & ~np.isin(codes, kept)
        return groups | ({"all others": others} if others.any() else {})


def blamed_part(survey: Survey, node: str) -> CyclePart | None:
    findings = chain(*survey.findings.values())
    return next((finding.part for finding in findings if finding.node == node and finding.part), None)


@dataclass(frozen=True)
class Mean:
    x: float | str
    units: int
    y: Interval


def means(x: Values, y: Values, groups: dict[str, Mask], zone: ZoneInfo | None) -> dict[str, list[Mean]]:
    """For each group, the mean of `y` for each label of `x`, each period of time, or each tenth of a number."""
    known = ~np.isnan(x.values) & ~np.isnan(y.values)
    groups = {name: rows & known for name, rows in groups.items() if (rows & known).any()}
    if not groups:
        return {}
    everyone = np.logical_or.reduce(list(groups.values()))
    parts: dict[str, list[tuple[Any, Ints]]]
    if x.levels:
        labels = x.groups(everyone, MOST_LEVELS)
        parts = {
            name: [(label, np.flatnonzero(its & rows)) for label, its in labels.items()]
            for name, rows in groups.items()
        }
    elif x.node == TIME:
        most = points_for(y.results, y.values[everyone] / len(groups)) if y.results else 60
        grouped, codes = periods(x.values[everyone], most, zone), np.zeros(len(everyone), int)
        codes[everyone] = grouped.code
        parts = {
            name: [(grouped.middle[codes[its[0]]], its) for its in _split(rows, codes[rows])]
            for name, rows in groups.items()
        }
    else:
        parts = {
            name: [(np.median(x.values[its]), its) for its in _split(rows, _bands(x.values[rows]))]
            for name, rows in groups.items()
        }
    return {name: [Mean(at, len(its), y.mean(its)) for at, its in own if len(its)] for name, own in parts.items()}


def _bands(values: Floats) -> Ints:
    edges, bands = np.unique(values), int(np.clip(len(values) // 20, 2, 10))
    edges = edges if len(edges) <= bands else np.quantile(values, np.linspace(0, 1, bands + 1)[1:-1])
    return np.searchsorted(edges, values)


def _split(rows: Mask, codes: Ints) -> list[Ints]:
    """The rows of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(np.flatnonzero(rows)[order], np.flatnonzero(np.diff(codes[order])) + 1)


def thinned(rows: Mask | Ints, most: int) -> Ints:
    """Evenly spread over the rows."""
    chosen = np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows, int)
    return chosen if len(chosen) <= most else chosen[np.linspace(0, len(chosen) - 1, most).astype(int)]


def during(table: UnitTable, start: float | None, end: float | None) -> Mask:
    time = axis(table)
    return (time >= (-np.inf if start is None else start)) & (time < (np.inf if end is None else end))


def good_and_bad(results: Results, rows: Mask) -> tuple[Mask, Mask]:
    """Of a measurement without limits, the best and the worst quarter."""
    rows, harm = rows & results.tested, results.harm
    low, high = (0, 0) if results.defects is not None or not rows.any() else np.quantile(harm[rows], [0.25, 0.75])
    return rows & (harm <= low), rows & (harm > high)


@dataclass(frozen=True)
class Curve:
    unit: str
    is_bad: bool
    readings: Readings  # in seconds from the start of its stay


def stay_curves(
    survey: Survey, step: str, tags: dict[str, str], results: Results, rows: Mask, serial: str | None = None
) -> list[Curve]:
    """Of some good and some bad units, as they were logged."""
    table, stays = survey.table, survey.table.stays[step]
    names = [name or next(iter(tags)) for name in stays.machines]
    logged = np.isin(stays.machine, [k for k, name in enumerate(names) if name in tags]) & (stays.end > stays.start)
    rows = rows & logged & results.tested
    if not rows.any():
        return []
    good, bad = good_and_bad(results, rows)
    newest = stays.end[bad if bad.any() else rows].max()
    recent = (stays.start > newest - _CURVES_SPAN) & (stays.start < newest + _CURVES_SPAN / 7)
    if min((recent & bad).sum(), (recent & good).sum()) >= CURVES_EACH:
        bad, good = bad & recent, good & recent
    chosen = {*thinned(good, CURVES_EACH), *thinned(bad, CURVES_EACH)}
    chosen |= {row for row in np.flatnonzero(logged) if table.units[row] == serial} if serial else set()
    order = sorted(chosen)
    if not order:
        return []
    needed = {tags[names[stays.machine[row]]] for row in order}
    logs = Store(survey.plant.store).readings(needed, stays.start[order].min(), stays.end[order].max())
    curves = []
    for row in order:
        log, start = logs[tags[names[stays.machine[row]]]], stays.start[row]
        first, last = np.searchsorted(log.time, [start, stays.end[row]], "right")
        inside = thinned(np.arange(max(first - 1, 0), last), 300)
        own = Readings(np.maximum(log.time[inside] - start, 0), log.value[inside], log.levels)
        curves.append(Curve(table.units[row], bool(bad[row]), own))
    return curves
