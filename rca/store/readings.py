"""Reads tags back as clean series."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.names import fold
from rca.model.series import Readings
from rca.store.connection import ACTIVE, among, fetch, moment
from rca.store.labels import as_text, is_measured, unified

_SWITCH = dict.fromkeys(("true", "on", "yes", "wahr", "ein", "vrai"), 1.0) | dict.fromkeys(
    ("false", "off", "no", "falsch", "aus", "faux"), 0.0
)


def tags(connection: DuckDBPyConnection) -> pl.DataFrame:
    query = f"SELECT tag, machine, signal FROM tags WHERE id IN (SELECT tag FROM extents WHERE {ACTIVE}) ORDER BY tag"
    return fetch(connection, query)


def longest_tag(connection: DuckDBPyConnection, since: float | None, until: float | None) -> int:
    inside = f"newest >= {moment(since, '-infinity')} AND oldest <= {moment(until, 'infinity')}"
    sizes = f"SELECT sum(numbers + states) AS size FROM extents WHERE {ACTIVE} AND {inside} GROUP BY tag"
    return int(connection.execute(f"SELECT coalesce(max(size), 0) FROM ({sizes})").fetchall()[0][0])


def readings(
    connection: DuckDBPyConnection, names: Iterable[str], since: float | None, until: float | None
) -> dict[str, Readings]:
    known = {fold(tag): number for number, tag in connection.execute("SELECT id, tag FROM tags").fetchall()}
    ids = {name: known.get(fold(name), -1) for name in names}
    last = moment(until, "infinity")
    extents = fetch(
        connection,
        "SELECT load, tag, epoch_us(oldest) AS oldest, epoch_us(newest) AS time, last_value AS value, "
        f"last_state AS state, numbers, states FROM extents WHERE {among('tag', ids.values())} AND {ACTIVE} "
        f"AND oldest <= {last}",
    )
    start = -(2**62) if since is None or since < -1e12 else round(since * 1e6)
    inside = extents.filter(pl.col("time") >= start)
    columns = ["tag", "time", "value", *["state"] * bool(extents["states"].sum())]
    # From the start of each stretch that spans `since`, since the value to carry in lies somewhere within it.
    first = moment(min(inside["oldest"], default=0) / 1e6, "-infinity")
    rows = fetch(
        connection,
        f"SELECT tag, epoch_us(time) AS time, {', '.join(columns[2:])} FROM raw_readings "
        f"WHERE {among('load', inside['load'])} AND {among('tag', inside['tag'])} AND time BETWEEN {first} AND {last}",
    )
    earlier = extents.filter(pl.col("time") < start).select(columns)
    parts = pl.concat([earlier, rows]).partition_by("tag", as_dict=True, include_key=False)
    numeric = set(extents.filter(pl.col("numbers").sum().over("tag") > pl.col("states").sum().over("tag"))["tag"])
    return {
        name: _series(_in_order(parts.get((number,), rows.clear()), start), number in numeric)
        for name, number in ids.items()
    }


def _in_order(rows: pl.DataFrame, start: int) -> pl.DataFrame:
    """Sorted, with the last row loaded for each time, from the last one before `start`."""
    time = rows["time"].to_numpy()
    if not (time[1:] > time[:-1]).all():
        order = np.argsort(time, kind="stable")
        order = order[np.append(np.diff(time[order]) > 0, True)]
        rows, time = rows[order], time[order]
    return rows.slice(max(int(np.searchsorted(time, start)) - 1, 0))


def _series(rows: pl.DataFrame, mostly_numbers: bool) -> Readings:
    time, value = rows["time"].to_numpy() / 1e6, rows["value"]
    if "state" not in rows.columns or not rows["state"].count():
        return Readings(time, value.to_numpy(writable=True))
    state = unified(rows["state"])
    words = state.drop_nulls().unique()
    switched = state.replace_strict({word: _SWITCH.get(fold(word)) for word in words}, return_dtype=pl.Float64)
    others = {fold(word) for word in words} - _SWITCH.keys()
    # Beside true and false a third word is a failed reading; beside on and off it is a third state.
    if value.drop_nulls().is_in([0.0, 1.0]).all() and (not others or {"true", "false"} <= {fold(w) for w in words}):
        return Readings(time, value.fill_null(switched).to_numpy(writable=True))
    if is_measured(value, state) or (mostly_numbers and not value.count()):
        return Readings(time, value.to_numpy(writable=True))
    state = state.fill_null(as_text(value))
    levels = tuple(sorted(state.drop_nulls().unique()))
    return Readings(time, state.cast(pl.Enum(levels)).to_physical().cast(pl.Float64).to_numpy(writable=True), levels)
