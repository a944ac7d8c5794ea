"""From polars series to the arrays and labels of the unit table."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from rca.model.arrays import Floats
from rca.model.names import is_listed


def seconds(name: str) -> pl.Expr:
    return pl.col(name).dt.epoch("us") / 1e6


def floats(series: pl.Series) -> Floats:
    """Where values and nulls take turns, polars converts or gathers them several times slower than it fills them."""
    series = series if series.dtype.is_float() else series.cast(pl.Float64, strict=False)
    return (series.fill_null(np.nan) if series.has_nulls() else series).to_numpy()


def gathered(series: pl.Series, rows: pl.Series) -> pl.Series:
    """A missing number is NaN, which spares numpy another conversion."""
    if series.dtype.is_float():
        return pl.Series(series.name, floats(series)).gather(rows).fill_null(np.nan)
    return series.gather(rows)


def with_nulls(series: pl.Series) -> pl.Series:
    return series.fill_nan(None) if series.dtype.is_float() else series


def numbers(series: pl.Series) -> Floats:
    values = floats(series).astype(np.float64, copy=False)
    return np.where(np.isfinite(values), values, np.nan)


def text(series: pl.Series) -> pl.Series:
    """As labels: the number 7 is `7`, not `7.0`."""
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return series.cast(pl.String)


def labels(series: pl.Series) -> tuple[Floats, tuple[str, ...]]:
    """Each row's index into the sorted labels, and those labels."""
    series = text(series)
    return numbers(series.rank("dense")) - 1, tuple(series.drop_nulls().unique().sort())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The name itself, however it is spelled, or else the names that fit it as a glob."""
    names = list(names)
    return [pattern] if pattern in names else sorted({name for name in names if is_listed(name, [pattern])})
