"""A plant's own database as a source, read through SQLAlchemy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql

from rca.ingest.header import LINE, column_names, find_roles, loosely
from rca.model.errors import ConfigError, DataError, StoreError, did_you_mean
from rca.model.source import Source

BATCH_CELLS = 1_000_000


class Query:
    """The source's query, whole or for a range of its cursor. A bound is text, since the store keeps it."""

    def __init__(self, connection: sql.Connection, source: Source, name: str) -> None:
        self._connection, self._source, self._name = connection, source, name
        # A colon would start a parameter, and a comment at the end would swallow the bracket.
        text = (source.query or "").rstrip("; \n").replace(":", r"\:")
        self._table = sql.text(f"{text}\n").columns().subquery("q")
        self._all: sql.Select[Any] = sql.select(sql.literal_column("*")).select_from(self._table)
        result: sql.CursorResult[Any]
        with connection.execute(self._all.where(sql.false())) as result:
            self._columns = column_names(list(result.keys()), name)
        roles = find_roles(self._columns, source, name)
        times = [roles[role][0] for role in ("time", "end", "start") if role in roles]
        cursor = next((c for c in self._columns if loosely(c) == loosely(source.cursor or next(iter(times), ""))), None)
        if source.cursor and cursor is None:
            raise DataError(
                f"{name} has no column '{source.cursor}' for `cursor`. {did_you_mean(source.cursor, self._columns)}"
            )
        self._cursor: sql.ColumnClause[Any] | None = sql.column(sql.quoted_name(cursor, True)) if cursor else None
        self._is_time = cursor in times

    def settled_before(self) -> str:
        """The bound below which rows are taken to change no more; empty where the query must be read whole."""
        if self._cursor is None:
            return ""
        newest = self._connection.scalar(sql.select(sql.func.max(self._cursor)).select_from(self._table))
        lookback = self._source.lookback
        if lookback is None:
            lookback = timedelta(days=1 if self._source.kind == "readings" else 7)
        # One mistyped year must not put the bound beyond all rows to come.
        now = datetime.now(UTC)
        if isinstance(newest, datetime):
            return f"time {(min(newest, now if newest.tzinfo else now.replace(tzinfo=None)) - lookback).isoformat()}"
        if isinstance(newest, date) or (isinstance(newest, str) and newest[4:5] == "-" == newest[7:8]):
            day = min(date.fromisoformat(str(newest)[:10]), now.date()) - lookback
            return f"{'date' if isinstance(newest, date) else 'text'} {day}"
        if isinstance(newest, int | float | Decimal) and not self._is_time:
            return f"number {int(newest)}"
        if isinstance(newest, int | float | Decimal) and newest > 1e8 and self._source.time_unit != "microdays":
            scale = next((10**power for power in (9, 6, 3) if newest > 1e8 * 10**power), 1)
            return f"number {int(min(float(newest), now.timestamp() * scale) - lookback.total_seconds() * scale)}"
        return ""

    def batches(self, low: str, high: str) -> Iterator[pl.DataFrame]:
        """From `low` to just before `high`. With no `high`, rows whose cursor is null are included."""
        query = self._all
        if (cursor := self._cursor) is not None:
            if low:
                query = query.where(cursor >= _value(low) if high else (cursor >= _value(low)) | cursor.is_(None))
            query = (query.where(cursor < _value(high)) if high else query).order_by(
                cursor if self._source.cursor else None
            )
        size, line = max(BATCH_CELLS // len(self._columns), 1), 1
        with self._connection.execute(query.execution_options(yield_per=size)) as result:
            for rows in result.partitions():
                columns = map(_series, self._columns, zip(*rows, strict=True))
                yield pl.DataFrame(list(columns)).with_row_index(LINE, line)
                line += len(rows)


def is_later(bound: str, other: str) -> bool:
    return bool(bound) and (not other or (bound[:4] == other[:4] and _value(bound) > _value(other)))


def _value(bound: str) -> Any:
    kind, _, text = bound.partition(" ")
    return {"time": datetime.fromisoformat, "date": date.fromisoformat, "number": int, "text": str}[kind](text)  # type: ignore[operator]


def _series(name: str, values: tuple[Any, ...]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float} and kinds != {int}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if len(kinds) == 1 and kinds <= {int, str, bool, date, datetime, timedelta}:
        return pl.Series(name, values)
    # A further decimal keeps 1.234 from looking like a thousand.
    text = (
        f"{value:f}0" if isinstance(value, Decimal) and "." in f"{value:f}" and value % 1 else value for value in values
    )
    return pl.Series(name, [None if value is None else str(value) for value in text], pl.String)


def address(source: Source, folder: Path) -> sql.URL:
    try:
        url = sql.make_url(source.url or "")
    except (sql.exc.ArgumentError, ValueError):
        raise ConfigError("`url` is not a database address, such as postgresql://user@host/database.") from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+pg8000")
    if url.drivername == "sqlite":  # read only, so that a mistyped name creates no file
        return url.set(database=(folder / (url.database or "")).as_uri(), query={"mode": "ro", "uri": "true"})
    return url


@contextmanager
def opened(source: Source, folder: Path, name: str) -> Iterator[Query]:
    url, password = address(source, folder), os.environ.get(source.password_env or "")
    if source.password_env and password is None:
        raise ConfigError(f"{name}: set the password in the environment variable that `password_env` names.")
    is_postgres = url.drivername == "postgresql+pg8000"
    try:
        options = {"timeout": 600} if is_postgres else {}
        engine = sql.create_engine(url.set(password=password), poolclass=sql.NullPool, connect_args=options)
    except (ImportError, sql.exc.ArgumentError) as error:
        raise ConfigError(
            f"{name}: there is no driver for '{url.drivername}' ({error}). Install one beside rca."
        ) from None
    is_connected = False
    try:
        with engine.connect() as connection:
            is_connected = True
            if is_postgres:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield Query(connection, source, name)
    except (sql.exc.SQLAlchemyError, OSError, TypeError, AttributeError) as error:
        if is_connected and isinstance(error, TypeError | AttributeError):
            raise
        cause = getattr(error, "orig", None) or error
        detail = cause.args[0].get("M") if cause.args and isinstance(cause.args[0], dict) else cause
        reason = str(detail).replace(password, "***") if password else str(detail)
        # Raised without their cause, which may quote the password.
        if is_connected and not isinstance(error, sql.exc.InterfaceError | OSError):
            raise DataError(f"{name}: the query failed: {reason}. It must be one SELECT.") from None
        raise StoreError(f"{name}: cannot reach the database: {reason}. Check `url` and `password_env`.") from None
