"""The places where a disturbance entered a plant without serial numbers, each with what followed from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from rca.graph.process import ProcessOrder
from rca.model.hypothesis import COINCIDENCE, RARE, Hypothesis
from rca.model.panel import Panel
from rca.model.result import Objection

_SLIGHT = 3.0  # standard deviations of normal running: within a control chart's limits
_DWARFS = 10.0  # times as many


def cascades(panel: Panel, moves: Mapping[str, Hypothesis], links: "nx.DiGraph[str]", alpha: float) -> list[Hypothesis]:
    """The signals that follow no other, the largest surprise first. Early surprise counts for more than late.

    Signals that account for each other, or form a loop, are one root: it is named after the one that shows it most,
    of those that showed it early.
    """
    follows: nx.DiGraph[str] = nx.DiGraph()
    follows.add_nodes_from(moves)
    follows.add_edges_from((cause, node) for node, move in moves.items() for cause in move.follows)
    own = [node for node, move in moves.items() if all(links.has_edge(node, cause) for cause in move.follows)]
    follows.add_edges_from((a, b) for a, b in links.subgraph(own).edges if links.has_edge(b, a))
    moves, groups, roots = _sized(panel, moves, alpha), nx.condensation(follows), []
    for group in (group for group in groups if not groups.in_degree(group)):
        members = [moves[name] for name in sorted(groups.nodes[group]["members"])]
        first = min(members, key=lambda member: (member.latest, member.onset))
        early = [member for member in members if member.onset <= first.latest]
        root, *twins = sorted(early, key=lambda member: -round(member.anomaly.size, 3))
        symptoms = tuple((b, a) for a, b in nx.bfs_edges(follows, root.node, sort_neighbors=sorted))
        roots.append(
            replace(
                root,
                p_value=min([root.p_value, *(moves[name].p_value for name, _ in symptoms)]),
                timing=replace(root.timing, onset=first.timing.onset),
                anomaly=replace(root.anomaly, witnessed=first.anomaly.witnessed),
                twins=tuple(twin.candidate for twin in twins),
                symptoms=symptoms,
                follows=(),
            )
        )
    # What only probably follows stays on the list, but can be no cause.
    for node in {node for root in roots for node, _ in root.symptoms if moves[node].candidate not in root.twins}:
        if not moves[node].anomaly.is_explained and moves[node].p_value < alpha:
            roots.append(moves[node])
    return sorted(
        roots, key=lambda one: (one.p_value >= alpha, -round(one.anomaly.size, 3), bool(one.follows), one.node)
    )


def _sized(panel: Panel, moves: Mapping[str, Hypothesis], alpha: float) -> dict[str, Hypothesis]:
    onset = min((move.onset for move in moves.values() if move.p_value < alpha), default=-np.inf)
    first, sized = int(np.searchsorted(panel.time[~panel.normal], onset)), {}
    for node, move in moves.items():
        surprise = move.anomaly.surprise[first:]
        size = float(np.average(surprise, weights=np.arange(len(surprise), 0, -1)))
        sized[node] = replace(move, anomaly=replace(move.anomaly, size=size))
    return sized


def set_off(
    root: Hypothesis,
    switched: Sequence[Hypothesis],
    declared: "nx.DiGraph[str]",
    links: "nx.DiGraph[str]",
    order: ProcessOrder,
    window: float,
) -> Hypothesis:
    """A setting that changed just then, was odd at the time, or is known to act on it, takes the root's place."""
    known = set[str]()
    for node in (root.node, *(twin.node for twin in root.twins)):
        known |= {*links.pred.get(node, ()), *(nx.ancestors(declared, node) if node in declared else ())}
    for one in switched:
        near = abs(root.onset - one.onset) < RARE / 2 * window
        near |= one.p_value < COINCIDENCE and (one.timing.ended or np.inf) >= root.earliest
        linked = one.node in known or (near and order.may_cause(one.node, root.node))
        is_overdue = one.latest > one.onset  # it was seen to stay, if not to begin
        if (one.anomaly.witnessed or is_overdue) and one.onset <= root.latest and linked:
            p_value, anomaly = min(one.p_value, root.p_value), replace(one.anomaly, size=root.anomaly.size)
            return replace(one, p_value=p_value, anomaly=anomaly, symptoms=((root.node, one.node), *root.symptoms))
    return root


def first_to_break(
    roots: Sequence[Hypothesis], links: "nx.DiGraph[str]", order: ProcessOrder, alpha: float
) -> list[Hypothesis]:
    """In rank order. What an earlier root could have moved, by a link that normal running does not show, says so."""
    strong = [root for root in roots if root.p_value < alpha and not root.objections]
    either, causes, others = links.to_undirected(as_view=True), list[Hypothesis](), list[Hypothesis]()

    # Only a lag shows a direction firmly enough to outweigh size.
    timed = nx.subgraph_view(links, filter_edge=lambda cause, effect: links[cause][effect]["lag"] > 0)

    def is_linked(one: Hypothesis, other: Hypothesis) -> bool:
        return one.node in either and other.node in either and nx.has_path(either, one.node, other.node)

    def may_reach(cause: Hypothesis, other: Hypothesis) -> bool:
        return is_linked(cause, other) or (order.may_cause(cause.node, other.node) and cause.earliest <= other.latest)

    def is_upstream(one: Hypothesis, other: Hypothesis) -> bool:
        """A controller's output, or any steep mechanism, can move by more than its cause accounts for."""
        is_large = is_linked(one, other) and 2 * one.anomaly.z > other.anomaly.z
        return is_large and nx.has_path(timed, one.node, other.node) and not nx.has_path(links, other.node, one.node)

    def is_dwarfed(one: Hypothesis) -> bool:
        """With no link between them, a slight change does not set off a sudden one that is many times as large."""
        sudden = (other for other in own if other.timing.pattern != "ramp" and not is_linked(one, other))
        return 0 < one.anomaly.z < _SLIGHT and any(other.anomaly.z > _DWARFS * one.anomaly.z for other in sudden)

    # Of those that had begun by the time the first was certain, the largest with none upstream comes first.
    own = [root for root in strong if not root.follows]
    weighty = [root for root in own if not is_dwarfed(root)]
    early = [root for root in weighty if root.onset <= min(one.latest for one in weighty)]
    first = sorted(early, key=lambda root: any(is_upstream(other, root) for other in early))[:1]

    for root in unique([*first, *strong, *roots]):
        before = next(iter(root.follows), None) or next((c.node for c in causes if may_reach(c, root)), None)
        if before is None and root.p_value < alpha and not root.objections:
            causes.append(root)
        else:
            others.append(following(root, before))
    return [*causes, *others]


def following(root: Hypothesis, other: str | None) -> Hypothesis:
    return (
        root
        if other is None
        else replace(root, objections=(Objection(ground="follows", because_of=other), *root.objections))
    )


def chain(root: Hypothesis, node: str) -> list[str]:
    """From the root to one of its symptoms."""
    before, path = dict(root.symptoms), [node]
    for _ in before:
        path = [before[path[0]], *path] if path[0] in before else path
    return path


def unique(roots: Iterable[Hypothesis]) -> list[Hypothesis]:
    """The first on each signal."""
    firsts: dict[str, Hypothesis] = {}
    for root in roots:
        firsts.setdefault(root.node, root)
    return list(firsts.values())
