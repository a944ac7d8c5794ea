"""Plants watched for many nights: `python -m benchmarks.nights {faults,healthy,growth}`."""

import argparse
import shutil
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rca.config
from rca import pipeline
from rca.model.history import History
from rca.model.memory import Notice
from rca.nightly import actions, night
from rca.simulate.plants import SMALL, Shape, simulate
from rca.simulate.simulation import Simulation

NIGHTS, FAULT_NIGHT, FIX_NIGHT = 14, 6, 10
KINDS = ("shift", "machine_onset")


def watched(simulation: Simulation) -> Simulation:
    simulation.config.update(window="7d", baseline="7d", notify=["custom-webhook/receiver"])
    return simulation


def one_night(simulation: Simulation, folder: Path, day: int) -> tuple[History, list[Notice]]:
    """Adds the exports of a day, counted from 0, and runs the night after it."""
    plant, sent = rca.config.load(simulation.write(folder, day)), []
    now = simulation.start + timedelta(days=day + 1, hours=2.5)
    result, _ = night.run(plant, now, lambda _, notice: sent.append(notice) is None)
    assert result.history
    return result.history, sent


def fortnight(kind: str, seed: int, folder: Path, works: bool = True) -> Iterator[tuple[History, list[Notice]]]:
    """The fault starts on the day before night 6. A fix is made and recorded on the day before night 10."""
    start, fixed = FAULT_NIGHT - 0.9, FIX_NIGHT - 0.7
    simulation = simulate(kind, seed, shape=SMALL, strength=2, days=NIGHTS, start=start, fixed=fixed if works else None)
    for day in range(NIGHTS):
        if day + 1 == FIX_NIGHT:
            plant = rca.config.load(folder / "plant.yaml")
            for tracked in actions.remembered(plant).tracked:
                if tracked.is_open:
                    actions.record(plant, tracked.id, "fix", simulation.start + timedelta(days=fixed))
        yield one_night(watched(simulation), folder, day)


def faults(plants: int) -> None:
    for works in (True, False):
        for seed in range(plants):
            with TemporaryDirectory() as folder:
                nights = list(fortnight(KINDS[seed % 2], seed, Path(folder), works))
            states = " ".join("".join(f"{s.state[0]}{s.id}" for s in history.standings) or "-" for history, _ in nights)
            told = [number for number, (_, sent) in enumerate(nights, 1) for _ in sent]
            verdicts = [check.verdict for check in nights[-1][0].fixes]
            print(f"fix works: {works}, seed {seed}: {states}; notified on {told}; {verdicts}", flush=True)


def healthy(plants: int) -> None:
    notified = named = 0
    for seed in range(plants):
        simulation = watched(simulate("healthy", seed, shape=SMALL, days=NIGHTS))
        with TemporaryDirectory() as folder:
            nights = [one_night(simulation, Path(folder), day) for day in range(NIGHTS)]
        notified += any(sent for _, sent in nights)
        named += any(history.standings for history, _ in nights)
    print(
        f"Of {plants} healthy plants over {NIGHTS} nights, {notified} notified and {named} named a cause in a report."
    )


def growth(repeats: int) -> None:
    """The same last 14 days, with and without 56 before them."""
    simulation = watched(
        simulate("healthy", 0, shape=Shape(steps=3, machines=2, signals=4, takt=60, period=20), days=70)
    )
    seconds: dict[int, list[tuple[float, float]]] = {14: [], 70: []}
    with TemporaryDirectory() as name:
        for days in seconds:
            folder = Path(name) / str(days)
            for day in range(70 - days, 68):
                pipeline.ingest(rca.config.load(simulation.write(folder, day)), lambda _: None)
            one_night(simulation, folder, 68)
            shutil.copyfile(folder / "plant.duckdb", folder / "before")
        for _ in range(repeats):
            for days, times in seconds.items():
                folder = Path(name) / str(days)
                shutil.copyfile(folder / "before", folder / "plant.duckdb")
                config = simulation.write(folder, 69)
                wall, cpu = time.perf_counter(), time.process_time()
                night.run(rca.config.load(config), simulation.start + timedelta(days=70), lambda *_: True)
                times.append((time.perf_counter() - wall, time.process_time() - cpu))
    for place, clock in enumerate(("Wall", "CPU")):
        short, long = (median(pair[place] for pair in times) for times in seconds.values())
        print(f"{clock} time: {short:.2f} s with 14 days, {long:.2f} s with 70 days, ratio {long / short:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faults", "healthy", "growth"])
    parser.add_argument("--count", type=int, help="of plants, or of repeats")
    options = parser.parse_args()
    run, usual = {"faults": (faults, 10), "healthy": (healthy, 20), "growth": (growth, 5)}[options.what]
    run(options.count or usual)
