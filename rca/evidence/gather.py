"""Adds to a run's result everything that its reports show."""

from collections.abc import Sequence

from rca.model.explained import Explained
from rca.model.graph import CausalGraph
from rca.model.plant import Plant
from rca.model.run import RunResult
from rca.model.table import UnitTable


def gather(
    result: RunResult, plant: Plant, table: UnitTable, graph: CausalGraph, explained: Sequence[Explained]
) -> RunResult:
    return result.model_copy(update={"display": plant.display, "currency": plant.currency})
