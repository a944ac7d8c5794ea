"""Our time beside the peers', in one run: `uv run --group bench python -m benchmarks.speed [PART...]`."""

import os
import shutil
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.timing import RCA, apart, empty_store, show, timed

REPEATS = int(os.environ.get("REPEATS", 3))
FILES = 5000
# The floor: the same files into a DuckDB file, and each tag's mean.
BARE = """
import duckdb, pathlib, sys
folder = pathlib.Path(sys.argv[1]).parent
with duckdb.connect(folder / "floor.duckdb") as store:
    for name in ("route*.csv", "units*.csv", "readings*.parquet"):
        store.execute(f"CREATE TABLE {name.partition('*')[0]} AS FROM '{folder / name}'")
    store.execute("SELECT tag, avg(value) FROM readings GROUP BY tag").fetchall()
"""
NIGHT = """
import datetime, sys, rca.config, rca.nightly.night as night
night.run(rca.config.load(sys.argv[1]), datetime.datetime.fromisoformat(sys.argv[2]), lambda *_: True)
"""


def _write(name, *arguments, **options):
    return getattr(import_module("benchmarks.inputs"), name)(*arguments, **options)


def write(name, *arguments, **options):
    return apart(partial(_write, name, *arguments, **options))


def cold(config, *command, repeats=REPEATS):
    return timed(*command, config, before=partial(empty_store, config.parent), repeats=repeats)


def peer(name, config, repeats=REPEATS):
    return cold(config, sys.executable, "-m", "benchmarks.peers", name, repeats=repeats)


def beside(name, cost, other, of, goal=None):
    ratio = cost.seconds / other.seconds
    met = "" if goal is None else f" (goal {goal:.3g}: {'met' if ratio <= goal else 'MISSED'})"
    return show(name, cost, f"{ratio:.2f} x {of}{met}")


def whole(folder):
    config, readings, node, unit = write("line", folder)
    bare = show(
        f"usual plant, {readings / 1e6:.1f} million readings: bare load", cold(config, sys.executable, "-c", BARE)
    )
    shap = show("  LightGBM with SHAP", peer("shap", config))
    ours = beside("  rca analyze", cold(config, RCA, "analyze"), bare, "the bare load", 4)
    beside("  rca analyze", ours, shap, "SHAP", 1)
    for name, *options in (["explain", unit], ["effect", "--of", node], ["compare", "--a", "2026-03-02..2026-03-05"]):
        beside(f"  rca {name}, after it", timed(RCA, name, config, *options, repeats=REPEATS), bare, "the bare load", 2)


def shop(folder):
    config, readings = write("shop", folder)
    bare = show(f"presses, {readings / 1e6:.1f} million readings: bare load", cold(config, sys.executable, "-c", BARE))
    shap = show("  curve features with SHAP", peer("curves", config, repeats=1))
    ours = beside("  rca analyze", cold(config, RCA, "analyze"), bare, "the bare load", 6)
    beside("  rca analyze", ours, shap, "the features with SHAP", 0.5)


def nights(folder):
    """Without Prefect, whose server's start would be most of it. Both nights read 7 days and a baseline of 7."""
    analysis = None
    for name, days, start in (("open for days", 14, 9), ("open for two months", 70, 8)):
        config, now = write("nights", folder / str(days), days, start)
        store = config.with_suffix(".duckdb")
        kept = shutil.copyfile(store, folder / "kept")
        night = timed(
            sys.executable, "-c", NIGHT, config, now, before=partial(shutil.copyfile, kept, store), repeats=REPEATS
        )
        analysis = analysis or show("14 days of daily files: rca analyze", cold(config, RCA, "analyze"))
        beside(f"  a night with one new day, and a finding {name}", night, analysis, "that", 1 / 3)


def growth(folder):
    pairs = {
        "300 steps against 100": (3, "fab", [{"steps": n, "machines": 3, "units": 1000} for n in (100, 300)]),
        "1,000 machines against 100": (
            10,
            "fab",
            [{"steps": 10, "machines": n, "units": 5000, "signals": 2} for n in (10, 100)],
        ),
        "70 days against 7": (10, "line", [{"days": n} for n in (7, 70)]),
    }
    for name, (factor, writer, sizes) in pairs.items():
        configs = [write(writer, folder / f"{name} {place}", **size)[0] for place, size in enumerate(sizes)]
        for command in ("check", "analyze"):
            small, large = (cold(config, RCA, command, repeats=1) for config in configs)
            show(f"{name}: rca {command}, the smaller", small)
            memory = large.gigabytes / small.gigabytes
            beside("  the larger", large, small, f"the time, and {memory:.2f} x the memory", factor)


def files(folder):
    for kind in ("units", "readings"):
        configs = (write("files", folder / f"{kind}-{count}", count, kind)[0] for count in (1, FILES))
        one, many = (cold(config, RCA, "analyze", repeats=1) for config in configs)
        each = 1000 * (many.seconds - one.seconds) / FILES
        show(f"100,000 rows of {kind} in one file: rca analyze", one)
        show(f"  in {FILES:,} files", many, f"{each:.1f} ms more for each (goal 5: {'met' if each <= 5 else 'MISSED'})")


def peers(folder):
    config, *_ = write("line", folder)
    ours = show("usual plant: rca analyze", cold(config, RCA, "analyze"))
    for name in ("screening", "granger", "dowhy"):
        beside(f"  {name}", peer(name, config, repeats=1), ours, "ours")


def commands(folder):
    config, _, node, _ = write("line", folder)
    show("rca --help", timed(RCA, "--help", repeats=5))
    exports = [config.parent / name for name in ("route.csv", "readings.parquet", "units.csv")]
    show("rca init", timed(RCA, "init", *exports, "--out", folder / "draft.yaml"))
    show("rca ingest, empty store", timed(RCA, "ingest", config))
    for name, *options in (
        ["ingest"],
        ["check"],
        ["analyze"],
        ["analyze", "--pdf"],
        ["graph"],
        ["what-if", "--set", f"{node.partition('.')[0]}.machine={node.partition('.')[0]}-1"],
        ["export", "--out", folder / "table.parquet"],
        ["sql", "SELECT count(*) FROM readings"],
        ["run"],
        ["night"],
        ["history"],
        ["trial plan", "--out", folder / "sheet.csv"],
        ["dismiss", "1", "--reason", "Planned trial"],
    ):
        show(f"rca {name} {'--pdf' * ('--pdf' in options)}", timed(RCA, *name.split(), config, *options))
    show("rca fix", timed(RCA, "fix", config, "1", "--date", "2026-03-08"))
    show("rca demo", timed(RCA, "demo", "--out", folder / "demo"))
    described, (step, _, factor) = yaml.safe_load(config.read_text()), node.partition(".")
    next(one for one in described["steps"] if one["name"] == step)["settings"] = [factor]
    config.write_text(yaml.safe_dump(described))
    timed(RCA, "analyze", config)
    show("rca optimize", timed(RCA, "optimize", config))
    show(
        "rca.analyze in a new Python", timed(sys.executable, "-c", "import rca, sys; rca.analyze(sys.argv[1])", config)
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
        beside = f"   {peer}: {best_of(1, theirs):.3f} s" if theirs else ""
        print(f"{name:56}{best_of(3, ours):8.3f} s{beside}", flush=True)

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
    goals = {"whole": whole, "shop": shop, "nights": nights, "growth": growth, "files": files}
    parts = goals | {"peers": peers, "commands": commands, "library": lambda _: apart(library)}
    timed(sys.executable, "-c", "import rca.cli, rca.pipeline, rca.nightly.night")  # leaves the bytecode
    for part in sys.argv[1:] or goals:
        with TemporaryDirectory() as scratch:
            os.environ["PREFECT_HOME"] = scratch
            parts[part](Path(scratch))
