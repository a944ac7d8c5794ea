"""The outcome under do(): from a response surface, or else from an additive structural model."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import product

import networkx as nx
import numpy as np

from rca.effects.levels import Levels
from rca.effects.regression import Regression
from rca.effects.sample import FEWEST_UNITS, Coding, Sample, Variable
from rca.effects.support import dose_overlap
from rca.effects.surface import Family, surface
from rca.graph.identify import backdoor, conditioned, preferred, separated
from rca.model.answer import Overlap, Shift, WhatIfAnswer
from rca.model.arrays import Floats
from rca.model.errors import DataError, NotIdentified
from rca.model.estimand import Estimand
from rca.model.graph import CausalGraph
from rca.model.result import Interval
from rca.stats.intervals import is_count, widened
from rca.stats.moments import Moments, from_moments
from rca.stats.region import Region


def intervene(sample: Sample, graph: CausalGraph, settings: Mapping[str, object], outcome: str) -> WhatIfAnswer:
    """Fits an equation for each node between the settings and the outcome, and pushes the settings through them.

    Each is a sum of curves of the node's moved parents, of the settings' backdoor sets, and of the other parents of
    the nodes on the way. Several settings that share a backdoor set get the surface of `optimize` instead, so that they
    interact. The interval is wide enough for undecided links to lead either way.
    """
    adjust = {node for name in settings for node in preferred(graph, name, outcome)}
    with suppress(NotIdentified):  # the equations may still get round what no adjustment blocks
        adjust = adjust if len(settings) > 1 else set(backdoor(graph, min(settings), outcome, sample.columns).adjust)
    unsettled = {other for name in settings for other in graph.unsettled.get(name, ())} - {*settings, outcome}
    unsettled &= set(graph.dag.pred[outcome])
    first = _pushed(sample, graph.dag, settings, outcome, adjust)
    if not unsettled:
        return first
    held = graph.dag.copy()
    held.remove_edges_from([*product(settings, unsettled), *product(unsettled, settings)])
    others = [
        _pushed(sample, held, settings, outcome, nodes).outcome for nodes in (adjust | unsettled, adjust - unsettled)
    ]
    wide = {
        part: widened(getattr(first.outcome, part), (getattr(o, part) for o in others))
        for part in ("expected", "change")
    }
    return first.model_copy(update={"outcome": first.outcome.model_copy(update=wide)})


def _pushed(
    sample: Sample, dag: "nx.DiGraph[str]", settings: Mapping[str, object], outcome: str, adjust: Collection[str]
) -> WhatIfAnswer:
    for name in settings:
        if name == outcome or not nx.has_path(dag, name, outcome):
            raise NotIdentified(
                f"The graph has no path from '{name}' to '{outcome}', so setting it would change nothing."
            )
        conditioned(dag, name, outcome, sample.constants(dag) - {*settings, outcome})
    downstream = set(settings).union(*(nx.descendants(dag, name) for name in settings))
    moved = downstream & {outcome, *nx.ancestors(dag, outcome)}
    order = list(nx.lexicographical_topological_sort(dag.subgraph(moved)))
    if hidden := sorted(moved - sample.columns.keys()):
        raise NotIdentified(
            f"The settings act through '{hidden[0]}', which nothing measures. Ask for the effect instead."
        )
    parents = {parent for node in order[:-1] if node not in settings for parent in dag.pred[node]}
    held = sorted((parents | set(adjust)).intersection(sample.columns) - downstream - {outcome})
    equations = {node: _equation(dag, node, order, held) for node in order if node not in settings}
    sample, notes = sample.complete([*order, *held])
    if np.ptp(sample[outcome].values) == 0:
        raise DataError(f"'{outcome}' is the same for all {len(sample):,} units, so there is nothing to learn from.")
    for name in settings:
        sample = sample.with_column(name, sample[name].few_values(5))
    values = {name: sample[name].parse(name, value) for name, value in settings.items()}
    overlaps = [
        _overlap(sample, name, value, outcome, [*held, *(p for p in dag.pred[name] if p in moved)])
        for name, value in values.items()
    ]
    codings = {node: Coding.of(sample[node], curved=True) for node in order[:-1]}
    fixed = {name: codings[name].at(value) for name, value in values.items()}
    shown = [node for node in equations if not sample[node].levels]
    # A number's own column follows its curve's, which is all that its children see of it.
    blocks = {node: coding.columns for node, coding in codings.items()} | {"": sample.design(held)}
    blocks |= {f"\0{node}": sample[node].values[:, None] for node in shown}

    def means(moments: Moments) -> list[float]:
        state: dict[str, Floats] = dict(fixed)
        found = []
        for node, (causes, natural) in equations.items():
            at = {cause: state[cause] for cause in causes}
            if node != outcome:
                state[node] = moments.predict(node, at, ["", *natural])
            if node in shown:
                value = float(moments.predict(f"\0{node}", at, ["", *natural])[0])
                found += [value, value - float(moments.mean(f"\0{node}")[0])]
        return found

    surfaces = None
    if len(settings) > 1:
        if separated(dag, settings, shown, held, cut=settings):
            surfaces = _on_surfaces(sample, values, shown, held)
        notes += _doubts(sample, values, surfaces is not None)
    if (intervals := surfaces) is None:
        intervals = [one.interval() for one in from_moments(blocks, sample.weights, sample.pieces(), means)]
    shifts = []
    for node, expected, difference in zip(shown, intervals[::2], intervals[1::2], strict=True):
        seen, as_run = sample[node].values, sample.mean(sample[node].values)
        expected = expected.model_copy(update={k: float(np.clip(v, seen.min(), seen.max())) for k, v in expected})
        bounds = seen.min() - as_run, seen.max() - as_run
        difference = difference.model_copy(update={k: float(np.clip(v, *bounds)) for k, v in difference})
        shifts.append(Shift(node=node, as_run=as_run, expected=expected, change=difference))
    return WhatIfAnswer(
        settings={name: sample[name].shown(value) for name, value in values.items()},
        outcome=shifts[-1],
        along_the_way=tuple(shifts[:-1]),
        adjusted_for=tuple(held),
        units=len(sample),
        interacts=surfaces is not None,
        overlap=max(overlaps, key=lambda overlap: overlap.extrapolated),
        notes=tuple(notes),
    )


def _on_surfaces(
    sample: Sample, values: Mapping[str, float], nodes: list[str], held: list[str]
) -> list[Interval] | None:
    """Each node's mean and its change. None where the units are too few for the settings to interact."""
    at = dict(values)
    for name, value in values.items():
        if sample[name].levels:  # the chosen level against the others
            sample, at[name] = sample.with_column(name, Variable(1.0 * (sample[name].values == value))), 1.0
    if any(np.ptp(sample[name].values) == 0 for name in at):
        return None
    found: list[Interval] = []
    for node in nodes:
        seen = sample[node].values
        family: Family = "measure" if not is_count(seen) else "binary" if seen.max() == 1 else "count"
        try:
            fit = surface(sample, node, family, list(at), held)
        except NotIdentified:
            return None
        if not fit.interacts:
            return None
        found += fit.shift(at, sample.weights)
    return found


def _doubts(sample: Sample, values: Mapping[str, float], interacts: bool) -> list[str]:
    notes = ["The graph or the units do not show how the settings interact, so they are taken not to."] * (
        not interacts
    )
    numbers, rows = [name for name in values if not sample[name].levels], np.ones(len(sample), bool)
    for name in values.keys() - numbers:
        rows &= sample[name].values == values[name]
    runs = np.array([sample[name].values[rows] for name in numbers]).T.reshape(rows.sum(), len(numbers))
    is_run = len(runs) >= FEWEST_UNITS and bool(np.ptp(runs, axis=0).all())
    if is_run and numbers:
        region = Region(runs, runs.min(axis=0), runs.max(axis=0), np.random.default_rng(0))
        is_run = region.holds(np.array([[values[name] for name in numbers]]))[0]
    return notes + ["These settings were hardly or never run together, so the answer is extrapolation."] * (not is_run)


def _equation(dag: "nx.DiGraph[str]", node: str, order: list[str], held: list[str]) -> tuple[list[str], list[str]]:
    """The node's moved parents, and the moved nodes to keep as they were in order to block a hidden cause."""
    earlier = order[: order.index(node)]
    causes = [parent for parent in earlier if parent in dag.pred[node]]
    without = dag.copy()
    without.remove_edges_from((cause, node) for cause in causes)
    for natural in ([], [other for other in earlier if other not in causes]):
        if separated(without, causes, [node], [*held, *natural]):
            return causes, natural
    raise NotIdentified(
        f"A hidden cause acts on both '{node}' and its causes ({', '.join(causes)}), so its equation cannot be "
        "fitted. Measure that cause, or ask for the effect, which can also use an instrument."
    )


def _overlap(sample: Sample, name: str, value: float, outcome: str, given: list[str]) -> Overlap:
    column = sample[name]
    if column.levels:
        parts = Estimand(
            strategy="backdoor", treatment=name, outcome=outcome, formula="", assumptions=(), adjust=tuple(given)
        )
        return Levels(sample, parts, "doubly_robust", None).overlap([int(value)], sample.weights / sample.weights.sum())
    if sample.is_additive:
        own = Regression(sample, outcome, {name: column.values}, given).residuals(name, given)[0]
    else:
        own = column.values - sample.learner(given).mean(column.values)
    return dose_overlap(sample, name, column.values, own, [value])
