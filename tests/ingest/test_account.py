"""Every row that was read is accounted for, and none is lost on a guess."""

import gzip
import random
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest
from typer.testing import CliRunner

import rca.config
from rca.cli import app
from rca.ingest.load import ingest
from rca.model.errors import DataError, RcaError
from rca.nightly import actions
from rca.report.cautions import of_loads
from rca.store import Store
from rca.store.sql import query_to_parquet

START = datetime(2026, 3, 2, tzinfo=UTC)
UNITS = {"kind": "units", "files": "*.csv"}
SHAPES = {
    "serials and times": "unit,time,oven,x,result",
    "serials and dates": "unit,date,oven,x,result",
    "serials": "unit,oven,x,result",
    "times": "time,oven,x,result",
    "dates": "date,oven,x,result",
    "neither": "oven,x,result",
    "route": "unit,step,time,x",
    "readings": "time,tag,value",
}


def text(shape, numbers, changed=()):
    """Row `n` is known by its `x` or `value`, which is n + 0.5."""

    def row(n):
        time = START + timedelta(minutes=7 * n)
        cells = {"unit": f"U{n:04}", "time": f"{time:%F %T}", "date": f"{time:%F}", "oven": "ab"[n % 3 > 0]}
        cells |= {"x": n + 0.5, "value": n + 0.5, "tag": "ab"[n % 2], "step": "dye"}
        cells["result"] = "NOK" if (n % 11 == 0) != (n in changed) else "OK"
        return ",".join(str(cells[name]) for name in SHAPES[shape].split(",")) + "\n"

    return SHAPES[shape].replace("date", "time") + "\n" + "".join(map(row, numbers))


def source(shape):
    return {"kind": shape if shape in ("route", "readings") else "units", "files": "e*.csv"}


def in_use(store, shape):
    if shape == "readings":
        values = [value for log in store.readings("ab").values() for value in log.value]
    else:
        values = (store.route() if shape == "route" else store.units())["x"]
    return sorted(int(value) for value in values)


def account(store):
    totals = Counter()
    for load in store.loads():
        terms = load.model_dump(include={"used", "repeats", "replaced", "refused", "skipped", "aside"})
        assert load.read == sum(terms.values()) and min(terms.values()) >= 0
        totals.update(terms | {"read": load.read})
    return +totals


def said(store):
    return " ".join(of_loads(store.loads()))


@pytest.mark.parametrize(("seed", "shape"), [(1, "serials and dates"), (2, "times"), (13, "neither"), (7, "readings")])
def test_no_row_is_lost_however_exports_come_and_go(site, seed, shape):
    rng, rows, made, removed, read = random.Random(seed), [], 0, set(), 0
    moves = ["rotate", "roll", "grow", "cut", "edit", "copy", "again", "rebuild"]
    for turn, move in enumerate(["grow", *rng.sample(moves, len(moves))]):
        if move in ("rotate", "roll", "grow"):
            new = list(range(made, made := made + rng.randint(60, 90)))
            rows = {"rotate": [], "roll": rows[rng.randint(5, 30) :], "grow": rows}[move] + new
        elif move == "edit" and not any(site.folder.glob("e0*")):
            removed |= set(rng.sample(rows[1:-1], 5))
            rows = [n for n in rows if n not in removed]
        if move == "cut":
            whole = text(shape, rows)
            site.write("export.csv", whole[: rng.randint(len(whole) // 3, len(whole) - 60)])
            store = site.load()
            assert in_use(store, shape) == sorted(set(range(made)) - removed), move
        elif move == "copy":
            site.write(f"e0{turn}.csv", text(shape, rows[rng.randint(0, 10) :]))
        elif move == "rebuild":
            ingest(rca.config.load(site.config), rebuild=True)
            if account(store)["aside"]:
                ingest(rca.config.load(site.config), restore="*")
                removed.clear()
        site.write("export.csv", text(shape, rows))
        store = site.load(source(shape))
        found = account(store)
        assert in_use(store, shape) == sorted(set(range(made)) - removed), move
        assert (found["used"], found["aside"]) == (made - len(removed), len(removed)), move
        assert found["read"] >= made
        read = found["read"]
    assert read > made


def test_the_account_of_overlapping_and_correcting_files(site):
    site.write("e1.csv", text("serials and times", range(100)) + "U9999,soon,a,1,OK\n")
    site.write("e2.csv", text("serials and times", range(80, 150), changed={85, 86}))
    first, second = site.load(UNITS).loads()
    assert (first.read, first.used, first.repeats, first.replaced, first.refused) == (101, 98, 0, 2, 1)
    assert (second.read, second.used, second.repeats, second.replaced, second.refused) == (70, 52, 18, 0, 0)


def test_the_account_of_readings(site):
    site.write("e1.csv", "time,tag,value\n2026-03-01,a,1\n2026-03-02,a,2\n2026-03-02,a,2\n2026-03-02,idle,0\n")
    site.write("e2.csv", "time,tag,value\n2026-03-01,a,5\n2026-03-02,a,2\n2026-03-03,a,3\n")
    store = site.load({"kind": "readings", "files": "*.csv", "ignore_tags": "idle"})
    assert account(store) == {"read": 7, "used": 3, "repeats": 2, "replaced": 1, "skipped": 1}
    assert store.readings("a")["a"].value.tolist() == [5, 2, 3]


@pytest.mark.parametrize("shape", ["serials and times", "neither", "readings"])
def test_first_rows_that_are_removed_by_hand_go_aside_and_can_come_back(site, shape):
    for first in (0, 20):
        site.write("export.csv", text(shape, range(first, 100)))
        store = site.load(source(shape))
    assert in_use(store, shape) == list(range(20, 100))
    assert "20 rows of export.csv, since an edit" in said(store)
    ingest(rca.config.load(site.config), restore="export.csv")
    assert (in_use(site.load(), shape), said(store)) == (list(range(100)), "")
    with pytest.raises(DataError, match="no rows"):
        ingest(rca.config.load(site.config), restore="export.csv")


def test_a_rolling_export_loses_nothing_while_the_line_stands(site):
    for first, last in (0, 100), (20, 100), (40, 120), (60, 120):
        site.write("export.csv", text("times", range(first, last)))
        store = site.load(UNITS)
    assert (in_use(store, "times"), said(store)) == (list(range(120)), "")


def test_a_half_written_result_replaces_nothing_and_leaves_no_ghost(site):
    whole = text("serials and times", range(100))
    cut = whole[: whole.index("NOK", 2000) + 2]
    for content in cut, whole, cut:
        site.write("export.csv", content)
        store = site.load(UNITS)
    assert store.units()["result"].value_counts(sort=True).rows() == [("OK", 90), ("NOK", 10)]
    assert "cut short" in said(store)


@pytest.mark.parametrize("shape", ["neither", "times", "serials"])
def test_a_new_column_or_new_labels_are_an_edit(site, shape):
    site.read("units", before := text(shape, range(100)))
    header, *rows = before.replace("NOK", "NG").splitlines()
    after = f"{header},remark\n" + "".join(f"{row},r\n" for row in rows)
    units = site.read("units", after).units()
    assert (units.height, set(units["result"]), set(units["remark"])) == (100, {"OK", "NG"}, {"r"})


def test_a_file_without_serials_that_a_spreadsheet_saved_is_the_same_file(site):
    site.read("units", text("times", range(100)).replace(":00,", ":07,"))
    assert in_use(site.read("units", text("times", range(100))), "times") == list(range(100))


def test_exports_of_a_few_labels_are_told_apart_by_their_order(site):
    rng = random.Random(1)
    rows = [f"{rng.choice('abc')},{rng.choice(['OK'] * 9 + ['NOK'])}\n" for _ in range(900)]
    for first, last in (0, 300), (300, 600), (450, 900):
        store = site.read("units", "oven,result\n" + "".join(rows[first:last]))
    assert Counter(store.units()["oven"]) == Counter(row[0] for row in rows)


def test_a_correction_needs_no_serial_but_another_machine_is_none(site):
    site.write("e1.csv", text("times", range(100)))
    site.write("e2.csv", text("times", range(0, 100, 11), changed=range(100)))
    assert site.load(UNITS).units()["result"].to_list() == ["OK"] * 100
    site.write("e3.csv", text("times", range(100)).replace(".5,", ".25,").replace(",a,", ",c,").replace(",b,", ",c,"))
    assert site.load().units().height == 200
    assert [load.numbered for load in site.load().loads()] == [True] * 3


def test_a_setting_that_only_helps_reading_keeps_the_history(site):
    for day in range(2):
        site.write(f"e{day}.csv", text("serials", range(day * 50, day * 50 + 50)))
    site.load(UNITS)
    (site.folder / "e0.csv").unlink()
    store = site.load(UNITS | {"encoding": "cp1250", "missing": [10.5]})
    assert (store.units().height, store.units()["x"].null_count(), said(store)) == (100, 1, "")
    store = site.load(UNITS | {"timezone": "Asia/Tokyo"})
    assert "50 rows of e0.csv, since they were loaded under an earlier config" in said(store)
    ingest(rca.config.load(site.config), restore="e0.csv")
    assert in_use(site.load(), "serials") == list(range(100))


def test_readings_cut_to_the_minute_all_count(site):
    rows = [f"2026-03-02 09:0{n // 4},{n % 5}.5,70\n" for n in range(24)]
    site.write("e1.csv", "time,a,set_point\n" + "".join(rows[:14]))
    site.write("e2.csv", "time,a,set_point\n" + "".join(rows[4:]))
    store = site.load({"kind": "readings", "files": "*.csv"})
    log = store.readings("a")["a"]
    assert log.value.tolist() == [n % 5 + 0.5 for n in range(24)]
    assert (log.time - log.time[0]).tolist() == list(range(0, 360, 15))
    with store.connect() as connection:
        assert connection.execute("SELECT count(*) FROM readings").fetchall() == [(account(store)["used"],)] == [(48,)]


def test_serials_that_a_spreadsheet_changed(site):
    site.write("route.csv", "unit,step,time\n007,dye,2026-03-02\n123456789012,dye,2026-03-02\n")
    site.write("units.csv", "unit,result\n7,OK\n1.23456789012E+11,NOK\n")
    store = site.load({"kind": "route", "files": "route.csv"}, {"kind": "units", "files": "units.csv"})
    assert store.units()["unit"].to_list() == ["007", "123456789012"]
    site.write("units.csv", "unit,result\n1.23457E+11,OK\n1.23457E+11,NOK\n")
    with pytest.raises(DataError, match=r"units.csv: a spreadsheet has rounded the serials"):
        site.load()


def test_serials_that_differ_by_their_zeros_in_one_file_stay_apart(site):
    assert site.read("units", "unit,result\n007,OK\n7,NOK\n").units().height == 2


def test_reports_are_no_exports(site):
    site.write("parts.csv", text("serials", range(100)))
    (site.folder / "out").mkdir()
    for name in ("report.html", "findings.json", "containment.csv"):
        site.write(f"out/{name}", "unit,result\nX,NOK\n")
    assert [load.source for load in site.load({"kind": "units", "files": "**/*"}).loads()] == ["parts.csv"]


def test_the_store_is_in_a_format_that_duckdb_1_reads(site):
    with duckdb.connect(site.read("units", text("serials", range(3))).path, read_only=True) as connection:
        [(tags,)] = connection.execute("SELECT tags FROM duckdb_databases() WHERE NOT internal").fetchall()
    assert tags["storage_version"] == "v1.2.0+"


def test_a_store_of_the_first_release_opens_whole_without_its_exports(tmp_path):
    """`released/README.md` says what went into it."""
    released = Path(__file__).with_name("released")
    (tmp_path / "plant.duckdb").write_bytes(gzip.decompress((released / "store.gz").read_bytes()))
    plant = rca.config.load(shutil.copy(released / "plant.yaml", tmp_path))
    [outcome] = rca.analyze(plant.path).result.outcomes
    store, memory = Store(plant.store), actions.remembered(plant)
    assert account(store) == {"read": 2703, "used": 2501, "repeats": 199, "replaced": 2, "refused": 1}
    assert (store.units().height, store.route().height, store.events().height) == (600, 600, 1)
    assert len(store.readings(["M2.temp"])["M2.temp"].time) == 650
    assert (outcome.tested, outcome.findings[0].machine, outcome.findings[0].verdict) == (600, "M2", "cause")
    assert (len(memory.nights), [(one.finding.machine, one.is_open) for one in memory.tracked]) == (2, [("M2", True)])
    assert [(action.kind, action.note) for action in memory.actions] == [("fix", "new seal")]


def test_a_retest_in_the_next_shifts_export_is_no_correction(site):
    site.read("units", text("serials and dates", range(50)))
    store = site.read("units", text("serials and dates", [11, *range(50, 100)], changed={11}))
    assert store.units().filter(unit="U0011")["result"].to_list() == ["NOK", "OK"]


def test_check_shows_the_account_the_columns_and_the_guesses(site):
    site.write("e1.csv", text("serials and times", range(100)))
    site.write("e2.csv", text("serials and times", range(90, 150)).replace("120.5", "-999"))
    site.configure(UNITS, steps=[{"name": "bake", "machine": "oven", "factors": ["x"]}])
    check, analysis = (
        " ".join(CliRunner().invoke(app, [command, str(site.config)]).output.split())
        for command in ("check", "analyze")
    )
    assert "Rows read Used Repeats Replaced Refused" in check and "e2.csv 60 50 10 0 0" in check
    assert "-999 to 149.5 ▁ ▁██" in check and "2 labels OK 91%, NOK 9%" in check
    assert "x holds -999 (once)" in check and "Nothing looks wrong" not in check
    assert "Caution: x holds -999" in analysis
    [page] = site.folder.glob("reports/*/report.html")
    assert "160 rows in 2 loads: 150 used, 10 repeats" in page.read_text(encoding="utf-8")


def test_a_query_may_pivot_and_subtract_times(site, tmp_path):
    store = site.read("readings", text("readings", range(4)))
    query = "SELECT count(*) AS n, max(time) - min(time) AS span FROM (PIVOT readings ON tag USING avg(value));"
    query_to_parquet(store, query, tmp_path / "a.parquet", "UTC", as_text=False)
    assert pl.read_parquet(tmp_path / "a.parquet").rows() == [(4, "00:21:00")]
    with pytest.raises(RcaError, match="only reads"):
        query_to_parquet(store, f"CREATE TEMP TABLE a (b INT); {query}", tmp_path / "a.parquet", "UTC", as_text=False)


@pytest.mark.parametrize("spelling", ["dye", "DYE"])
def test_a_stay_repeats_under_any_spelling_of_its_step_but_not_at_another_step(site, spelling):
    stay = "U1,{},2026-03-02 10:00,2026-03-02 10:05\n"
    site.write("route-1.csv", "unit,step,start,end\n" + stay.format("dye"))
    site.write("route-2.csv", "unit,step,start,end\n" + stay.format(spelling) + stay.format("print"))
    loads = site.load({"kind": "route", "files": "route-*.csv"}).loads()
    assert [(load.used, load.repeats) for load in loads if load.kind == "route"] == [(1, 0), (1, 1)]
