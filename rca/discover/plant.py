"""A plant's causal graph, from its config, its machines' series and its unit table."""

from collections.abc import Sequence

from rca.discover.across import links_across, settle
from rca.discover.digest import Digest
from rca.discover.invariance import steady_direction
from rca.discover.within import links_within
from rca.graph.process import ProcessOrder
from rca.model.graph import CausalGraph
from rca.model.plant import Plant
from rca.model.table import UnitTable


def discover(plant: Plant, table: UnitTable, digests: Sequence[Digest]) -> CausalGraph:
    nodes = {c.node: (None if c.origin == "ambient" else c.step, c.origin) for c in table.columns}
    order = ProcessOrder(plant, dict(sorted(nodes.items())))
    within = [links_within([d for d in digests if d.step == step], order.may_cause) for step in table.stays]

    def steady(cause: str, effect: str) -> int:
        either_way = order.may_cause(effect, cause) and order.may_cause(cause, effect)
        return steady_direction(table, table.column(cause), table.column(effect)) if either_way else 0

    within = [settle(links, steady, "invariance") for links in within]
    outcomes = [response.name for response in table.responses]
    # The weak echoes that would close a cycle are dropped first, so that they are not taken for parents.
    known = order.graph(within, (), timed=False).edges
    across = settle(links_across(table, order, known), steady, "invariance")
    return order.graph([*within, across], outcomes, timed=table.time is not None)
