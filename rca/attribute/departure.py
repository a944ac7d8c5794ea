"""Where a per-unit value left its normal behaviour: its machine's earlier self, or its siblings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.hypothesis import Timing
from rca.model.result import Pattern
from rca.model.table import DAY, Column, UnitTable
from rca.stats.basis import waves
from rca.stats.changes import SIBLING_OFFSET, Change, clear_change, spells
from rca.stats.groups import group_means
from rca.stats.linear import least_squares

_WIDER = 1.5
_BATCHES = 8
_LEAST_NORMAL = 1 / 7  # of a series; a shorter end, such as one night in a week, cannot show what is normal
_FEWEST_DAYS, _LEAST_IN_DAY = 4, 10
_RHYTHMIC = 0.25  # of the variance within days; a random walk lends a fitted rhythm about 0.75 / days of it


@dataclass(frozen=True)
class Departure:
    """Rows of the unit table. `exposed` begins at the early end of the onset interval."""

    machine: str | None
    changed: Ints
    normal: Ints
    exposed: Ints
    timing: Timing


def in_time(values: Floats, machine: str | None, rows: Ints, clock: Floats) -> list[Departure]:
    """The machine's change, if it has one. A lasting change may also be the end of a fault, so that comes second."""
    if (change := clear_change(values[rows])) is None:
        return []
    times, lasting = clock[rows], change.end == len(rows)
    changed, normal = rows[change.start : change.end], rows[: change.start]
    onset = times[change.start], times[max(change.earliest, 0)], times[min(change.latest, len(rows) - 1)]
    timing = Timing(
        _pattern(change, lasting, values[changed], values[normal]), onset, None if lasting else times[change.end]
    )
    forward = Departure(machine, changed, normal, rows[max(change.earliest, 0) : change.end], timing)
    if not lasting or len(changed) < _LEAST_NORMAL * len(rows):
        return [forward]
    over = Timing("episode", (times[0],) * 3, times[change.start])
    return [forward, replace(forward, changed=normal, normal=changed, exposed=normal, timing=over)]


def recurring(values: Floats, machine: str | None, rows: Ints, clock: Floats) -> list[Departure]:
    if not len(found := spells(values[rows])):
        return []
    changed = np.concatenate([rows[first:last] for first, last in found])
    times = tuple((clock[rows[first]], clock[rows[last - 1]]) for first, last in found)
    timing = Timing("recurring", (times[0][0],) * 3, spells=times)
    return [Departure(machine, changed, rows[~np.isin(rows, changed)], changed, timing)]


def since(values: Floats, first: Departure, clock: Floats) -> list[Departure]:
    """A further change after a lasting step, which may have been a harmless new setting."""
    return in_time(values, first.machine, first.changed, clock)[:1] if first.timing.pattern == "shift" else []


def _pattern(change: Change, lasting: bool, changed: Floats, normal: Floats) -> Pattern:
    low, high = np.quantile(normal, [0.1, 0.9])
    new_middle = np.median(changed)
    # With spikes, most units are as they were, and the rest lie far out on one side.
    deviations = changed - new_middle
    if low <= new_middle <= high and abs(np.mean(deviations**3)) > np.mean(deviations**2) ** 1.5 > normal.std() ** 3:
        return "spikes"
    if changed.std() > _WIDER * normal.std() and low <= new_middle <= high:
        return "spread"
    return "ramp" if change.kind == "ramp" else "shift" if lasting else "episode"


def from_siblings(values: Floats, by_machine: dict[str | None, Ints], spread: float) -> list[Departure]:
    """The machines that have differed throughout. `spread` is the usual one of the signal itself."""
    by_machine = {machine: rows for machine, rows in by_machine.items() if len(rows) >= 20}
    medians, spreads = (np.array([f(values[rows]) for rows in by_machine.values()]) for f in (np.median, np.std))
    odd = {}
    for k, (machine, rows) in enumerate(by_machine.items() if len(by_machine) > 1 else ()):
        # Against the middle of the others, since two that are off in the same way would vouch for each other.
        low, high = (np.quantile(np.delete(medians, k), 0.5, method=method) for method in ("lower", "higher"))
        wider = spreads[k] > _WIDER * np.quantile(np.delete(spreads, k), 0.5, method="higher")
        if wider or max(low - medians[k], medians[k] - high) > SIBLING_OFFSET * spread:
            odd[machine] = rows
    usual = [rows for machine, rows in by_machine.items() if machine not in odd]
    return [
        Departure(
            machine, rows, np.concatenate(usual or [r for r in odd.values() if r is not rows]), rows, Timing("always")
        )
        for machine, rows in odd.items()
    ]


def by_label(table: UnitTable, column: Column, values: Floats) -> tuple[float, Column, int] | None:
    """The lot, operator or earlier machine that best explains `values`: its sum of squares, column and level."""
    steps, present = list(table.stays), ~np.isnan(values)
    deviations = np.nan_to_num(values - group_means(values, table.machines_of(column)[0]))
    found = []
    for other in table.columns if column.step and column.origin != "ambient" else ():
        ahead = steps.index(column.step or "") - steps.index(other.step) if other.step else 0
        if other.levels and ahead >= {"factor": 0, "event": 0, "machine": 1}.get(other.origin, len(steps)):
            codes = np.where(present, other.codes + 1, 0)
            sums, sizes = np.bincount(codes, deviations)[1:], np.bincount(codes)[1:]
            explained = sums**2 / np.maximum(sizes * (1 - sizes / present.sum()), 1) * (sizes >= 20)
            found += [(float(explained[level]), other, int(level)) for level in np.argsort(-explained)[:1]]
    return max(found, key=lambda one: (one[0], one[1].node), default=None)


def level_error(values: Floats, series: Iterable[Ints], changed: Mask, normal: Mask) -> float:
    """How far the level of the changed units would have strayed from the normal ones' by itself (batch means)."""
    variances = []
    for rows in series:
        usual, later = values[rows[normal[rows]]], np.count_nonzero(changed[rows])
        if later and len(usual) >= _BATCHES:
            means = [batch.mean() for batch in np.array_split(usual, _BATCHES)]
            variances.append(np.var(means, ddof=1) / _BATCHES * (1 + len(usual) / later))
    return float(np.sqrt(np.mean(variances))) if variances else 0.0


def less_daily_rhythm(values: Floats, rows: Ints, clock: Floats) -> Floats:
    """The hall's air, and what follows it, may swing further each day than a fault moves it."""
    days = clock[rows] / DAY
    if not _FEWEST_DAYS <= np.ptp(days) <= len(rows) / _LEAST_IN_DAY:
        return values
    daily = waves(days, 2)
    within = values[rows] - group_means(values[rows], (days - days.min()).astype(int))
    rhythm, steady = daily @ least_squares(daily, within), values.copy()
    steady[rows] -= rhythm * (np.var(rhythm) > _RHYTHMIC * np.var(within))
    return steady


def restored(values: Floats, changed: Ints, normal: Ints) -> Floats:
    """Each changed value, moved to the same quantile of the normal ones."""
    moved, reference = values.copy(), np.sort(values[normal][~np.isnan(values[normal])])
    changed = changed[~np.isnan(values[changed])]
    if len(reference) and len(changed):
        order = changed[np.argsort(values[changed], kind="stable")]
        moved[order] = reference[((np.arange(len(order)) + 0.5) * len(reference) / len(order)).astype(int)]
    return moved
