"""The units source with one row for each unit, or each of its positions: the first result, and attributes on demand."""

from collections.abc import Iterator, Sequence

import polars as pl

from rca.model.names import is_listed
from rca.model.plant import Outcome, Plant
from rca.model.run import caution
from rca.segment import repeats
from rca.segment.series import gathered, matching, seconds, text, with_nulls
from rca.store import Store
from rca.store.records import LOAD, ORDER

FEW_COLUMNS = 20  # a table this narrow is read in one go
_NAME_IT = "name that column on the units source, as in `columns: {position: site}`."


class Results:
    """`first` has unit, position, time, batch, load, file, order and the outcomes' columns, each under `key(name)`.

    Other columns stay in the store until `attributes` fetches them, a few at a time.
    """

    def __init__(
        self,
        plant: Plant,
        store: Store,
        since: float | None,
        until: float | None,
        outcomes: Sequence[Outcome],
        notes: list[str],
    ) -> None:
        self._plant, self._store, self._notes = plant, store, notes
        self.names, self.files = store.columns("units"), store.files("units")
        wanted = {column: o for o in outcomes for name in o.any_of or (o.name,) for column in self.find(name)}
        self._outcomes = {self.key(name): wanted[name] for name in sorted(wanted)}
        at_once = self.names if len(self.names) <= FEW_COLUMNS else sorted(wanted)
        self._merged = store.unit_rows(since, until)
        self._held = self._merged.fixed.hstack(list(self._merged.columns(store.reading, at_once)))
        rows = self._held.select(
            "unit",
            "batch",
            *(pl.col(name).alias(self.key(name)) for name in sorted(wanted)),
            position=pl.lit(None, pl.String),
            time=seconds("time"),
            load=LOAD,
            file=pl.col(LOAD).replace_strict(
                {load: file[0] for load, file in self.files.items()}, return_dtype=pl.String
            ),
            order=ORDER,
        ).with_row_index("row")
        self.position: str | None = None  # the column's name, where a unit has a row for each position
        self.checks: dict[str, list[str]] = {}  # by outcome column, those whose results are in `key(name: check)`
        self.reused: list[str] = []  # in a traced plant, serials that seem to be given to several units
        self._is_averaged = False
        self._rows = rows.select("row", "unit", group="row")  # each row of the store, with its row of `first`
        declared = [name for source in plant.sources for own in source.named("position") for name in self.find(own)]
        if declared or rows["unit"].is_duplicated().any():
            rows = self._first(rows.sort("time", "order", nulls_last=True), list(dict.fromkeys(declared)))
        self.first = rows.drop("row")

    @staticmethod
    def key(name: str) -> str:
        return f"outcome {name}"

    def find(self, pattern: str) -> list[str]:
        return matching(pattern, self.names)

    def attributes(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Each named column, aligned with `first`."""
        for column in self._columns(names, self._rows["row"]):
            if len(column) == len(self.first) and not self.position:
                yield column
                continue
            value, rows = pl.col("value"), self._rows.with_columns(value=column)
            rows = rows.with_columns(_of_whole_unit(rows, "value")) if self.position else rows
            one = value.drop_nulls().first()
            if self._is_averaged and column.dtype.is_float() and (column % 1 != 0).any():
                one = pl.when(value.min() < value.max()).then(value.mean()).otherwise(one)
            yield rows.drop_nulls("group").group_by("group", maintain_order=True).agg(one)["value"].alias(column.name)

    def _columns(self, names: Sequence[str], rows: pl.Series) -> Iterator[pl.Series]:
        is_whole = len(rows) == len(self._held) and bool((rows.diff() == 1).all())
        is_held = set(names) <= set(self._held.columns)
        for column in (
            map(self._held.get_column, names) if is_held else self._merged.columns(self._store.reading, names)
        ):
            yield column if is_whole else with_nulls(gathered(column, rows))

    def _first(self, rows: pl.DataFrame, declared: list[str]) -> pl.DataFrame:
        """From rows in order of time."""
        rows, position = self._with_positions(rows, declared)
        keys, outcomes = ["unit", "position"], list(self._outcomes)
        # A unit's time is that at which each of its outcomes had a result. Later rows are retests.
        times = [pl.col("time").filter(pl.col(name).is_not_null()).min().over(keys) for name in outcomes]
        rows = rows.with_columns(
            decided=pl.coalesce(*([pl.max_horizontal(times)] if times else []), pl.col("time").min().over(keys))
        )
        later = (pl.col("time") > pl.col("decided")).fill_null(False)
        if retested := rows.filter(later)["unit"].n_unique():
            said = f"{retested:,} units were tested again. The first result is the outcome."
            is_most = 2 * retested > rows["unit"].n_unique()
            self._notes.append(caution(f"{said} If their rows are different checks, {_NAME_IT}") if is_most else said)
        rows = rows.filter(~later)
        rows = rows.with_columns(
            pl.when((pl.col("time") == time).fill_null(True)).then(name)
            for name, time in zip(outcomes, times, strict=True)
        )
        rows = rows.with_columns(time="decided").drop("decided")
        if tied := self._repeated(rows, keys).n_unique():
            self._notes.append(
                caution(
                    f"{tied:,} units have several results with one time. Of labels a defect counts, and of numbers "
                    f"the first. If a column tells these rows apart, {_NAME_IT}"
                )
            )
        picked = {
            name: repeats.worst(outcome, rows[name])
            if outcome.bad or outcome.good
            else pl.col(name).drop_nulls().first()
            for name, outcome in self._outcomes.items()
        }
        others = pl.exclude(*outcomes).drop_nulls().first()
        first = rows.group_by(keys).agg(others, **picked).sort(keys)
        if position is not None and not self._is_per_position(first, position):
            keys, self._is_averaged = ["unit"], True
            first = self._by_unit(first, picked)
        elif position is not None:
            self.position = position.name
            first = first.with_columns(_of_whole_unit(first, name) for name in ("batch", *outcomes))
            first = first.filter(pl.col("position").is_not_null() | (pl.len().over("unit") == 1))
            first = first.with_columns(batch=pl.coalesce("batch", "unit"))
        groups = first.select(keys).with_row_index("group")
        rows = rows.join(groups, on=keys, how="left", nulls_equal=True, maintain_order="left")
        self._rows = rows.select("row", "unit", "group").sort("group", maintain_order=True)
        return first

    def _repeated(self, rows: pl.DataFrame, keys: list[str]) -> pl.Series:
        """The unit of each row that shares its keys with another result of the same outcome."""
        return rows.filter(pl.any_horizontal(False, *(pl.col(n).count().over(keys) > 1 for n in self._outcomes)))[
            "unit"
        ]

    def _with_positions(self, rows: pl.DataFrame, declared: list[str]) -> tuple[pl.DataFrame, pl.Series | None]:
        """Tells apart the rows of one serial that are no retests: by a position, or as other units."""
        is_tested = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in self._outcomes))
        tested = rows.filter(is_tested)
        is_most = 2 * self._repeated(tested, ["unit"]).n_unique() > tested["unit"].n_unique()
        machines = [name for step in self._plant.steps if step.machine for name in self.find(step.machine)]
        names = declared
        if is_most and not declared:
            # Rows of one moment on several machines are cavities or lanes. At other times they are other units.
            apart = (
                machines
                if tested.n_unique(["unit", "time"]) > 1.1 * tested["unit"].n_unique() or not tested["time"].count()
                else []
            )
            free = [name for name in self.names if self.key(name) not in self._outcomes and name not in apart]
            found = repeats.position_among(tested["unit"], self._columns(free, tested["row"]))
            names = [] if found is None else [found.name]
        if not self._repeated(tested, ["unit"]).is_empty():
            # One row stands for the sites or checks that were logged together.
            once = tested.filter(pl.col("unit").ne_missing(pl.col("unit").shift()) if names else True)
            listed = [*self._plant.given, *(name for step in self._plant.steps for name in step.factors)]
            made = [
                n for n in self.names if is_listed(n, listed) and n not in names and self.key(n) not in self._outcomes
            ]
            told = list(self._columns([*machines, *made[:FEW_COLUMNS]], once["row"]))
            uses = repeats.reuse(once["unit"], told, told[: len(machines)]) if told or not names else None
            if uses is not None and self._plant.kind == "traced":
                self.reused = once["unit"].filter(uses > 0).unique().to_list()
            elif uses is not None:
                return self._with_positions(self._renamed(rows, once.select("row", use=uses)), declared)
        if names:
            parts = [text(column) for column in self._columns(names, rows["row"])]
            position = pl.select(pl.concat_str(parts, separator="-")).to_series().alias("-".join(names))
            if not declared:
                said = f"Most units have several rows, which '{names[0]}' tells apart. None is taken for a retest."
                self._notes.append(caution(f"{said} To confirm it, {_NAME_IT.replace('site', names[0])}"))
            return rows.with_columns(position=position), position
        is_measured = any(not (outcome.bad or outcome.good) for outcome in self._outcomes.values())
        if is_measured and 2 * self._repeated(tested, ["unit", "time"]).n_unique() > tested["unit"].n_unique():
            self._notes.append("Most units were measured several times at once. Each measurement is used.")
            nth = pl.when(is_tested).then(is_tested.cum_sum().over("unit", "time")).cast(pl.String)
            rows = rows.with_columns(position=nth)
            return rows, rows["position"].alias("")
        return rows, None

    def _renamed(self, rows: pl.DataFrame, uses: pl.DataFrame) -> pl.DataFrame:
        use = pl.col("use").forward_fill().over("unit").fill_null(0)
        rows = rows.join(uses, on="row", how="left", maintain_order="left").with_columns(use)
        again = rows.filter(pl.col("use") > 0)
        said = (
            f"The serials in {again['file'][0]} are used again, as by a counter that restarts. "
            f"{again.n_unique(['unit', 'use']):,} later uses count as other units, such as '{again['unit'][0]} (2)'."
        )
        self._notes.append(caution(f"{said} To say which columns name a unit, set `columns: {{unit: [day, serial]}}`."))
        name = pl.when(pl.col("use") > 0).then(pl.format("{} ({})", "unit", pl.col("use") + 1)).otherwise("unit")
        return rows.with_columns(unit=name).drop("use")

    def _is_per_position(self, first: pl.DataFrame, position: pl.Series) -> bool:
        """Not where the rows share their unit's verdict, or are checks of different things."""
        varying = [
            n for n in self._outcomes if first.select(pl.col(n).drop_nulls().n_unique().over("unit").max() > 1).item()
        ]
        if not repeats.are_checks(position):
            return bool(varying)
        measured = [name for name in varying if not (self._outcomes[name].bad or self._outcomes[name].good)]
        return bool(measured) and not any(repeats.are_unlike(first[name], first["position"]) for name in measured)

    def _by_unit(self, first: pl.DataFrame, picked: dict[str, pl.Expr]) -> pl.DataFrame:
        """A unit fails if any of its checks does. Each check's own results get a column."""
        own = {}
        for name in picked:
            if first.select(pl.col(name).drop_nulls().n_unique().over("unit").max() > 1).item():
                column = name.removeprefix(self.key(""))
                self.checks[column] = first.drop_nulls([name, "position"])["position"].unique().sort().to_list()
                for check in self.checks[column]:
                    own[f"{name}: {check}"] = pl.col(name).filter(pl.col("position") == check).first()
        others = pl.exclude(*picked, "time", "position").drop_nulls().first()
        first = first.group_by("unit").agg(others, pl.col("time").max(), **picked, **own).sort("unit")
        return first.with_columns(position=pl.lit(None, pl.String))


def _of_whole_unit(rows: pl.DataFrame, name: str) -> pl.Expr:
    """A column that no unit has more than one value of holds for all the unit's rows."""
    is_once = rows.select(pl.col(name).count().over("unit").max() <= 1).item()
    return pl.col(name).drop_nulls().first().over("unit") if is_once else pl.col(name)
