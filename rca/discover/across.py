"""Links between per-unit values: along each unit's route, and between the factors of one step."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from rca.discover.within import direction, is_direct
from rca.graph.process import ProcessOrder
from rca.model.arrays import Floats, Ints
from rca.model.graph import Links
from rca.model.result import Edge
from rca.model.table import Column, UnitTable
from rca.stats.groups import group_means, normal_scores
from rca.stats.stepwise import Chosen, choose

_ALPHA = 0.05  # over one value's possible causes
_FLOOR = 0.02
_MOST_UNITS = 12_000
_MOST_SOURCES = 24
_MOST_DIRECTIONS = 150
_UNITS_IN_BLOCK = 60


def links_across(table: UnitTable, order: ProcessOrder, known: Sequence[Edge]) -> Links:
    """Conditional independence tests on normal scores. `known` are the links between one step's signals."""
    columns = sorted(
        (c for c in table.columns if not c.levels and c.summary in ("mean", "value") and c.origin != "given"),
        key=lambda c: (c.node, c.step or ""),
    )
    if len(columns) < 2 or len(table) < 30:
        return Links((), ())
    rows = _sample(len(table))
    values = np.array([_local(table, column, rows) for column in columns], np.float32)
    scores = np.nan_to_num(np.array([normal_scores(v) for v in values], np.float32))
    present = (values == values).sum(axis=1)
    gram = (scores @ scores.T).astype(np.float64)
    size = np.sqrt(np.diag(gram) + 1e-30)
    parents = {(edge.cause, edge.effect) for edge in known}

    chosen: dict[tuple[int, int], Chosen] = {}
    for k, target in enumerate(columns):
        if target.origin not in ("signal", "factor"):
            continue
        forced, sources = [], []
        for j in np.argsort(-np.abs(gram[k] / size / size[k]).round(5), kind="stable"):
            source = columns[j]
            logged = source.origin in ("signal", "ambient") and target.origin == "signal"
            if source.step == target.step and logged:
                forced += [j] if (source.node, target.node) in parents or source.origin == "ambient" else []
            elif (source.origin != "ambient" or source.step == target.step) and order.may_cause(
                source.node, target.node
            ):
                sources.append(j)
        places = [k, *forced, *sources[:_MOST_SOURCES]]
        groups = np.arange(len(forced) + 1, len(places))[:, None]
        alpha = _ALPHA / max(len(sources), 1)
        for one in choose(
            gram[np.ix_(places, places)], np.arange(1, len(forced) + 1), groups, present[k], alpha, _FLOOR
        ):
            if is_direct(one):
                chosen[sources[one.group], k] = one
    # A mark that one signal feels also shows in the signals that follow it, since stays cut their lags unevenly.
    within, felt = nx.DiGraph(sorted(parents)), {(columns[j].node, columns[k].node) for j, k in chosen}
    for j, k in list(chosen):
        drivers = nx.ancestors(within, columns[k].node) if columns[k].node in within else ()
        if any((columns[j].node, driver) in felt for driver in drivers):
            del chosen[j, k]
    return _directed(chosen, columns, values, order)


def _directed(
    chosen: dict[tuple[int, int], Chosen], columns: list[Column], values: Floats, order: ProcessOrder
) -> Links:
    edges, undecided, budget = list[Edge](), list[Edge](), _MOST_DIRECTIONS
    for (j, k), one in sorted(chosen.items(), key=lambda item: (-round(item[1].strength, 4), item[0])):
        cause, effect = columns[j].node, columns[k].node
        edge = Edge(cause=cause, effect=effect, method="independence", strength=one.strength, p_value=one.p_value)
        if not order.may_cause(effect, cause):
            edges.append(edge)
        elif j < k and (k, j) in chosen:
            budget -= one.strength < 0.99
            way = direction(values[[j, k], :: -(-values.shape[1] // 2000)].T) if budget >= 0 else 0
            ends = {"cause": effect, "effect": cause} if way < 0 else {}
            (edges if way else undecided).append(edge.model_copy(update={"method": "anm", **ends}))
    return Links(tuple(edges), tuple(undecided))


def _sample(units: int) -> Ints:
    """Runs of neighbouring units, spread over the table."""
    run = 5 * _UNITS_IN_BLOCK
    if units <= _MOST_UNITS + run:
        return np.arange(units)
    starts = np.linspace(0, units // run - 1, _MOST_UNITS // run).astype(int) * run
    return np.add.outer(starts, np.arange(run)).ravel()


def _local(table: UnitTable, column: Column, rows: Ints) -> Floats:
    """The column less what its machine, its stretch of time and the `given` labels would make any two share."""
    machine = table.stays[column.step].machine[rows] + 1 if column.step else np.zeros(len(rows), int)
    block = np.arange(len(rows)) // _UNITS_IN_BLOCK * (table.time is not None)
    values = column.values[rows].astype(np.float64)
    scale = np.abs(np.nan_to_num(values)).max()
    for given in table.columns:
        if given.origin == "given" and given.levels:
            values -= group_means(values, given.codes[rows] + 1)
    values -= group_means(values, block * (machine.max() + 1) + machine)
    values[np.abs(values) < 1e-7 * scale] = 0
    return values
