"""Reads route, units, genealogy and events back, with repeats dropped and corrections applied."""

import re
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.names import is_listed
from rca.model.series import Span
from rca.store.cells import Catalog, Connect, columns
from rca.store.connection import ACTIVE, among, fetch, moment, register
from rca.store.labels import unified
from rca.store.readings import reusing_loads

# Columns that `units` can be asked for: the load that first gave a row's result, and a number that rises with the
# order of files and of their rows.
LOAD, ORDER = "_load", "_order"
_KEYS = {
    "route": ["unit", "step", "start", "end"],
    "units": ["unit", "time", "family", "_position"],
    "genealogy": ["parent", "child"],
    "events": ["time", "event", "step", "machine"],
}


def may_repeat(rows: pl.DataFrame, keys: list[str]) -> bool:
    """By hashes, which rule out equal keys several times as quickly as comparing them does."""
    return rows.select(keys).hash_rows().n_unique() < rows.height


def _records(connection: DuckDBPyConnection, kind: str, catalog: Catalog, condition: str = "true") -> pl.DataFrame:
    """In rising precedence, with names spelled as in the config. Those with equal keys and `_variant` are one row."""
    rows = fetch(connection, f"SELECT * FROM raw_{kind} WHERE {ACTIVE} AND ({condition})")
    labels = [name for name in ("step", "machine", "batch", "event") if name in rows.columns]
    rows = rows.with_columns(unified(rows[name], catalog.names[name]) for name in labels).sort("rank", "record")
    if kind == "units":
        rows = _with_families(connection, catalog, rows)
    keys = _KEYS[kind]
    rows = rows.with_columns(_variant=pl.lit(0, pl.Int64))
    if not may_repeat(rows, keys):
        return rows
    is_tied = rows.select(pl.struct(keys).is_duplicated()).to_series()
    if kind == "route" and rows["start"].count():  # the entries and exits of a log are paired later
        is_tied &= rows["start"].is_not_null() & rows["end"].is_not_null()
    if not is_tied.any():
        return rows
    # A later load corrects a row. But the rows of one load that disagree are sites, checks or retests, and all count.
    reusing = reusing_loads(connection)
    tied = rows.filter(is_tied).with_columns(
        disagrees=pl.col("digest").n_unique().over(*keys, "load") > 1, is_twice=pl.len().over(*keys, "load") > 1
    )
    # Where most such rows of a load disagree, the others are equal by chance.
    is_usual = (2 * pl.col("disagrees").sum() > pl.col("is_twice").sum()).over("load")
    tied = tied.with_columns(
        nth=pl.when(is_usual).then(pl.col("record").rank("ordinal").over(*keys, "load", "digest")).otherwise(1),
        several=(pl.col("disagrees") | is_usual & pl.col("is_twice") | pl.col("load").is_in(reusing)),
    )
    variant = pl.when(pl.col("several").any().over(keys)).then(pl.col("record").min().over(*keys, "digest", "nth"))
    return rows.with_columns(
        rows["_variant"].scatter(is_tied.arg_true(), tied.select(variant.otherwise(0)).to_series())
    )


def _with_families(connection: DuckDBPyConnection, catalog: Catalog, records: pl.DataFrame) -> pl.DataFrame:
    """Files that hold the same results can retest and correct each other's units. Other files add columns to them."""
    outcomes = set(catalog.names["outcome"])
    kinds: dict[frozenset[str], int] = {}
    loads = {load: catalog.by_load[load] for load in records["load"].unique()}
    family = {load: kinds.setdefault(frozenset(held & outcomes or held), len(kinds)) for load, held in loads.items()}
    places = [name for name in catalog.fields if is_listed(name, catalog.names["position"])]
    positions = list(
        columns(lambda: nullcontext(connection), catalog, records.with_row_index("row"), records.height, places)
    )
    return records.with_columns(
        family=pl.col("load").replace_strict(family, return_dtype=pl.Int32),
        has_result=pl.col("load").is_in([load for load, held in loads.items() if held & outcomes]),
        _position=pl.concat_str(positions, separator="-", ignore_nulls=True) if positions else pl.lit(""),
    )


def unused(connection: DuckDBPyConnection, kind: str) -> dict[int, tuple[int, int]]:
    """For each load that has any: its rows that repeat a stored one, and those that a later load replaces."""
    key = {"genealogy": "parent, child", "events": "time", "route": 'unit, coalesce(start, "end")'}.get(kind, "unit")
    if kind == "route" and unified(fetch(connection, "SELECT DISTINCT step FROM raw_route")["step"]).is_unique().all():
        key += ", step"  # each has one spelling
    # This spans the whole history, which is several times as quick to sort as to group.
    hashes = fetch(connection, f"SELECT hash({key}) AS key FROM raw_{kind} WHERE {ACTIVE}").sort("key")
    if (twice := hashes.filter(pl.col("key") == pl.col("key").shift())).is_empty():
        return {}
    register(connection, "tied_keys", twice)
    rows = _records(connection, kind, Catalog.read(connection, kind), f"hash({key}) IN (FROM tied_keys)")
    row = [*_KEYS[kind], "_variant"]
    if kind == "route":  # a stay that was open in one export is replaced by the finished one
        rows = rows.with_columns(end=pl.when(pl.col("start").is_null()).then("end"))
    stands = (pl.col("digest") == pl.col("digest").last().over(row)) | (
        pl.col("load") == pl.col("load").last().over(row)
    )
    rows = rows.with_columns(stands=stands, is_first=pl.struct(*row, "digest").is_first_distinct())
    counts = rows.group_by("load").agg(
        repeats=(~pl.col("is_first")).sum(), replaced=(pl.col("is_first") & ~pl.col("stands")).sum()
    )
    return {load: (repeats, replaced) for load, repeats, replaced in counts.iter_rows()}


@dataclass(frozen=True)
class Merged:
    """A table's fixed columns, and the `row` to which each `record` of a `load` gives its cells."""

    fixed: pl.DataFrame
    places: pl.DataFrame
    catalog: Catalog

    def columns(self, connect: Connect, wanted: Collection[str] | None) -> Iterator[pl.Series]:
        return columns(connect, self.catalog, self.places, self.fixed.height, wanted)

    def table(self, connection: DuckDBPyConnection, wanted: Collection[str] | None = None) -> pl.DataFrame:
        return self.fixed.hstack(list(self.columns(lambda: nullcontext(connection), wanted)))


def _merged(catalog: Catalog, records: pl.DataFrame, keys: list[str], fixed: list[pl.Expr]) -> Merged:
    """A row for each value of the keys, in their order. `fixed` makes one value of a column from a row's records."""
    table = records.with_row_index("place").sort(keys)
    if table.select(pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift())).any()).item():
        table = records.with_row_index("place").group_by(keys).agg("place", *fixed).sort(keys)
        places = table.select("place").with_row_index("row").explode("place").sort("place")
    else:
        table = table.select(*keys, "place", *(column.meta.output_name() for column in fixed))
        places = table.select(row=pl.col("place").arg_sort())
    table = table.drop("place", "_key", "_variant", "_position", strict=False)
    return Merged(table, records.select("load", "record", places["row"]), catalog)


def _latest(name: str) -> pl.Expr:
    return pl.col(name).last(ignore_nulls=True)


def _outside(span: Span | None, untested: bool) -> str:
    """A condition on `unit`: it has a result outside the span; or, with `untested`, none but a visit there."""
    if span is None:
        return "true"
    within = f"BETWEEN {moment(span[0], '-infinity')} AND {moment(span[1], 'infinity')}"
    tested = f"FROM raw_units WHERE {ACTIVE}"
    visited = f'FROM raw_route WHERE {ACTIVE} AND (start {within} AND "end" {within}) IS NOT TRUE'
    others = f" UNION ALL (SELECT unit {visited} EXCEPT SELECT unit {tested})" * untested
    return f"unit IN (SELECT unit {tested} AND (time {within}) IS NOT TRUE{others})"


def route(
    connection: DuckDBPyConnection, since: float | None, until: float | None, unwanted: Span | None = None
) -> pl.DataFrame:
    catalog = Catalog.read(connection, "route")
    condition = "true"
    if (since, until) != (None, None):
        condition = (
            f'unit IN (SELECT unit FROM raw_route WHERE coalesce("end", start) >= {moment(since, "-infinity")} '
            f'AND coalesce(start, "end") <= {moment(until, "infinity")} AND {ACTIVE})'
        )
    records = _with_visits(_records(connection, "route", catalog, f"{condition} AND {_outside(unwanted, True)}"))
    fixed = [_latest("machine"), _latest("start"), _latest("end")]
    # An open stay goes with the first finished one of its visit.
    first = pl.col("_variant").filter(pl.col("_variant") > 0).min().over("unit", "_key", "step")
    if records["_variant"].sum():
        records = records.with_columns(_variant=pl.max_horizontal("_variant", first))
    return _merged(catalog, records, ["unit", "_key", "step", "_variant"], fixed).table(connection)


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
    connection: DuckDBPyConnection, since: float | None, until: float | None, unwanted: Span | None = None
) -> Merged:
    """With LOAD and ORDER."""
    catalog = Catalog.read(connection, "units")
    condition = "true"
    if (since, until) != (None, None):
        inside = f"time BETWEEN {moment(since, '-infinity')} AND {moment(until, 'infinity')}"
        chosen = f"SELECT unit FROM raw_units WHERE {ACTIVE} GROUP BY unit HAVING coalesce(bool_or({inside}), true)"
        condition = f"unit IN ({chosen})"
    records = _records(connection, "units", catalog, f"{condition} AND {_outside(unwanted, False)}")
    attempt = pl.struct(pl.col("time").to_physical().fill_null(2**62), "_variant").rank("dense")
    attempt = (
        pl.when(pl.col("time").is_null() & (pl.col("_variant") == 0))
        .then(1)
        .otherwise(attempt.over("unit", "family", "_position"))
    )
    records = _with_rows(connection, records).with_columns(
        _key=attempt if records["unit"].n_unique() < records.height else pl.lit(1),
        result=pl.when("has_result").then("time"),
        tested=pl.when("has_result").then("load"),
    )
    fixed = [pl.coalesce(pl.col("result").max(), pl.col("time").max()).alias("time"), _latest("batch")]
    records = records.with_columns(pl.col("load").alias(LOAD))
    special = {
        LOAD: pl.coalesce(pl.col("tested").first(ignore_nulls=True), pl.col(LOAD).first()),
        ORDER: pl.col(ORDER).min(),
    }
    fixed += [column.alias(name) for name, column in special.items()]
    return _merged(catalog, records, ["unit", "_position", "_key"], fixed)


def _with_rows(connection: DuckDBPyConnection, records: pl.DataFrame) -> pl.DataFrame:
    """Adds ORDER, and names a unit that has no serial by its row: `17`, or among several files `a.csv:17`."""
    query = "SELECT id, source, first_unit IS NULL FROM loads WHERE active AND kind = 'units' AND rows > 0"
    loads = sorted(connection.execute(query).fetchall(), key=lambda load: (natural(load[1]), load[0]))
    files = {source: place for place, (_, source, _) in enumerate(loads)}
    place = pl.col("load").replace_strict({load: files[source] for load, source, _ in loads}, return_dtype=pl.Int64)
    records = records.with_columns((place * 2**40 + pl.col("record")).alias(ORDER))
    nameless = {load: source for load, source, is_nameless in loads if is_nameless}
    if not nameless:
        return records
    latest = {source: load for load, source in nameless.items()}
    prefixes = {
        load: f"{source}{f'#{load}' * (latest[source] != load)}:" * (len(nameless) > 1)
        for load, source in nameless.items()
    }
    rows = fetch(
        connection,
        "SELECT unit, load, coalesce(line, 1 + row_number() OVER (PARTITION BY load ORDER BY record)) AS line "
        f"FROM raw_units WHERE {among('load', nameless)} ORDER BY record",
    ).unique("unit", keep="first", maintain_order=True)
    rows = rows.with_columns(name=pl.col("load").replace_strict(prefixes) + pl.col("line").cast(pl.String))
    # The sheets of a workbook each count their rows from 1.
    sheet = pl.int_range(1, pl.len() + 1).over("name")
    names = rows.select(pl.when(sheet > 1).then(pl.format("{} ({})", "name", sheet)).otherwise("name")).to_series()
    return records.with_columns(pl.col("unit").replace(rows["unit"], names))


def natural(name: str) -> tuple[str, str]:
    """A key that sorts files by name, with numbers in names compared as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(PurePath(name).with_suffix("")).casefold()), name


def genealogy(connection: DuckDBPyConnection) -> pl.DataFrame:
    return fetch(connection, f"SELECT DISTINCT parent, child FROM raw_genealogy WHERE {ACTIVE} ORDER BY ALL")


def events(connection: DuckDBPyConnection) -> pl.DataFrame:
    catalog = Catalog.read(connection, "events")
    records = _records(connection, "events", catalog)
    table = _merged(catalog, records, [*_KEYS["events"], "_variant"], []).table(connection, ["value"])
    return table if "value" in table.columns else table.with_columns(value=pl.lit(None, pl.String))
