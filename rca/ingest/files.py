"""Opens a file of any supported format as batches of rows."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from rca.ingest.delimited import Delimited, open_text
from rca.ingest.header import LINE, column_names
from rca.model.errors import DataError
from rca.model.source import Source

BATCH_CELLS = 12_000_000


@dataclass(frozen=True)
class Rows:
    """Batches have the file's columns, as text unless the format has types, and the line of each row."""

    batches: Iterator[pl.DataFrame]
    point_is_usual: bool = True  # false where semicolons hint at decimal commas


@contextmanager
def open_rows(path: Path, source: Source, name: str) -> Iterator[Rows]:
    with _explained(name):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            yield Rows(_parquet(path, name))
        else:
            with open_text(path, source) as text:
                table = Delimited(text, source, name)
                yield Rows(table.batches(), table.separator != ";")


@contextmanager
def _explained(name: str) -> Iterator[None]:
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
