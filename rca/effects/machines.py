"""The effect of each machine against its siblings, and of each of its signals."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from rca.effects.regression import Regression
from rca.effects.sample import FEWEST_UNITS, Sample
from rca.effects.units import observed, study_of
from rca.graph.identify import backdoor
from rca.model.analysis import Analysis
from rca.model.arrays import Floats, Mask
from rca.model.errors import NotIdentified
from rca.model.estimand import Estimand
from rca.model.result import Effect
from rca.model.table import Column
from rca.stats.threads import mapped

_MOST_FACTORS = 40  # in a step; past this, a table of them all says nothing that the findings do not


@dataclass(frozen=True, eq=False)
class Comparison:
    """A number on one machine, or on all of them; or a machine against its siblings."""

    column: Column
    machine: str | None
    twins: Collection[str] = ()


def machine_effects(analysis: Analysis, outcome: str, named: Collection[str] = ()) -> tuple[Effect, ...]:
    table, by_step = analysis.table, defaultdict[str | None, list[Column]](list)
    for column in map(table.column, sorted(table.nodes)):
        if column.origin == "machine" or (not column.levels and (column.kind.order == 2 or column.node in named)):
            by_step[column.home].append(column)
    asked = []
    for step, stays in table.stays.items():
        few = sum(column.origin == "factor" for column in by_step[step]) <= _MOST_FACTORS
        columns = [c for c in by_step[step] if few or c.origin != "factor" or c.node in named]
        columns.sort(key=lambda column: column.origin != "machine")
        totals = [column for column in columns if table.is_running_total(column)]
        asked += [
            Comparison(c, machine) for machine in stays.machines for c in columns if all(c is not t for t in totals)
        ]
        asked += [Comparison(column, None) for column in totals]
    return effects(analysis, outcome, asked)


def effects(analysis: Analysis, outcome: str, asked: Sequence[Comparison]) -> tuple[Effect, ...]:
    """Differences in the defect rate or the mean, on the window's tested units, by regression adjustment.

    A number's effect is that of raising it by about one standard deviation.
    """
    size = len(analysis.table)
    alike: dict[tuple[bytes, object], list[Comparison]] = defaultdict(list)
    for one, units in zip(asked, mapped(lambda one: np.packbits(_units(analysis, one)), asked, size), strict=True):
        own = one.column.node if (outcome, one.column.node) in analysis.graph.feedback else None
        alike[units.tobytes(), (own, not one.column.levels and one.column.step)].append(one)

    def of(group: list[Comparison]) -> list[tuple[Comparison, Effect]]:
        return list(zip(group, _on_same_units(analysis, outcome, group, _units(analysis, group[0])), strict=True))

    found = dict(chain(*mapped(of, alike.values(), size)))
    return tuple(found[one] for one in asked)


def _units(analysis: Analysis, one: Comparison) -> Mask:
    table, usable = analysis.table, ~np.isnan(one.column.values)
    if one.column.levels:
        return usable
    if one.machine is not None:
        machine, names = table.machines_of(one.column)
        usable &= machine == names.index(one.machine)
    # A stand-in for a missing confounder would leave those units confounded.
    parents = (
        table.column(n, step=one.column.step) for n in analysis.graph.dag.pred[one.column.node] if n in table.nodes
    )
    whole = usable & ~np.any([np.isnan(parent.values) for parent in parents if not parent.levels], axis=0)
    return whole if whole.sum() >= usable.sum() / 2 else usable


def _on_same_units(analysis: Analysis, outcome: str, group: list[Comparison], among: Mask) -> Iterator[Effect]:
    sample, graph = study_of(analysis, [group[0].column.node], outcome, among)
    seen = observed(analysis.table) if graph is analysis.graph else set(sample.columns)
    estimands: list[Estimand | NotIdentified] = []
    for one in group:
        try:
            estimands.append(backdoor(graph, one.column.node, outcome, seen, one.twins))
        except NotIdentified as refusal:
            estimands.append(refusal)
    needed = {n for e in estimands if isinstance(e, Estimand) for nodes in (e.adjust, *e.alternatives) for n in nodes}
    causes = {str(place): _cause(sample, one) for place, one in enumerate(group)}
    try:
        regression = Regression(sample, outcome, causes, needed, graph.context)
        if np.ptp(regression.outcome) == 0:
            raise NotIdentified("All its tested units have the same result.")
    except NotIdentified as refusal:
        yield from (_effect(one, reason=str(refusal)) for one in group)
        return
    for (name, cause), one, estimand in zip(causes.items(), group, estimands, strict=True):
        used = int(np.count_nonzero(cause))
        if one.column.levels and min(used, len(cause) - used) < FEWEST_UNITS:
            yield _effect(one, reason=f"It has {used} tested units and its siblings {len(cause) - used}: too few.")
        elif np.ptp(cause) == 0:
            yield _effect(one, reason="It does not vary.")
        else:
            yield _estimated(regression, name, one, estimand)


def _estimated(regression: Regression, name: str, one: Comparison, estimand: Estimand | NotIdentified) -> Effect:
    change = None if one.column.levels else float(f"{regression.causes[name].std():.2g}")
    known = {"change": change, "crude": regression.crude(name) * (change or 1)}
    if isinstance(estimand, NotIdentified):
        return _effect(one, **known, reason=str(estimand))
    try:
        size = regression.effect(name, estimand, change or 1)
    except NotIdentified as refusal:
        return _effect(one, **known, adjusted_for=estimand.adjust, reason=str(refusal))
    return _effect(one, **known, adjusted_for=estimand.adjust, adjusted=size.estimate, low=size.low, high=size.high)


def _cause(sample: Sample, one: Comparison) -> Floats:
    values = sample[one.column.node].values
    return np.asarray(values == one.column.levels.index(one.machine or ""), float) if one.column.levels else values


def _effect(one: Comparison, **fields: object) -> Effect:
    named = {"step": one.column.step or "", "machine": one.machine, "factor": one.column.factor}
    return Effect.model_validate(named | dict.fromkeys(["crude", "adjusted", "low", "high"]) | fields)
