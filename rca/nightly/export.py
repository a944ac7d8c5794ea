"""Tables for other programs."""

from pathlib import Path
from typing import IO
from uuid import uuid4

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Ints
from rca.model.errors import RcaError
from rca.model.table import UnitTable

# A spreadsheet would run such a cell as a formula.
FORMULA = r"^\s*([=@]|[+-].*[^\d.,\s])"


def unit_frame(table: UnitTable, zone: str) -> pl.DataFrame:
    """A row for each unit in the window: its times and machines, every value that was searched, and its outcomes."""
    series: dict[str, pl.Series] = {"unit": pl.Series(table.units, dtype=pl.String)}

    def add(name: str, values: pl.Series) -> None:
        while name in series:
            name += "_"
        series[name] = values

    def add_time(name: str, seconds: Floats | None) -> None:
        if seconds is not None and not np.isnan(seconds).all():
            micros = pl.Series(np.round(seconds * 1e6), nan_to_null=True).cast(pl.Int64)
            add(name, micros.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone))

    add_time("time", table.time)
    if table.batch is not None:
        add("batch_number", pl.Series(table.batch))
    for step, stays in table.stays.items():
        if any(stays.machines):
            add(f"{step}.machine", _labels(stays.machines, stays.machine))
        add_time(f"{step}.start", stays.start)
        add_time(f"{step}.end", stays.end)
    for column in table.columns:
        name = column.node if column.summary == "value" else f"{column.node}.{column.summary}"
        if column.origin == "ambient" and column.step:
            name = f"{column.step}.{name}"
        if column.origin != "machine":
            add(
                name, _labels(column.levels, column.codes) if column.levels else pl.Series(column.values).fill_nan(None)
            )
    for response in table.responses:
        values = pl.Series(response.values).fill_nan(None)
        add(response.name, values if response.kind == "measure" else values.cast(pl.Int32))
    return pl.DataFrame(series).filter(table.in_window)


def _labels(levels: tuple[str | None, ...], codes: Ints) -> pl.Series:
    return pl.Series([*levels, None], dtype=pl.String).gather(np.where(codes < 0, len(levels), codes))


def format_of(out: Path) -> str:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise RcaError(f"Cannot tell the format of {out}. End its name with .csv or .parquet.")
    return out.suffix.lower()


def save(frame: pl.LazyFrame, out: Path) -> None:
    """The file appears whole or not at all."""
    aside = out.with_name(f".{out.name}.{uuid4().hex}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with aside.open("wb") as file:
            if format_of(out) == ".csv":
                write_csv(frame, file, bom=True)
            else:
                frame.sink_parquet(file)
        aside.replace(out)
    except OSError as error:
        raise RcaError(f"Cannot write {out}: {error.strerror or error}. Choose another place.") from error
    finally:
        if aside.exists():
            aside.unlink()


def write_csv(frame: pl.LazyFrame, file: IO[bytes], bom: bool = False) -> None:
    names = pl.Series(frame.collect_schema().names()).str.replace(FORMULA, "'$0")
    safe = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$0"))
    safe = safe.rename(dict(zip(frame.collect_schema().names(), names, strict=True)))
    safe.sink_csv(file, include_bom=bom, datetime_format="%Y-%m-%d %H:%M:%S%.f")
