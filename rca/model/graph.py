"""The causal graph of a plant."""

from dataclasses import dataclass

import networkx as nx

from rca.model.result import Edge


@dataclass(frozen=True)
class CausalGraph:
    """`dag` decides adjustment sets and tracing; `edges` and `undecided` are what is reported.

    `dag` is acyclic. Its nodes are the table's (`Column.node`), the outcomes' names, `time` where there is one,
    and the declared hidden ones. Besides the found and declared links it holds those that must be assumed:
    `time` and `given` columns act on everything, a step's choice of machine acts on that step's values and on
    later choices, and everything may act on an outcome.
    """

    dag: "nx.DiGraph[str]"
    edges: tuple[Edge, ...]
    undecided: tuple[Edge, ...] = ()  # linked, in a direction that the data does not settle; not in `dag`
    controller_outputs: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Links:
    """What one stage of discovery found."""

    edges: tuple[Edge, ...]
    undecided: tuple[Edge, ...]
