"""Excel workbooks, as batches of text."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import fastexcel
import polars as pl

from rca.ingest.header import HEAD_ROWS, LINE, SPILL, column_names, find_header, loosely
from rca.model.errors import DataError, did_you_mean
from rca.model.names import fold
from rca.model.source import Source

MAX_UNPACKED = 1_000_000_000  # bytes
MAX_CELLS = 50_000_000  # in a sheet's used range, which is held in memory whole


def sheets(path: Path, source: Source, name: str) -> Iterator[pl.DataFrame]:
    """The sheet that best fits the source, and every other with the same header."""
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        names = [sheet for sheet in workbook.sheet_names if not source.sheet or fold(sheet) == fold(source.sheet)]
        if not names:
            hint = did_you_mean(source.sheet or "", workbook.sheet_names)
            raise DataError(f"{name} has no sheet '{source.sheet}'. {hint}")
        found = []
        for title in names:
            sheet = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if sheet.height and (source.sheet or sheet.visible == "visible"):
                text = sheet.to_polars()
                start, score = find_header(text.head(max(HEAD_ROWS, source.header_row or 0)).rows(), source)
                found.append((score[0], text.height * text.width, title, text, start))
        if not found:
            return
        *_, best, best_start = max(found, key=lambda sheet: sheet[:2])
        for *_, title, text, start in found:
            if _columns(text, start) == _columns(best, best_start):
                read = partial(workbook.load_sheet, title, header_row=None, skip_rows=0)
                rows = _exact(text, read, source).with_row_index(LINE, 1).slice(start + 1)
                rows.columns = [LINE, *column_names(text.row(start), name)]
                yield rows.with_columns(pl.lit(None, pl.String).alias(SPILL))
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{name} cannot be read as a workbook ({reason}). Save it as xlsx, with no password.") from None


def titles(path: Path) -> list[str]:
    """Of the visible sheets."""
    workbook = fastexcel.read_excel(path.read_bytes())
    return [title for title in workbook.sheet_names if workbook.load_sheet(title, n_rows=1).visible == "visible"]


def _columns(text: pl.DataFrame, header: int) -> set[str]:
    return {loosely(cell) for cell in text.row(header) if cell}


def _exact(text: pl.DataFrame, read: Callable[..., fastexcel.ExcelSheet], source: Source) -> pl.DataFrame:
    """A sheet read as text has its numbers rounded to nine decimals."""
    columns = []
    for shown, number in zip(text, read(dtypes="float").to_polars(), strict=True):
        is_rounded = (shown.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(is_rounded, shown))
    if source.decimal != "," and not any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in columns):
        return pl.DataFrame(columns)
    # Among text with decimal commas, a fourth decimal keeps the number cell 1.234 from looking like a thousand.
    numbers = read(dtypes="boolean").to_polars()  # null in text cells
    padded = (column.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0") for column in columns)
    return pl.DataFrame([a.zip_with(b.is_not_null(), c) for a, b, c in zip(padded, numbers, columns, strict=True)])


def refuse_if_huge(path: Path, name: str) -> None:
    advice = "Export it as CSV or Parquet."
    with ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED:
            raise DataError(f"{name} unpacks to {size:,} bytes; a workbook's limit is {MAX_UNPACKED:,}. {advice}")
        for member in (member for member in archive.namelist() if "worksheets/" in member):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MAX_CELLS:
                    last = (corner[1] + corner[2]).decode()
                    raise DataError(
                        f"{name} has a sheet that reaches to {last}; the limit is {MAX_CELLS:,} cells. {advice}"
                    )
