"""Links between per-unit values, on random graphs of three steps with six values each.

uv run python -m benchmarks.discovery [--seeds 10] [--first-seed 0]
"""

import argparse
from itertools import combinations

import numpy as np
from scipy.special import expit

from rca.discover.plant import discover
from rca.model.plant import Plant, Step
from rca.model.table import Column, Response, Stays, UnitTable
from rca.stats.basis import standardised

STEPS, VALUES = ("a", "b", "c"), 6
KINDS = ("straight, normal noise", "straight, other noise", "curved", "post-nonlinear", "growing noise")
CURVES = (np.tanh, np.square, lambda x: np.logaddexp(0, 2 * x), lambda x: np.sin(1.5 * x), lambda x: x + x**3 / 3)
SENSORS = (np.exp, expit, np.sinh, lambda x: np.logaddexp(0, 2 * x))


def noise(kind, units, rng):
    if kind != "straight, other noise":
        return rng.normal(size=units)
    return standardised((rng.uniform, rng.exponential, rng.laplace)[rng.integers(3)](size=units))


def random_line(kind, units, rng):
    """Each node's values, and the true links. Names are dealt at random, so that their order tells nothing."""
    nodes = [f"{step}.x{k}" for step in STEPS for k in rng.permutation(VALUES)]
    links = {(a, b) for a, b in combinations(nodes, 2) if rng.random() < (0.35 if a[0] == b[0] else 0.06)}
    values = {}
    for node in nodes:
        causes = [standardised(values[cause]).clip(-4, 4) for cause in nodes if (cause, node) in links]
        own = noise(kind, units, rng)
        if kind == "growing noise" and causes:
            own = standardised(own * np.exp(0.35 * causes[0]))
        if kind in ("curved", "post-nonlinear"):
            causes = [standardised(CURVES[rng.integers(len(CURVES))](x)) for x in causes]
        value = standardised(own + sum(rng.choice([-1, 1]) * rng.uniform(0.2, 1.2) * x for x in causes))
        values[node] = SENSORS[rng.integers(len(SENSORS))](value) if kind == "post-nonlinear" else value
    return values, links


def graph_of(values):
    units = len(next(iter(values.values())))
    plant = Plant(path="line.yaml", store="line", name="line", sources=(), steps=tuple(Step(name=s) for s in STEPS))
    stays = {step: Stays((step,), np.zeros(units, int), *np.full((2, units), np.nan)) for step in STEPS}
    columns = tuple(Column.of(*node.split("."), "factor", value) for node, value in values.items())
    outcome = Response("result", "result", "measure", np.random.default_rng(0).normal(size=units))
    table = UnitTable(tuple(map(str, range(units))), None, np.ones(units, bool), None, stays, columns, (outcome,))
    return discover(plant, table, [])


def counts(kind, units, seed):
    """Links that are true, right, reversed and false; and the directions that the data confirmed, rightly or not."""
    values, links = random_line(kind, units, np.random.default_rng([seed, units, KINDS.index(kind)]))
    graph = graph_of(values)
    said = {(edge.cause, edge.effect) for edge in graph.edges}
    right, turned = len(said & links), sum(link[::-1] in links for link in said)
    sure = [(edge.cause, edge.effect) for edge in graph.edges if edge.confirmed and edge.method == "anm"]
    return len(links), right, turned, len(said) - right - turned, len(sure), sum(link[::-1] in links for link in sure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    print("| Links | Units | True | Right | Reversed | False | Confirmed | Wrongly | F1 |\n" + "|---" * 9 + "|")
    for kind in KINDS:
        for units in (300, 3000):
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            true, right, turned, false, *_ = totals = np.sum([counts(kind, units, seed) for seed in seeds], axis=0)
            f1 = 2 * right / (true + right + turned + false)
            print(f"| {kind}", units, *totals, f"{f1:.2f} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
