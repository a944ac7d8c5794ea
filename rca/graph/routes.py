"""The graph in which a machine is compared with its siblings."""

from collections.abc import Collection

import networkx as nx

ROUTING = "(routing)"


def with_routes_held(dag: "nx.DiGraph[str]", choices: Collection[str]) -> "nx.DiGraph[str]":
    """The graph with the links among the choices of machine replaced by one hidden cause of them all.

    Lanes tie machines together because of how units are dispatched. To blame a machine is to ask what it does
    with the rest of the route unchanged, so a later machine is a confounder of an earlier one, not its mediator.
    """
    held = dag.copy()
    held.remove_edges_from([(first, then) for first in choices for then in choices])
    held.add_edges_from((ROUTING, choice) for choice in choices)
    return held
