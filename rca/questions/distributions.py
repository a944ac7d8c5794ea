"""A column at a glance, in one line: its range and a small histogram, or its commonest labels."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from rca.model.plant import Plant
from rca.report.numbers import counted
from rca.segment.series import text
from rca.store import Store
from rca.store.labels import is_naming

_BARS, _BINS = "▁▂▃▄▅▆▇█", 16
_LABELS = 4


def sketch(values: pl.Series) -> tuple[str, str]:
    """The range, or the number of labels; and the shape."""
    values = (values.fill_nan(None) if values.dtype.is_float() else values).drop_nulls()
    if values.is_empty():
        return "empty", ""
    distinct = values.n_unique()
    if values.dtype.is_numeric() and distinct > _LABELS and not (is_naming(values.name) and (values % 1 == 0).all()):
        numbers = values.to_numpy()
        low, high = numbers.min(), numbers.max()
        counts = np.bincount(((numbers / 2 - low / 2) / (high / 2 - low / 2) * _BINS).astype(int).clip(0, _BINS - 1))
        # Only an empty bin is blank, so that one stray value shows.
        bars = (_BARS[-(-len(_BARS) * count // counts.max()) - 1] if count else " " for count in counts)
        return f"{low:.6g} to {high:.6g}", "".join(bars)
    counts_of = text(values).rename("label").value_counts().sort("count", "label", descending=[True, False])
    shares = (f"{label[:20]} {_share(count / len(values))}" for label, count in counts_of.head(_LABELS).iter_rows())
    noun = "value" if values.dtype.is_numeric() else "label"
    return counted(distinct, noun), ", ".join(shares) + ", ..." * (distinct > _LABELS)


def _share(share: float) -> str:
    return "<1%" if share < 0.005 else ">99%" if 0.995 < share < 1 else f"{share:.0%}"


def logged_columns(
    plant: Plant, store: Store, route: pl.DataFrame, since: float | None
) -> Iterator[tuple[str, pl.Series]]:
    """Each column of the route and the units, with the kind of its source."""
    if plant.kind == "traced":
        yield from (
            ("route", column)
            for column in route.drop("unit", "start", "end")
            if column.name != "machine" or column.count()
        )
    if store.columns("units"):
        merged = store.unit_rows(since)
        batch = [merged.fixed["batch"]] * bool(merged.fixed["batch"].count())
        yield from (("units", column) for column in chain(batch, merged.columns(store.reading, None)))
