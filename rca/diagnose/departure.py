"""Where a per-unit value left its normal behaviour: its machine's earlier self, or its siblings."""

from dataclasses import dataclass, replace

import numpy as np

from rca.diagnose.space import SIBLING_OFFSET, clock_of, machines_of
from rca.diagnose.term import Timing
from rca.model.arrays import Floats, Ints
from rca.model.result import Pattern
from rca.model.table import Column, UnitTable
from rca.stats.changes import CHANGED, Change, find_change
from rca.stats.groups import group_means

_WIDER = 1.5


@dataclass(frozen=True)
class Departure:
    """Rows of the unit table. `exposed` begins at the early end of the onset interval."""

    machine: str | None
    changed: Ints
    normal: Ints
    exposed: Ints
    timing: Timing


def tracks_of(table: UnitTable, column: Column) -> dict[str | None, Ints]:
    """For each machine, its units that have a value, in the order that it made them."""
    machine, names = machines_of(table, column)
    clock = clock_of(table, column)
    order = np.arange(len(table)) if clock is None else np.argsort(clock, kind="stable")
    order = order[~np.isnan(column.values[order])]
    tracks = {name: order[machine[order] == k] for k, name in enumerate(names)}
    return {name: rows for name, rows in tracks.items() if len(rows)}


def _change(values: Floats) -> Change | None:
    change = find_change(np.clip(values, *np.quantile(values, [0.002, 0.998])))
    return change if change and change.z >= CHANGED else None


def usual_levels(values: Floats, tracks: dict[str | None, Ints]) -> tuple[Floats, float]:
    """For each unit, its machine's level before any change; and the usual spread about those levels."""
    usual, deviations = np.zeros(len(values)), []
    for rows in tracks.values():
        change = _change(values[rows])
        normal = values[rows[: change.start if change else None]]
        usual[rows] = np.median(normal)
        deviations.append(np.abs(normal - usual[rows[0]]))
    # A setting that was constant until it changed has no usual spread.
    spread = max(1.25 * float(np.concatenate(deviations).mean()), 0.2 * float(np.nanmean(np.abs(values - usual))))
    return usual, spread or float(np.nanstd(values)) or 1.0


def in_time(values: Floats, machine: str | None, rows: Ints, clock: Floats) -> list[Departure]:
    """The machine's change, if it has one. A lasting change may also be the end of a fault, so that comes second."""
    if (change := _change(values[rows])) is None:
        return []
    times, lasting = clock[rows], change.end == len(rows)
    changed, normal = rows[change.start : change.end], rows[: change.start]
    onset = times[change.start], times[max(change.earliest, 0)], times[min(change.latest, len(rows) - 1)]
    timing = Timing(
        _pattern(change, lasting, values[changed], values[normal]), onset, None if lasting else times[change.end]
    )
    forward = Departure(machine, changed, normal, rows[max(change.earliest, 0) : change.end], timing)
    if not lasting:
        return [forward]
    mended = Timing("episode", (times[0],) * 3, times[change.start])
    return [forward, replace(forward, changed=normal, normal=changed, exposed=normal, timing=mended)]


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


def from_siblings(values: Floats, tracks: dict[str | None, Ints], spread: float) -> list[Departure]:
    """The machines that have differed throughout. `spread` is the usual one of the signal itself."""
    tracks = {machine: rows for machine, rows in tracks.items() if len(rows) >= 20}
    medians, spreads = (np.array([f(values[rows]) for rows in tracks.values()]) for f in (np.median, np.std))
    odd = {}
    for k, (machine, rows) in enumerate(tracks.items() if len(tracks) > 1 else ()):
        # Against the middle of the others, since two that are off in the same way would vouch for each other.
        low, high = (np.quantile(np.delete(medians, k), 0.5, method=method) for method in ("lower", "higher"))
        wider = spreads[k] > _WIDER * np.quantile(np.delete(spreads, k), 0.5, method="higher")
        if wider or max(low - medians[k], medians[k] - high) > SIBLING_OFFSET * spread:
            odd[machine] = rows
    usual = [rows for machine, rows in tracks.items() if machine not in odd]
    return [
        Departure(
            machine, rows, np.concatenate(usual or [r for r in odd.values() if r is not rows]), rows, Timing("always")
        )
        for machine, rows in odd.items()
    ]


def by_label(table: UnitTable, column: Column, values: Floats) -> tuple[float, Column, int] | None:
    """The lot, operator or earlier machine that best explains `values`: its sum of squares, column and level."""
    steps, present = list(table.stays), ~np.isnan(values)
    deviations = np.nan_to_num(values - group_means(values, machines_of(table, column)[0]))
    found = []
    for other in table.columns if column.step and column.origin != "ambient" else ():
        ahead = steps.index(column.step or "") - steps.index(other.step) if other.step else 0
        if other.levels and ahead >= {"factor": 0, "event": 0, "machine": 1}.get(other.origin, len(steps)):
            codes = np.where(present, other.codes + 1, 0)
            sums, sizes = np.bincount(codes, deviations)[1:], np.bincount(codes)[1:]
            explained = sums**2 / np.maximum(sizes * (1 - sizes / present.sum()), 1) * (sizes >= 20)
            found += [(float(explained[level]), other, int(level)) for level in np.argsort(-explained)[:1]]
    return max(found, key=lambda one: (one[0], one[1].node), default=None)


def lifetime(own: Floats, clock: Floats) -> Timing:
    """Of a label, from its units' times. A lot that came and went has an onset; an operator has none."""
    # It has come or gone only if it was absent for much longer than its usual pauses.
    margin = max(0.05 * np.ptp(clock), 2 * np.diff(np.sort(own)).max(initial=0))
    late, early = own.min() > clock.min() + margin, own.max() < clock.max() - margin
    if not (late or early) or np.count_nonzero((clock >= own.min()) & (clock <= own.max())) > 0.75 * len(clock):
        return Timing("chronic")
    return Timing("episode" if early else "shift", (own.min(),) * 3, own.max() if early else None)


def mend(values: Floats, changed: Ints, normal: Ints) -> Floats:
    """Each changed value, moved to the same quantile of the normal ones."""
    mended, reference = values.copy(), np.sort(values[normal][~np.isnan(values[normal])])
    changed = changed[~np.isnan(values[changed])]
    if len(reference) and len(changed):
        order = changed[np.argsort(values[changed], kind="stable")]
        mended[order] = reference[((np.arange(len(order)) + 0.5) * len(reference) / len(order)).astype(int)]
    return mended
