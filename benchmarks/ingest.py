"""Times loading and reading back, at full scale: `uv run python benchmarks/ingest.py [JOB...]`.

Each measurement runs in a process of its own, so that its peak memory is its own.
"""

import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import rca.config
from rca.ingest.load import ingest
from rca.store import Store

START, DAY = 1_772_409_600, 86_400
MACHINES = [f"m{number}" for number in range(15)]
TAGS = pl.Series([f"{machine}.s{signal}" for machine in MACHINES for signal in range(6)])
READINGS = {"kind": "readings", "files": "day-*"}


def configure(folder, *sources):
    steps = [{"name": "line", "machines": MACHINES, "signals": ["*"]}]
    outcomes = [{"name": "result", "bad": ["NOK"]}] * (sources != (READINGS,))
    (folder / "plant.yaml").write_text(json.dumps({"sources": sources, "steps": steps, "outcomes": outcomes}))


def write_readings(folder, days, period, suffix="parquet"):
    for day in days:
        seconds = np.repeat(START + day * DAY + np.arange(0, DAY, period), len(TAGS))
        rows = pl.DataFrame(
            {
                "time": pl.Series(seconds * 1000).cast(pl.Datetime("ms")),
                "tag": TAGS.gather(np.arange(len(seconds)) % len(TAGS)),
                "value": np.random.default_rng(day).normal(100, 1, len(seconds)).round(3),
            }
        )
        getattr(rows, f"write_{suffix}")(folder / f"day-{day}.{suffix}")


def write_days(folder, days):
    """A file of readings for each day, and a route and results that grow."""
    write_readings(folder, days, 10)
    unit = pl.int_range(days[0] * 1728, (days[-1] + 1) * 1728, eager=True)
    units = pl.select(unit=pl.format("U{}", unit), time=START + 50 * unit, result=pl.lit("OK"))
    route = units.join(pl.DataFrame({"step": ["line", *"abcde"]}), how="cross")
    route = route.select(
        "unit", "step", start="time", end=pl.col("time") + 40, lot=pl.format("L{}", pl.col("time") // 9000)
    )
    for name, rows in (("units", units), ("route", route)):
        with (folder / f"{name}.csv").open("ab") as file:
            rows.write_csv(file, include_header=days[0] == 0)


def write_table(folder):
    """A million units, each with values in a twentieth of a thousand columns."""
    rng, size = np.random.default_rng(0), 20_000
    with (folder / "units.csv").open("wb") as file:
        for first in range(0, 1_000_000, size):
            values = np.where(rng.random((size, 1000)) < 0.05, rng.normal(size=(size, 1000)).round(3), np.nan)
            rows = pl.DataFrame(values).fill_nan(None).with_row_index("unit", first).with_columns(result=pl.lit("OK"))
            rows.write_csv(file, include_header=first == 0)


def load(folder):
    ingest(rca.config.load(folder / "plant.yaml"))


def read(folder, days=None):
    store = Store(folder / "plant.duckdb")
    since = days and store.span()[1] - days * DAY
    store.route(since)
    names = store.columns("units")
    for first in range(0, len(names), 50):
        store.units(since, columns=names[first : first + 50])
    for _, tags in store.tags().group_by("machine"):
        store.readings(tags["tag"], since)


def night(folder):
    load(folder)
    read(folder, days=14)


def _timed(work, *arguments):
    began = time.perf_counter(), time.process_time()
    work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{time.perf_counter() - began[0]:8.2f} s {time.process_time() - began[1]:8.2f} s CPU {peak:6.2f} GB"


def measure(name, work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        figures = pool.submit(_timed, work, *arguments).result()
    if name:
        print(f"{name:52}{figures}", flush=True)


def run(job, folder):
    if job == "night":
        configure(folder, READINGS, {"kind": "route", "files": "route.csv"}, {"kind": "units", "files": "units.csv"})
        for first, last in ((0, 14), (15, 70)):
            measure("", write_days, folder, range(first, last))
            measure("", load, folder)
            measure("", write_days, folder, range(last, last + 1))
            measure(f"add a day to {last}, and read 14 back", night, folder)
        return
    if job == "table":
        name = "1 million units x 1,000 sparse columns, CSV"
        configure(folder, {"kind": "units", "files": "units.csv"})
        measure("", write_table, folder)
    else:
        days, period, suffix = {"usual": (8, 10, "parquet"), "csv": (8, 10, "csv"), "huge": (65, 1, "parquet")}[job]
        name = f"{days * DAY // period * len(TAGS) / 1e6:.0f} million readings, {suffix}"
        configure(folder, READINGS)
        measure("", write_readings, folder, range(days), period, suffix)
    measure(f"{name}: load", load, folder)
    measure(f"{name}: read", read, folder)


if __name__ == "__main__":
    for job in sys.argv[1:] or ("usual", "csv", "night", "table", "huge"):
        with tempfile.TemporaryDirectory() as scratch:
            run(job, Path(scratch))
