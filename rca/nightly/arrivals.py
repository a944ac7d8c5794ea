"""When each source last delivered, and whether that is too long ago."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from rca.config import relative
from rca.ingest.pending import feeds_of
from rca.model.history import Stale
from rca.model.plant import Plant
from rca.model.source import Source
from rca.model.table import UnitTable
from rca.report.names import listed
from rca.report.numbers import duration
from rca.segment.unread import last_unread
from rca.store import Store
from rca.store.runs_clock import TIMES, newest_before
from rca.store.writer import ledger


@dataclass(frozen=True)
class Arrival:
    source: Source
    newest: datetime
    oldest: datetime | None = None  # None where the rows have no times, and `newest` is when they were loaded
    has_future: bool = False


def arrivals(plant: Plant, horizon: datetime) -> Iterator[Arrival]:
    """Of each source of route, readings or units that has rows. Times past `horizon` are taken for mistakes."""
    store = Store(plant.store)
    known = ledger(store)
    for feed in (feed for feed in feeds_of(plant) if feed.source.kind in TIMES):
        source, loads = feed.source, [load for load in known.entries if load.active and load.rows and feed.owns(load)]
        if times := [time for load in loads if (time := newest_before(store, load, horizon))]:
            has_future = any(load.newest and load.newest > horizon for load in loads)
            yield Arrival(source, max(times), min(load.oldest for load in loads if load.oldest), has_future)
        elif loads:
            yield Arrival(source, max(load.loaded_at for load in loads))


def staleness(plant: Plant, found: Sequence[Arrival], now: datetime) -> Stale | None:
    """One source that stops is enough."""
    late = [one for one in found if now - one.newest > (one.source.stale_after or plant.stale_after)]
    if not late:
        return None
    newest = min(one.newest for one in late)
    ages = sorted(f"{_name(plant, one.source)} ({duration((now - one.newest).total_seconds())} old)" for one in late)
    return Stale(
        kinds=tuple(sorted({one.source.kind for one in late})),
        newest=newest,
        age_seconds=(now - newest).total_seconds(),
        text=f"The data is stale. Nothing new has arrived for {listed(ages)}, "
        "so this report says nothing of the time since.",
    )


def unread(plant: Plant, table: UnitTable, now: datetime) -> Stale | None:
    """Units that keep arriving without their results are no fresher than exports that have stopped."""
    for response in (response for response in table.responses if response.name == response.outcome):
        if table.time is not None and last_unread(response.values, np.ones(len(table), bool)):
            newest = datetime.fromtimestamp(table.time[~np.isnan(response.values)].max(), UTC)
            if (age := table.time.max() - newest.timestamp()) > plant.stale_after.total_seconds():
                text = f"The data is stale. The units of the last {duration(age)} have no {response.name}, "
                text += "so this report says nothing of them."
                return Stale(kinds=("units",), newest=newest, age_seconds=(now - newest).total_seconds(), text=text)
    return None


def _name(plant: Plant, source: Source) -> str:
    if sum(other.kind == source.kind for other in plant.sources) == 1:
        return source.kind
    place = relative(plant, source.files[0]) if source.files else f"source {plant.sources.index(source) + 1}"
    return f"{source.kind} from {place}"
