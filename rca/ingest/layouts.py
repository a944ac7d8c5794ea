"""Vendors' layouts that are not one plain table, turned into one."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import polars as pl

from rca.ingest.delimited import frame_of
from rca.ingest.header import LINE, Row, column_names
from rca.ingest.values import as_text
from rca.model.errors import DataError
from rca.model.names import fold

_GENERIC = {"time", "timestamp", "date", "value", "values"}
_INFLUX_OWN = {"result", "table", "_start", "_stop", "_time", "_value", "_field", "_measurement"}
# What a packed Q-DAS value holds, in order, and our names for the keys that describe a part.
_PACKED = (1, 2, 4, 5, 6, 7, 8, 10, 11, 12)
_PART = {4: "time", 6: "batch", 7: "cavity", 8: "operator", 10: "machine", 12: "gauge", 53: "order"}
_NO_VALUE, _FILLER = "255", "256"


def pairs(batches: Iterable[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
    """A time column and a value column for each tag, whose name stands above either."""
    for rows in batches:
        columns = [column for column in rows.columns if not column.startswith(" ") or column[1:6] in ("unnam", "again")]
        is_named = {column: not column.startswith(" ") and fold(column) not in _GENERIC for column in columns}
        columns = [column for column in columns if is_named[column] or rows[column].count()]
        parts = []
        while columns:
            time = columns.pop(0)
            if not rows[time].count():
                continue
            if not columns or not (is_named[time] or is_named[columns[0]]):
                raise DataError(f"{name}: each tag needs a time column and then a value column, with its name above.")
            value = columns.pop(0)
            tag = pl.lit(value if is_named[value] else time)
            part = rows.select(LINE, time=as_text(rows[time]), tag=tag, value=as_text(rows[value]))
            parts.append(part.filter(pl.col("time").is_not_null() | pl.col("value").is_not_null()))
        if parts:
            yield pl.concat(parts)


def influx(lines: Iterable[str], name: str) -> Iterator[pl.DataFrame]:
    """Annotated CSV, in which each table has its own header. A tag is measurement.<tag values>.field."""
    for (_, header), rows in groupby(_influx_rows(lines, name), key=lambda row: row[0]):
        names = column_names(header, name)
        keys = sorted(column for column in names if column not in _INFLUX_OWN and not column.startswith(" "))
        parts = [column for column in ("_measurement", *keys, "_field") if column in names]
        while batch := [row[1:] for row in islice(rows, 500_000)]:
            tag = pl.concat_str(parts, separator=".", ignore_nulls=True)
            yield frame_of(batch, names).select(LINE, time="_time", tag=tag, value="_value")


def _influx_rows(lines: Iterable[str], name: str) -> Iterator[tuple[tuple[int, Row], int, Row]]:
    reader = csv.reader(lines)
    header: tuple[int, Row] | None = None
    for cells in reader:
        if {"_time", "_value", "_field"} <= set(cells):
            header = header if header and header[1] == cells else (reader.line_num, cells)
        elif any(cells) and not cells[0].startswith("#"):
            if header is None:
                raise DataError(f"{name}, line {reader.line_num}: expected a header with _time, _value and _field.")
            yield header, reader.line_num, cells


def qdas(lines: Iterable[str], name: str) -> Iterator[pl.DataFrame]:
    """A DFQ file as a row for each part, with a column for each characteristic."""
    about: dict[int, dict[int, str]] = defaultdict(dict)  # by characteristic, then by key
    values: dict[int, list[dict[int, str]]] = defaultdict(list)
    kinds: dict[int, int] = {}  # a file may describe several kinds of part
    kind = 1
    for line_number, line in enumerate((line.rstrip("\r\n").lstrip("\ufeff") for line in lines), start=1):
        if not (match := re.fullmatch(r"K(\d{4})(?:/(\d+))?(?:/(\d+))?(?: (.*))?", line)):
            for number, packed in enumerate(line.split("\x0f") if line.strip() else (), start=1):
                fields = packed.split("\x14")
                if about[number].get(2004) == "1":  # counted: sample size, defects and a zero, then as usual
                    fields = fields[1:2] + fields[3:]
                values[number].append({0: str(line_number)} | dict(zip(_PACKED, fields, strict=False)))
            continue
        key, content = int(match[1]), match[4] or ""
        if 1000 <= key < 2000:
            kind = int(match[2] or 1)
        cells = [(int(match[2]), content)] if match[2] else list(enumerate(content.split("\x0f"), start=1))
        if 2000 <= key < 3000:
            for number, cell in cells:
                about[number][key] = cell.strip()
                kinds.setdefault(number, kind)
        elif key < 100:
            if match[2] == "0":
                cells = [(number, content) for number in values]
            for number, cell in cells:
                if key in (1, 21):
                    values[number].append({0: str(line_number), 1: cell})
                elif (place := int(match[3] or 0)) <= len(values[number]) and values[number]:
                    values[number][place - 1][key] = cell
    if not kinds:
        raise DataError(f"{name} describes no characteristic (K2001 or K2002). Is it a Q-DAS DFQ file?")
    yield _qdas_parts(about, values, kinds, name)


def _qdas_parts(
    about: dict[int, dict[int, str]], values: dict[int, list[dict[int, str]]], kinds: dict[int, int], name: str
) -> pl.DataFrame:
    numbers = sorted(number for number in kinds if number)
    titles = [about[number].get(2002) or about[number].get(2001) or f"characteristic {number}" for number in numbers]
    titles = [f"{title} {n}" if titles.count(title) > 1 else title for title, n in zip(titles, numbers, strict=True)]
    parts: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for number, title in zip(numbers, column_names(titles, name), strict=True):
        held: dict[str, str] = {}  # the format repeats a detail only when it changes
        for index, value in enumerate(value for value in values[number] if value.get(2, "").strip() != _FILLER):
            held |= {ours: value[key].strip().lstrip("#") for key, ours in _PART.items() if value.get(key, "").strip()}
            serial = {"unit": number_on_part} if (number_on_part := value.get(55) or value.get(14)) else {}
            measured = "" if value.get(2, "").strip() == _NO_VALUE else value.get(1, "")
            parts[kinds[number], index] = {LINE: value[0], **held, **serial, title: measured} | parts[
                kinds[number], index
            ]
    columns = list(dict.fromkeys(column for part in parts.values() for column in part)) or [LINE]
    return pl.DataFrame(list(parts.values()), dict.fromkeys(columns, pl.String)).cast({LINE: pl.UInt32})
