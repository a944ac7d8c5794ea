"""A plant's data and runs, in one DuckDB file."""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.run import Load
from rca.model.series import Readings, Span
from rca.model.source import SourceKind
from rca.store import readings, records
from rca.store.cells import Catalog
from rca.store.connection import ACTIVE, connect, fetch

_MOST_HELD = 256 << 20  # bytes


@dataclass(frozen=True)
class Store:
    """Holds no lock between calls. Bounds are epoch seconds, and include both ends.

    `route` and `units` leave out the units whose results all lie within `unwanted`, or else all their visits.
    """

    path: Path
    unwanted: Span | None = None

    def connect(self, write: bool = False) -> AbstractContextManager[DuckDBPyConnection]:
        """Waits for its turn, so a thread must not ask for a second connection while it holds one."""
        return connect(Path(self.path), "write" if write else "read")

    def reading(self) -> AbstractContextManager[DuckDBPyConnection]:
        """Quicker than `connect`, and shared with other threads, so it must leave DuckDB's settings alone."""
        return connect(Path(self.path), "shared")

    def held(self) -> AbstractContextManager[object]:
        """Keeps a small store open for a series of reads. A large one would fill DuckDB's memory with old blocks."""
        path = Path(self.path)
        return self.reading() if path.exists() and path.stat().st_size < _MOST_HELD else nullcontext()

    def loads(self) -> tuple[Load, ...]:
        """Each file or query, with the account of all the rows that were read from it."""
        query = """
            SELECT source, kind, sum(rows * active::INTEGER) AS rows, sum(refused) AS refused,
                sum(rows + dropped + refused + skipped) AS read,
                sum(if(active, rows - coalesce(repeats, 0) - replaced, 0)) AS used,
                sum(dropped + if(active, coalesce(repeats, 0), 0)) AS repeats,
                sum(if(active, replaced, if(fate = 'replaced', rows, 0))) AS replaced,
                sum(skipped) AS skipped, sum(rows * is_aside::INTEGER) AS aside,
                arg_max(CASE fate WHEN 'rebuilt' THEN 'rebuild' WHEN 'edited' THEN 'edit' WHEN 'trimmed' THEN 'edit'
                    ELSE 'config' END, id) FILTER (is_aside) AS aside_by,
                bool_or(active AND kind = 'units' AND rows > 0 AND first_unit IS NULL) AS numbered,
                arg_max(note, id) FILTER (active) AS note,
                max(newest) FILTER (is_aside OR note IS NOT NULL) AS noted_until
            FROM (SELECT *, NOT active AND rows > 0 AND fate IS DISTINCT FROM 'replaced' AS is_aside FROM loads)
            GROUP BY source, kind ORDER BY kind, source
        """
        with self.reading() as connection:
            return tuple(Load(**row) for row in fetch(connection, query).iter_rows(named=True))

    def files(self, kind: SourceKind) -> dict[int, tuple[str, str, frozenset[str]]]:
        """For each load in use, from the oldest: its file, its source's settings, and its other columns."""
        query = "SELECT id, source, settings FROM loads WHERE active AND kind = ? AND rows > 0 ORDER BY newest, id"
        with self.reading() as connection:
            held, found = Catalog.read(connection, kind).by_load, connection.execute(query, [kind]).fetchall()
        return {load: (source, settings, frozenset(held[load])) for load, source, settings in found}

    def contents(self) -> str:
        """A digest that changes whenever the rows in use do, and not with the history of runs."""
        tables = ("loads WHERE active", "tags", "config_names")
        with self.reading() as connection:
            held = [connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {t} ORDER BY ALL").fetchall() for t in tables]
        return hashlib.sha256(repr(held).encode()).hexdigest()[:16]

    def refused(self) -> pl.DataFrame:
        """For each source and reason: the rows refused, and the first one's line and text."""
        query = (
            "SELECT source, reason, count(*) AS rows, min(line) AS line, arg_min(text, line) AS text "
            "FROM refused JOIN loads ON load = id GROUP BY ALL ORDER BY rows DESC, source, reason"
        )
        with self.reading() as connection:
            return fetch(connection, query)

    def span(self, kind: SourceKind | None = None) -> tuple[float, float] | None:
        """The oldest and newest time. Events count only when asked for, since they may be planned ahead."""
        query = (
            "SELECT epoch(min(oldest)), epoch(max(newest)) FROM loads "
            "WHERE active AND coalesce(kind = ?, kind <> 'events')"
        )
        with self.reading() as connection:
            [(oldest, newest)] = connection.execute(query, [kind]).fetchall()
        return None if oldest is None else (oldest, newest)

    def columns(self, kind: SourceKind) -> tuple[str, ...]:
        """The columns that route or units have beyond the fixed ones."""
        with self.reading() as connection:
            return tuple(Catalog.read(connection, kind).fields)

    def steps(self) -> list[str]:
        """Those in the route, as the files spell them."""
        query = f"SELECT DISTINCT step FROM raw_route WHERE {ACTIVE} ORDER BY 1"
        with self.reading() as connection:
            return [step for (step,) in connection.execute(query).fetchall()]

    def route(self, since: float | None = None, until: float | None = None) -> pl.DataFrame:
        """unit, step, machine, start, end and other columns: every visit of each unit that has one in range."""
        with self.reading() as connection:
            visits = records.route(connection, since, until, self.unwanted)
        return visits.select("unit", "step", pl.exclude("unit", "step"))

    def units(
        self, since: float | None = None, until: float | None = None, columns: Collection[str] | None = None
    ) -> pl.DataFrame:
        """unit, time, batch and other columns: every row of each unit that has one in range, or has no time."""
        merged = self.unit_rows(since, until)
        unasked = {records.LOAD, records.ORDER} - set(columns or ())
        return merged.fixed.drop(unasked).hstack(list(merged.columns(self.reading, columns)))

    def unit_rows(self, since: float | None = None, until: float | None = None) -> records.Merged:
        """The rows of `units`, worked out once for a wide table whose columns are read in parts."""
        with self.reading() as connection:
            return records.units(connection, since, until, self.unwanted)

    def genealogy(self) -> pl.DataFrame:
        with self.reading() as connection:
            return records.genealogy(connection)

    def events(self) -> pl.DataFrame:
        """time, event, step, machine, value."""
        with self.reading() as connection:
            return records.events(connection)

    def tags(self) -> pl.DataFrame:
        """tag, machine, signal. A tag of none of the config's machines has a null machine."""
        with self.reading() as connection:
            return readings.tags(connection)

    def longest_tag(self, since: float | None = None, until: float | None = None) -> int:
        """No tag has more readings than this in the span."""
        with self.reading() as connection:
            return readings.longest_tag(connection, since, until)

    def readings(
        self, tags: Iterable[str], since: float | None = None, until: float | None = None, skip: Span | None = None
    ) -> dict[str, Readings]:
        """With the last value before `since` carried in. A tag without readings has empty arrays.

        Codes for a gap are NaN, and a change of unit is undone. Each series' `notes` say what was mended.
        Of the readings within `skip`, only the last is sure to be there.
        """
        with self.reading() as connection:
            return readings.readings(connection, tags, since, until, skip)
