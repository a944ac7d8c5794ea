"""Which nodes to adjust for."""

from collections.abc import Collection, Set
from contextlib import suppress

import networkx as nx

from rca.model.errors import NotIdentified


def adjustment_set(
    dag: "nx.DiGraph[str]",
    treatment: str,
    outcome: str,
    observed: Collection[str],
    prefer: Collection[str] | None = None,
) -> frozenset[str]:
    """The valid set, among the observed ancestors of the two, that gives the most precise estimate.

    It is the outcome's boundary in the moral graph, once the causal paths are cut: without hidden nodes, the
    optimal set of Henckel, Perković and Maathuis (2022); with them, that of Smucler, Sapienza and Rotnitzky
    (2022). It holds no descendant of the treatment. If any valid set exists, this is one. It is drawn from
    `prefer` where that is enough.
    """
    if prefer is not None:
        with suppress(NotIdentified):
            return adjustment_set(dag, treatment, outcome, set(prefer).intersection(observed))
    return separator(dag, treatment, outcome, observed, nx.descendants(dag, treatment))


def separator(
    dag: "nx.DiGraph[str]", treatment: str, outcome: str, observed: Collection[str], downstream: Set[str] = frozenset()
) -> frozenset[str]:
    """The d-separator nearest the outcome. It uses no node of `downstream`, nor the treatment's arrows into them."""
    relevant = nx.ancestors(dag, treatment) | nx.ancestors(dag, outcome) | {treatment, outcome}
    usable = relevant.intersection(observed) - downstream - {treatment, outcome}
    came_from, queue = {outcome: outcome}, [outcome]
    married: set[str] = set()
    for node in queue:
        families = [node, *(child for child in dag.succ[node] if child in relevant)]
        for child in sorted(set(families) - married):
            married.add(child)
            parents = (p for p in dag.pred[child] if p != treatment or child not in downstream)
            for other in sorted({child, *parents} - came_from.keys()):
                came_from[other] = node
                if other not in usable:
                    queue.append(other)
        if treatment in came_from:
            raise NotIdentified(_open_path(came_from, treatment, outcome, observed))
    return frozenset(usable & came_from.keys())


def local_adjustment_set(
    dag: "nx.DiGraph[str]", treatment: str, outcome: str, observed: Collection[str]
) -> frozenset[str]:
    """The treatment's parents where all are observed, which is short to read and needs no search; else as above."""
    parents = frozenset(dag.pred[treatment])
    if outcome not in parents and all(parent in observed for parent in parents):
        return parents
    return adjustment_set(dag, treatment, outcome, observed)


def _open_path(came_from: dict[str, str], treatment: str, outcome: str, observed: Collection[str]) -> str:
    node, hidden = treatment, []
    while (node := came_from[node]) != outcome:
        if node not in observed:
            hidden.append(f"'{node}'")
    if not hidden:
        return f"No adjustment gives the effect of '{treatment}' on '{outcome}': the graph has '{outcome}' act first."
    return (
        f"No adjustment gives the effect of '{treatment}' on '{outcome}': a backdoor path stays open through "
        f"{' and '.join(hidden)}, which nothing measures."
    )
