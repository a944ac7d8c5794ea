"""Which changed signal is behind a change of the outcome in the window."""

from collections.abc import Mapping
from dataclasses import replace

import networkx as nx
import numpy as np

from rca.attribute.cascade import following
from rca.model.arrays import Floats
from rca.model.hypothesis import Hypothesis
from rca.model.panel import Panel
from rca.model.result import Objection

_IN_STEP = 0.7  # correlation: the one course explains half of the other


def _course(panel: Panel, values: Floats, delay: float = 0) -> Floats:
    """Its distance from normal at each tick of the window, and as many before, that long before the outcome."""
    away = np.nan_to_num(values - np.nanmedian(values[panel.normal])) if panel.normal.any() else 0 * values
    away = np.roll(away, round(delay / panel.period))[-2 * np.count_nonzero(~panel.normal) :]
    return np.asarray(away / (np.linalg.norm(away) or 1))


def pusher(
    panel: Panel, links: "nx.DiGraph[str]", moves: Mapping[str, Hypothesis], move: Hypothesis, alpha: float
) -> str | None:
    """A cause that moved clearly, and in step with it. That asks nothing of their relation in normal running."""
    causes = (moves[c] for c in links.pred.get(move.node, ()) if c in moves and not links.has_edge(move.node, c))
    clear = (c for c in causes if c.p_value < max(alpha, move.p_value))
    own = _course(panel, panel.values[panel.rows[move.node]])
    return next((c.node for c in clear if abs(_course(panel, panel.values[panel.rows[c.node]]) @ own) > _IN_STEP), None)


def behind(
    panel: Panel, outcome: str, moves: Mapping[str, Hypothesis], links: "nx.DiGraph[str]", alpha: float
) -> list[Hypothesis]:
    """The changed signals in rank order. The root moved in step with the outcome while none of its causes did, and
    changed signals lead from it all the way to the outcome.

    `links` lead to the outcome where the config declares its causes; otherwise any signal may touch it.
    """
    delays = {one.step: one.seconds for one in panel.delays}
    courses = {
        node: _course(panel, panel.values[panel.rows[node]], delays.get(move.candidate.step or "", 0))
        for node, move in moves.items()
    }
    harm = _course(panel, panel.outcomes[outcome])
    in_step = {node: abs(float(course @ harm)) for node, course in courses.items()}
    is_declared = outcome in links and links.in_degree(outcome) > 0
    reaches = nx.ancestors(links, outcome) if is_declared else set(moves)
    moved = links.subgraph([*moves, outcome])

    ranked = []
    for node, move in moves.items():
        is_linked = is_declared and node in moved and nx.has_path(moved, node, outcome)
        path = (
            nx.shortest_path(moved if is_linked else links, node, outcome)[:-1]
            if is_declared and node in reaches
            else [node]
        )
        root = following(replace(move, path=tuple(path), follows=()), pusher(panel, links, moves, move, alpha))
        if node not in reaches:
            root = replace(root, objections=(Objection(ground="forbidden", because_of=outcome),))
        elif in_step[node] < _IN_STEP and not root.objections:
            root = replace(root, objections=(Objection(ground="unchanged"),))
        merit = in_step[node] ** 2 * np.log1p(1 / (move.p_value + 1e-6)) * (1 if is_linked or not is_declared else 0.5)
        ranked.append(
            (
                node not in reaches,
                root.objections != () and root.objections[0].ground == "follows",
                -round(merit, 6),
                node,
                root,
            )
        )
    return [root for *_, root in sorted(ranked, key=lambda row: row[:4])]
