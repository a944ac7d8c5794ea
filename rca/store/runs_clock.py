"""How far the exports reach."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from rca.store import Store
from rca.store.connection import moment

TIMES = {"route": 'coalesce("end", start)', "readings": "time", "units": "time"}


@dataclass(frozen=True)
class Arrivals:
    newest: dict[str, datetime]  # by kind
    oldest: datetime | None  # None where the data has no times, and `newest` is when rows were last loaded
    has_future: bool


def arrivals(store: Store, kinds: Collection[str], horizon: datetime) -> Arrivals:
    """Times past `horizon` are taken for mistakes."""
    newest, oldest, loaded, has_future = {}, [], {}, False
    with store.connect() as connection:
        query = (
            "SELECT kind, epoch(min(oldest)), epoch(max(newest)), epoch(max(loaded_at)) FROM loads "
            "WHERE active AND rows > 0 GROUP BY kind"
        )
        for kind, first, last, loaded_at in connection.execute(query).fetchall():
            if kind not in TIMES or kind not in kinds:
                continue
            loaded[kind] = loaded_at
            if last is not None and last > horizon.timestamp():
                has_future = True
                [(last,)] = connection.execute(
                    f"SELECT epoch(max({TIMES[kind]})) FROM raw_{kind} JOIN loads ON load = id "
                    f"WHERE active AND {TIMES[kind]} <= {moment(horizon.timestamp(), 'infinity')}"
                ).fetchall()
            if last is not None:
                newest[kind] = last
                oldest.append(first)
    times = {kind: datetime.fromtimestamp(time, UTC) for kind, time in (newest or loaded).items()}
    return Arrivals(times, datetime.fromtimestamp(min(oldest), UTC) if oldest else None, has_future and bool(oldest))
