"""Puts a batch of readings in the order in which they are stored: load by load, and tag by tag."""

import numpy as np
import polars as pl

from rca.model.arrays import Ints

_SHORTEST_RUN = 1000  # rows; shorter runs are quicker to gather than to slice


def grouped(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each load and tag with its `size`, and the rows' other columns in that order."""
    load, places = ["load"] * ("load" in rows.columns), pl.col("index").list
    held, runs = rows.select(name for name in ("time", "value", "state") if name in rows), _runs(rows)
    if runs is None:
        codes = pl.DataFrame([*rows.select(load), rows["tag"].cast(pl.Categorical)])  # half the memory to group
        groups = codes.with_row_index().group_by(*load, "tag").agg("index").cast({"tag": pl.String})
        groups = groups.with_columns(size=places.len().cast(pl.Int64), last=places.last())
    else:
        groups = runs.with_columns(last=pl.col("size").cum_sum() - 1)
    # A file's last row stays the last, which later tells a version that was cut short from an edited one.
    groups = groups.sort(*load, pl.col("last") == pl.col("last").max().over(load or pl.lit(0)), "tag")
    if runs is None:
        held = held.rechunk()[groups["index"].explode()]
    else:
        held = pl.concat(
            (held.slice(last + 1 - size, size) for size, last in groups["size", "last"].rows()), rechunk=True
        )
    return groups.select(*load, "tag", "size"), held


def _runs(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Each tag with its `size`, if one file has them one after the other already, as many historians export them."""
    if "load" in rows.columns or rows["tag"].head(_SHORTEST_RUN).rle().len() > 2:
        return None
    runs = rows["tag"].rle().struct.unnest().select(tag="value", size=pl.col("len").cast(pl.Int64))
    return runs if runs.height * _SHORTEST_RUN <= rows.height and runs["tag"].is_unique().all() else None


def measured(rows: pl.DataFrame, sizes: Ints) -> tuple[pl.DataFrame, pl.Series]:
    """Of runs of readings with one load and tag. Also how many of each run's readings repeat a time."""
    time, after = rows["time"].to_physical().to_numpy(), np.cumsum(sizes)
    first = after - sizes
    oldest, newest, ties = first, after - 1, pl.zeros(len(sizes), pl.UInt32, eager=True)
    if not np.isin(np.flatnonzero(time[1:] <= time[:-1]) + 1, after).all():
        runs = pl.DataFrame({"run": np.repeat(np.arange(len(sizes)), sizes), "time": time})
        at = pl.col("time")
        found = runs.group_by("run", maintain_order=True).agg(
            oldest=at.arg_min(), newest=at.reverse().arg_max(), ties=pl.len() - at.n_unique()
        )
        oldest, newest, ties = first + found["oldest"].to_numpy(), newest - found["newest"].to_numpy(), found["ties"]

    def filled(name: str) -> Ints:
        if name not in rows:
            return 0 * sizes
        return sizes - np.diff(np.searchsorted(rows[name].is_null().arg_true().to_numpy(), after), prepend=0)

    last = rows[newest].rename({"time": "newest", "value": "last_value", "state": "last_state"}, strict=False)
    return last.with_columns(
        oldest=rows["time"][oldest], rows=sizes, numbers=filled("value"), states=filled("state")
    ), ties
