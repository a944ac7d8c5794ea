import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pytest

from rca.model.errors import StoreError
from rca.store import Store, schema
from rca.store.connection import among, fetch, insert

READINGS = {"kind": "readings", "files": "*.parquet"}
INGEST = """
import os, resource, signal, sys
import rca.config
from rca.ingest.load import ingest
from rca.store import Store
plant = rca.config.load(sys.argv[1])
"""


def write_days(site, days):
    for day in days:
        time = 1_772_409_600 + 86_400 * day + np.arange(50_000)
        pl.DataFrame({"time": time, "a": np.random.default_rng(day).random(len(time))}).write_parquet(
            site.folder / f"{day}.parquet"
        )


def start(site, script):
    command = [sys.executable, "-c", INGEST + script, site.config]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def count(store):
    return len(store.readings("a")["a"].time)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("ingest(plant, lambda said: '3 of 3' in said and os.kill(os.getpid(), signal.SIGKILL))", ""),
        (
            "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
            "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))\n"
            "ingest(plant)",
            "StoreError",
        ),
    ],
    ids=["killed", "no room"],
)
def test_a_load_is_whole_or_absent(site, script, words):
    write_days(site, [0])
    store = site.load(READINGS)
    write_days(site, [1, 2, 3])
    process = start(site, script)
    assert words in process.communicate()[1]
    assert process.returncode != 0
    assert count(store) == 50_000
    assert count(site.load()) == 200_000


@pytest.mark.parametrize("failing", [1, 3])
def test_an_insert_that_fails_on_its_thread_undoes_the_load(site, monkeypatch, failing):
    write_days(site, [0])
    store, batches = site.load(READINGS), []
    write_days(site, [1, 2, 3])

    def unsure(connection, table, frame):
        batches.append(table)
        if table == "raw_readings" and batches.count(table) == failing:
            raise duckdb.IOException("no room")
        insert(connection, table, frame)

    with monkeypatch.context() as patched, pytest.raises(StoreError, match="no room"):
        patched.setattr("rca.store.writer.insert", unsure)
        site.load()
    assert count(store) == 50_000
    assert count(site.load()) == 200_000


def test_processes_take_turns(site):
    write_days(site, range(3))
    site.configure(READINGS)
    script = "ingest(plant)\nprint({len(Store(plant.store).readings('a')['a'].time) for _ in range(5)})"
    processes = [start(site, script) for _ in range(4)]
    assert [process.communicate() for process in processes] == [("{150000}\n", "")] * 4
    assert sum(load.rows for load in site.load().loads()) == 150_000


def test_threads_take_turns(site):
    write_days(site, [0])
    store = pickle.loads(pickle.dumps(site.load(READINGS)))

    def work(number):
        if number % 4 == 0:
            with store.connect(write=True) as connection:
                connection.execute("UPDATE loads SET refused = refused + 1")
        return count(store)

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(work, range(24))) == {50_000}
    assert store.loads()[0].refused == 6


def test_an_older_store_is_migrated_and_a_newer_one_refused(site, monkeypatch):
    write_days(site, [0])
    store, known = site.load(READINGS), schema.migrations()
    following = known[-1][0] + 1
    monkeypatch.setattr(
        schema, "migrations", lambda: (*known, (following, "CREATE TABLE added (a INTEGER); SELECT oops"))
    )
    with pytest.raises(duckdb.Error):
        store.loads()
    monkeypatch.setattr(schema, "migrations", lambda: (*known, (following, "CREATE TABLE added (a INTEGER)")))
    assert count(store) == 50_000
    with store.connect() as connection:
        assert connection.execute("SELECT count(*) FROM added").fetchall() == [(0,)]
    monkeypatch.undo()
    with pytest.raises(StoreError, match="newer release"):
        site.load()


def test_other_files_are_left_alone(tmp_path):
    with duckdb.connect(tmp_path / "theirs.duckdb") as connection:
        connection.execute("CREATE TABLE orders (id INTEGER)")
    (tmp_path / "notes.duckdb").write_text("notes")
    for name in ("theirs.duckdb", "notes.duckdb"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError), Store(tmp_path / name).connect(write=True):
            pass
        assert (tmp_path / name).read_bytes() == before


def test_a_transaction_does_not_hold_the_rows_it_has_stored(tmp_path):
    values = np.arange(1000, dtype=np.int64)
    held = weakref.ref(values)
    with Store(tmp_path / "a.duckdb").connect(write=True) as connection:
        connection.begin()
        insert(connection, "cells", pl.DataFrame({"record": values}))
        del values
        assert held() is None


def test_a_missing_store_reads_as_empty(tmp_path):
    store = Store(tmp_path / "none.duckdb")
    assert (store.span(), store.loads(), store.units().columns) == (None, (), ["unit", "time", "batch"])
    assert store.route().columns == ["unit", "step", "machine", "start", "end"]
    assert not store.path.exists()


@pytest.mark.parametrize("wanted", [[1, 3, 4, 7, 9, 12, 15], [1, 3, 5, 7], [2, 3, 16], [5]])
def test_rows_that_are_chosen_by_many_numbers_keep_their_order(wanted):
    """The order of readings with one time is all that tells which came first."""
    with duckdb.connect(config={"threads": 4}) as connection:
        connection.execute("CREATE TABLE log AS SELECT range AS row, (range % 17)::UINTEGER AS tag FROM range(600000)")
        rows = fetch(connection, f"FROM log WHERE {among('tag', wanted)}")
    assert rows["row"].to_list() == [row for row in range(600_000) if row % 17 in wanted]


@pytest.mark.parametrize("order", [["time", "tag"], ["tag", "time"], ["half", "tag", "time"]])
def test_readings_are_stored_alike_in_any_order_of_the_file(site, order):
    place = pl.int_range(3 * 4000)
    tag = pl.lit(pl.Series(["dye-2.b", "dye-1.a", "dye-2.a"])).gather(place % 3)
    rows = pl.select(time=1772409600 + place // 3, tag=tag, value=place + 0.5, half=place // 6000)
    store = site.read("readings", rows.sort(order, descending=[name == "tag" for name in order])[:, :3].write_csv())
    for (name,), own in rows.group_by("tag"):
        log = store.readings([name])[name]
        assert log.time.tolist() == own["time"].to_list() and log.value.tolist() == own["value"].to_list()
