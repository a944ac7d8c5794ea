"""A night that is killed, or runs out of disk, must cost nothing: `python -m benchmarks.crashes {kill,disk FOLDER}`.

`disk` fills FOLDER's whole file system, so it takes only a small one that is mounted for the purpose. On Linux:

    unshare -rm sh -c 'mount -t tmpfs -o size=64m none FOLDER && python -m benchmarks.crashes disk FOLDER'
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import rca.config
from benchmarks.nights import watched
from rca.model.errors import RcaError
from rca.nightly import actions, night
from rca.simulate.plants import SMALL, simulate
from rca.store import Store

NOW = datetime.fromisoformat("2026-03-11T02:30Z")
LARGEST_DISK = 256 * 2**20


def prepare(folder: Path) -> None:
    """A store with one night behind it, and five days of exports with a fault still to load."""
    simulation = watched(simulate("shift", 0, shape=SMALL, strength=2, days=9, start=5))
    for day in range(9):
        config = simulation.write(folder, day)
        if day == 3:
            night.run(rca.config.load(config), NOW - timedelta(days=5), lambda *_: True)


def run_night(folder: Path) -> None:
    night.run(rca.config.load(folder / "plant.yaml"), NOW, lambda *_: True)


def start_night(folder: Path) -> subprocess.Popen[bytes]:
    """Returns once the process has done its imports."""
    process = subprocess.Popen([sys.executable, "-m", "benchmarks.crashes", "night", folder], stdout=subprocess.PIPE)
    assert process.stdout
    process.stdout.readline()
    return process


def outcome(folder: Path) -> object:
    """The store's rows, the findings and the notifications. Fails if any report is incomplete."""
    plant = rca.config.load(folder / "plant.yaml")
    store, memory = Store(plant.store), actions.remembered(plant)
    for report in (folder / "reports").glob("plant-*"):
        assert (report / "report.html").read_text(encoding="utf-8").rstrip().endswith("</html>"), report
        assert json.loads((report / "findings.json").read_bytes()) and (report / "report.xlsx").stat().st_size
    latest = json.loads((folder / "reports" / memory.nights[-1].report / "findings.json").read_bytes())
    with store.connect() as connection:
        readings = connection.execute("SELECT count(*), bit_xor(hash(time, value)) FROM raw_readings").fetchall()
        told = connection.execute("SELECT subject, sent IS NOT NULL FROM notifications").fetchall()
    assert memory.tracked and told
    return readings, store.route().rows(), store.units().rows(), latest["outcomes"], memory.tracked, told


def stage_reached(folder: Path) -> str:
    if len(list((folder / "reports").glob("plant-*"))) > 1 or any((folder / "reports").glob(".rca-partial*")):
        return "reporting"
    with Store(folder / "plant.duckdb").connect() as connection:
        [(loads,)] = connection.execute("SELECT count(*) FROM loads").fetchall()
    return "analysis" if loads == 27 else "ingest"


def fresh_copy(scratch: Path, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return Path(shutil.copytree(scratch / "start", folder))


def kills(scratch: Path, count: int, seed: int = 0) -> Counter[str]:
    """Counts the kills by the stage that they hit. Fails unless each next run equals an undisturbed one."""
    prepare(scratch / "start")
    folder = fresh_copy(scratch, scratch / "work")
    with start_night(folder) as process:
        began = time.perf_counter()
        assert process.stdout and process.stdout.readline()
        lasts = time.perf_counter() - began
    expected, hits, chance = outcome(folder), Counter[str](), random.Random(seed)
    while hits.total() < count:
        with start_night(fresh_copy(scratch, folder)) as process:
            time.sleep(chance.uniform(0, lasts))
            process.kill()
            assert process.stdout
            if process.stdout.read():
                continue  # it had finished
        # Looked at in a copy, because opening the store would do the next run's recovery for it.
        hits[stage_reached(Path(shutil.copytree(folder, scratch / f"killed-{hits.total()}")))] += 1
        run_night(folder)
        assert outcome(folder) == expected
    return hits


def full_disk(scratch: Path, disk: Path) -> Counter[str]:
    """Leaves ever more room, until a night fits. Counts the runs by their message."""
    if not disk.is_mount() or shutil.disk_usage(disk).total > LARGEST_DISK or any(disk.iterdir()):
        sys.exit(f"{disk} is not an empty file system of at most {LARGEST_DISK >> 20} MB.")
    prepare(scratch / "start")
    run_night(fresh_copy(scratch, disk / "work"))
    expected, messages, room = outcome(disk / "work"), Counter[str](), 0
    while not messages["it fitted"]:
        folder = fresh_copy(scratch, disk / "work")
        (disk / "ballast").write_bytes(bytes(max(shutil.disk_usage(disk).free - room, 0)))
        with start_night(folder) as process:
            assert process.stdout
            said = process.stdout.read().decode().strip()
        assert process.returncode in (0, 2), "a full disk must give a message, not a traceback"
        messages[said] += 1
        (disk / "ballast").unlink()
        run_night(folder)
        assert outcome(folder) == expected
        room = int(room * 1.25) + 32768
    return messages


def child(folder: Path) -> None:
    print("ready", flush=True)
    try:
        run_night(folder)
    except RcaError as error:
        print("the report did not fit" if "report" in str(error) else "the store did not fit")
        sys.exit(2)
    os.write(1, b"it fitted\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["kill", "disk", "night"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=30)
    options = parser.parse_args()
    if options.what == "night":
        child(options.folder)
    else:
        with TemporaryDirectory() as name:
            runs = kills(Path(name), options.count) if options.what == "kill" else full_disk(Path(name), options.folder)
        print(f"After each of {runs.total()} runs the next equalled an undisturbed one: {dict(runs)}")
