"""A file's other columns, which are stored as one row for each filled cell, so that sparse tables stay small."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from rca.model.names import fold
from rca.store.connection import among, by_runs, fetch
from rca.store.gauges import without_missing
from rca.store.labels import as_text, is_measured, is_naming, unified

Connect = Callable[[], AbstractContextManager[DuckDBPyConnection]]
_CELLS_AT_ONCE = 10_000_000  # 0.6 GB
_MOST_DOUBLES = 50_000_000  # a larger table is returned in single precision


@dataclass(frozen=True)
class Catalog:
    """The columns of one kind of source, and the config's names."""

    fields: dict[str, set[int]]
    by_load: dict[int, set[str]]
    names: dict[str, list[str]]

    @classmethod
    def read(cls, connection: DuckDBPyConnection, kind: str) -> "Catalog":
        names: dict[str, list[str]] = defaultdict(list)
        for group, name in connection.execute("SELECT kind, name FROM config_names").fetchall():
            names[group].append(name)
        query = "SELECT load, field, name FROM fields WHERE load IN (SELECT id FROM loads WHERE active AND kind = ?)"
        found = connection.execute(query, [kind]).fetchall()
        folded = {name: fold(name) for name in {name for _, _, name in found}}
        # Columns such as `d` and `D` stay apart if one file has both.
        first: dict[tuple[int, str], str] = {}
        apart = {folded[name] for load, _, name in found if first.setdefault((load, folded[name]), name) != name}
        spelling = {fold(name): name for name in names["column"]}
        fields, by_load = defaultdict(set), defaultdict(set)
        for load, field, name in found:
            column = name if folded[name] in apart else spelling.setdefault(folded[name], name)
            fields[column].add(field)
            by_load[load].add(column)
        return cls(dict(sorted(fields.items())), by_load, names)


def columns(
    connect: Connect, catalog: Catalog, records: pl.DataFrame, size: int, wanted: Iterable[str] | None
) -> Iterator[pl.Series]:
    """`records` sends each `record` of a `load` to a `row`. Of two cells for one row, the later record's wins.

    No connection is held between one column and the next.
    """
    chosen = list(catalog.fields) if wanted is None else [name for name in wanted if name in catalog.fields]
    number = pl.Float64 if size * len(catalog.fields) <= _MOST_DOUBLES else pl.Float32
    ids, rows = records["record"].to_numpy(), records["row"].to_numpy()
    low, high = (int(ids.min()), int(ids.max())) if len(ids) else (0, -1)
    precedence = np.full(high - low + 1, -1)
    precedence[ids - low] = np.arange(len(ids))
    scope = f"{among('load', records['load'].unique())} AND record BETWEEN {low} AND {high}"
    for name, part in _cells(connect, {name: catalog.fields[name] for name in chosen}, scope):
        order = precedence[part["record"].to_numpy() - low]
        if (np.diff(order, prepend=0) < 0).any():
            kept = np.argsort(order, kind="stable")[np.count_nonzero(order < 0) :]
            part, order = part[kept], order[kept]
        values, target = _typed(part, name, catalog), rows[order]
        values = values.cast(number) if values.dtype == pl.Float64 else values
        if len(ids) > size or len(catalog.fields[name]) > 1:
            latest = len(target) - 1 - np.unique(target[::-1], return_index=True)[1]
            target, values = target[latest], values.gather(latest)
        if values.dtype == pl.String:
            source = np.full(size, len(values), np.uint32)
            source[target] = np.arange(len(values))
            yield values.extend_constant(None, 1).rechunk().gather(source).alias(name)
        else:
            spread = np.full(size, np.nan, (filled := values.to_numpy()).dtype)
            spread[target] = filled
            yield pl.Series(name, spread, nan_to_null=True)


def _cells(connect: Connect, fields: dict[str, set[int]], scope: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each column's cells. A query costs much the same for one column as for its neighbours too, so it takes many."""
    if not fields:
        return

    def within(names: Iterable[str]) -> str:
        return f"FROM cells WHERE {among('field', (field for name in names for field in fields[name]))} AND {scope}"

    with connect() as connection:
        found = connection.execute(f"SELECT field, count(*), count(label) {within(fields)} GROUP BY field").fetchall()
        load = "load, " * len(
            connection.execute("SELECT 1 FROM loads WHERE active AND missing <> [] LIMIT 1").fetchall()
        )
    sizes, labelled = {field: size for field, size, _ in found}, {field for field, _, labels in found if labels}
    ends = np.cumsum([sum(sizes.get(field, 0) for field in own) for own in fields.values()])
    for _, group in groupby(zip(fields, ends // _CELLS_AT_ONCE, strict=True), itemgetter(1)):
        names = [name for name, _ in group]
        label = ", label" * any(fields[name] & labelled for name in names)
        with connect() as connection:
            cells = fetch(connection, f"SELECT {load}field, record, number{label} {within(names)}")
            cells = without_missing(connection, cells, "number").drop("load", strict=False)
        parts = by_runs(cells, "field")
        for name in names:
            yield name, pl.concat([parts.get(field, cells.clear()) for field in fields[name]])


def _typed(cells: pl.DataFrame, name: str, catalog: Catalog) -> pl.Series:
    numbers, labels = cells["number"], cells.get_column("label", default=pl.Series(dtype=pl.String))
    if not labels.count():
        return numbers
    # Lots such as 2603.10 are stored with their spelling. A measurement with such a name has a value for each row.
    is_code = is_naming(name, surely=True) and 2 * numbers.n_unique() <= len(numbers)
    words = labels.filter(numbers.is_null()) if is_naming(name, surely=True) else labels
    if name not in catalog.names["labelled"] and not is_code and is_measured(numbers, words):
        return numbers
    return unified(labels.fill_null(as_text(numbers)), catalog.names["machine"] + catalog.names["label"])
