"""Cells as text, numbers and gaps."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rca.ingest.numbers import BOUND, Numbers, finite

# Words that always mean "no value". Any other word among numbers is found out when the store is read.
NO_VALUE = [
    *("", "-", "--", "---", "–", "—", "?", ".", "null", "(null)", "\\n", "nan", "nat", "n/a", "<na>", "inf", "-inf"),
    *("#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#wert!"),
    *("bad input", "i/o timeout", "no data", "pt created", "comm fail", "scan off", "intf shut", "calc failed"),
]
_CODE = r"""^(?:'|=")?(?:[+-]?0\d+|\d{16,}|\d+E\d+)"?$"""  # digits that a number would not keep


def as_text(values: pl.Series) -> pl.Series:
    """Stripped, and null where empty."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        return pl.Series(values.name, [None] * len(values), pl.String)
    if values.dtype == pl.Duration:
        return as_text(values.dt.total_microseconds() / 1e6)
    text = values.cast(pl.String).str.strip_chars()
    return text.set(text == "", None) if (text == "").any() else text


def as_name(values: pl.Series) -> pl.Series:
    """A serial, step or machine, without the guards that spreadsheets put round digits."""
    text = as_text(values)
    if text.str.contains(r"""^['="]|\.0$""").any():
        text = text.str.replace(r"""^="(.*)"$|^'(\d.*)$|^(\d+)\.0$""", "$1$2$3")
    return text.set(text.is_in(["NULL", "null", "\\N", "#N/A", "N/A", "n/a", "nan", "NaN", "-"]).fill_null(False), None)


def as_number(values: pl.Series) -> pl.Series:
    return finite(values.cast(pl.Float64))


def as_series(name: str, values: Sequence[Any]) -> pl.Series:
    """From a database's or a JSON file's values, which may be of several types."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float} and kinds != {int}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if len(kinds) == 1 and kinds <= {int, str, bool, date, datetime, timedelta}:
        with suppress(OverflowError, TypeError):  # a serial of forty digits
            return pl.Series(name, values)
    return pl.Series(name, list(map(_written, values)), pl.String)


def _written(value: Any) -> str | None:
    text = None if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)
    # A further decimal keeps 1.234 from looking like a thousand.
    return f"{text}0" if text and isinstance(value, Decimal | float) and text[-4:-3] == "." else text


def filled_cells(columns: Sequence[pl.Series]) -> Iterator[pl.DataFrame]:
    """row, column and cell: first of the columns that hold numbers, then of the others, as text."""
    numeric = {index for index, values in enumerate(columns) if _is_number(values)}
    for chosen, kind in ((sorted(numeric), pl.Float64), (sorted(set(range(len(columns))) - numeric), pl.String)):
        if not chosen or not (height := len(columns[0])):
            continue
        parts = [columns[index] for index in chosen]
        # Most cells may be empty, so numbers of one type are converted only once those are gone.
        if kind == pl.String or len({values.dtype for values in parts}) > 1:
            parts = [v if v.dtype == kind else as_text(v) if kind == pl.String else v.cast(kind) for v in parts]
        stacked = pl.concat(parts, rechunk=False)
        counts = [height - values.null_count() for values in parts]
        cells = pl.DataFrame(
            {
                "row": stacked.is_not_null().arg_true() % height,
                "column": np.repeat(np.array(chosen, np.uint32), counts),
                "cell": stacked.drop_nulls().rechunk().cast(kind),
            }
        )
        yield cells if kind == pl.Float64 else cells.with_columns(as_text(cells["cell"])).drop_nulls("cell")


def _is_number(values: pl.Series) -> bool:
    """Whole numbers too long for a float are serials."""
    if values.dtype.is_integer():
        return not (values.cast(pl.Float64).abs() > 1e15).any()
    return values.dtype.is_numeric()


def split_text(text: pl.Series, column: pl.Series | str, numbers: Numbers, keep_codes: bool) -> pl.DataFrame:
    """Each cell as a `number` or a `label`; as neither where it is a gap."""
    number = numbers.parse(text, column)
    if keep_codes:
        number = number.set(text.str.contains(_CODE).fill_null(False), None)
    label = pl.Series("label", dtype=pl.String).extend_constant(None, len(text))
    if number.null_count() > text.null_count():
        label = text.set(number.is_not_null(), None)
        words = label.drop_nulls().unique()
        gaps = words.filter(words.str.to_lowercase().is_in(NO_VALUE))
        label = label.set(label.is_in(gaps.to_list()).fill_null(False), None)
    if keep_codes and numbers.has_bounds:  # both, since `<10` beside `10-20` names a class
        label = text.zip_with(text.str.contains(BOUND).fill_null(False), label)
    return pl.DataFrame({"number": number, "label": label})


def digests(values: pl.Series) -> NDArray[np.uint64]:
    """A hash of each value that, unlike polars' own, stays the same in every release."""
    if values.dtype != pl.String:
        return values.to_physical().cast(pl.Float64).fill_null(0.0).to_numpy().view(np.uint64)
    if not values.count():
        return np.zeros(len(values), np.uint64)
    words = values.drop_nulls().unique()
    spelled = words.str.to_lowercase().cast(pl.Binary).to_list()
    hashes = pl.Series([zlib.crc32(data) << 32 | zlib.crc32(data[::-1]) for data in spelled], dtype=pl.UInt64)
    return values.replace_strict(words, hashes, default=0, return_dtype=pl.UInt64).fill_null(0).to_numpy()


def mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
