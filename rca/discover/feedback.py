"""Links from an outcome back to a candidate: an operator or a controller that reacts to it."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from rca.discover.granger import granger_tests, unbroken
from rca.model.arrays import Floats, Mask
from rca.model.graph import CausalGraph, Feedback
from rca.model.panel import Panel
from rca.model.result import Edge
from rca.model.table import Response, UnitTable
from rca.stats.basis import terms
from rca.stats.threads import mapped

_ALPHA = 0.01  # for a plant
_LAGS, _BENDS = 3, 6
_PIECES = 40  # stretches of time that are taken as independent
_SCALES = (1, 4, 16, 64, 256)  # rows in a block: a reaction may take seconds or hours
_FEWEST_BLOCKS, _MOST_BLOCKS = 80, 4000
Series = list[Floats]  # for each machine, (2, rows): the outcome and the candidate


def with_feedback(graph: CausalGraph, table: UnitTable, panel: Panel | None) -> CausalGraph:
    """Tested on the raw clock where there is one, and otherwise from one unit of a machine to the next."""
    declared = {(edge.cause, edge.effect) for edge in graph.edges if edge.method == "declared"}
    found, edges, dag = {}, list(graph.edges), graph.dag.copy()
    for response in table.responses:
        nodes, alpha = _candidates(table, panel, response), _ALPHA / max(len(table.nodes), 1) / len(table.responses)
        reactions = mapped(partial(_reaction_of, table, panel, response, alpha), nodes, len(table))
        for node, (scale, p_value, _) in zip(nodes, reactions, strict=True):
            pair = response.name, node
            is_loop = {pair, pair[::-1]} <= declared
            if scale or is_loop:
                found[pair] = Feedback((_LAGS + 1) * max(scale, 1), is_loop)
                edges += (
                    [] if pair in declared else [Edge(cause=pair[0], effect=node, method="feedback", p_value=p_value)]
                )
            if is_loop:  # it is the outcome's past that acts on the controller
                dag.remove_edges_from([pair])
                dag.add_edges_from((moved, pair[0]) for moved in (node, *dag.succ[node]) if moved in table.nodes)
    return replace(graph, dag=dag, edges=tuple(edges), feedback=found)


def _candidates(table: UnitTable, panel: Panel | None, response: Response) -> list[str]:
    columns = map(table.column, table.nodes if table.sequence is not None and response.part is None else ())
    nodes = (c.node for c in columns if c.origin in ("signal", "factor") and len(c.levels) <= 2)
    return [node for node in nodes if panel is None or node in panel.rows]


def _reaction_of(
    table: UnitTable, panel: Panel | None, response: Response, alpha: float, node: str
) -> tuple[int, float, int]:
    if panel is not None:
        return reaction([np.array([panel.outcomes[response.name], panel.values[panel.rows[node]]])], alpha)
    values, by_machine = table.column(node).values, table.rows_by_machine(table.column(node))
    return reaction([np.array([response.values.take(rows), values.take(rows)]) for rows in by_machine.values()], alpha)


def _levels(series: Series, scale: int) -> Floats:
    """(2, blocks): each block's mean. A gap parts the machines."""
    parts = []
    for pair in series:
        blocks = min(pair.shape[1] // scale, _MOST_BLOCKS // len(series))
        recent = pair[:, pair.shape[1] - blocks * scale :].reshape(2, blocks, scale)
        known = ~np.isnan(recent)
        sums, counts = np.where(known, recent, 0) @ np.ones(scale), known @ np.ones(scale)
        parts += [sums / np.where(counts, counts, np.nan), np.full((2, 1), np.nan)]
    return np.hstack([np.empty((2, 0)), *parts])


def _follows_own_level(levels: Floats, usable: Mask, alpha: float) -> bool:
    """A tool is changed when it is old, and an old tool makes defects: they foretell the change without causing it."""
    bends = np.where(np.isnan(levels[1]), np.nan, terms(levels[1], False, _BENDS).T[:_BENDS])
    return bool(granger_tests(np.vstack([np.diff(levels), bends[:, 1:]]), usable, _LAGS).p_value[0, 1] > alpha)


def reaction(series: Series, alpha: float) -> tuple[int, float, int]:
    """The finest scale at which the first row's past predicts the second, or 0; Granger's p-value; and the sign.

    An outcome's past also helps to predict a true cause that is measured with noise. That link is the same forwards and
    backwards in time, so a reaction must differ from its mirror image too.
    """
    for scale in _SCALES:
        levels = _levels(series, scale)
        changes = np.diff(levels)  # which leaves no drift
        usable = unbroken(changes, np.ones(changes.shape[1], bool), _LAGS + 1)
        if usable.sum() < _FEWEST_BLOCKS:
            continue
        rows, (first, second) = np.flatnonzero(usable), changes
        earlier = rows - np.arange(1, _LAGS + 1)[:, None]
        leads = first[earlier] * second[rows] - first[rows] * second[earlier]
        pieces = np.add.reduceat(leads, np.linspace(0, len(rows), _PIECES, endpoint=False).astype(int), axis=1)
        z = pieces.mean(axis=1) * np.sqrt(_PIECES) / (pieces.std(axis=1) + 1e-300)
        if np.abs(z).max() > (needed := -ndtri(_ALPHA / len(_SCALES))):
            tests = granger_tests(changes, usable, _LAGS)
            is_shown = (
                tests.p_value[0, 1] < alpha / len(_SCALES) and tests.sign[0, 1] * z[tests.strongest[0, 1]] > needed
            )
            if is_shown and not _follows_own_level(levels, usable, alpha):
                return scale, float(tests.p_value[0, 1]), int(tests.sign[0, 1])
    return 0, 1.0, 0
