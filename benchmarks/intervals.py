"""How often each estimator's 95% interval holds the true effect, over seeded simulations.

uv run python benchmarks/intervals.py [RUNS] [CASE...]
"""

import sys
from collections.abc import Callable
from operator import attrgetter

import networkx as nx
import numpy as np
import polars as pl
from scipy.special import expit

import rca

UNITS = 1000
CONFOUNDED = [("t", "y"), ("a", "t"), ("a", "y"), ("b", "t"), ("b", "y")]
HIDDEN = [("u", "t"), ("u", "y")]


def linear(rng):
    a, b = rng.normal(size=(2, UNITS))
    t = rng.random(UNITS) < expit(0.6 * a - 0.4 * b)
    return {"a": a, "b": b, "t": t, "y": t * (1 + 0.5 * a) + a + b + rng.normal(size=UNITS)}, CONFOUNDED


def treated_effect():
    a, b = np.random.default_rng(0).normal(size=(2, 2_000_000))
    return 1 + 0.5 * np.average(a, weights=expit(0.6 * a - 0.4 * b))


def curved(rng, continuous=False):
    a, b = rng.normal(size=(2, UNITS))
    cause = np.sin(2 * a) + np.abs(b) - 0.8
    t = cause + rng.normal(size=UNITS) if continuous else rng.random(UNITS) < expit(cause)
    return {"a": a, "b": b, "t": t, "y": t + 2 * cause + a * b + rng.normal(size=UNITS)}, CONFOUNDED


def dose(rng):
    a, b = rng.normal(size=(2, UNITS))
    t = a - b + rng.normal(size=UNITS)
    return {"a": a, "b": b, "t": t, "y": t + a + b + rng.normal(size=UNITS)}, CONFOUNDED


def defects(rng):
    a, b = rng.integers(2, size=(2, 4 * UNITS))
    t = rng.random(4 * UNITS) < 0.2 + 0.4 * a + 0.1 * b
    return {"a": a, "b": b, "t": t, "y": rng.random(4 * UNITS) < 0.02 + 0.02 * t + 0.05 * a}, CONFOUNDED


def batches(rng):
    batch = np.arange(2 * UNITS) // 20
    a, b = rng.normal(size=100)[batch], rng.normal(size=2 * UNITS)
    t = rng.random(100)[batch] < expit(0.6 * a)
    y = t + a + b + rng.normal(size=100)[batch] + rng.normal(size=2 * UNITS)
    return {"a": a, "b": b, "t": t, "y": y, "batch": batch}, CONFOUNDED


def drifting(rng):
    def wander():
        return np.convolve(rng.normal(size=2 * UNITS + 19), np.ones(20) / np.sqrt(20), "valid")

    time = np.arange(2 * UNITS)
    t = np.sin(time / 400) + wander()
    columns = {"time": time, "t": t, "y": t + 2 * np.sin(time / 400) + wander()}
    return columns, [("t", "y"), ("time", "t"), ("time", "y")]


def instrument(rng, covariate=True):
    a, u, z = rng.normal(size=(3, UNITS))
    a, z = (a, z + a) if covariate else (0 * a, z > 0)
    t = z + a + u + rng.normal(size=UNITS)
    edges = [("z", "t"), ("t", "y"), *HIDDEN, *[("a", node) for node in "zty"] * covariate]
    return {"a": a, "z": z, "t": t, "y": t + a + u + rng.normal(size=UNITS)}, edges


def front_door(rng):
    u = rng.normal(size=UNITS)
    t = rng.random(UNITS) < expit(u)
    m = t + rng.normal(size=UNITS)
    return {"t": t, "m": m, "y": m + u + rng.normal(size=UNITS)}, [("t", "m"), ("m", "y"), *HIDDEN]


def napkin(rng):
    u, v = rng.random((2, 2 * UNITS)) < 0.5
    w = rng.random(2 * UNITS) < 0.2 + 0.3 * u + 0.3 * v
    z = rng.random(2 * UNITS) < 0.3 + 0.4 * w
    t = rng.random(2 * UNITS) < 0.2 + 0.3 * z + 0.3 * u
    edges = [("w", "z"), ("z", "t"), ("t", "y"), ("u", "w"), ("u", "t"), ("v", "w"), ("v", "y")]
    return {"w": w, "z": z, "t": t, "y": t + 2 * v + rng.normal(size=2 * UNITS)}, edges


def mediator(rng):
    columns, edges = linear(rng)
    m = columns["t"] + columns["a"] + rng.normal(size=UNITS)
    return columns | {"m": m, "y": columns["y"] + m}, [*edges, ("t", "m"), ("a", "m"), ("m", "y")]


def case(simulate, truth=lambda: 1.0, part=lambda answer: answer, **options):
    return simulate, truth, part, options


METHODS = ("stratification", "regression", "matching", "weighting", "doubly_robust")
CASES: dict[str, tuple[Callable, Callable, Callable, dict]] = {
    **{method: case(linear, method=method) for method in METHODS},
    **{f"{method}/treated": case(linear, treated_effect, method=method, among="treated") for method in METHODS},
    "stratification/defects": case(defects, lambda: 0.02, method="stratification"),
    "doubly_robust/defects": case(defects, lambda: 0.02),
    "doubly_robust/curved": case(curved),
    "doubly_robust/batches": case(batches, batch="batch"),
    "regression/batches": case(batches, batch="batch", method="regression"),
    "doubly_robust/dose": case(lambda rng: curved(rng, continuous=True)),
    "doubly_robust/curve": case(dose, treated=0.5, control=-0.5),
    "doubly_robust/drift": case(drifting, time="time"),
    "regression/dose": case(dose, method="regression"),
    "instrument/wald": case(lambda rng: instrument(rng, covariate=False)),
    "instrument/2sls": case(instrument),
    "front_door": case(front_door),
    "do_calculus": case(napkin),
    **{
        f"mediation/{name}": case(mediator, part=attrgetter(f"mediation.{name}"), through="m", method="regression")
        for name in ("controlled_direct", "natural_direct", "natural_indirect")
    },
}


def measure(name, runs):
    """The coverage, the mean error and the mean width."""
    simulate, truth, part, options = CASES[name]
    rows, true = [], truth()
    for seed in range(runs):
        columns, edges = simulate(np.random.default_rng([1, seed]))
        found = part(rca.effect(pl.DataFrame(columns), "t", "y", nx.DiGraph(edges), **options))
        rows.append((found.low <= true <= found.high, found.estimate - true, found.high - found.low))
    return np.mean(rows, axis=0)


if __name__ == "__main__":
    missed = False
    print(f"{'case':30} coverage    bias   width")
    for name in sys.argv[2:] or CASES:
        coverage, bias, width = measure(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        missed |= not 0.92 <= coverage <= 0.98
        print(f"{name:30} {coverage:8.3f} {bias:+7.3f} {width:7.3f}", flush=True)
    sys.exit(missed)
