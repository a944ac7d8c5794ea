"""A plant's units as a sample for the estimators, with the graph that goes with it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rca.effects.regression import Regression
from rca.effects.sample import Sample, Variable
from rca.model.analysis import Analysis
from rca.model.arrays import Floats, Ints, Mask
from rca.model.errors import NotIdentified
from rca.model.graph import TIME, CausalGraph, Feedback
from rca.model.panel import Panel
from rca.model.table import UnitTable

_SINGLE_LAGS = 4
_RESPONDS = 0.01  # p-value, over the delays that are tried


class OnDemand(Mapping[str, Variable]):
    """Columns that are made when they are read, so that a wide, sparse table is never dense as a whole."""

    def __init__(self, names: Iterable[str], make: Callable[[str], Variable]) -> None:
        self._names, self._make = dict.fromkeys(names), make

    def __getitem__(self, name: str) -> Variable:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def observed(table: UnitTable) -> set[str]:
    return {*table.nodes, *(response.name for response in table.responses), *[TIME] * (table.sequence is not None)}


def sample_of(
    table: UnitTable,
    rows: Mask | Ints,
    outcome: str | None,
    subjects: Collection[str] = (),
    more: Mapping[str, Floats] | None = None,
) -> Sample:
    """A missing label is a label of its own, except for a subject. The air is taken at the first subject's step."""
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows  # several times as quick to pick by
    numbers = {response.name: response.values for response in table.responses} | dict(more or {})
    numbers |= {} if table.made is None else {TIME: table.made}
    step = next((home for node in subjects if node in table.nodes and (home := table.column(node).home)), None)

    def variable(node: str) -> Variable:
        if node in numbers:
            return Variable(numbers[node][rows].astype(float))
        column = table.column(node, step=step)
        values = column.values[rows].astype(float)
        if column.levels and node not in subjects and np.isnan(values).any():
            return Variable(np.nan_to_num(values, nan=len(column.levels)), (*column.levels, "(none)"))
        return Variable(values, column.levels)

    weights = next((r.weights for r in table.responses if r.name == outcome), None)
    return Sample(
        OnDemand([*numbers, *table.nodes], variable),
        (np.ones(len(table)) if weights is None else weights)[rows].astype(float),
        None if table.batch is None else table.batch[rows],
        None if table.made is None else table.made[rows],
        clock=TIME,
        is_additive=any(table.is_running_total(table.column(node)) for node in subjects if node in table.nodes),
    )


def study_of(
    analysis: Analysis, subjects: Collection[str], outcome: str, among: Mask | None = None
) -> tuple[Sample, CausalGraph]:
    """The window's units that have the outcome.

    Where a subject reacts to the outcome, the past of both is a common cause, so the graph is unrolled in time.
    """
    table, graph = analysis.table, analysis.graph
    rows = table.in_window if among is None else table.in_window & among
    rows = next((rows & ~np.isnan(r.values) for r in table.responses if r.name == outcome), rows)
    if (node := next((node for node in subjects if (outcome, node) in graph.feedback), None)) is None:
        return sample_of(table, rows, outcome, subjects), graph
    if analysis.panel is None:
        sample = sample_of(table, rows, outcome, subjects, earlier_units(analysis, node, outcome))
    else:
        sample = _on_raw_clock(analysis.panel, table, node, outcome, graph.feedback[outcome, node])
    dag = graph.dag.subgraph({*sample.columns, *graph.hidden}).copy()
    dag.add_edges_from((past, now) for past in sample.columns if past not in graph.dag for now in (node, outcome))
    return sample, replace(graph, dag=dag)


def earlier_units(analysis: Analysis, node: str, outcome: str) -> dict[str, Floats]:
    """For each unit, the node's and the outcome's values for the units before it on its machine."""
    table, span = analysis.table, analysis.graph.feedback[outcome, node].span
    column, response = table.column(node), next(r for r in table.responses if r.name == outcome)
    past: dict[str, Floats] = {}
    for rows in table.rows_by_machine(column).values():
        own = _past(outcome, response.values[rows], span) | _past(node, column.values[rows], span)
        for name, values in own.items():
            past.setdefault(name, np.full(len(table), np.nan))[rows] = values
    return past


def _past(name: str, values: Floats, span: int) -> dict[str, Floats]:
    """The last few values, and then means over stretches that double in length."""
    known = ~np.isnan(values)
    held = np.append(np.nanmean(values), values)[np.maximum.accumulate(known * np.arange(1, len(values) + 1))]
    ends = [*range(_SINGLE_LAGS + 1), *(2**k for k in range(3, span.bit_length() + 1))]
    sums = np.cumsum(np.append(np.full(ends[-1] + 1, held[0]), held), dtype=np.float64)
    now = np.arange(len(values)) + ends[-1]
    return {f"{name}[-{far}]": (sums[now - near] - sums[now - far]) / (far - near) for near, far in pairwise(ends)}


def _on_raw_clock(panel: Panel, table: UnitTable, node: str, outcome: str, feedback: Feedback) -> Sample:
    """Each tick's signals, and the outcome as many ticks later as it takes to respond."""
    results, step = panel.outcomes[outcome], table.column(node).step
    own = panel.values[panel.rows[node]].astype(np.float64)
    past = _past(outcome, results, feedback.span) | _past(node, own, feedback.span)
    since = np.asarray(table.time)[table.in_window][0]

    def after(delay: int) -> Sample:
        ticks = np.arange(len(results) - delay)
        usable = (panel.stretch[ticks] == panel.stretch[ticks + delay]) & ~np.isnan(results[ticks + delay] + own[ticks])
        ticks = ticks[usable & (panel.time[ticks + delay] >= since)]
        # A controller may have answered the outcome of this very tick.
        same_tick = {f"{outcome}[0]": np.where(np.isnan(results), past[f"{outcome}[-1]"], results)} if delay else {}
        series = {name: panel.values[row] for name, row in panel.rows.items()} | past | same_tick
        series |= {TIME: panel.time, outcome: results[delay:]}
        columns = OnDemand(series, lambda name: Variable(series[name][ticks].astype(float)))
        return Sample(columns, np.ones(len(ticks)), None, panel.time[ticks], clock=TIME)

    def p_value(sample: Sample) -> float:
        given = [name for name in sample.columns if name not in panel.rows and name != outcome]
        try:
            return Regression(sample, outcome, {node: sample[node].values}, given).slope(node, given).p_value()
        except NotIdentified:
            return 1.0

    known = round(next((one.seconds for one in panel.delays if one.step == step), 0) / panel.period)
    delays = sorted({1, 2, 3, *range(max(known - 1, 1), known + 2)})
    best, delay = min((p_value(after(delay)), delay) for delay in delays)
    return after(delay if feedback.is_declared or known or best < _RESPONDS / len(delays) else 0)
