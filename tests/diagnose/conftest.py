import numpy as np
import pytest

from rca.discover.plant import discover
from rca.model.plant import Plant, Step
from rca.model.table import Column, Response, Stays, UnitTable


class Line:
    """A unit table made by hand: steps `a` and `b`, with three machines each, and a unit a minute."""

    def __init__(self, seed, units=6000):
        self.rng, self.units = np.random.default_rng(seed), units
        self.time = 1.8e9 + 60.0 * np.arange(units)
        self.late = np.arange(units) >= 0.6 * units
        self.machine = {step: self.rng.integers(3, size=units) for step in "ab"}
        self.batch = np.arange(units) // 20
        self.columns = []

    def wander(self, memory):
        shocks = self.rng.normal(size=self.units + 5 * memory)
        kernel = np.exp(-np.arange(5 * memory) / memory)
        return np.convolve(shocks, kernel / np.linalg.norm(kernel), "valid")[: self.units]

    def noise(self):
        return self.rng.normal(size=self.units)

    def number(self, node, values):
        self.columns.append(Column.of(*node.split("."), "factor", values))
        return values

    def label(self, node, codes, origin="factor"):
        step, _, factor = node.rpartition(".")
        levels = tuple(f"L{code:02}" for code in range(codes.max() + 1))
        self.columns.append(Column.of(step or None, factor, origin, codes.astype(float), levels=levels))
        return codes

    def defects(self, harm=0.0, rate=0.04):
        return Response("result", "result", "binary", 1.0 * (self.rng.logistic(size=self.units) < np.log(rate) + harm))

    def survey(self, *responses, in_window=None):
        names = {step: tuple(f"{step}-{k + 1}" for k in range(self.machine[step].max() + 1)) for step in "ab"}
        stays = {step: Stays(names[step], self.machine[step], self.time - 50, self.time - 5) for step in "ab"}
        machines = [Column.of(s, "machine", "machine", 1.0 * self.machine[s], levels=names[s]) for s in "ab"]
        in_window = np.ones(self.units, bool) if in_window is None else in_window
        units = tuple(map(str, range(self.units)))
        table = UnitTable(units, self.time, in_window, self.batch, stays, (*machines, *self.columns), responses)
        plant = Plant(path="line.yaml", store="line", name="line", sources=(), steps=(Step(name="a"), Step(name="b")))
        return table, discover(plant, table, [])


@pytest.fixture
def line():
    return Line
