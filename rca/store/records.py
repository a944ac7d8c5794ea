"""Reads route, units, genealogy and events back, with repeats dropped and corrections applied."""

from collections.abc import Collection

import polars as pl
from duckdb import DuckDBPyConnection

from rca.store.cells import Catalog, columns
from rca.store.connection import ACTIVE, fetch, moment
from rca.store.labels import unified

FILE = "_file"  # a column that `units` can be asked for: the file that first gave a row's result


def _records(connection: DuckDBPyConnection, kind: str, catalog: Catalog, condition: str = "true") -> pl.DataFrame:
    """In rising precedence, with names spelled as in the config."""
    rows = fetch(connection, f"SELECT * EXCLUDE (digest) FROM raw_{kind} WHERE {ACTIVE} AND ({condition})")
    labels = [name for name in ("step", "machine", "batch", "event") if name in rows.columns]
    return rows.with_columns(unified(rows[name], catalog.names[name]) for name in labels).sort("rank", "record")


def _merged(
    connection: DuckDBPyConnection,
    catalog: Catalog,
    records: pl.DataFrame,
    keys: list[str],
    fixed: list[pl.Expr],
    wanted: Collection[str] | None = None,
) -> pl.DataFrame:
    """A row for each value of the keys, in their order. `fixed` makes one value of a column from a row's records."""
    table = records.with_row_index("place").sort(keys)
    if table.select(pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift())).any()).item():
        table = records.with_row_index("place").group_by(keys).agg("place", *fixed).sort(keys)
        places = table.select("place").with_row_index("row").explode("place").sort("place")
    else:
        table = table.select(*keys, "place", *(column.meta.output_name() for column in fixed))
        places = table.select(row=pl.col("place").arg_sort())
    others = list(columns(connection, catalog, records.with_columns(places["row"]), table.height, wanted))
    return table.drop("place", "_key", strict=False).hstack(others)


def _latest(name: str) -> pl.Expr:
    return pl.col(name).last(ignore_nulls=True)


def route(connection: DuckDBPyConnection, since: float | None, until: float | None) -> pl.DataFrame:
    catalog = Catalog.read(connection, "route")
    condition = "true"
    if (since, until) != (None, None):
        condition = (
            f'unit IN (SELECT unit FROM raw_route WHERE coalesce("end", start) >= {moment(since, "-infinity")} '
            f'AND coalesce(start, "end") <= {moment(until, "infinity")} AND {ACTIVE})'
        )
    records = _with_visits(_records(connection, "route", catalog, condition))
    fixed = [_latest("machine"), _latest("start"), _latest("end")]
    return _merged(connection, catalog, records, ["unit", "_key", "step"], fixed)


def _with_visits(records: pl.DataFrame) -> pl.DataFrame:
    """Keys each record by its visit: the start, which a lone exit takes from the entry logged before it."""
    records = records.with_columns(_key=pl.coalesce("start", "end"))
    if records["start"].null_count() in (0, records.height):
        return records
    is_entry = pl.col("start").is_not_null()
    # An exit sorts before a new entry of the same moment, unless the two make a stay of no length.
    alone = pl.col("_key") == pl.col("_key").min().over("unit", "step")
    marks = records.select("unit", "step", "_key", entry=is_entry).unique()
    marks = marks.sort("unit", "step", "_key", pl.col("entry") != alone)
    follows_entry = (
        pl.col("entry").shift()
        & (pl.col("unit") == pl.col("unit").shift())
        & (pl.col("step") == pl.col("step").shift())
    )
    marks = marks.with_columns(visit=pl.when(~pl.col("entry") & follows_entry).then(pl.col("_key").shift()))
    joined = records.with_columns(entry=is_entry).join(
        marks, on=["unit", "step", "_key", "entry"], how="left", maintain_order="left"
    )
    return joined.with_columns(_key=pl.coalesce("visit", "_key"))


def units(
    connection: DuckDBPyConnection, since: float | None, until: float | None, wanted: Collection[str] | None
) -> pl.DataFrame:
    catalog = Catalog.read(connection, "units")
    condition = "true"
    if (since, until) != (None, None):
        inside = f"time BETWEEN {moment(since, '-infinity')} AND {moment(until, 'infinity')}"
        chosen = f"SELECT unit FROM raw_units WHERE {ACTIVE} GROUP BY unit HAVING coalesce(bool_or({inside}), true)"
        condition = f"unit IN ({chosen})"
    records = _records(connection, "units", catalog, condition)
    # Files that hold the same results can retest each other's units. Other files add columns to them.
    outcomes = set(catalog.names["outcome"])
    kinds: dict[frozenset[str], int] = {}
    loads = {load: catalog.by_load[load] for load in records["load"].unique()}
    family = {load: kinds.setdefault(frozenset(held & outcomes or held), len(kinds)) for load, held in loads.items()}
    has_result = pl.col("load").is_in([load for load, held in loads.items() if held & outcomes])
    attempt = pl.col("time").rank("dense").over("unit", "family").fill_null(1)
    records = records.with_columns(
        family=pl.col("load").replace_strict(family, return_dtype=pl.Int32), result=pl.when(has_result).then("time")
    )
    records = records.with_columns(_key=attempt if records["unit"].n_unique() < records.height else pl.lit(1))
    time = pl.coalesce(pl.col("result").max(), pl.col("time").max()).alias("time")
    fixed = [time, _latest("batch")]
    if wanted is not None and FILE in wanted:
        files = dict(connection.execute("SELECT id, source FROM loads").fetchall())
        records = records.with_columns(pl.col("load").replace_strict(files, return_dtype=pl.String).alias(FILE))
        records = records.with_columns(tested=pl.when(has_result).then(FILE))
        fixed.append(pl.coalesce(pl.col("tested").first(ignore_nulls=True), pl.col(FILE).first()).alias(FILE))
    return _merged(connection, catalog, records, ["unit", "_key"], fixed, wanted)


def genealogy(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, f"SELECT DISTINCT parent, child FROM raw_genealogy WHERE {ACTIVE} ORDER BY ALL")


def events(connection: DuckDBPyConnection) -> pl.DataFrame:
    catalog = Catalog.read(connection, "events")
    records = _records(connection, "events", catalog)
    table = _merged(connection, catalog, records, ["time", "event", "step", "machine"], [], ["value"])
    return table if "value" in table.columns else table.with_columns(value=pl.lit(None, pl.String))
