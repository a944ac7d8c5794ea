import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pg8000.native
import pytest

from rca.model.errors import DataError, RcaError
from tests.needs import need

PASSWORD = "p@ss:w/rd%7"


@pytest.fixture(scope="module")
def port():
    """Of a PostgreSQL server of our own, on loopback."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    need(initdb, "PostgreSQL's initdb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "mes", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "-w", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def database(port, monkeypatch):
    monkeypatch.setenv("MES_PASSWORD", PASSWORD)
    with pg8000.native.Connection(
        "mes", host="127.0.0.1", port=port, database="postgres", password=PASSWORD
    ) as session:
        session.run("DROP TABLE IF EXISTS tests")
        session.run("CREATE TABLE tests (serial text, at timestamptz, bore numeric, result text, changed serial)")
        session.run(
            "INSERT INTO tests SELECT '0' || n, '2026-03-01 01:00+01'::timestamptz + n * interval '1 day', 1.234, 'OK' "
            "FROM generate_series(10, 29) AS n"
        )
        yield session


@pytest.fixture
def source(port):
    return {
        "kind": "units",
        "url": f"postgresql://mes@127.0.0.1:{port}/postgres",
        "password_env": "MES_PASSWORD",
        "query": "SELECT *, 'a:b'::text AS line FROM tests WHERE result LIKE '%OK' -- not aborted;",
        "columns": {"unit": "serial", "time": "at"},
    }


def test_only_recent_rows_are_read_again(site, database, source):
    first = site.load(source).units()
    assert first.row(0) == ("010", datetime(2026, 3, 11, tzinfo=UTC), None, 1.234, 1, "a:b", "OK")
    assert site.load().units().equals(first)
    database.run("UPDATE tests SET result = 'NOK' WHERE serial IN ('010', '028')")
    database.run("DELETE FROM tests WHERE serial = '011'")
    database.run("INSERT INTO tests VALUES ('late', '2026-03-27', 1, 'OK'), ('new', '2026-04-02', 1, 'OK')")
    store = site.load()
    assert store.units().filter(result="NOK")["unit"].to_list() == ["028"]
    assert store.units().height == store.loads()[0].rows == 22


def test_a_cursor_brings_corrections_of_any_age(site, database, source):
    site.load(source | {"cursor": "changed"})
    database.run("UPDATE tests SET result = 'NOK', changed = DEFAULT WHERE serial = '010'")
    units = site.load().units()
    assert (units.height, units.filter(result="NOK")["unit"].to_list()) == (20, ["010"])


def test_the_password_is_never_shown_or_stored(site, database, source, monkeypatch):
    store = site.load(source)
    assert PASSWORD.encode() not in store.path.read_bytes() + "".join(site.said).encode()
    monkeypatch.setenv("MES_PASSWORD", "wrong-" + PASSWORD)
    with pytest.raises(RcaError, match="password authentication failed") as error:
        site.load()
    assert PASSWORD not in "".join(traceback.format_exception(error.value))
    monkeypatch.delenv("MES_PASSWORD")
    with pytest.raises(RcaError, match="password_env"):
        site.load()


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT * FROM tset", '"tset" does not exist'),
        ("SELECT *, nextval('tests_changed_seq') FROM tests", "read-only"),
    ],
)
def test_a_query_that_fails_or_writes(site, database, source, query, words):
    with pytest.raises(DataError, match=words):
        site.load(source | {"query": query})


@pytest.mark.parametrize("spell", [str, lambda time: int(time.timestamp() * 1000)], ids=["text", "epoch"])
def test_readings_from_sqlite(site, spell):
    source = {"kind": "readings", "url": "sqlite:///log.db", "query": "SELECT * FROM log"}
    with closing(sqlite3.connect(site.folder / "log.db")) as log:
        log.execute("CREATE TABLE log (time, tag, value)")
        for days in (range(1, 6), range(6, 8), ()):
            rows = [(spell(datetime(2026, 3, day, tzinfo=UTC)), day if day != 3 else "Bad Input") for day in days]
            log.executemany("INSERT INTO log VALUES (?, 'a', ?)", rows)
            log.commit()
            store = site.load(source)
    assert str(store.readings("a")["a"].value.tolist()) == "[1.0, 2.0, nan, 4.0, 5.0, 6.0, 7.0]"
    assert store.loads()[0].rows == 7
