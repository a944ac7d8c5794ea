"""Finds a named column in the route, the units source or the readings, with a value for each of some units."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from rca.model.ahead import ahead
from rca.model.arrays import Mask
from rca.model.errors import ConfigError, did_you_mean
from rca.model.names import fold, is_listed
from rca.model.plant import Outcome, Plant
from rca.model.table import Response
from rca.segment.gaps import with_gaps
from rca.segment.results import Results
from rca.segment.series import floats, gathered, matching, numbers, text, with_nulls
from rca.segment.visits import PREVIOUS_END
from rca.segment.windows import summarise
from rca.store import Store
from rca.store.gauges import mended
from rca.store.labels import is_naming

FIXED = ("unit", "step", "machine", "start", "end", PREVIOUS_END)
_COLUMNS_AHEAD = 10


class Attributes:
    """Every series is in the order of `units`, whose `record` is its row of `results.first`."""

    def __init__(
        self,
        plant: Plant,
        results: Results,
        route: pl.DataFrame,
        made_from: pl.DataFrame,
        notes: list[str],
        units: pl.DataFrame,
        responses: Sequence[Response] = (),
    ) -> None:
        self.plant, self.results, self.units = plant, results, units
        self._notes, self._responses = notes, responses
        self.route_names = [name for name in route.columns if name not in FIXED]
        self._route, self._made_from = route, made_from

    @cached_property
    def visits(self) -> dict[str, pl.DataFrame]:
        """For each of the config's steps that the route records."""
        by_step = self._route.partition_by("step", as_dict=True)
        return {
            step.name: self.units.select("unit").join(by_step[step.name,], on="unit", how="left", maintain_order="left")
            for step in self.plant.steps
            if (step.name,) in by_step
        }

    @cached_property
    def _inherited(self) -> pl.DataFrame:
        """Each unit's `row`, with the `record` of each of its sources, nearest first."""
        records = self.results.first.select(source="unit").with_row_index("record")
        inherited = self._made_from.join(records, on="source", maintain_order="left")
        return inherited.join(self.units.select("unit").with_row_index("row"), on="unit", maintain_order="left")

    def of_units(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """A unit with no value of its own takes its nearest source's. A missing number may be NaN."""
        found = ((column, gathered(column, self.units["record"])) for column in self.results.attributes(names))
        for column, own in ahead(found, _COLUMNS_AHEAD):
            if len(self._made_from):
                values = self._inherited.select("row", value=column.gather(self._inherited["record"])).drop_nulls()
                values, own = values.unique("row", keep="first"), with_nulls(own)
                own = own.zip_with(own.is_not_null(), own.clear(len(own)).scatter(values["row"], values["value"]))
            yield self._clean(own)

    def _clean(self, column: pl.Series, step: str | None = None, outcome: Outcome | None = None) -> pl.Series:
        """Names as text, and measurements without the values that are none."""
        name = column.name
        if not column.dtype.is_float() or (outcome and (outcome.bad or outcome.good)):
            return column
        is_machine = is_listed(name, (at.machine for at in self.plant.steps if at.machine))
        if outcome is None and (is_machine or is_naming(name)) and (column.drop_nans() % 1 == 0).all():
            return text(column)
        steps = [step] if step else [at.name for at in self.plant.steps if self.plant.valid]
        valid = self.plant.valid_range(*(f"{at}.{name}" for at in steps), name, outcome.name if outcome else name)
        values = floats(column)
        is_count = bool(outcome and outcome.count)  # whose zeros are real
        found = mended(
            name,
            values,
            valid,
            self._notes,
            bool(outcome) and not is_count,
            matters=lambda rows: is_count or self._matters(rows),
        )
        return column if found is values else pl.Series(name, found, nan_to_null=True)

    def _matters(self, rows: Mask) -> bool:
        """Whether an outcome differs in these rows by more than four standard errors."""
        for response in self._responses:
            own, other = (values[~np.isnan(values)] for values in (response.values[rows], response.values[~rows]))
            if len(own) > 1 < len(other):
                error = np.concatenate([own, other]).std() * np.sqrt(1 / len(own) + 1 / len(other))
                if abs(own.mean() - other.mean()) > 4 * error:
                    return True
        return False

    def filled(self, column: pl.Series) -> pl.Series:
        """Where a unit's result was `inferred`, a blank takes the value of the unit that entered before it.

        Scrap has no row to name its product or batch. Left blank, that would be a group of nothing but defects,
        and adjusting for it would explain them all away.
        """
        if not self.units["inferred"].any():
            return column
        neighbours = pl.col("value").forward_fill().backward_fill().over(order_by=["entered", "unit"])
        rows = self.units.select("unit", "entered", "inferred", value=column)
        return rows.select(pl.when("inferred").then(neighbours).otherwise("value")).to_series()

    def at_step(self, step: str) -> dict[str, pl.Series]:
        if (visits := self.visits.get(step)) is None:
            return {}
        at = next(at for at in self.plant.steps if at.name == step)
        held = [name for name in self.route_names if visits[name].count()]
        return {name: self._clean(visits[name], step) if is_listed(name, at.factors) else visits[name] for name in held}

    def one(self, where: str, name: str, step: str | None = None) -> pl.Series:
        """From the step's own visit, or else the units source, or else the first visit that has it."""
        own = self.at_step(step) if step else {}
        if found := matching(name, own):
            return own[found[0]]
        if found := self.results.find(name):
            return with_nulls(next(self.of_units(found[:1])))
        if self.visits and (found := matching(name, self.route_names)):
            return self._clean(pl.select(pl.coalesce(visits[found[0]] for visits in self.visits.values())).to_series())
        batches = [name for source in self.plant.sources for name in source.named("batch")]
        if fold(name) in map(fold, ["batch", *batches]):
            return self.units["batch"]
        for at in self.plant.steps:
            if name.startswith(f"{at.name}."):
                name = name.removeprefix(f"{at.name}.")
                if name == "machine" and at.name in self.visits and not at.machine:
                    return self.visits[at.name]["machine"]
                return self.one(where, (name == "machine" and at.machine) or name, at.name)
        choices = [*self.results.names, *self.route_names]
        raise ConfigError(f"{where}: the data has no column '{name}'. {did_you_mean(name, choices)}")

    def outcome(self, outcome: Outcome, store: Store) -> list[pl.Series]:
        """The columns or tags that hold an outcome."""
        found = []
        for name in outcome.any_of or (outcome.name,):
            if columns := self.results.find(name):
                found += [self.result(outcome, column) for column in columns]
            else:
                found += self._logged(name, outcome, store) or [self.one(f"outcome '{outcome.name}'", name)]
        return found

    def result(self, outcome: Outcome, column: str) -> pl.Series:
        return self._clean(self.units[self.results.key(column)].alias(column), outcome=outcome)

    def _logged(self, name: str, outcome: Outcome, store: Store) -> list[pl.Series]:
        """A machine's tag over the unit's stay on that machine; any other over its stay at the last step."""
        tags = store.tags()
        named = pl.col("tag").is_in(matching(name, tags["tag"])) | pl.col("signal").is_in(
            matching(name, tags["signal"])
        )
        tags, found = tags.filter(named), list[pl.Series]()
        last = next(reversed(self.visits.values()), self.units.select(start="time", end="time"))
        readings = store.readings(
            tags["tag"], np.fmin.reduce(numbers(self.units["entered"]), initial=np.inf) if self.visits else None
        )
        for tag, machine, _ in tags.iter_rows():
            visits = next((v for v in self.visits.values() if machine and (v["machine"] == machine).any()), last)
            there = (visits["machine"] == machine).fill_null(False).to_numpy() if machine and self.visits else True
            start = np.where(there, numbers(visits["start"]), np.nan)
            self._notes += readings[tag].notes
            summaries = summarise(with_gaps(readings[tag]), start, numbers(visits["end"]))
            if levels := readings[tag].levels:
                found.append(pl.Series(tag, levels).gather(pl.Series(summaries["value"], nan_to_null=True).cast(int)))
            else:
                found.append(
                    pl.Series(tag, summaries["max" if outcome.bad or outcome.good else "mean"], nan_to_null=True)
                )
        return found
