"""Route, units, genealogy and events: a few fixed columns, and any others as cells."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from rca.ingest.header import LINE, loosely
from rca.ingest.reader import Reader, own, owner
from rca.ingest.values import as_number, as_text, digests, filled_cells, mixed, split_text
from rca.model.errors import DataError
from rca.model.names import fold
from rca.store.labels import is_naming
from rca.store.records import LOAD, ORDER

_FIXED = {
    "route": ("unit", "step", "machine", "start", "end"),
    "units": ("unit", "time", "batch"),
    "genealogy": ("parent", "child"),
    "events": ("time", "event", "step", "machine"),
}
_NEEDED = {"route": ("unit", "step"), "units": ("unit",), "genealogy": ("parent", "child"), "events": ("time", "event")}
_STARTS = ("trackin", "start", "started", "begin", "in", "checkin", "enter", "entry", "load", "jobin", "processstart")
_ENDS = (
    *("trackout", "end", "ended", "complete", "completed", "finish", "finished", "out", "checkout", "exit"),
    *("unload", "jobout", "processend", "stop", "done"),
)


class RecordsReader(Reader):
    def store(self, rows: pl.DataFrame) -> None:
        kind = self.source.kind
        if kind == "route" and "time" in self.roles:
            rows = self._from_log(rows)
        for role in (role for role in _FIXED[kind] if own(role) not in rows.columns):
            is_time = role in ("time", "start", "end")
            values = pl.lit(None, pl.Datetime("us", "UTC")) if is_time else self.text(rows, role)
            rows = rows.with_columns(values.alias(own(role)))
        for role in (role for role in _NEEDED[kind] if role in self.roles):
            rows = self.refuse(rows, rows[own(role)].is_null(), f"no {role}")
        if kind == "route":
            rows = self.refuse(rows, rows[own("start")].is_null() & rows[own("end")].is_null(), "no time")
            rows = self.refuse(rows, rows[own("end")] < rows[own("start")], "the stay ends before it starts")
        for role in (role for role in ("unit", "parent", "child") if role in self.roles):
            rows = self._with_whole_serials(rows, own(role))
        fixed = rows.select(pl.col(own(role)).alias(role) for role in _FIXED[kind])
        columns = self._other_columns(rows)
        cells = list(self._cells(columns))
        fixed = fixed.with_columns(digest=_digest(fixed, cells, list(columns)))
        if kind == "units" and "unit" not in self.roles:
            fixed = fixed.with_columns(line=rows[LINE])
        fields = pl.Series(self.writer.add_fields(self.entries, list(columns)), dtype=pl.Int32)
        cells = [p.with_columns(field=fields.gather(p["column"])).drop("column") for p in _spelled(cells, columns)]
        self.writer.add_records(self.entries, fixed.hstack(rows.select(owner(rows))), cells)

    def finish(self) -> None:
        if self.source.kind == "units" and "unit" not in self.roles and self.entry.rows and self.plant.kind == "traced":
            raise DataError(
                f"{self.entry.source} has no column 'unit', so its rows cannot be matched to the route. Name the "
                "serial number's column in the source, as in `columns: {unit: serial}`."
            )

    def _with_whole_serials(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        """A spreadsheet writes a long serial as 1.23457E+11. That is undone if it wrote every digit."""
        if not rows[column].str.contains("[Ee]\\+").any():
            return rows
        self.is_settled = False
        parts = rows[column].str.extract_groups(r"^([1-9])(?:[.,](\d+))?[Ee]\+(\d\d)$").struct.unnest()
        digits, length = parts["1"] + parts["2"].fill_null(""), parts["3"].cast(pl.Int64) + 1
        if (digits.str.len_chars() == length).any():
            whole = pl.when(digits.str.len_chars() <= length).then(digits.str.pad_end(length, "0"))
            return rows.with_columns(pl.coalesce(whole, column).alias(column))
        if 2 * digits.count() > rows.height:
            example = rows[column].filter(digits.is_not_null())[0]
            raise DataError(
                f"{self.entry.source}: a spreadsheet has rounded the serials, as in '{example}'. Export the file "
                "again, and do not save it from a spreadsheet unless that column is text."
            )
        return self.refuse(rows, digits.is_not_null(), "a spreadsheet has rounded the serial")

    def _from_log(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each row is an entry or an exit. The store pairs them, since the two may lie in different files."""
        time = pl.col(own("time"))
        if "transaction" not in self.roles:
            return rows.with_columns(time.alias(own("end")))
        transaction = self.text(rows, "transaction")
        words = transaction.drop_nulls().unique().sort()

        def among(choices: tuple[str, ...]) -> list[str]:
            return [word for word in words if loosely(word) in map(loosely, choices)]

        starts, ends = among(self.source.starts or _STARTS), among(self.source.ends or _ENDS)
        if not (self.source.starts or self.source.ends):
            # A move may include the queue, so it counts only in a log that has nothing closer to the machine.
            moves = among(("movein",)), among(("moveout", "movestd", "move"))
            starts, ends = (starts, ends) if starts or ends else moves
            unknown = (~transaction.is_in(starts + ends + moves[0] + moves[1])).sum()
            if not (starts and ends) and unknown > 0.4 * rows.height and (unknown > 10 or not self.entry.rows):
                raise DataError(
                    f"{self.entry.source}, column '{self.roles['transaction'][0]}': which of {', '.join(words[:12])} "
                    "begin and end a stay? Set `starts: [...]` and `ends: [...]` on this source."
                )
        self.entry.skipped += rows.height - int(transaction.is_in(starts + ends).sum())
        return rows.with_columns(
            pl.when(transaction.is_in(starts)).then(time).alias(own("start")),
            pl.when(transaction.is_in(ends)).then(time).alias(own("end")),
        ).filter(transaction.is_in(starts + ends))

    def _other_columns(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        if self.source.kind in ("genealogy", "events"):
            return {"value": rows[self.roles["value"][0]]} if "value" in self.roles else {}
        fixed = _FIXED[self.source.kind]
        names = [*self.others(rows), *self.roles.get("position", ())]
        return {name: rows[name] for name in names if fold(name) not in (*fixed, LOAD, ORDER)}

    def _cells(self, columns: dict[str, pl.Series]) -> Iterator[pl.DataFrame]:
        """row, column and number. Only the part that was text has `label`, which would double the other's size."""
        for cells in filled_cells(list(columns.values())):
            if cells["cell"].dtype == pl.String:
                names = pl.Series(list(columns)).gather(cells["column"])
                cells = cells.drop("cell").hstack(split_text(cells["cell"], names, self.numbers, keep_codes=True))
                yield cells.filter(pl.col("number").is_not_null() | pl.col("label").is_not_null())
            else:
                yield cells.drop("cell").with_columns(number=as_number(cells["cell"])).drop_nulls("number")


def _spelled(parts: list[pl.DataFrame], columns: dict[str, pl.Series]) -> list[pl.DataFrame]:
    """Lots 2603.1 and 2603.10 are one number, so such cells keep their text too."""
    for index, (name, values) in enumerate(columns.items()):
        if is_naming(name, surely=True) and (text := as_text(values)).str.contains(r"^\d+[.,]\d*[1-9]\d*$").any():
            cells = pl.concat([parts[0].clear().with_columns(label=pl.lit("")), *parts], how="diagonal")
            is_own = (pl.col("column") == index) & pl.col("number").is_not_null()
            parts = [cells.with_columns(label=pl.when(is_own).then(text.gather(cells["row"])).otherwise("label"))]
    return parts


def _digest(fixed: pl.DataFrame, parts: list[pl.DataFrame], names: list[str]) -> pl.Series:
    """Of each row's content, whatever the order of the columns."""
    total = np.zeros(fixed.height, np.uint64)
    for column in fixed:
        total = mixed(total ^ digests(column))
    salts = digests(pl.Series(names, dtype=pl.String))
    for some in (some for cells in parts for some in cells.iter_slices(50_000)):  # which stay in the processor's cache
        bits = mixed(digests(some["number"]) ^ salts[some["column"].to_numpy()])
        np.add.at(total, some["row"].to_numpy(), mixed(bits ^ digests(some["label"]) if "label" in some else bits))
    return pl.Series(total)
