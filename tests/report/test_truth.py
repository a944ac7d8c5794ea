"""No sentence of a report may be untrue of its plant."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from html import unescape
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import polars as pl
import pytest

import rca
from rca.evidence.counts import impact
from rca.evidence.outcome import Results
from rca.evidence.scene import scene
from rca.model.analysis import Explained
from rca.model.plant import Display, Step
from rca.model.request import Request
from rca.model.result import Candidate, Challenge, CyclePart, Edge, Interval, Limit
from rca.model.source import Curves, Source
from rca.model.table import Column, Cycle, Response
from rca.report import terminal
from rca.report.draw.band import in_text
from rca.report.draw.plot import Axis
from rca.report.html import html
from rca.report.page.build import build
from rca.report.page.case import Case
from rca.report.page.lookup import candidates
from rca.report.words import Words, headline
from tests.report.conftest import ONSET

NO_ONSET = {"onset": None, "onset_low": None, "onset_high": None}
CONFIG = """
sources: [{kind: units, files: parts.csv}]
steps: [{name: dry, factors: [dew]}, {name: mould, machine: press, factors: [melt, lot]}]
outcomes: [{name: result, good: [pass]}]
"""


def text_of(result):
    page = re.sub(r"(?s)<(style|script|template)>.*?</\1>", "", html(build(result)))
    return " ".join(unescape(re.sub("<[^>]+>", " ", page)).split())


def first_screen(result):
    return text_of(result).partition(" over time")[0]


def printed(result, capsys):
    terminal.show(result, Path("out"))
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Press B cracks parts from the middle on, and hot melt cracks them always. Any part may be stained."""
    folder, random, size = tmp_path_factory.mktemp("shop"), np.random.default_rng(3), 2400
    press, melt = random.choice(["A", "B", "C"], size), random.normal(230, 3, size)
    cracks = random.random(size) < 0.02 + 0.35 * (press == "B") * (np.arange(size) >= 1200) + 0.4 * (melt > 234)
    parts = pl.DataFrame(
        {
            "unit": [f"P{number:04}" for number in range(size)],
            "time": [datetime(2026, 3, 2) + timedelta(minutes=2 * number) for number in range(size)],
            "press": press,
            "product": random.choice(["cap", "lid"], size),
            "lot": random.choice(["L1", "L2", "L3"], size),
            "dew": random.normal(size=size),
            "melt": melt,
            "result": np.where(cracks, "crack", np.where(random.random(size) < 0.05, "stain", "pass")),
        }
    )
    parts.write_csv(folder / "parts.csv")
    (folder / "plant.yaml").write_text(CONFIG)
    return folder, parts


@pytest.fixture(scope="module")
def whole(shop):
    return rca.analyze(shop[0] / "plant.yaml", shop[0] / "out").result


def test_each_serial_has_one_row_and_its_true_result(shop, whole):
    truth = dict(shop[1]["unit", "result"].rows())
    rows = list(openpyxl.load_workbook(shop[0] / "out" / "report.xlsx", read_only=True)["Containment"].values)[1:]
    assert len(rows) == len({row[2] for row in rows}) > 400
    assert all(
        (row[3], row[5]) == (("passed", None) if truth[row[2]] == "pass" else ("failed", f"result: {truth[row[2]]}"))
        for row in rows
    )
    [cracks] = [evidence for diagnosis, evidence in whole.explained() if diagnosis.name == "result: crack"]
    held = cracks.findings[0].containment
    assert held.failed == sum(truth[unit] != "pass" for unit in held.serials.unit)
    assert "result: stain" in held.serials.failed_for


def test_one_cause_has_one_onset_on_the_first_screen(whole, capsys):
    assert sum(f.machine == "B" and f.onset is not None for d in whole.outcomes for f in d.findings) == 2
    for text in first_screen(whole), headline(whole), printed(whole, capsys):
        assert text.count("machine B") >= 2 and len(re.findall(r"machine B, [\w ]*(since|from)", text)) == 1


def test_a_filtered_run_says_so_and_contains_every_exposed_unit(shop, capsys):
    folder, parts = shop
    result = rca.analyze(folder / "plant.yaml", where={"product": "cap"}).result
    screen = first_screen(result)
    assert "<title>plant (only product = cap)</title>" in html(build(result))
    assert "not only those with product = cap" in screen
    assert all("Only units with product = cap" in text for text in (screen, headline(result), printed(result, capsys)))
    causes = Case(Words(result), *result.explained()[0]).ranked("cause")
    found = {finding.factor: (finding, evidence.containment) for _, finding, evidence in causes}
    (machine, on_it), (melt, hot) = found["machine"], found["melt"]
    since = pl.col("time") >= machine.onset_low.replace(tzinfo=None)
    assert (
        set(parts.filter(since, press="B")["unit"]) <= set(on_it.serials.unit) <= set(parts.filter(press="B")["unit"])
    )
    assert set(hot.serials.unit) == set(parts.filter(pl.col("melt") > melt.limit.high)["unit"])


def test_no_cause_at_one_step_does_not_pass_for_the_line(line):
    result = line.diagnosed(findings=()).result().model_copy(update={"request": Request(steps=("sew",))})
    assert headline(result).startswith("No cause found at step sew.")
    assert "hoodie line (only step sew)" in text_of(result) and 'class="clear"' not in html(build(result))


def measured(line, unit="%", size=0.5, **response):
    """Half a unit higher on the faulty machine since the onset, which is a sixth of the window."""
    faulty = (line.table.stays["print"].machine == 1) & (line.table.stays["print"].start >= ONSET.timestamp())
    values = 7 + 0.5 * faulty + np.random.default_rng(0).normal(0, 0.05, len(faulty))
    table = replace(line.table, responses=(Response("result", "result", "measure", values, **response),))
    plant = line.plant.model_copy(update={"display": {"result": Display(unit=unit)}})
    loss = Interval(estimate=1, low=0.8, high=1.2) * (size * faulty.mean())
    return (
        replace(line, table=table, plant=plant).finding(avoidable=loss).diagnosed(loss=None, loss_unit="mean").result()
    )


def test_a_measurements_answer_leads_with_the_affected_units(line):
    said = headline(measured(line))
    assert "It raises result by about 0.5 points (0.4 to 0.6) in the affected units." in said
    assert re.search(r"In those [\d,]+ units it averages 7.5 %, where 7 % is normal. It could", said)
    aimed = headline(measured(line, "mm", target=7))
    assert "0.5 mm (0.4 to 0.6) further from its target of 7 mm" in aimed and "mean distance is 0.50" in aimed


def test_a_size_that_the_counts_do_not_bear_out_says_so(line):
    assert "That gap is as counted; the size is like for like." in headline(measured(line, size=0.1))
    assert "the plain counts point the other way" in headline(measured(line, target=8))
    assert "the plain counts point the other way" in headline(measured(line, worse="lower"))
    assert Words(line.result()).apart("result", 0.13312, 0.13251) == ("0.13312", "0.13251")


def test_a_loss_that_other_units_bore_is_not_put_on_the_affected_ones(line):
    where = scene(line.table, line.explained.diagnosis.findings[0], None)
    results = Results.of(line.table.responses[0])
    assert impact(line.table, where, results, 1.0 * ~where.hit).shift is None
    assert impact(line.table, where, results, 1.0 * where.hit).shift.estimate > where.finding.avoidable.estimate


def test_a_unit_with_positions_has_one_row_and_fails_if_any_position_does(line):
    serials = tuple(f"W{row // 3}" for row in range(len(line.table)))
    positioned = replace(line, table=replace(line.table, serials=serials))
    held = positioned.result().evidence[0].findings[0].containment
    rows = pl.DataFrame({"unit": serials, "bad": line.table.responses[0].values, "in": line.explained.exposed[0]})
    units = rows.fill_nan(None).group_by("unit").agg(pl.col("bad").max(), pl.col("in").any()).filter("in")
    truth = {unit: {None: "untested", 0: "passed", 1: "failed"}[bad] for unit, bad, _ in units.rows()}
    assert sorted(zip(held.serials.unit, held.serials.status, strict=True)) == sorted(truth.items())
    assert held.failed > rows.filter("in", bad=1)["unit"].n_unique()


def test_defects_from_a_time_when_only_failures_were_logged_are_not_called_untested(shop, tmp_path):
    later = shop[1][:200].with_columns(
        unit="late-" + pl.col("unit"),
        time=pl.datetime(2026, 3, 6) + pl.duration(hours=pl.int_range(200)),
        result=pl.lit("crack"),
    )
    pl.concat([shop[1], later]).write_csv(tmp_path / "parts.csv")
    (tmp_path / "plant.yaml").write_text(CONFIG.replace("good: [pass]", "bad: [crack]"))
    result = rca.analyze(tmp_path / "plant.yaml").result
    serials = result.evidence[0].findings[0].containment.serials
    assert {status for unit, status in zip(serials.unit, serials.status, strict=True) if "late" in unit} == {"failed"}
    assert "Defects left out 200" in text_of(result) and "Untested" not in text_of(result)


def test_outcomes_in_brief_keep_their_failed_checks_and_trade_offs(line):
    failed = (Challenge(name="held_out", passed=False, value=0, text="z = 0."),)
    low = line.finding(limit=Limit(node="print.pressure", summary="mean", low=6), challenges=failed).result()
    first, others = line.result(), [low.outcomes[0].model_copy(update={"name": name}) for name in ("gloss", "bleed")]
    changes = {"outcomes": (*first.outcomes, *others), "evidence": first.evidence + low.evidence * 2}
    screen = first_screen(first.model_copy(update=changes))
    assert screen.count("It failed a check") == 2 and "trade-off: gloss suffers below 6 bar and bleed" in screen


def test_harm_within_a_band_is_named_counted_and_advised_on(line):
    values = line.table.column("print.pressure").values
    exposed = (values > 5.4) & (values < 5.7)
    diagnosis = line.finding(machine=None, limit=None, pattern="chronic", **NO_ONSET).explained.diagnosis
    result = replace(line, explained=Explained(diagnosis, (exposed,))).result()
    [evidence] = result.evidence[0].findings
    assert "pressure at print, between 5.4 bar and 5.7 bar." in headline(result)
    assert "keep it out of the range between 5.4 bar and 5.7 bar" in text_of(result)
    assert len(evidence.containment.serials.unit) == exposed.sum() and len(evidence.cells) == 2
    assert evidence.bands[0].signal < 5.4 and evidence.bands[-1].signal > 5.7
    assert evidence.cells[0].tally.units == np.count_nonzero(exposed & ~np.isnan(line.table.responses[0].values))


@pytest.mark.parametrize("days", [9, 45, 200, 560, 1700])
def test_a_narrow_time_axis_has_two_dates_or_more(days):
    start = ONSET.timestamp()
    assert 2 <= len(Axis.over([start, start + days * 86400], zone=ZoneInfo("UTC")).ticks(2)) <= 5


def test_remarks_name_things_as_the_report_does(line):
    words = Words(line.result())
    said = "The step's units go with 'print.fan' and print.pressure, in units.csv."
    assert words.fitted(said) == "The step's units go with fan at print and pressure at print, in units.csv."


def test_a_cavity_of_one_press_is_not_looked_up_with_the_counts_of_all(line):
    cavity = Column.of("print", "cavity", "factor", np.arange(len(line.table)) % 4, levels=tuple("1234"))
    line = replace(line, table=replace(line.table, columns=(*line.table.columns, cavity)))
    result = line.finding(factor="cavity", level="3", limit=None).result()
    rows = {row[0]: row[-1] for row in candidates(Case(Words(result), *result.explained()[0]))}
    assert rows["cavity 3 on print-2"] == "" and " of " in rows["cavity 2 at print"]


def test_a_limit_that_was_never_passed_is_not_claimed(line):
    result = line.finding(limit=Limit(node="print.pressure", summary="mean", high=9)).result()
    assert headline(result).startswith("Likely cause: pressure on print-2, since Thu 5 Mar 14:00.")


def test_specification_limits_are_drawn_and_told_from_control_limits(line):
    result = measured(line, limits=(6.5, 7.55))
    assert "Control limits Out of control Specification limits" in text_of(result)
    assert "the specification (6.5 % and 7.55 %) says what is good" in text_of(result)
    chart = re.search("<svg.*?</svg>", html(build(result)))[0]
    assert chart.count('stroke-dasharray="7 2"') == 3  # the key, and both limits


def test_every_candidate_can_be_looked_up(whole, line):
    rows = {row[0]: row[1:] for row in candidates(Case(Words(whole), *whole.explained()[0]))}
    assert {
        "dew at dry",
        "melt at mould",
        *(f"lot L{k} at mould" for k in "123"),
        *(f"machine {m}" for m in "ABC"),
    } <= set(rows)
    assert rows["dew at dry"][:2] == ("factor", "cleared") and "at most" in rows["dew at dry"][2]
    assert re.fullmatch(r"[\d.]+% \(\d+ of \d+\); \+[\d.]+ \(.*\) against its siblings", rows["machine B"][3])
    assert " for +" in rows["dew at dry"][3]


def with_settings(line, *settings):
    steps = (line.plant.steps[0], Step(name="print", signals=("*",), settings=settings))
    edges = (Edge(cause="print.fan", effect="print.pressure", method="granger"),)
    return replace(line, plant=line.plant.model_copy(update={"steps": steps}), graph=replace(line.graph, edges=edges))


def test_advice_and_trials_keep_to_what_can_be_set(line):
    settable = with_settings(line, "press*").result()
    assert "Keep pressure on print-2 below 6.1 bar." in text_of(settable) and "Confirm A trial of" in text_of(settable)
    assert settable.evidence[0].findings[0].trial.twins == ()
    marker = with_settings(line, "fan").finding(pattern="chronic", **NO_ONSET).result()
    assert "It marks the fault: it is driven by fan at print (which can be set)." in text_of(marker)
    assert marker.evidence[0].findings[0].trial is None and "Keep pressure" not in text_of(marker)
    unsure = with_settings(line, "fan")
    edges = tuple(edge.model_copy(update={"confirmed": False}) for edge in unsure.graph.edges)
    text = text_of(replace(unsure, graph=replace(unsure.graph, edges=edges)).result())
    assert "which drives which is not certain" in text and "only the likelier direction" in text
    assert "If pressure on print-2 can be set, keep it below" in text_of(line.result())


def test_twins_and_failed_challenges_go_with_the_cause(line, capsys):
    result = line.finding(challenges=(Challenge(name="held_out", passed=False, value=0, text="z = 0."),)).result()
    for text in first_screen(result), printed(result, capsys):
        assert "current on print-2: the data cannot tell them apart" in text and "it may not repeat" in text


def test_a_window_with_nothing_tested_gets_no_verdict(shop, tmp_path):
    pending = pl.when(pl.col("unit") < "P2000").then("result").when(pl.col("unit") == "P2399").then(pl.lit("pass"))
    shop[1].with_columns(result=pending).write_csv(tmp_path / "parts.csv")
    (tmp_path / "plant.yaml").write_text(CONFIG)
    result = rca.analyze(tmp_path / "plant.yaml", since="2026-03-05").result
    assert all("No verdict." in answer for answer in headline(result).splitlines())


def test_a_plant_without_serials_has_slices_and_a_stretch_to_hold(tmp_path):
    configs = Path(__file__).parents[2] / "configs"
    config = (configs / "board.yaml").read_text("utf-8").replace("../data", (configs.parent / "data").as_posix())
    (tmp_path / "board.yaml").write_text(config, "utf-8")
    result = rca.analyze(tmp_path / "board.yaml", since="2026-03-04T16:00").result
    text = text_of(result)
    assert not re.search(r"(?i)\b(units?|serials?)\b", text)
    assert re.search(r"Hold the production from Thu 5 Mar 0[2-4]:\d\d to .*, where the data ends", text)
    [more] = result.evidence[0].findings[:1]
    assert more.impact.shift.low < more.impact.affected - more.impact.normal < more.impact.shift.high


def test_a_table_without_times_or_signals_claims_neither(shop, tmp_path):
    shop[1].drop("time", "unit")[1200:].write_csv(tmp_path / "parts.csv")
    (tmp_path / "plant.yaml").write_text(CONFIG.replace("good: [pass]", "bad: [crack]"))
    text = text_of(rca.analyze(tmp_path / "plant.yaml").result)
    assert "Inspect machine B. Use" in text and "named by its row" in text
    assert not re.search(
        r"over time|in time|half of the time|Time zone|a date|from the start|logged signal|Serials", text
    )


def test_dates_have_their_year_and_no_clock_that_the_data_lacks(line):
    def on(clock):
        stays = {step: replace(own, start=clock, end=clock) for step, own in line.table.stays.items()}
        plant = line.plant.model_copy(update={"timezone": "UTC"})
        return replace(line, plant=plant, table=replace(line.table, time=clock, stays=stays), events=None)

    days = on(line.table.time // 86400 * 86400).finding(**dict.fromkeys(NO_ONSET, datetime(2026, 3, 5, tzinfo=UTC)))
    assert "since Thu 5 Mar." in headline(days.result()) and not re.search(r"\d\d:\d\d", text_of(days.result()))
    years = on(np.where(np.arange(len(line.table)) < 100, line.table.time - 400 * 86400, line.table.time))
    assert "since Thu 5 Mar 2026 13:00." in headline(years.result())


def test_batches_on_a_made_up_clock_are_named_and_not_dated(line):
    sources = (Source(kind="route", curves=Curves(step="print")), Source(kind="units"))
    result = replace(line, plant=line.plant.model_copy(update={"sources": sources}), events=None).result()
    assert re.search(r"since unit U000\d+\.", headline(result)) and " Mar" not in text_of(result)


HOLDING = [CyclePart(kind="level", start=k / 4, end=(k + 1) / 4, usual_seconds=12, phase="holding") for k in range(4)]


def test_a_finding_in_the_cycle_is_worded_and_drawn_on_the_band(line):
    parts = (CyclePart(kind="level", start=0, end=1, usual_seconds=2, phase="filling"), *HOLDING)
    sag = 5.5 - line.table.column("print.pressure").values
    curves = np.random.default_rng(0).normal([20, 60, 60, 60, 60], 0.2, (len(sag), 5)) + np.outer(sag, [0, 0, 0, 0, 3])
    column = Column.of("print", "pressure", "signal", 3 * sag, "part", part=HOLDING[3])
    table = replace(line.table, columns=(*line.table.columns, column), cycles={"print.pressure": Cycle(parts, curves)})
    limit = Limit(node="print.pressure", summary="part", low=-2, part=HOLDING[3])
    result = replace(line, table=table).finding(part=HOLDING[3], limit=limit).result()
    assert "more than 2 bar below its normal curve in the last 3 s of holding" in headline(result)
    chart = result.evidence[0].findings[0].cycle
    assert (chart.marked, chart.phases) == ((11, 14), {"filling": 0, "holding": 2})
    assert np.median([curve.value[-1] for curve in chart.curves]) < chart.low[-1]
    assert all(table.responses[0].values[table.units.index(curve.unit)] == 1 for curve in chart.curves)
    assert "Golden batch: pressure at print" in text_of(result) and result.evidence[0].findings[0].trial is None
    assert "|filling" in in_text(chart)[-1] and any(row.endswith("X") for row in in_text(chart))


def test_a_dips_size_does_not_run_into_its_time(line):
    part = CyclePart(kind="shape", start=0.25, end=0.5, usual_seconds=12)
    said = Words(line.result()).beyond(Limit(node="print.speed", summary="part", low=-1.5, part=part))
    assert said == "with a dip of more than 1.5, 3 to 6 s into the cycle"


def test_a_recurring_fault_is_called_that_with_its_spells(line):
    spells = tuple((ONSET + timedelta(days=day), ONSET + timedelta(days=day, hours=4)) for day in range(3))
    recurring = line.finding(pattern="recurring", spells=spells)
    entered = line.table.stays["print"].start
    inside = line.explained.exposed[0] & np.any(
        [(entered >= a.timestamp()) & (entered <= b.timestamp()) for a, b in spells], 0
    )
    result = replace(recurring, explained=Explained(recurring.explained.diagnosis, (inside,))).result()
    assert "recurring: 3 spells since Thu 5 Mar 14:00" in headline(result)
    assert "Fri 6 Mar 14:00 to Fri 6 Mar 18:00" in text_of(result)
    assert len(result.evidence[0].findings[0].containment.serials.unit) == inside.sum()


def test_a_cavity_a_shared_tool_and_two_numbers_each_count_their_own_units(line):
    table, plain = line.table, {"limit": None, "twins": (), "pattern": "chronic", **NO_ONSET}
    cavity, visits = np.arange(len(table)) % 4, np.arange(len(table)) % 3
    columns = (
        Column.of("print", "cavity", "factor", cavity, levels=tuple("1234")),
        Column.of(None, "etcher-7", "tool", visits),
    )
    line = replace(line, table=replace(table, columns=(*table.columns, *columns)))
    both = (table.column("print.pressure").values > 6) & (table.column("print.fan").values > 6)
    cases = {
        "cavity 3 on print-2": (
            {"factor": "cavity", "level": "3"},
            (table.stays["print"].machine == 1) & (cavity == 2),
        ),
        "machine etcher-7": ({"step": None, "machine": "etcher-7", "factor": "machine"}, visits > 0),
        "pressure at print, in combination with fan at print": (
            {"machine": None, "only_with": Candidate(step="print", factor="fan")},
            both,
        ),
    }
    for claim, (changes, exposed) in cases.items():
        diagnosis = line.finding(**plain | changes).explained.diagnosis
        result = replace(line, explained=Explained(diagnosis, (exposed,))).result()
        [evidence] = result.evidence[0].findings
        assert f"Likely cause: {claim}." in text_of(result)
        assert len(evidence.containment.serials.unit) == exposed.sum()
        assert evidence.cells[0].tally.units == np.count_nonzero(exposed & ~np.isnan(table.responses[0].values))
    assert evidence.bands[0].signal < 6  # the chart is of all the units, and not only the harmful combination


def test_batches_go_from_a_draft_to_a_golden_batch_chart(tmp_path):
    from typer.testing import CliRunner

    from rca.cli import app

    random, rows = np.random.default_rng(0), []
    for batch in range(1, 41):
        length = int(random.integers(50, 70))
        curve = 20 + 50 * np.sin(np.linspace(0, np.pi, length)) + random.normal(0, 0.5, length)
        rows += [(batch, minute, value, value / 2 + random.normal()) for minute, value in enumerate(curve)]
    pl.DataFrame(rows, ["batch_id", "ClockTime", "temperature", "torque"], orient="row").write_csv(
        tmp_path / "dryer.csv"
    )
    config = str(tmp_path / "plant.yaml")
    assert CliRunner().invoke(app, ["init", str(tmp_path / "dryer.csv"), "--out", config]).exit_code == 0
    text = text_of(rca.analyze(config).result)
    assert "Golden batch: " in text and "2000" not in text
    assert "over its cycle, less the normal curve" in CliRunner().invoke(app, ["explain", config, "7"]).output
