"""What Prefect adds to a run, and what a worker's task costs: `python -m benchmarks.overhead {flow,worker}`."""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rca.config
from rca import pipeline
from rca.model.request import Request
from rca.simulate.plants import Shape, simulate
from rca.store.sql_snapshot import shared_snapshots

STUDY = """
import pickle, sys, time
from pathlib import Path
from rca import pipeline
job, machine = pickle.load(sys.stdin.buffer)
began = time.process_time()
size = len(pickle.dumps(pipeline.study(job, machine)))
print(time.process_time() - began, size, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def flow(folder: Path, repeats: int = 5) -> None:
    """Each from an empty store, with the server already running."""
    os.environ["PREFECT_HOME"] = str(folder)
    os.environ.pop("PREFECT_API_URL", None)
    from flows.server import lasting_server

    config = simulate("shift", 0, shape=Shape(steps=4, machines=3, signals=5, takt=30, period=10)).write(folder / "p")
    seconds: dict[str, list[tuple[float, float]]] = {"analyze": [], "run": []}
    with lasting_server(0, lambda _: None) as url:
        for _ in range(repeats):
            for name, times in seconds.items():
                config.with_suffix(".duckdb").unlink(missing_ok=True)
                wall, cpu = time.perf_counter(), children_cpu()
                command = [sys.executable, "-c", "from rca.cli import main; main()", name, config]
                subprocess.run(command, env=os.environ | {"PREFECT_API_URL": url}, check=True, capture_output=True)
                times.append((time.perf_counter() - wall, children_cpu() - cpu))
    for place, clock in enumerate(("Wall", "CPU")):
        plain, flowed = (median(pair[place] for pair in times) for times in seconds.values())
        print(f"{clock} time: analyze {plain:.1f} s, run {flowed:.1f} s, {flowed - plain:.1f} s more")


def worker(folder: Path) -> None:
    """Machines with 20 tags at 1 Hz, for 3 days. Figures are for each million readings."""
    simulation = simulate("healthy", 0, shape=Shape(steps=2, machines=1, signals=20, takt=30, period=1), days=3)
    plant, millions = rca.config.load(simulation.write(folder)), len(simulation.readings) / 1e6
    began = time.process_time()
    pipeline.ingest(plant, lambda _: None)
    size = plant.store.stat().st_size
    print(f"Ingest: {(time.process_time() - began) / millions:.2f} CPU s, {size / 1e6 / millions:.1f} MB")
    job = pipeline.prepare(plant, Request())
    tags = [*job.machines[0].tags.values(), *job.frame.ambient.values()]
    millions = sum(len(series.time) for series in job.store.readings(tags).values()) / 1e6
    began = time.process_time()
    with shared_snapshots(job.store, folder, [tags], None, None) as [snapshot]:
        size = sum(file.stat().st_size for file in snapshot.folder.iterdir())
        print(f"Snapshot: {(time.process_time() - began) / millions:.2f} CPU s, {size / 1e6 / millions:.1f} MB")
        task = pickle.dumps((replace(job, store=snapshot), job.machines[0]))
        seconds, result, peak = map(float, subprocess.check_output([sys.executable, "-c", STUDY], input=task).split())
    print(f"Study: {seconds / millions:.2f} CPU s. One of {millions:.1f} million readings peaks at {peak / 1e3:.0f} MB")
    print(f"and returns {result / 1e6:.1f} MB, for {len(job.frame.table):,} units.")


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["flow", "worker"])
    what = parser.parse_args().what
    with TemporaryDirectory() as name:
        (flow if what == "flow" else worker)(Path(name))
