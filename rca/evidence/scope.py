"""What was analysed, and what it takes to word it truly: the plant's clock, its nodes and their scales."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import polars as pl

from rca.evidence import scales
from rca.evidence.scene import column_of
from rca.model.arrays import Mask
from rca.model.evidence import Clock, Scope, Station
from rca.model.plant import Plant, Step
from rca.model.result import Finding
from rca.model.table import UnitTable

_LANDMARKS = 60


def scope(plant: Plant, table: UnitTable, findings: Sequence[Finding], sliced: bool) -> Scope:
    kinds = Counter(kind for _, kind in {(c.node, (c.step, c.origin)) for c in table.columns})
    kept, stays = clock(plant, table), next(iter(table.stays.values()))
    first, last = span(table, table.in_window) if kept != "order" else (None, None)
    named = {candidate.node: candidate for finding in findings for candidate in (finding, *finding.twins)}
    return Scope(
        units=int(table.in_window.sum()),
        baseline_units=int((~table.in_window).sum()),
        first=first,
        last=last,
        baseline_first=span(table, ~table.in_window)[0] if kept != "order" else None,
        clock=kept,
        landmarks=landmarks(table, findings) if kept == "order" else (),
        line=tuple(
            Station(
                name=step.name,
                after=plant.before(step.name),
                machines=_machines(table, step),
                signals=kinds[step.name, "signal"],
                factors=kinds[step.name, "factor"],
            )
            for step in plant.steps
        ),
        given=plant.given,
        spreads=scales.spreads(table, filter(None, (column_of(table, each) for each in named.values()))),
        nodes=scales.nodes(table, plant),
        event_ages=tuple(column.node for column in table.columns if column.origin == "event" and not column.levels),
        batches=table.batch is not None,
        traced=plant.kind == "traced",
        slice_seconds=float(np.median(stays.end - stays.start)) if sliced else None,
        false_alarm_rate=plant.false_alarm_rate,
    )


def _machines(table: UnitTable, step: Step) -> tuple[str, ...]:
    """Without serial numbers no slice is on one of several machines, so only the config names them."""
    used = table.stays[step.name].machines if step.name in table.stays else ()
    return tuple(filter(None, used)) or step.machines


def span(table: UnitTable, rows: Mask) -> tuple[datetime, datetime] | tuple[None, None]:
    if table.time is None or not rows.any():
        return None, None
    return datetime.fromtimestamp(table.time[rows].min(), UTC), datetime.fromtimestamp(table.time[rows].max(), UTC)


def has_made_up_clock(plant: Plant) -> bool:
    routes = [source.curves for source in plant.sources if source.kind == "route"]
    return bool(routes) and all(curves and not curves.time for curves in routes)


def clock(plant: Plant, table: UnitTable) -> Clock:
    if table.time is None:
        return "none"
    if has_made_up_clock(plant):
        return "order"
    times = [table.time, *(stays.start for stays in table.stays.values())]
    some = np.concatenate([each[:: len(each) // 200 + 1] for each in times])
    local = pl.from_epoch(pl.Series(some[~np.isnan(some)]).cast(pl.Int64)).dt.replace_time_zone("UTC")
    return "time" if local.dt.convert_time_zone(plant.timezone).dt.time().to_physical().gt(0).any() else "date"


def landmarks(table: UnitTable, findings: Sequence[Finding]) -> tuple[tuple[float, str], ...]:
    """Some units with their starts on the made-up clock, among them those at which a finding began or ended."""
    starts = np.asarray(table.step_time(next(iter(table.stays))))
    order = np.argsort(starts, kind="stable")
    moments = [t.timestamp() for f in findings for t in (f.onset, f.onset_low, f.onset_high, f.ended) if t]
    moments += [end.timestamp() for finding in findings for spell in finding.spells for end in spell]
    at = (np.searchsorted(starts[order], np.array(moments) + 1, "right") - 1).clip(0)
    rows = order[np.union1d(at, np.arange(0, len(order), len(order) // _LANDMARKS + 1))]
    return tuple((float(starts[row]), table.units[row]) for row in rows.tolist())
