"""Numbers as people write them."""

import polars as pl

from rca.model.errors import DataError

_EXPONENT = r"(?:[eE][+-]?\d+)?$"
_WITH_COMMA = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+),\d+" + _EXPONENT
_WITH_POINT = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})\.\d+" + _EXPONENT
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:(?:,\d{2,3})+,\d{3}|(?:\.\d{3}){2})$"


class Numbers:
    """Reads one file's numbers. `1,234` is settled by its column, the file, or else its source's `habit`."""

    def __init__(self, name: str, decimal: str | None, point_is_usual: bool = True, habit: str | None = None) -> None:
        self._name = name
        self._decimal = decimal
        self._point_is_usual = point_is_usual and habit != ","
        self._habit = habit
        self._has_fractions = False
        self._marks: dict[str, set[str]] = {}

    @property
    def mark(self) -> str | None:
        """The decimal mark in use, if the file has shown just one."""
        marks = {mark for seen in self._marks.values() for mark in seen} | ({"."} if self._has_fractions else set())
        if marks and self._decimal:
            return self._decimal
        return min(marks) if len(marks) == 1 else None

    def parse(self, text: pl.Series, column: pl.Series | str) -> pl.Series:
        """Null where a cell is not a finite number. `column` names the column of each cell, or of all."""
        numbers = text.cast(pl.Float64, strict=False)
        has_commas = text.filter(numbers.is_null()).str.contains(r"\d").any()
        doubted = self._decimal == "," or not self._point_is_usual or any("," in m for m in self._marks.values())
        if has_commas or doubted:
            cells = pl.DataFrame({"text": text}).with_columns(column=pl.lit(column).cast(pl.String))
            numbers = self._careful(cells)
        elif not self._has_fractions:
            self._has_fractions = bool((numbers != numbers.floor()).any())
        return finite(numbers)

    def _careful(self, cells: pl.DataFrame) -> pl.Series:
        text, mark = pl.col("text"), pl.col("mark")
        bare = (
            text.str.normalize("NFKC")
            .str.replace_all("[−–]", "-")
            .str.replace_all(r"^\s*[$€£¥]?\s*|\s*[%$€£¥]?\s*$", "")
            .str.replace(r"^-[$€£¥]", "-")
            .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")
        )
        spaced = r"^[+-]?\d{1,3}(?:[\s'’]\d{3})+(?:[.,]\d+)?$"
        is_plain = text.str.contains(r"^-?[\d.,]+$")
        if not cells.select(is_plain.all()).item():
            cells = cells.with_columns(bare).with_columns(
                pl.when(text.str.contains(spaced)).then(text.str.replace_all(r"[\s'’]", "")).otherwise(text)
            )
        cells = cells.with_columns(either=text.str.contains(_EITHER)).with_columns(
            mark=pl.when(pl.col("either"))
            .then(None)
            .when(text.str.contains(_WITH_COMMA))
            .then(pl.lit(","))
            .when(text.str.contains(_WITH_POINT))
            .then(pl.lit("."))
        )
        for column, seen in cells.select("column", "mark").drop_nulls().unique().iter_rows():
            self._marks.setdefault(column, set()).add(seen)
        open_cases = cells.filter("either").group_by("column", text.str.contains(",").alias("comma")).agg(text.first())
        settled = {column: self._settle(column, example) for column, _, example in sorted(open_cases.iter_rows())}
        for column, settled_mark in settled.items():
            self._marks.setdefault(column, {settled_mark})
        cells = cells.with_columns(
            mark=pl.when("either")
            .then(pl.col("column").replace_strict(settled, default=None, return_dtype=pl.String))
            .otherwise(mark)
        )
        plain = (
            pl.when(mark == ",")
            .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
            .when(mark == ".")
            .then(text.str.replace_all(",", "", literal=True))
            .when(text.str.contains(_GROUPED))
            .then(text.str.replace_all("[.,]", ""))
            .otherwise(text)
        )
        return cells.select(plain.cast(pl.Float64, strict=False)).to_series()

    def _settle(self, column: str, example: str) -> str:
        if self._decimal:
            return self._decimal
        marks = self._marks.get(column) or {mark for seen in self._marks.values() for mark in seen}
        if len(marks) == 1:
            return min(marks)
        if not marks and (self._habit or (self._point_is_usual and "." in example)):
            return self._habit or "."
        raise DataError(
            f"{self._name}, column '{column}': '{example}' could be a fraction or a whole number with a thousands "
            'mark. Set `decimal: ","` or `decimal: "."` on this source.'
        )


def finite(numbers: pl.Series) -> pl.Series:
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(True), None)
