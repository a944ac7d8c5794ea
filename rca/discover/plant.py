"""A plant's causal graph, from its config, its machines' series and its unit table."""

from collections.abc import Sequence

from rca.discover.across import links_across
from rca.discover.digest import Digest
from rca.discover.within import links_within
from rca.graph.process import ProcessOrder
from rca.model.graph import CausalGraph
from rca.model.plant import Plant
from rca.model.table import UnitTable


def discover(plant: Plant, table: UnitTable, digests: Sequence[Digest]) -> CausalGraph:
    nodes = {c.node: (None if c.origin == "ambient" else c.step, c.origin) for c in table.columns}
    order = ProcessOrder(plant, dict(sorted(nodes.items())))
    within = [links_within([d for d in digests if d.step == step], order.may_cause) for step in table.stays]
    outcomes = [response.name for response in table.responses]
    # The weak echoes that would close a cycle are dropped first, so that they are not taken for parents.
    known = order.graph(within, (), timed=False).edges
    return order.graph([*within, links_across(table, order, known)], outcomes, timed=table.time is not None)
