"""Opens the DuckDB file, which takes one writer or many readers, and waits its turn where it must."""

import logging
import os
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.errors import StoreError
from rca.store.schema import is_current, migrate

PATIENCE = 3600.0  # seconds; a first load of years of history can hold the store for many minutes
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "TimeZone": "UTC",
    "memory_limit": "1GB",
}
_MOST_RUNS = 4  # of neighbouring numbers in one condition; each is checked on every row
_STORAGE = "v1.2.0"  # BI tools lag behind DuckDB, and each reads only the files of its own version or older
ACTIVE = "load IN (SELECT id FROM loads WHERE active)"
_BUSY = ("Could not set lock", "already open in", "used by another process", "different configuration")


class _Turns:
    """The same rule among this process's threads, which the file's lock cannot tell apart.

    Readers share one attachment to an engine that stays up, since starting one takes ten times as long.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, f"store_{uuid4().hex}"
        self._changed = threading.Condition()
        self._readers = 0

    @contextmanager
    def alone(self, write: bool) -> Iterator[DuckDBPyConnection]:
        with self._changed:
            self._changed.wait_for(lambda: not self._readers)
            opening = partial(duckdb.connect, self._path, read_only=not write, config=_SETTINGS)
            with closing(_when_free(self._path, opening)) as connection:
                yield connection.execute("SET enable_progress_bar = false")

    @contextmanager
    def shared(self) -> Iterator[DuckDBPyConnection]:
        with closing(_engine(os.getpid()).cursor()) as connection:
            with self._changed:
                if not self._readers:
                    name = str(self._path).replace("'", "''")
                    attach = f"ATTACH '{name}' AS {self._name} (TYPE duckdb, READ_ONLY)"
                    _when_free(self._path, partial(connection.execute, attach))
                self._readers += 1
            try:
                yield connection.execute(f"USE {self._name}; SET enable_progress_bar = false")
            finally:
                with self._changed:
                    self._readers -= 1
                    if not self._readers:
                        self._changed.notify_all()
                        connection.execute(f"USE memory; DETACH {self._name}")


_turns: dict[Path, _Turns] = {}
_engines: dict[int, DuckDBPyConnection] = {}
_starting = threading.Lock()


def _engine(process: int) -> DuckDBPyConnection:
    with _starting:
        if process not in _engines:
            spill = Path(tempfile.gettempdir(), f"rca-{uuid4().hex}")
            _engines[process] = duckdb.connect(config=_SETTINGS | {"temp_directory": str(spill)})
        return _engines[process]


@contextmanager
def connect(path: Path, mode: Literal["shared", "read", "write"]) -> Iterator[DuckDBPyConnection]:
    """A store that does not exist yet reads as an empty one; an older one is migrated first.

    Only a `shared` connection runs beside other threads', and it must leave DuckDB's settings alone.
    """
    turns = _turns.setdefault(path.resolve(), _Turns(path.resolve()))
    try:
        if mode != "write" and not path.exists():
            with closing(duckdb.connect(config=_SETTINGS)) as connection:
                migrate(connection, path)
                yield connection
            return
        if mode != "write":
            with turns.shared() if mode == "shared" else turns.alone(write=False) as connection:
                if is_current(connection, path):
                    yield connection
                    return
        if not path.exists():
            _create(path)
        with turns.alone(write=True) as connection:
            if not is_current(connection, path):
                migrate(connection, path)
            if mode == "write":
                yield connection
                return
        with connect(path, mode) as connection:
            yield connection
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise StoreError(
            f"{path}: the store cannot be used: {error}. Check that the disk has room and that the file is a store."
        ) from error


def _create(path: Path) -> None:
    """Under another name first, so that a kill or a full disk leaves no half-made store."""
    draft = path.with_name(f"{path.name}.{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        duckdb.connect(draft, config=_SETTINGS | {"storage_compatibility_version": _STORAGE}).close()
        with suppress(OSError):
            os.link(draft, path)  # unlike a rename, it cannot replace a store that another process just made
        if not path.exists():
            draft.rename(path)
        draft.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"{path}: cannot create the store: {error.strerror}. Name another `store`.") from error


def _when_free(path: Path, opening: Callable[[], DuckDBPyConnection]) -> DuckDBPyConnection:
    began, told = time.monotonic(), False
    while True:
        try:
            return opening()
        except duckdb.Error as error:
            waited = time.monotonic() - began
            if not any(sign in str(error) for sign in _BUSY) or waited > PATIENCE:
                raise StoreError(f"{path}: cannot open the store: {error}") from error
            if waited > 10 and not told:
                told = True
                logging.getLogger("rca").warning("Waiting for %s, which another program has open", path)
            time.sleep(0.02)


class _Stream:
    """Shows only the Arrow stream, so that neither side reaches for pyarrow."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__()


def fetch(connection: DuckDBPyConnection, query: str, parameters: Sequence[object] = ()) -> pl.DataFrame:
    return pl.DataFrame(_Stream(connection.sql(query, params=list(parameters) or None)))


def by_runs(rows: pl.DataFrame, key: str) -> dict[int, pl.DataFrame]:
    """The rows of each tag or field. Each load has them in runs, so these are views, where the loads are not small."""
    runs = rows[key].rle().struct.unnest()
    if runs.height > rows.height / 1000:
        return {value: part for (value,), part in rows.partition_by(key, as_dict=True).items()}
    parts: dict[int, list[pl.DataFrame]] = defaultdict(list)
    for after, (length, value) in zip(runs["len"].cum_sum(), runs.iter_rows(), strict=True):
        parts[value].append(rows.slice(after - length, length))
    return {value: pl.concat(own) for value, own in parts.items()}


def register(connection: DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    """Lets SQL on this connection read the frame as a table."""
    connection.register(name, _Stream(frame.cast({pl.Null: pl.String})))


def insert(connection: DuckDBPyConnection, table: str, frame: pl.DataFrame) -> None:
    if frame.height:
        stream = _Stream(frame.cast({pl.Null: pl.String}))
        connection.register("incoming", stream)
        connection.execute(f"INSERT INTO {table} BY NAME SELECT * FROM incoming")
        connection.unregister("incoming")
        stream.table = None  # DuckDB holds on to the stream until the transaction ends


def among(column: str, ids: Iterable[int]) -> str:
    """A condition on whole numbers, spelled out so that DuckDB can skip blocks by it, and keeps the rows in order."""
    wanted = {int(value) for value in ids}
    if not wanted:
        return "false"
    low, high = min(wanted), max(wanted)
    gaps = sorted((pair for pair in pairwise(sorted(wanted)) if pair[1] - pair[0] > 1), key=lambda p: p[0] - p[1])
    ends = [low, *chain(*sorted(gaps[: _MOST_RUNS - 1])), high]
    runs = " OR ".join(f"{column} BETWEEN {a} AND {b}" for a, b in zip(ends[::2], ends[1::2], strict=True))
    if len(gaps) < _MOST_RUNS:
        return f"({runs})"
    return f"({runs}) AND {[value in wanted for value in range(low, high + 1)]}[{column}::BIGINT + {1 - low}]"


def moment(seconds: float | None, otherwise: str) -> str:
    """Epoch seconds as SQL; `otherwise` is `infinity` or `-infinity`."""
    if seconds is None or abs(seconds) > 1e12:
        return f"'{otherwise}'::TIMESTAMPTZ"
    return f"make_timestamptz({round(seconds * 1e6)}::BIGINT)"
