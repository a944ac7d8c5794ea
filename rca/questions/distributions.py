"""A column at a glance: its range and a small histogram, or its commonest labels."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from rca.model.plant import Plant
from rca.report.numbers import counted
from rca.segment.series import text
from rca.store import Store
from rca.store.labels import is_naming

MOST_LABELS = 12
_BARS, _BARS_IN_LINE, _LABELS_IN_LINE = "▁▂▃▄▅▆▇█", 16, 4


@dataclass(frozen=True)
class Shape:
    filled: float
    distinct: int
    labels: tuple[tuple[str, int], ...] = ()  # the commonest, where they are few or no numbers
    bars: tuple[float, ...] = ()  # of a number's histogram, as shares of the highest
    ends: tuple[float, float] | None = None

    @classmethod
    def of(cls, values: pl.Series, bins: int = 24) -> "Shape":
        known = (values.fill_nan(None) if values.dtype.is_float() else values).drop_nulls()
        filled, distinct = len(known) / max(len(values), 1), known.n_unique()
        is_number = distinct and known.dtype.is_numeric() and not (is_naming(values.name) and (known % 1 == 0).all())
        labels: tuple[tuple[str, int], ...] = ()
        if distinct <= MOST_LABELS or not is_number:
            counts = text(known).rename("label").value_counts().sort("count", "label", descending=[True, False])
            labels = tuple(counts.head(MOST_LABELS).rows())
        if not is_number:
            return cls(filled, distinct, labels)
        numbers = known.cast(pl.Float64).to_numpy()
        low, high = float(numbers.min()), float(numbers.max())
        places = (numbers / 2 - low / 2) / (high / 2 - low / 2 or 1) * bins
        heights = np.bincount(np.nan_to_num(places).astype(int).clip(0, bins - 1), minlength=bins)
        return cls(filled, distinct, labels, tuple(heights / heights.max()), (low, high))


def sketch(values: pl.Series) -> tuple[str, str]:
    """For one line of text: the range, or the number of labels; and the shape."""
    shape = Shape.of(values, _BARS_IN_LINE)
    if not shape.distinct:
        return "empty", ""
    if shape.ends and shape.distinct > _LABELS_IN_LINE:
        # Only an empty bin is blank, so that one stray value shows.
        bars = (_BARS[math.ceil(len(_BARS) * bar) - 1] if bar else " " for bar in shape.bars)
        return "{:.6g} to {:.6g}".format(*shape.ends), "".join(bars)
    known = round(shape.filled * len(values))
    shares = (f"{label[:20]} {_share(count / known)}" for label, count in shape.labels[:_LABELS_IN_LINE])
    noun = "value" if values.dtype.is_numeric() else "label"
    return counted(shape.distinct, noun), ", ".join(shares) + ", ..." * (shape.distinct > _LABELS_IN_LINE)


def pooled(tags: Iterable[pl.Series]) -> pl.Series:
    """The values of several tags, which may differ in type, as one column."""
    return pl.concat([values.to_frame("value") for values in tags], how="vertical_relaxed").to_series()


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
