"""The logged events worth marking: those nearest to an onset, and the rare ones."""

from datetime import datetime, timedelta

import polars as pl

from rca.model.evidence import Event
from rca.model.result import Finding

MOST_MARKED = 8
SLACK = timedelta(hours=2)


def near_onset(events: pl.DataFrame | None, finding: Finding) -> tuple[Event, ...]:
    """Events in or just around the onset's interval, other than those of another step or machine."""
    if events is None or finding.onset is None:
        return ()
    rows = _between(events, (finding.onset_low or finding.onset) - SLACK, (finding.onset_high or finding.onset) + SLACK)
    for name, own in (("step", finding.step), ("machine", finding.machine)):
        if own is not None and name in rows.columns:
            rows = rows.filter(pl.col(name).is_null() | (pl.col(name) == own))
    return _records(rows.sort((pl.col("time").dt.epoch("s") - finding.onset.timestamp()).abs(), "event").head(3))


def marked(events: pl.DataFrame | None, first: datetime, last: datetime, near: list[Event]) -> tuple[Event, ...]:
    """`near`, and then whole kinds of event, the rarest first, while there is room."""
    if events is None:
        return ()
    rows = _between(events, first, last)
    kinds = rows.group_by("event").len().sort("len", "event").filter(pl.col("len").cum_sum() <= MOST_MARKED)
    chosen = dict.fromkeys([*near, *_records(rows.join(kinds, on="event", how="semi"))])
    return tuple(sorted(list(chosen)[:MOST_MARKED], key=lambda event: (event.time, event.name, event.place or "")))


def _between(events: pl.DataFrame, first: datetime, last: datetime) -> pl.DataFrame:
    within = pl.col("time").dt.epoch("s").is_between(first.timestamp(), last.timestamp())
    return events.filter(within & pl.col("event").is_not_null())


def _records(rows: pl.DataFrame) -> tuple[Event, ...]:
    return tuple(
        Event(time=row["time"], name=row["event"], place=row.get("machine") or row.get("step"))
        for row in rows.sort(pl.all()).iter_rows(named=True)
    )
