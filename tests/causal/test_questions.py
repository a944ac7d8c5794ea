import json
import re
import shlex
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import rca
import rca.config
from rca.cli import app
from rca.model.result import Edge, Interval
from rca.questions.effect import effect, what_if
from rca.questions.knowledge import graph
from rca.questions.survey import Survey
from rca.questions.text import text
from rca.questions.unit import explain
from rca.report.words import headline
from rca.simulate import tshirts

PAGE = Path(__file__).parents[2] / "docs" / "questions.md"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return Survey.of(rca.config.load(tshirts.write(tmp_path_factory.mktemp("demo"))))


def table_plant(folder, columns, **config):
    pl.DataFrame(columns).write_csv(folder / "units.csv")
    steps = [{"name": "s", "factors": [name for name in columns if name != "y"]}]
    base = {"name": 'a "line"', "sources": [{"kind": "units", "files": "units.csv"}], "steps": steps}
    (folder / "plant.yaml").write_text(json.dumps(base | {"outcomes": [{"name": "y", "worse": "higher"}]} | config))
    return Survey.of(rca.config.load(folder / "plant.yaml"))


def test_the_pages_commands_say_what_it_shows(tmp_path):
    def wording(lines):
        """Figures move a little with any change to the simulator."""
        return [re.sub(r"\s+", " ", re.sub(r"[+−-]?\d[\d.,:]*", "#", line)).strip() for line in lines.splitlines()]

    config = tshirts.write(tmp_path)
    blocks = re.findall(r"```(console|yaml)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(blocks) > 6
    for kind, block in blocks[:-1]:
        if kind == "yaml":
            config.write_text(config.read_text(encoding="utf-8") + block, encoding="utf-8")
            continue
        command, shown = block.split("\n", 1)
        with chdir(tmp_path):
            result = CliRunner().invoke(app, shlex.split(command)[2:])
        said = f"rca: {result.exception}" if isinstance(result.exception, rca.RcaError) else result.stdout
        assert set(wording(shown)) - {"..."} <= set(wording(said)), command


def test_demo_effects(demo):
    worker, fan, heater = (effect(demo, of) for of in ("sew-3", "fan_speed", "heater_power"))
    assert worker.low < 0 < worker.high < worker.crude and "product" in worker.estimand.adjust
    assert fan.crude < fan.low < 0 < fan.high
    assert heater.high < 0 and not {"cure.oven_temperature", "cure.fan_speed"} & set(heater.estimand.adjust)


def test_what_if_gives_the_rate_before_the_fault(demo):
    healthy = np.nanmean(demo.table.responses[0].values[:4000])
    for settings in ({"heater_power": 18}, {"cure.machine": "cure-1", "pressure": "3.2"}):
        outcome = what_if(demo, settings).outcome
        # Not exactly: a fixed heater also loses its normal variation, and the early rate has its own error.
        assert outcome.expected.estimate == pytest.approx(healthy, abs=0.01) and outcome.change.high < 0


def test_explain_blames_only_the_units_that_the_fault_touched(demo):
    table, oven = demo.table, demo.table.stays["cure"].machine
    failed, cold = table.responses[0].values == 1, np.nan_to_num(table.column("cure.oven_temperature").values, nan=999)
    hit = explain(demo, table.units[np.where(failed & (oven == 1), cold, 999).argmin()]).outcomes[0]
    assert hit.failed and hit.causes[0].finding.factor == "heater_power" and hit.causes[0].necessity > 0.7
    spared = explain(demo, table.units[np.flatnonzero(failed & (oven == 0))[-1]])
    assert not spared.outcomes[0].causes and "No known cause" in text(demo, spared)
    assert [visit.step for visit in spared.route] == [None, "cut", "dye", "sew", "print", "cure"]


def test_true_knowledge_passes(demo):
    causes = tuple((link.cause, link.effect) for link in tshirts.LINKS)
    never = (("print.pressure", "print.ink_viscosity"), ("cure.fan_speed", "result"))
    knowledge = demo.plant.knowledge.model_copy(update={"causes": causes, "never": never})
    claims = graph(Survey.of(demo.plant.model_copy(update={"knowledge": knowledge}))).claims
    assert len(claims) > 20 and all(claim.holds for claim in claims)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: effect(s, "presure"), "Did you mean 'print.pressure'"),
        (lambda s: effect(s, "wait"), "Give the step too"),
        (lambda s: effect(s, "pressure", on="product"), "holds labels"),
        (lambda s: effect(s, "heater_power", by="fan_speed"), "Berkson"),
        (lambda s: effect(s, "pressure", through="fan_speed"), "nothing passes through"),
        (lambda s: what_if(s, {"pressure": "high"}), "not a number"),
        (lambda s: what_if(s, {"pressure": "inf"}), "outside what has been run"),
        (lambda s: what_if(s, {"cure.machine": "cure-9"}), "No unit has"),
        (lambda s: what_if(s, {"fan_speed": 1400}, on="heater_power"), "no path"),
        (lambda s: explain(s, "S1000000"), "Did you mean 'S10000"),
        (
            lambda s: effect(
                replace(s, analysis=replace(s.analysis, table=replace(s.table, responses=()))), "pressure"
            ),
            "--on",
        ),
    ],
)
def test_mistakes_are_named(demo, ask, message):
    with pytest.raises(rca.RcaError, match=message):
        ask(demo)


def test_what_if_follows_a_chain_with_a_bend(tmp_path):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 6000))
    b, c = a + b, a + b + c / 2
    knowledge = {"causes": [["s.a", "s.b"], ["s.b", "s.c"]]}
    survey = table_plant(tmp_path, {"a": a, "b": b, "c": c, "y": c**2 + 2 * a + noise}, knowledge=knowledge)
    for settings, truth in (({"b": 1}, 1.25), ({"b": 1, "a": -1}, -0.75)):
        answer = what_if(survey, settings)
        assert answer.outcome.expected.estimate == pytest.approx(truth, abs=0.15)
        assert answer.along_the_way[0].expected.estimate == pytest.approx(1, abs=0.05)


def test_declared_hidden_cause(tmp_path):
    wear, a, b, noise = np.random.default_rng(0).normal(size=(4, 6000))
    columns = {"a": a + wear, "b": a + wear + b, "y": a + wear + b + 3 * wear + noise}
    knowledge = {"hidden": ["wear"], "causes": [["wear", "s.a"], ["wear", "y"], ["s.a", "s.b"]]}
    survey = table_plant(tmp_path, columns, knowledge=knowledge)
    with pytest.raises(rca.NotIdentified, match="Measure 'wear'"):
        effect(survey, "a")
    with pytest.raises(rca.NotIdentified, match="hidden cause"):
        what_if(survey, {"a": 1})
    survey = table_plant(tmp_path, columns, knowledge=knowledge | {"never": [["s.a", "y"]]})
    found = effect(survey, "a")
    assert found.method == "front_door" and found.estimate / found.rise == pytest.approx(1, abs=0.1)
    assert what_if(survey, {"a": 1}).outcome.expected.estimate == pytest.approx(1, abs=0.15)
    assert [claim.holds for claim in graph(survey).claims] == [None, None, True, None]


def test_files_keep_odd_names_as_text(tmp_path):
    a, b, y = np.random.default_rng(0).normal(size=(3, 500))
    odd = '<b>"ü\\'
    survey = table_plant(tmp_path, {odd: a, "b": a + b, "y": y}, knowledge={"causes": [[f"s.{odd}", "s.b"]]})
    svg, dot, gml = graph(survey, tmp_path / "out").files
    assert odd in "".join(ElementTree.parse(svg).getroot().itertext())
    assert '"s.<b>\\"ü\\\\" -> "s.b"' in dot.read_text(encoding="utf-8")
    assert nx.read_gml(gml).edges[f"s.{odd}", "s.b"]["method"] == "declared"


def test_the_library_pages_examples_run(demo, capsys):
    page = PAGE.with_name("library.md").read_text(encoding="utf-8")
    with chdir(demo.plant.path.parent):
        exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "sew-3 instead of the others" in capsys.readouterr().out


def timed_plant(folder, columns, *sources, outcome):
    minutes = np.arange(len(columns["y"]))
    times = np.datetime64("2026-03-02T00:00", "us") + minutes.astype("timedelta64[m]")
    pl.DataFrame({"unit": [f"{n:06}" for n in minutes], "time": times} | columns).write_csv(folder / "units.csv")
    factors = [name for name in columns if name not in ("y", "press")]
    config = {
        "sources": [{"kind": "units", "files": "units.csv"}, *sources],
        "steps": [{"name": "s", "machine": "press", "factors": factors}],
        "outcomes": [{"name": "y"} | outcome],
    }
    (folder / "plant.yaml").write_text(json.dumps(config))
    return Survey.of(rca.config.load(folder / "plant.yaml"))


def test_times_and_fine_measurements_read_as_people_write_them(tmp_path):
    rng, minutes = np.random.default_rng(0), np.arange(3000)
    changes = np.datetime64("2026-03-02T00:00", "us") + minutes[::300].astype("timedelta64[m]")
    pl.DataFrame({"time": changes, "event": "dressing", "step": "s"}).write_csv(tmp_path / "events.csv")
    bore = (12 + 0.002 * rng.normal(size=3000) + 2e-5 * (minutes % 300)).round(4)
    columns = {"press": rng.choice(["P1", "P2"], 3000), "y": bore}
    survey = timed_plant(tmp_path, columns, {"kind": "events", "files": "events.csv"}, outcome={"worse": "higher"})
    said = text(survey, explain(survey, "240"))
    assert f"Unit 000240, y: {bore[240]:g}." in said and re.search(r"since_dressing +4 h", said)
    assert what_if(survey, {"since_dressing": "2 h"}).settings == {"s.since_dressing": 7200}
    assert effect(survey, "p2").treated == "P2"
    report = rca.analyze(tmp_path / "plant.yaml", out=tmp_path / "out")
    assert re.search(r"cause: time since dressing, above [\d.]+ (h|min)\b", headline(report.result))
    assert pl.read_excel(tmp_path / "out" / "report.xlsx")["Unit of the safe range"][0] == "s"
    assert "time since dressing (h)" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_an_average_effect_does_not_clear_what_the_report_names(tmp_path):
    rng = np.random.default_rng(1)
    press = rng.choice(["P1", "P2"], 3000)
    columns = {"press": press, "noise": rng.normal(size=3000), "pressure": rng.normal(size=3000)}
    columns["y"] = rng.random(3000) < 0.03 + 0.4 * (abs(columns["pressure"]) > 1.5)
    survey = timed_plant(tmp_path, columns, outcome={"bad": [True]})
    said = text(survey, effect(survey, "pressure"))
    assert "cannot be told from no effect" in said and "the report names it as a likely cause: pressure" in said
    assert effect(survey, "noise").named is None


def test_a_units_causes_are_worded_as_in_the_report(tmp_path):
    rng = np.random.default_rng(2)
    columns = {"fill": rng.normal(7, 1, 3000), "noise": rng.normal(size=3000)}
    columns["y"] = rng.random(3000) < 0.03 + 0.6 * (abs(columns["fill"] - 7) < 0.25)
    survey = table_plant(tmp_path, columns, outcomes=[{"name": "y", "bad": [True]}])
    claim = headline(rca.analyze(tmp_path / "plant.yaml").result).removeprefix("Likely cause: ").partition(". ")[0]
    unit = survey.table.units[np.abs(survey.columns["s.fill"].values - 7).argmin()]
    assert claim.startswith("fill, between") and f"Touched by: {claim}." in text(survey, explain(survey, unit))


def test_a_rates_interval_stays_within_what_a_rate_can_be(demo):
    answer = effect(demo, "cure.heater_power")
    wild = answer.curve[0].model_copy(update={"outcome": Interval(estimate=0.5, low=-1, high=3)})
    assert "50.0% (0% to 100.0%)" in text(demo, answer.model_copy(update={"curve": (wild,)}))


def test_unsettled_links_share_one_note(demo):
    links = tuple(Edge(cause="cut.vacuum", effect=other, method="anm") for other in ("dye.flow", "print.pressure"))
    survey = replace(demo, analysis=replace(demo.analysis, graph=replace(demo.graph, undecided=links)))
    [note] = survey.doubts(["cut.vacuum"], "result")
    assert "linked with dye.flow and print.pressure" in note
