"""Opens a file of any supported format as batches of rows."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from rca.ingest import layouts
from rca.ingest.delimited import Delimited, is_packed, open_text, read_line
from rca.ingest.header import LINE, column_names
from rca.model.errors import DataError
from rca.model.source import Source

BATCH_CELLS = 12_000_000
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Rows:
    """Batches have the file's columns, as text unless the format has types, and the line of each row."""

    batches: Iterator[pl.DataFrame]
    point_is_usual: bool = True  # false where semicolons hint at decimal commas
    is_plain_text: bool = False  # so that lines added later can be read alone


@contextmanager
def open_rows(path: Path, source: Source, name: str, resume: tuple[int, int] | None = None) -> Iterator[Rows]:
    """`resume` is a byte and its line, in a plain text file whose earlier rows are not wanted."""
    with explained(name):
        with path.open("rb") as file:
            magic = file.read(4)
        if source.layout in ("influx", "qdas"):
            with open_text(path, source) as text:
                lines = iter(lambda: read_line(text, name), "")
                yield Rows((layouts.influx if source.layout == "influx" else layouts.qdas)(lines, name))
            return
        with ExitStack() as stack:
            if magic == b"PAR1":
                rows = Rows(_parquet(path, name))
            elif magic in (_ZIP, _OLD_EXCEL):
                from rca.ingest import workbook

                if magic == _ZIP:
                    workbook.refuse_if_huge(path, name)
                rows = Rows(workbook.sheets(path, source, name))
            else:
                table = Delimited(stack.enter_context(open_text(path, source)), source, name)
                rows = Rows(table.batches(resume), table.separator != ";", not is_packed(path))
            yield Rows(layouts.pairs(rows.batches, name), rows.point_is_usual) if source.layout == "pairs" else rows


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise DataError(f"{name} is not in an encoding that can be told. Set one, as in `encoding: cp1250`.") from None
    except (OSError, EOFError, zlib.error, BadZipFile, csv.Error, pl.exceptions.ComputeError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(
            f"{name} cannot be read: {reason}. If it is damaged or half written, export it again."
        ) from error


def _parquet(path: Path, name: str) -> Iterator[pl.DataFrame]:
    table = pl.scan_parquet(path, glob=False)
    schema = table.collect_schema()
    names = column_names(schema.names(), name)
    size, total = BATCH_CELLS // max(len(names), 3), table.select(pl.len()).collect().item()
    for offset in range(0, max(total, 1), size):
        rows = table.slice(offset, size).collect()
        rows.columns = names
        yield rows.with_row_index(LINE, offset + 1)
