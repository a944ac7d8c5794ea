"""What it takes to print a node's values."""

from collections.abc import Iterable

import numpy as np

from rca.model.evidence import Node
from rca.model.names import is_listed
from rca.model.plant import Plant
from rca.model.table import Column, UnitTable


def spreads(table: UnitTable, columns: Iterable[Column]) -> dict[str, float]:
    """The standard deviations of these columns, and of the measured outcomes."""
    data = {column.node: column.data for column in columns if not column.levels}
    data |= {response.name: response.values for response in table.responses if response.kind == "measure"}
    return {node: float(np.nanstd(x, dtype=np.float64)) for node, x in data.items() if np.isfinite(x).any()}


def nodes(table: UnitTable, plant: Plant) -> dict[str, Node]:
    return {
        c.node: Node(
            step=c.home, factor=c.factor, origin=c.origin, in_seconds=c.is_duration, settable=settable(plant, c)
        )
        for c in map(table.column, table.nodes)
    }


def settable(plant: Plant, column: Column) -> bool | None:
    """A machine, a lot or a wait can always be chosen. Of other numbers only the config can say it."""
    if column.origin == "duration":
        return None
    if column.origin not in ("signal", "factor") or (column.origin == "factor" and column.levels):
        return column.origin != "ambient"
    step = next(step for step in plant.steps if step.name == column.step)
    # Without serial numbers, the signals of parallel machines are named `machine.signal`.
    names = {column.factor, *(column.factor.removeprefix(f"{machine}.") for machine in step.machines)}
    loops = plant.knowledge.loops
    if any(is_listed(name, step.settings) for name in names) or any(loop.set_point == column.node for loop in loops):
        return True
    is_controlled = any(column.node in (loop.measurement, loop.output) for loop in loops)
    return False if is_controlled or any(each.settings for each in plant.steps) else None
