"""The places where a disturbance entered a plant without serial numbers, each with what followed from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from rca.diagnose.moves import Move
from rca.diagnose.rare import Oddity
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.result import Pattern


@dataclass(frozen=True)
class Lead:
    """Times are in seconds. `rate` is how often normal running shows the like, per second."""

    node: str
    what: str
    pattern: Pattern
    p_value: float
    rate: float
    onset: float
    earliest: float
    latest: float
    ended: float | None
    telling: bool = True  # it was seen to begin, and is more than a new name in a tag of names
    against: str | None = None
    size: float = 0.0
    twins: tuple[str, ...] = ()
    symptoms: tuple[tuple[str, str], ...] = ()  # each with what it follows, nearest first
    follows: str | None = None  # probably
    outcome: str | None = None  # the alarm that it set off


def lagged_links(graph: CausalGraph) -> "nx.DiGraph[str]":
    """With the feedback that the acyclic graph drops, and undecided links both ways."""
    links: nx.DiGraph[str] = nx.DiGraph()
    for edge in (*graph.undecided, *graph.edges):
        links.add_edge(edge.cause, edge.effect, lag=edge.lag_seconds or 0.0)
    links.add_edges_from(((edge.effect, edge.cause) for edge in graph.undecided), lag=0.0)
    return links


def from_oddity(oddity: Oddity, panel: Panel) -> Lead:
    verb = "stayed" if oddity.overdue else "went" if oddity.witnessed else "was"
    ended = oddity.end if oddity.end < panel.recordings[-1, 1] else None
    p_value, at = min(oddity.rate * panel.window, 1.0), oddity.onset
    pattern: Pattern = "episode" if ended else "shift"
    what, plain = f"{verb} {oddity.state}".replace("went at", "went to"), oddity.witnessed and not oddity.routine
    return Lead(
        oddity.node, what, pattern, p_value, oddity.rate, at, at, oddity.overdue_by, ended, plain, oddity.against
    )


def from_moves(moves: Mapping[str, Move], links: "nx.DiGraph[str]", watched: float, alpha: float) -> list[Lead]:
    """The signals that follow no other, the largest surprise first. Early surprise counts for more than late.

    Signals that account for each other, or form a loop, are one lead: it is named after the one that shows it most,
    of those that showed it early.
    """
    follows: nx.DiGraph[str] = nx.DiGraph()
    follows.add_nodes_from(moves)
    follows.add_edges_from((cause, node) for node, move in moves.items() for cause in move.follows)
    own = [node for node, move in moves.items() if all(links.has_edge(node, cause) for cause in move.follows)]
    follows.add_edges_from((a, b) for a, b in links.subgraph(own).edges if links.has_edge(b, a))
    sizes = _sizes(moves, alpha)
    groups, leads = nx.condensation(follows), []
    for group in groups:
        if not groups.in_degree(group):
            members = [moves[name] for name in sorted(groups.nodes[group]["members"])]
            first = min(members, key=lambda member: (member.latest, member.onset))
            early = [member.node for member in members if member.onset <= first.latest]
            node, *twins = sorted(early, key=lambda name: -round(sizes[name], 3))
            move, symptoms = moves[node], tuple((b, a) for a, b in nx.bfs_edges(follows, node, sort_neighbors=sorted))
            reached = [moves[name] for name in (node, *(name for name, _ in symptoms))]
            when = first.onset, first.earliest, first.latest, move.ended
            lead = Lead(node, move.what, move.pattern, min(m.p_value for m in reached), 1 / watched, *when)
            leads.append(
                replace(lead, size=sizes[node], twins=tuple(twins), symptoms=symptoms, telling=first.witnessed)
            )
    # What only probably follows stays on the list, but can be no cause.
    for node in {node for lead in leads for node, _ in lead.symptoms if node not in lead.twins}:
        if not (move := moves[node]).cleared and move.p_value < alpha:
            when = move.onset, move.earliest, move.latest, move.ended
            lead = Lead(node, move.what, move.pattern, move.p_value, 1 / watched, *when)
            leads.append(replace(lead, size=sizes[node], follows=next(iter(move.follows), None)))
    return sorted(leads, key=lambda lead: (lead.p_value >= alpha, -round(lead.size, 3), bool(lead.follows), lead.node))


def _sizes(moves: Mapping[str, Move], alpha: float) -> dict[str, float]:
    first = min((move.tick for move in moves.values() if move.p_value < alpha), default=0)
    return {
        node: float(np.average(move.news[first:], weights=np.arange(len(move.news) - first, 0, -1)))
        for node, move in moves.items()
    }


def unique(leads: Iterable[Lead]) -> list[Lead]:
    """The first lead on each signal."""
    firsts: dict[str, Lead] = {}
    for lead in leads:
        firsts.setdefault(lead.node, lead)
    return list(firsts.values())
