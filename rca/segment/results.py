"""The units source with one row for each unit: its first result, and its attributes on demand."""

from collections.abc import Iterator, Sequence

import polars as pl

from rca.model.plant import Outcome
from rca.segment.series import matching, seconds
from rca.store import Store
from rca.store.records import FILE

CELLS_AT_ONCE = 60_000_000
FEW_COLUMNS = 20  # a table this narrow is read in one go


class Results:
    """`first` has unit, time, batch, file and the outcomes' columns, each under `key(name)`.

    Other columns stay in the store until `attributes` fetches them, a few at a time.
    """

    def __init__(self, store: Store, since: float | None, until: float | None, outcomes: Sequence[Outcome]) -> None:
        self._store, self._bounds = store, (since, until)
        self.names = store.columns("units")
        wanted = sorted({column for o in outcomes for name in o.any_of or (o.name,) for column in self.find(name)})
        at_once = self.names if len(self.names) <= FEW_COLUMNS else wanted
        self._held = store.units(since, until, columns=[*at_once, FILE])
        rows = self._held.select(
            "unit",
            "batch",
            *(pl.col(name).alias(self.key(name)) for name in wanted),
            time=seconds("time"),
            file=FILE,
        ).with_row_index("row")
        self._rows = rows.select("row", "unit", "time").sort("unit", "time", nulls_last=True)
        self.retested = 0
        if rows["unit"].is_duplicated().any():
            rows = self._first(rows.sort("unit", "time", nulls_last=True), [self.key(name) for name in wanted])
        self.first = rows.sort("unit").drop("row")

    @staticmethod
    def key(name: str) -> str:
        return f"outcome {name}"

    def find(self, pattern: str) -> list[str]:
        return matching(pattern, self.names)

    def _first(self, rows: pl.DataFrame, outcomes: list[str]) -> pl.DataFrame:
        """A unit's time is that at which each of its outcomes had a result. Later rows are retests."""
        times = [pl.col("time").filter(pl.col(name).is_not_null()).min().over("unit") for name in outcomes]
        decided = pl.coalesce(*([pl.max_horizontal(times)] if times else []), pl.col("time").min().over("unit"))
        rows = rows.with_columns(decided=decided)
        later = (pl.col("time") > pl.col("decided")).fill_null(False)
        self.retested = rows.filter(later)["unit"].n_unique()
        rows = rows.filter(~later).with_columns(time="decided").drop("decided")
        self._rows = rows.select("row", "unit", "time")
        return rows.group_by("unit").agg(pl.all().drop_nulls().first())

    def attributes(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Each named column, aligned with `first`."""
        at_once = max(1, CELLS_AT_ONCE // max(1, len(self._rows)))
        for index in range(0, len(names), at_once):
            chunk = names[index : index + at_once]
            held = set(chunk) <= set(self._held.columns)
            rows = self._held if held else self._store.units(*self._bounds, columns=chunk)
            for name in chunk:
                column = rows[name].gather(self._rows["row"])
                if len(column) > len(self.first):
                    pairs = pl.DataFrame({"unit": self._rows["unit"], "value": column})
                    column = pairs.group_by("unit", maintain_order=True).agg(pl.col("value").drop_nulls().first())[
                        "value"
                    ]
                yield column.alias(name)
