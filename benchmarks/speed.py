"""Our time beside the peers', in one run: `uv run --group bench python -m benchmarks.speed [PART...]`."""

import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import RCA, timed

SHAPES = {  # steps, machines, signals, days
    "small": (3, 2, 3, 1),
    "usual": (6, 3, 6, 7),
    "long": (6, 3, 6, 70),
    "wide": (20, 3, 16, 7),
}


def apart(work, *arguments):
    """A child's peak memory starts at its parent's, so the parent stays small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_plant(folder, shape):
    from rca.simulate.plants import Shape, simulate

    *sizes, days = SHAPES[shape]
    plant = simulate("shift", 9, shape=Shape(*sizes, takt=50, period=10), days=days)
    return (
        plant.write(folder / shape),
        len(plant.readings),
        plant.truth.causes[0].candidate.node,
        plant.units["unit"][9],
    )


def median(repeats, *command, **options):
    return sorted(timed(*command, **options) for _ in range(repeats))[repeats // 2]


def show(name, seconds, memory=None, ours=None):
    ratio = "" if ours is None else f"{seconds / ours:8.2f} x ours"
    print(f"{name:58}{seconds:9.3f} s{'' if memory is None else f'{memory:6.2f} GB':>10}{ratio}", flush=True)


def whole(folder):
    for shape in ("small", "usual"):
        config, readings, *_ = apart(write_plant, folder, shape)
        ours = median(3, RCA, "analyze", config, fresh=config.parent)
        show(f"rca analyze, {readings / 1e6:.1f} million readings, empty store", *ours)
        for peer in ("reading", "screening", "shap", "granger", "dowhy"):
            command = sys.executable, "-m", "benchmarks.peers", peer, config
            show(f"  {peer}", *median(1 if peer in ("granger", "dowhy") else 3, *command, fresh=config.parent), ours[0])


def commands(folder):
    config, _, node, unit = apart(write_plant, folder, "usual")
    show("rca --help", *median(5, RCA, "--help"))
    exports = [config.parent / name for name in ("route.csv", "readings.parquet", "units.csv")]
    show("rca init", *timed(RCA, "init", *exports, "--out", folder / "draft.yaml"))
    show("rca ingest, empty store", *timed(RCA, "ingest", config))
    for name, *options in (
        ["ingest"],
        ["check"],
        ["analyze"],
        ["analyze", "--pdf"],
        ["run"],
        ["night"],
        ["effect", "--of", node, "--on", "result"],
        ["explain", unit],
        ["graph"],
        ["sql", "SELECT count(*) FROM readings"],
    ):
        show(f"rca {name} {'--pdf' * ('--pdf' in options)}", *timed(RCA, name, config, *options))
    show(
        "rca.analyze in a new Python", *timed(sys.executable, "-c", "import rca, sys; rca.analyze(sys.argv[1])", config)
    )


def shapes(folder):
    for shape in ("usual", "long", "wide"):
        config, readings, *_ = apart(write_plant, folder, shape)
        show(
            f"rca analyze, {shape}: {readings / 1e6:.0f} million readings",
            *timed(RCA, "analyze", config, fresh=config.parent),
        )


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def library():
    import networkx as nx
    import numpy as np
    import polars as pl
    from causallearn.search.FCMBased.ANM.ANM import ANM
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    import rca
    from benchmarks.peers import var_tests

    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)

    def pair(name, ours, peer, theirs):
        show(name, seconds := best_of(3, ours))
        if theirs:
            show(f"  {peer}", best_of(1, theirs), ours=seconds)

    for rows, signals in ((2_000, 5), (100_000, 20)):
        series = pl.DataFrame(rng.normal(size=(rows, signals)))
        name = f"rca.granger, {signals} signals x {rows:,} rows, 5 lags"
        pair(
            name, lambda s=series: rca.granger(s, max_lag=5), "statsmodels", lambda s=series: var_tests(s.to_numpy(), 5)
        )
    for points in (200, 2_000, 20_000, 200_000):
        x = rng.normal(size=(points, 1))
        y = x**3 + rng.normal(size=(points, 1))
        theirs = (lambda x=x, y=y: ANM().cause_or_effect(x, y)) if points <= 2_000 else None
        pair(f"rca.anm, {points:,} points", lambda x=x, y=y: rca.anm(x, y), "causal-learn", theirs)
    for rows in (2_000, 200_000):
        x = rng.normal(size=(rows, 20))
        t = 1.0 * (rng.logistic(size=rows) < np.sin(x[:, 0]) + 0.3 * x[:, 1] * x[:, 2])
        y = t + x[:, 0] ** 2 + x[:, 1] * x[:, 2] + x[:, 3:].sum(axis=1) / 4 + rng.normal(size=rows)
        frame = pl.DataFrame(x).with_columns(t=t, y=y)
        dag = nx.DiGraph([("t", "y"), *((name, to) for name in frame.columns[:20] for to in "ty")])
        learners = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
        peer = DoubleMLIRM(DoubleMLData.from_arrays(x, y, t), *learners)
        name = f"rca.effect, doubly robust, {rows:,} x 20"
        pair(name, lambda f=frame, g=dag: rca.effect(f, "t", "y", g), "DoubleML with LightGBM", peer.fit)


if __name__ == "__main__":
    parts = {"whole": whole, "commands": commands, "library": lambda _: apart(library), "shapes": shapes}
    for part in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            os.environ["PREFECT_HOME"] = scratch
            parts[part](Path(scratch))
