"""Whole nights on simulated plants, without Prefect."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import rca.config
from benchmarks import crashes, nights
from rca.ingest.load import ingest
from rca.nightly import actions, night
from rca.simulate.plants import SMALL, simulate

SOON_AFTER = datetime(2026, 3, 8, 3, tzinfo=UTC)


def test_fourteen_nights_with_a_fault_and_a_fix(tmp_path):
    seen = list(nights.fortnight("shift", 0, tmp_path))
    states = [[(standing.id, standing.state) for standing in history.standings] for history, _ in seen]
    assert states[:9] == [[]] * 5 + [[(1, "new")]] + [[(1, "continuing")]] * 3
    assert [(1, "resolved")] in states[9:] and all(state in ([], [(1, "resolved")]) for state in states[11:])
    assert [len(sent) for _, sent in seen] == [0] * 5 + [1] + [0] * 8
    [check] = seen[-1][0].fixes
    assert (check.verdict, check.against) == ("confirmed", "siblings")
    assert check.drop.low > 0

    page = (tmp_path / "reports" / "index.html").read_text(encoding="utf-8")
    kept = actions.remembered(rca.config.load(tmp_path / "plant.yaml")).nights
    assert len(kept) == 14 and "<svg" in page
    assert all(f"{one.report}/report.html" in page and (tmp_path / "reports" / one.report).is_dir() for one in kept)


def test_a_fault_on_every_machine_outlasts_window_and_baseline(tmp_path):
    simulation = simulate("recipe", 1, shape=SMALL, strength=2, days=16, start=5)
    simulation.config.update(window="3d", baseline="3d")
    for day in range(16):
        config = simulation.write(tmp_path, day)
        if day in (6, 9, 12, 15):
            result, _ = night.run(rca.config.load(config), simulation.start + timedelta(day + 1), lambda *_: True)
    assert [(standing.id, standing.state, standing.index) for standing in result.history.standings] == [
        (1, "continuing", 0)
    ]
    assert simulation.truth.causes[0].matches(result.outcomes[0].findings[0])
    assert result.outcomes[0].findings[0].verdict == "cause"
    assert abs(result.outcomes[0].findings[0].onset - simulation.truth.causes[0].onset) < timedelta(hours=6)


def test_stale_data_gets_a_banner_and_one_notice_that_waits_for_its_receiver(tmp_path):
    simulation = nights.watched(simulate("healthy", 0, shape=SMALL, days=3))
    typo = simulation.units.head(1).with_columns(pl.col("time").dt.offset_by("60y"), unit=pl.lit("X"))
    plant = rca.config.load(replace(simulation, units=pl.concat([simulation.units, typo])).write(tmp_path))
    offered = []

    def receiver(is_up):
        return lambda _, notice: offered.append(notice.subject) or is_up

    for days, is_up in ((7, False), (8, True), (9, True)):
        result, folder = night.run(plant, simulation.start + timedelta(days), receiver(is_up))
    assert len(offered) == 2 and "stopped arriving" in offered[0]
    assert result.history.stale.kinds == ("readings", "route", "units")
    assert result.outcomes[0].tested > 2000
    for page in (folder / "report.html", folder.parent / "index.html"):
        assert page.read_text(encoding="utf-8").count("readings (6 days old)") == 1


def stale_of(folder, now, *sources):
    config = {"sources": sources, "steps": [{"name": "mix"}], "outcomes": [{"name": "result", "bad": ["NOK"]}]}
    (folder / "plant.yaml").write_text(json.dumps(config))
    plant = rca.config.load(folder / "plant.yaml")
    ingest(plant)
    return night.plan(plant, now).stale


def test_one_source_that_stops_makes_the_data_stale(tmp_path):
    for name, day in (("line.csv", 9), ("lab.csv", 6)):
        (tmp_path / name).write_text(f"unit,time,result\n{name},2026-03-0{day} 00:00,OK\n")
    now = datetime(2026, 3, 10, tzinfo=UTC)
    line, lab = ({"kind": "units", "files": name} for name in ("line.csv", "lab.csv"))
    assert "arrived for units from lab.csv (4 days old), so" in stale_of(tmp_path, now, line, lab).text
    assert stale_of(tmp_path, now, line, lab | {"stale_after": "8d"}) is None


def test_a_table_without_times_is_fresh_when_it_has_grown(tmp_path):
    source = {"kind": "units", "files": "units.csv", "stale_after": "1h"}
    (tmp_path / "units.csv").write_text("unit,result\nA,OK\n")
    assert stale_of(tmp_path, datetime.now(UTC), source) is None
    later = datetime.now(UTC) + timedelta(hours=1)
    assert stale_of(tmp_path, later, source).kinds == ("units",)
    (tmp_path / "units.csv").write_text("unit,result\nA,OK\nB,OK\n")
    assert stale_of(tmp_path, later, source) is None


def test_a_table_without_times_runs_nightly(tmp_path):
    rows = "".join(f"{'ab'[row % 2]},{'NOK' if row % 2 and row % 3 == 0 else 'OK'}\n" for row in range(600))
    (tmp_path / "units.csv").write_text("lot,result\n" + rows)
    config = {
        "name": "table",
        "sources": [{"kind": "units", "files": "units.csv"}],
        "steps": [{"name": "mix", "factors": ["lot"]}],
        "outcomes": [{"name": "result", "bad": ["NOK"]}],
    }
    (tmp_path / "plant.yaml").write_text(json.dumps(config))
    result, _ = night.run(rca.config.load(tmp_path / "plant.yaml"), datetime.now(UTC), lambda *_: True)
    assert [(s.level, s.state) for s in result.history.standings] == [("b", "new")]
    assert result.history.stale is None


def test_a_killed_night_costs_nothing(tmp_path):
    assert crashes.kills(tmp_path, 2).total() == 2


@pytest.mark.parametrize("size", [0, 20_000, 1_000_000])
def test_a_night_that_cannot_write_costs_nothing(tmp_path, faulty, size):
    resource = pytest.importorskip("resource")
    plant = rca.config.load(faulty(tmp_path))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        with pytest.raises(rca.RcaError):
            night.run(plant, SOON_AFTER, lambda *_: True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    result, _ = night.run(plant, SOON_AFTER, lambda *_: True)
    assert [(s.factor, s.state) for s in result.history.standings] == [(faulty.cause.factor, "new")]
    assert result.outcomes[0].tested == len(pl.read_csv(tmp_path / "units.csv"))
