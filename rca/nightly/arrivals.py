"""When each source last delivered, and whether that is too long ago."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from rca.config import relative
from rca.ingest.pending import loads_of
from rca.model.history import Stale
from rca.model.plant import Plant
from rca.model.source import Source
from rca.report.numbers import duration
from rca.report.words import listed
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
    for source in (source for source in plant.sources if source.kind in TIMES):
        loads = [load for load in loads_of(plant, source, known) if load.rows]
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


def _name(plant: Plant, source: Source) -> str:
    if sum(other.kind == source.kind for other in plant.sources) == 1:
        return source.kind
    place = relative(plant, source.files[0]) if source.files else f"source {plant.sources.index(source) + 1}"
    return f"{source.kind} from {place}"
