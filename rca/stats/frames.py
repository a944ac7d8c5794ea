"""Users' data frames as arrays."""

from typing import Any

import numpy as np
import polars as pl

from rca.model.arrays import Floats
from rca.model.errors import DataError


def as_polars(frame: Any) -> pl.DataFrame:
    """A polars or pandas frame. A pandas index of times becomes a column."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise DataError(f"Expected a polars or pandas data frame, not {type(frame).__name__}.")
    if frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.has_duplicates:
        raise DataError(
            f"The frame has two columns named '{frame.columns[frame.columns.duplicated()][0]}'. Rename one."
        )
    return pl.DataFrame({str(name): _from_pandas(column) for name, column in frame.items()})


def _from_pandas(column: Any) -> pl.Series:
    # Column by column, because polars' own conversion needs pyarrow.
    if column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(float, na_value=np.nan))
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    return pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean


def numbers(column: pl.Series) -> Floats:
    """As float64, with NaN for every missing or infinite value."""
    if not is_number(column):
        raise DataError(f"Column '{column.name}' holds {column.dtype}, not numbers. Convert it or leave it out.")
    values = (column.to_physical() if column.dtype.is_temporal() else column).cast(pl.Float64).to_numpy()
    return values if np.isfinite(values).all() else np.where(np.isfinite(values), values, np.nan)
