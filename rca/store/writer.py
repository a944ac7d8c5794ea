"""Writes loads. All that happens within `writing` is one transaction."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.names import fold
from rca.store import Store, slots
from rca.store.connection import among, connect, fetch, insert
from rca.store.extents import grouped, measured

Tag: TypeAlias = tuple[str, str | None, str, float | None, float | None, bool]  # the rest of a row of `tags`
Describer: TypeAlias = Callable[[str, str], Tag]  # from a tag as logged and its source's pattern
Names: TypeAlias = set[tuple[str, str]]  # kind, name

# Rows in use that are not a whole version of their file: one that was cut short, or rows that were brought back.
# Rows set aside: given new values by a later version, removed from the file's middle or start, or by --rebuild.
Fate: TypeAlias = Literal["short", "restored", "replaced", "edited", "trimmed", "rebuilt"]
ASIDE: tuple[Fate, ...] = ("replaced", "edited", "trimmed", "rebuilt")
_TIMES = {"readings": ("time",), "units": ("time",), "events": ("time",), "route": ("start", '"end"')}
_TAGS = {"id": pl.Int32} | dict.fromkeys(("logged_as", "pattern", "tag", "machine", "signal"), pl.String)


@dataclass(eq=False)
class Entry:
    """One version of a file, or one stretch of a query: a row of `loads`."""

    id: int
    kind: str
    source: str
    settings: str
    stamp: str
    digest: str = ""
    rows: int = 0
    refused: int = 0
    oldest: datetime | None = None
    newest: datetime | None = None
    first_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    can_grow: bool = False
    active: bool = True
    loaded_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    dropped: int = 0  # rows that were read, and are not kept here since another version of the file has them
    skipped: int = 0  # rows that the config does not ask for
    repeats: int | None = None  # of `rows`; None until they are counted
    replaced: int = 0
    fate: Fate | None = None
    note: str | None = None  # stands beside the answer
    ends_mid_line: bool = False
    reuses_keys: bool = False  # its rows with a stored serial or tag and time are further rows, and correct none
    missing: list[float] = field(default_factory=list)

    def is_later(self, other: "Entry") -> bool:
        return bool(self.newest and other.newest and self.newest > other.newest)

    def overlaps(self, other: "Entry") -> bool:
        if not (self.oldest and self.newest and other.oldest and other.newest):
            return False
        return self.oldest <= other.newest and other.oldest <= self.newest


class Ledger:
    """What the store holds, and under which names."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        loads = fetch(connection, f"SELECT {', '.join(column.name for column in fields(Entry))} FROM loads ORDER BY id")
        self.entries = [Entry(*row) for row in loads.iter_rows()]
        self._names = set(connection.execute("SELECT kind, name FROM config_names").fetchall())
        self._tags = {fold(row[1]): row for row in connection.execute("SELECT * FROM tags").fetchall()}

    def is_named(self, names: Names, describe: Describer) -> bool:
        return names == self._names and all(describe(row[1], row[2]) == row[3:] for row in self._tags.values())


class Writer(Ledger):
    """Rows are inserted on another thread, while the caller reads the next batch."""

    def __init__(self, connection: DuckDBPyConnection, aside: Executor) -> None:
        super().__init__(connection)
        self._connection, self._aside, self._inserting = connection, aside, list[Future[None]]()
        self._fields = dict(connection.execute("SELECT DISTINCT name, field FROM fields").fetchall())
        self._last_load = max((entry.id for entry in self.entries), default=0)
        newest = (f"(SELECT max(record) FROM raw_{kind})" for kind in ("route", "units", "genealogy", "events"))
        [(self._last_record,)] = connection.execute(f"SELECT greatest(0, {', '.join(newest)})").fetchall()
        self._before = {entry.id: replace(entry) for entry in self.entries}

    @property
    def connection(self) -> DuckDBPyConnection:
        """Once all the rows that were added are in it. Raises what inserting them raised."""
        while self._inserting:
            self._inserting.pop(0).result()
        return self._connection

    def _insert(self, **tables: pl.DataFrame) -> None:
        """Waits for the batch before, so that only two are ever in memory."""
        connection = self.connection
        self._inserting += [self._aside.submit(insert, connection, *table) for table in tables.items()]

    def changed(self) -> list[Entry]:
        """The loads whose rows in use have changed or are yet to be counted, as they were and as they are."""
        now, before = {entry.id: entry for entry in self.entries}, self._before

        def state(entry: Entry | None) -> tuple[int, bool] | None:
            return (entry.rows, entry.active) if entry else None

        ids = {number for number in now.keys() | before.keys() if state(now.get(number)) != state(before.get(number))}
        ids |= {entry.id for entry in self.entries if entry.active and entry.repeats is None}
        return [entry for entry in (*before.values(), *self.entries) if entry.id in ids]

    def begin(self, kind: str, source: str, settings: str, stamp: str) -> Entry:
        """Changes to any entry are written by `save`."""
        self._last_load += 1
        self.entries.append(Entry(self._last_load, kind, source, settings, stamp))
        return self.entries[-1]

    def drop(self, *entries: Entry) -> None:
        """They are of one kind."""
        kind, ids = entries[0].kind, {entry.id for entry in entries}
        self.entries[:] = [entry for entry in self.entries if entry.id not in ids]
        for table in (f"raw_{kind}", "refused", *(["extents"] if kind == "readings" else ["fields", "cells"])):
            self.connection.execute(f"DELETE FROM {table} WHERE {among('load', ids)}")

    def forget(self, entry: Entry, condition: str) -> None:
        """Deletes rows, which another load must hold unchanged."""
        [(count,)] = self.connection.execute(
            f"DELETE FROM raw_{entry.kind} WHERE load = {entry.id} AND {condition}"
        ).fetchall()
        entry.dropped += count
        if count and entry.kind != "readings":
            kept = f"SELECT record FROM raw_{entry.kind} WHERE load = {entry.id}"
            self.connection.execute(f"DELETE FROM cells WHERE load = {entry.id} AND record NOT IN ({kept})")
        if count:
            self._measure(entry)

    def set_aside(self, entry: Entry, condition: str, fate: Fate) -> None:
        """Moves rows to a load of their own that is not in use."""
        table, run = f"raw_{entry.kind}", self.connection.execute
        if not run(f"SELECT 1 FROM {table} WHERE load = {entry.id} AND {condition} LIMIT 1").fetchall():
            return
        part = self.begin(entry.kind, entry.source, entry.settings, entry.stamp)
        part.first_unit, part.date_order, part.decimal = entry.first_unit, entry.date_order, entry.decimal
        part.fate, part.active, part.reuses_keys = fate, False, entry.reuses_keys
        run(f"UPDATE {table} SET load = {part.id} WHERE load = {entry.id} AND {condition}")
        if entry.kind != "readings":
            moved = f"SELECT record FROM {table} WHERE load = {part.id}"
            run(f"UPDATE cells SET load = {part.id} WHERE load = {entry.id} AND record IN ({moved})")
            run(f"INSERT INTO fields SELECT {part.id}, field, name FROM fields WHERE load = {entry.id}")
        self._measure(entry)
        self._measure(part)

    def _measure(self, entry: Entry) -> None:
        own = f"raw_{entry.kind} WHERE load = {entry.id}"
        times = ", ".join(_TIMES.get(entry.kind, ["NULL::TIMESTAMPTZ"]))
        found = fetch(self.connection, f"SELECT count(*), min(least({times})), max(greatest({times})) FROM {own}")
        entry.rows, entry.oldest, entry.newest = found.row(0)
        if entry.kind == "readings":
            self.connection.execute(
                f"DELETE FROM extents WHERE load = {entry.id}; INSERT INTO extents SELECT load, tag, min(time), "
                "max(time), count(*), count(value), count(state), arg_max_null(value, (time, rowid)), "
                f"arg_max_null(state, (time, rowid)), count(DISTINCT time) = count(*) FROM {own} GROUP BY load, tag"
            )

    def refuse(self, entries: Sequence[Entry], rows: pl.DataFrame) -> None:
        """Takes line, reason and text. Here and below, rows of several entries come with the `load` of each."""
        rows = _with_load(entries, rows)
        for entry, count in _by_entry(entries, rows, pl.len()):
            entry.refused += count
        insert(self.connection, "refused", rows)

    def unrefuse(self, old: Entry, new: Entry) -> int:
        """Takes from an earlier version of a file the refusals that the new one has too, and counts them."""
        again = f"text IN (SELECT text FROM refused WHERE load = {new.id})"
        query = f"DELETE FROM refused WHERE load = {old.id} AND {again}"
        return int(self.connection.execute(query).fetchall()[0][0]) if old.refused and new.refused else 0

    def add_readings(self, entries: Sequence[Entry], rows: pl.DataFrame, pattern: str) -> None:
        """Takes tag, time, value and perhaps state. They are stored tag by tag, which is how they are read."""
        groups, stored = grouped(rows)
        groups = _with_load(entries, groups)
        for name in groups["tag"].unique(maintain_order=True):
            known = self._tags.get(fold(name), (len(self._tags), name.strip()))
            self._tags[fold(name)] = (*known[:2], pattern)
        tags = pl.Series("tag", [self._tags[fold(name)][0] for name in groups["tag"]], dtype=pl.Int32)
        sizes = groups["size"].to_numpy()
        stored = stored.with_columns(
            pl.Series(key.name, np.repeat(key.to_numpy(), sizes)) for key in (groups["load"], tags)
        )
        extents, ties = measured(stored, sizes)
        totals = pl.sum("rows"), pl.sum("ties"), pl.min("oldest"), pl.max("newest")
        for entry, count, tied, *span in _by_entry(entries, extents.with_columns(ties=ties), *totals):
            if tied > 10:
                # A block that was exported twice has next to no ties that disagree. A coarse clock has many.
                entry.reuses_keys |= 10 * (tied - count + stored.filter(load=entry.id).n_unique()) > tied
            _widen(entry, count, span)
        self._insert(extents=extents.with_columns(is_distinct=ties == 0), raw_readings=stored)

    def add_fields(self, entries: Sequence[Entry], names: Sequence[str]) -> list[int]:
        """Notes the files' other columns, and returns their numbers."""
        first = max(self._fields.values(), default=0) + 1
        self._fields |= {name: field for field, name in enumerate(sorted(set(names) - self._fields.keys()), first)}
        query = f"SELECT load, name FROM fields WHERE {among('load', (entry.id for entry in entries))}"
        noted = set(self.connection.execute(query).fetchall())
        new = [(e.id, self._fields[name], name) for e in entries for name in names if (e.id, name) not in noted]
        insert(self.connection, "fields", pl.DataFrame(new, ["load", "field", "name"], orient="row"))
        return [self._fields[name] for name in names]

    def add_records(self, entries: Sequence[Entry], rows: pl.DataFrame, cells: Sequence[pl.DataFrame]) -> None:
        """`rows` has the kind's fixed columns and a digest; `cells` have row, field, number and perhaps label."""
        first, rows = self._last_record + 1, _with_load(entries, rows)
        self._last_record += rows.height
        record = pl.int_range(first, first + rows.height)
        rows = rows.with_columns(record=record, rank=record)
        keys = rows.select("load", "record").rechunk()
        # In one insert: a small one between large ones makes DuckDB rewrite them all when it closes the file.
        placed = pl.concat([pl.DataFrame(), *(keys[p["row"]].hstack(p.drop("row")) for p in cells)], how="diagonal")
        self._insert(**{f"raw_{entries[0].kind}": rows}, cells=placed)
        times = [pl.col(name) for name in ("time", "start", "end") if name in rows.columns]
        ends = [end for at in times for end in (at.min().name.suffix(" min"), at.max())]
        serial = pl.first("unit") if "unit" in rows.columns else pl.lit(None)
        for entry, count, unit, *span in _by_entry(entries, rows, pl.len(), serial, *ends):
            entry.first_unit = unit if entry.first_unit is None else entry.first_unit
            _widen(entry, count, span)

    def slots(self, clock: str, lengths: pl.DataFrame) -> pl.DataFrame:
        return slots.assign(self.connection, clock, lengths)

    def name(self, names: Names) -> None:
        """Notes the config's spelling of names."""
        self.connection.execute("DELETE FROM config_names")
        insert(self.connection, "config_names", pl.DataFrame(sorted(names), ["kind", "name"], orient="row"))

    def save(self, describe: Describer) -> None:
        """Writes the entries, and the tags as the config splits them."""
        self.connection.execute("DELETE FROM loads; DELETE FROM tags")
        kinds = {"missing": pl.List(pl.Float64)} if self.entries else None
        entries = pl.DataFrame(list(map(vars, self.entries)), schema_overrides=kinds, infer_schema_length=None)
        insert(self.connection, "loads", entries)
        tags = [(*row[:3], *describe(row[1], row[2])) for row in self._tags.values()]
        schema = _TAGS | {"low": pl.Float64, "high": pl.Float64, "is_outcome": pl.Boolean}
        insert(self.connection, "tags", pl.DataFrame(tags, schema, orient="row"))


def _with_load(entries: Sequence[Entry], rows: pl.DataFrame) -> pl.DataFrame:
    return rows if "load" in rows.columns else rows.with_columns(load=pl.lit(entries[0].id, pl.Int32))


def _by_entry(entries: Sequence[Entry], rows: pl.DataFrame, *totals: pl.Expr) -> Iterator[tuple[Any, ...]]:
    """Each entry that has rows, with these totals of them."""
    known = {entry.id: entry for entry in entries}
    return ((known[load], *own) for load, *own in rows.group_by("load").agg(totals).iter_rows())


def _widen(entry: Entry, rows: int, times: Sequence[datetime | None]) -> None:
    entry.rows += rows
    ends = [end for end in (entry.oldest, entry.newest, *times) if end]
    entry.oldest, entry.newest = min(ends, default=None), max(ends, default=None)


def ledger(store: Store) -> Ledger:
    with connect(store.path, "shared") as connection:
        return Ledger(connection)


@contextmanager
def writing(store: Store) -> Iterator[Writer]:
    with store.connect(write=True) as connection, ThreadPoolExecutor(1) as aside:
        connection.begin()
        yield (writer := Writer(connection, aside))
        writer.connection.commit()
