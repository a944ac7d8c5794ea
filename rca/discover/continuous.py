"""The causal graph of a plant without serial numbers. Its signals share one clock, so lags are found across steps."""

import numpy as np

from rca.discover.digest import LONGEST_LAG, digest
from rca.discover.within import links_within
from rca.graph.process import ProcessOrder
from rca.model.graph import CausalGraph
from rca.model.panel import Panel
from rca.model.plant import Plant
from rca.model.series import Machine, MachineSeries
from rca.model.table import Origin, UnitTable

_GROUP = 64  # signals that are tested together


def discover_in_panel(plant: Plant, table: UnitTable, panel: Panel) -> CausalGraph:
    """Where the question is what broke, links come from normal running alone: a fault makes all things move together.

    A large plant is taken in overlapping groups of neighbours, in process order.
    """
    nodes: dict[str, tuple[str | None, Origin]] = {
        c.node: (None if c.origin == "ambient" else c.step, c.origin) for c in table.columns
    }
    order = ProcessOrder(plant, dict(sorted(nodes.items())))
    ticks = np.flatnonzero(panel.normal | bool(panel.outcomes))
    places = np.arange(len(ticks)) + panel.stretch[ticks] * min(LONGEST_LAG, len(ticks) // (panel.stretch[-1] + 1))
    varying = [k for k, row in enumerate(panel.values) if np.count_nonzero(np.abs(np.diff(row[ticks])) > 0) >= 20]
    found = []
    for first in range(0, max(len(varying) - _GROUP // 2, len(varying) > 1), _GROUP // 2):
        rows = varying[first : first + _GROUP]
        values = np.full((len(rows), places[-1] + 1), np.nan, np.float32)
        values[:, places] = panel.values[np.ix_(rows, ticks)]
        names = tuple(panel.signals[row].node for row in rows)
        series = MachineSeries(Machine(plant.name, None, {}), names, float(panel.time[0]), panel.period, values)
        found.append(links_within(digest(series), order.may_cause))
    return order.graph(found, [response.name for response in table.responses], timed=True)
