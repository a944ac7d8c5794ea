"""Each column and signal of a plant's data, with the role that the config gives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from rca.model.names import fold, is_listed
from rca.model.plant import Outcome, Plant, Step
from rca.questions.distributions import Shape, pooled
from rca.segment.gaps import sample
from rca.store import Store

RECENT = 7 * 86400  # seconds of readings that a histogram is drawn from
_AT_ONCE = 50


@dataclass(frozen=True)
class Column:
    """A role is `step:NAME`, `machine:STEP`, `given`, `ambient`, `outcome` or `off`."""

    name: str
    kind: Literal["units", "route", "tag"]
    shape: Shape
    home: str | None = None  # the one step that it can belong to
    tags: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.home or ''}/{self.name}"

    @property
    def listed_under(self) -> str:
        return "signals" if self.kind == "tag" else "factors"

    @property
    def full_name(self) -> str:
        """As `outcomes` and `given` name it."""
        return self.tags[0] if len(self.tags) == 1 else self.name

    def outcome(self, plant: Plant) -> Outcome | None:
        if self.kind != ("tag" if plant.kind == "continuous" else "units"):
            return None
        names = {fold(self.name), fold(self.full_name)}
        return next((outcome for outcome in plant.outcomes if fold(outcome.name) in names), None)

    def step(self, plant: Plant) -> Step | None:
        steps = (step for step in plant.steps if self.home in (None, step.name))
        return next((step for step in steps if is_listed(self.name, getattr(step, self.listed_under))), None)

    def role(self, plant: Plant) -> str:
        if self.outcome(plant):
            return "outcome"
        if is_listed(self.full_name, plant.given):
            return "given"
        if self.kind == "tag" and not self.home and is_listed(self.name, plant.ambient):
            return "ambient"
        named = (
            step.name for step in plant.steps if self.kind == "units" and fold(step.machine or "") == fold(self.name)
        )
        if name := next(named, None):
            return f"machine:{name}"
        return f"step:{step.name}" if (step := self.step(plant)) else "off"

    def is_setting(self, plant: Plant) -> bool:
        return bool((step := self.step(plant)) and is_listed(self.name, step.settings))

    def roles(self, plant: Plant) -> dict[str, str]:
        """Those that it could have, in words."""
        steps = [step.name for step in plant.steps if self.home in (None, step.name)]
        roles = {f"step:{name}": f"Possible cause at {name}" for name in steps}
        if plant.kind == "table" and self.kind == "units" and self.shape.distinct <= 200:
            roles |= {f"machine:{name}": f"Names the machine at {name}" for name in steps}
        if self.kind == "tag" and not self.home:
            roles["ambient"] = "Ambient: acts on every step"
        if self.kind != "tag" or plant.kind == "continuous":
            roles["given"] = "Product: never blamed"
        if self.kind == ("tag" if plant.kind == "continuous" else "units"):
            roles["outcome"] = "Outcome to explain"
        roles["off"] = "Left out"
        roles.setdefault(self.role(plant), "As the config says")
        return roles


def columns(plant: Plant, store: Store) -> list[Column]:
    """Outcomes first, then step by step as the config lists them."""
    found = [*_units(plant, store), *_route(plant, store), *_tags(plant, store)]
    places = {
        (step.name, fold(name)): k for step in plant.steps for k, name in enumerate((*step.signals, *step.factors))
    }
    steps = [step.name for step in plant.steps]

    def place(column: Column) -> tuple[int, int]:
        kind, _, step = column.role(plant).partition(":")
        if step:
            return 2 + steps.index(step), places.get((step, fold(column.name)), -1)
        return {"outcome": 0, "off": len(steps) + 2}.get(kind, 1), 0

    return sorted(found, key=place)


def _units(plant: Plant, store: Store) -> Iterator[Column]:
    names = store.columns("units")
    batches = (name for source in plant.sources if source.kind == "units" for name in source.named("batch"))
    if (batch := next(batches, None)) and not is_listed(batch, names):
        yield Column(batch, "units", Shape.of(store.units(columns=[])["batch"]))
    for first in range(0, len(names), _AT_ONCE):
        some = names[first : first + _AT_ONCE]
        yield from (Column(one.name, "units", Shape.of(one)) for one in store.units(columns=some).select(some))


def _route(plant: Plant, store: Store) -> Iterator[Column]:
    if names := store.columns("route"):
        route = store.route()
        for name in names:
            steps = [step.name for step in plant.steps if is_listed(name, step.factors)]
            if len(steps) < 2:
                yield Column(name, "route", Shape.of(route.filter(pl.col("step").is_in(steps) | (not steps))[name]))
            else:
                yield from (Column(name, "route", Shape.of(route.filter(step=step)[name]), step) for step in steps)


def _tags(plant: Plant, store: Store) -> Iterator[Column]:
    steps = {name: step.name for step in plant.steps for name in (step.name, *step.machines)}
    groups: dict[tuple[str | None, str], list[str]] = {}
    for tag, machine, signal in store.tags().iter_rows():
        groups.setdefault((steps[machine], signal) if machine in steps else (None, tag), []).append(tag)
    keys, span = list(groups), store.span("readings")
    for first in range(0, len(keys), _AT_ONCE // 5):
        some = keys[first : first + _AT_ONCE // 5]
        logs = store.readings([tag for key in some for tag in groups[key]], span and span[1] - RECENT)
        for step, name in some:
            own = [logs[tag] for tag in groups[step, name]]
            values = [
                pl.Series(log.levels).gather(pl.Series(log.value).fill_nan(None).cast(pl.Int64))
                if log.levels
                else pl.Series(sample(log.value) if len(log.value) > 2000 else log.value)
                for log in own
            ]
            yield Column(name, "tag", Shape.of(pooled(values)), step, tuple(groups[step, name]))
