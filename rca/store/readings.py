"""Reads tags back as clean series."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.arrays import Ints, Mask
from rca.model.names import fold
from rca.model.series import Readings, Span
from rca.store.connection import ACTIVE, among, by_runs, fetch, moment
from rca.store.gauges import mended, without_missing
from rca.store.labels import as_text, is_measured, unified

USED, REPEAT, REPLACED = range(3)
_DAY = 86_400_000_000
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
    connection: DuckDBPyConnection,
    names: Iterable[str],
    since: float | None,
    until: float | None,
    skip: Span | None = None,
) -> dict[str, Readings]:
    described = {
        row[0]: row[1:] for row in connection.execute("SELECT id, tag, low, high, is_outcome FROM tags").fetchall()
    }
    known = {fold(tag): number for number, (tag, *_) in described.items()}
    ids = {name: known.get(fold(name), -1) for name in names}
    last = moment(until, "infinity")
    extents = fetch(
        connection,
        "SELECT load, tag, epoch_us(oldest) AS oldest, epoch_us(newest) AS time, last_value AS value, "
        f"last_state AS state, numbers, states FROM extents WHERE {among('tag', ids.values())} AND {ACTIVE} "
        f"AND oldest <= {last}",
    )
    start = -(2**62) if since is None or since < -1e12 else round(since * 1e6)
    is_read = pl.col("time") >= start
    if skip:
        is_read &= (pl.col("oldest") <= skip[0] * 1e6) | (pl.col("time") >= skip[1] * 1e6)
    inside = extents.filter(is_read)
    columns = ["tag", "time", "load", "value", *["state"] * bool(extents["states"].sum())]
    # From the start of each stretch that spans `since`, since the value to carry in lies somewhere within it.
    first = moment(min(inside["oldest"], default=0) / 1e6, "-infinity")
    rows = fetch(
        connection,
        f"SELECT tag, epoch_us(time) AS time, {', '.join(columns[2:])} FROM raw_readings "
        f"WHERE {among('load', inside['load'])} AND {among('tag', inside['tag'])} AND time BETWEEN {first} AND {last}",
    )
    earlier = extents.filter(~is_read).select(columns)
    rows = without_missing(connection, pl.concat([earlier.sort("load"), rows]), "value")
    parts = by_runs(rows, "tag")
    numeric = set(extents.filter(pl.col("numbers").sum().over("tag") > pl.col("states").sum().over("tag"))["tag"])
    found, coarse = {}, reusing_loads(connection)
    for name, number in ids.items():
        found[name] = log = _series(_in_order(parts.get(number, rows.clear()), start, coarse), number in numeric)
        if len(log.time) and not log.levels:
            (tag, low, high, is_outcome), notes = described[number], list[str]()
            value = mended(tag, log.value, None if low is None else (low, high), notes, is_outcome, log.time)
            found[name] = Readings(log.time, value, notes=tuple(notes))
    return found


def reusing_loads(connection: DuckDBPyConnection) -> list[int]:
    return [load for (load,) in connection.execute("SELECT id FROM loads WHERE reuses_keys").fetchall()]


def fates(rows: pl.DataFrame, coarse: list[int]) -> Ints:
    """USED, REPEAT or REPLACED for each row. Rows are in order of tag and time, and then as they were loaded.

    A later load corrects a reading. But where one load has different readings for one time, its clock is too coarse to
    tell them apart, and they all count. In the `coarse` loads that is usual, so there equal ones count too.
    """
    keys = [name for name in ("tag", "time") if name in rows.columns]
    held = [name for name in ("value", "state") if name in rows.columns]

    def equal(names: Iterable[str], others: pl.DataFrame) -> Mask:
        return np.asarray(np.all([rows[name].eq_missing(others[name]).to_numpy() for name in names], axis=0))

    found = np.full(rows.height, USED)
    follows = equal(keys, rows.shift())
    tied = np.flatnonzero(follows | np.append(follows[1:], False)[: rows.height])
    if not len(tied):
        return found
    rows, follows = rows[tied], follows[tied]
    group, firsts = np.cumsum(~follows) - 1, np.flatnonzero(~follows)
    stands = equal(held, rows[np.append(firsts[1:], rows.height)[group] - 1])
    standing = np.cumsum(stands)
    found[tied] = np.where(stands, np.where(standing - (standing - stands)[firsts][group] == 1, USED, REPEAT), REPLACED)
    disagrees = follows & equal(["load"], rows.shift()) & ~equal(held, rows.shift())
    several = np.isin(group, group[disagrees | rows["load"].is_in(coarse).to_numpy()])
    nth = pl.int_range(pl.len()).over(*keys, "load", *held)
    is_first = rows.filter(several).select(pl.struct(*keys, *held, nth=nth).is_first_distinct()).to_series()
    found[tied[several]] = np.where(is_first.to_numpy(), USED, REPEAT)
    return found


def _in_order(rows: pl.DataFrame, start: int, coarse: list[int]) -> pl.DataFrame:
    """The rows that are used, at rising times, from the last one before `start`."""
    time = rows["time"].to_numpy()
    if not (time[1:] > time[:-1]).all():
        order = np.argsort(time, kind="stable")
        is_tied = np.diff(time[order]) == 0
        if coarse or (is_tied & (np.diff(rows["load"].to_numpy()[order]) == 0)).any():
            rows = rows[order].filter(fates(rows[order], coarse) == USED)
        else:  # exports that merely overlap
            rows = rows[order[np.append(~is_tied, True)]]
        time = rows["time"].to_numpy()
        if (time[1:] == time[:-1]).any():
            # Readings with one time are spread, in their order, over the clock's tick: a minute, or a day.
            ticks, first, counts = np.unique(time, return_index=True, return_counts=True)
            tick = np.gcd.reduce(np.append(np.diff(ticks), _DAY if len(ticks) > 2 else 1_000_000))
            time = time + (np.arange(len(time)) - np.repeat(first, counts)) * np.repeat(-(-tick // counts), counts)
            rows = rows.with_columns(time=time).filter(np.append(np.diff(time) > 0, True))
            time = rows["time"].to_numpy()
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
