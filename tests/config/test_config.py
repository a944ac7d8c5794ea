import json
import time
from datetime import timedelta
from pathlib import Path

import pytest

import rca.config
from rca.model.errors import ConfigError
from rca.model.plant import Display, Knowledge, Loop, Outcome, Plant, Step
from rca.model.source import Source, TagNames

CONFIG = """\
timezone: Europe/Vienna
schedule: "30 2 * * *"
window: 1w 12h
sources:
  - {kind: route, files: mes/route-*.csv, columns: {unit: serial}}
  - {kind: units, files: [a.csv, b.csv], clock_offset: -90s}
steps:
  - name: dye
    machines: [007, off, 1.10]
    signals: [flow, temperature]
  - name: print
    signals: ["head_*"]
ambient: hall.humidity
knowledge:
  causes: [[dye.flow, print.head_gap]]
outcomes:
  - {name: result, bad: [NO, true, 010]}
  - {name: width, limits: [null, 1e3]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", name="plant.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
        return rca.config.load(tmp_path / name)

    return load


def test_values_arrive_as_written(load, tmp_path):
    plant = load(CONFIG)
    assert plant.steps[0].machines == ("007", "off", "1.10")
    assert plant.outcomes[0].bad == ("NO", True, "010")
    assert plant.outcomes[1].limits == (None, 1000.0)
    assert (plant.window, plant.sources[1].clock_offset) == (timedelta(days=7.5), timedelta(seconds=-90))
    assert (plant.name, plant.store, plant.ambient) == ("plant", tmp_path / "plant.duckdb", ("hall.humidity",))
    assert plant.sources[0].files == (str(tmp_path / "mes" / "route-*.csv"),)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("    signals: [flow", "    signal: [flow", 10, "Did you mean 'signals'?"),
        ("Europe/Vienna", "Vienna", 1, "Did you mean 'Europe/Vienna'?"),
        ("30 2 * * *", "30 25 * * *", 2, "not a cron schedule"),
        ("1w 12h", "7", 3, "not a duration"),
        ("1w 12h", "-7d", 3, "longer than zero"),
        ("kind: route", "kind: rout", 5, "Did you mean 'route'?"),
        ("{unit: serial}", "{units: serial}", 5, "Did you mean 'unit'?"),
        ("kind: route", "preset: wincx", 5, "Did you mean 'wincc'?"),
        ("ambient: hall.humidity", "window: 2d", 13, "already set on line 3"),
        ("  - name: dye", "  - name: dye\n    after: [print]", 9, "cycle"),
        ("  - name: print", "  - name: print\n    after: [die]", 12, "Did you mean 'dye'?"),
        ("  - name: print", "  - name: Dye", 11, "listed twice"),
        ("[dye.flow, print.head_gap]", "[print.head_gap, dye.flow]", 15, "comes earlier"),
        ("[dye.flow, print.head_gap]", "[dye.flow, hall.humidity]", 15, "is ambient"),
        ("[dye.flow, print.head_gap]", "[dye.flw, print.head_gap]", 15, "Did you mean 'dye.flow'?"),
        ("print.head_gap]", "dye.temperature], [dye.temperature, dye.flow]", 15, "cycle"),
        ("[null, 1e3]", "[5, 1]", 18, "low below high"),
        ("[null, 1e3]", "[null, wide]", 18, "'wide' does not fit"),
        (", bad: [NO, true, 010]", "", 17, "say what is bad"),
        ('["head_*"]', "[*head]", 12, "not valid YAML"),
        ("files: [a.csv, b.csv]", "url: 'postgresql://me:secret@db/mes', query: x", 6, "password_env"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, line, words):
    with pytest.raises(ConfigError) as error:
        load(CONFIG.replace(old, new))
    assert f"plant.yaml, line {line}" in str(error.value)
    assert words in str(error.value)
    assert "secret" not in str(error.value)


def test_json_with_feedback_between_signals(load):
    config = {
        "name": "loop \U0001f525",
        "sources": [{"kind": "readings", "files": "a.csv"}],
        "steps": [{"name": "tank", "signals": ["a.b", "c"]}],
        "knowledge": {"causes": [["tank.a.b", "tank.c"], ["tank.c", "tank.a.b"]]},
    }
    plant = load(json.dumps(config, indent="\t"))
    assert (plant.name, len(plant.knowledge.causes)) == (config["name"], 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(load, encoding):
    assert load("name: Färberei\n" + CONFIG, encoding).name == "Färberei"


def test_shared_settings_merge(load):
    plant = load("x-zone: &zone {timezone: Asia/Tokyo}\n" + CONFIG.replace("{kind: units,", "{<<: *zone, kind: units,"))
    assert plant.sources[1].timezone == "Asia/Tokyo"


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "a: &a [*a]",
        "#" * 3_000_000,
    ],
    ids=["aliases", "recursion", "size"],
)
def test_limits(load, text):
    began = time.process_time()
    with pytest.raises(ConfigError, match="at most"):
        load(text)
    assert time.process_time() - began < 3


def test_fingerprint_follows_settings_alone(load):
    first = rca.config.fingerprint(load(CONFIG))
    assert first == rca.config.fingerprint(load("# moved\n" + CONFIG, name="elsewhere/plant.yaml"))
    assert first != rca.config.fingerprint(load(CONFIG.replace("b.csv", "c.csv")))


def test_the_manual_has_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")
    keys = {
        key
        for model in (Plant, Source, TagNames, Step, Outcome, Knowledge, Loop, Display)
        for key in model.model_fields
    }
    assert {key for key in keys - {"path"} if f"`{key}`" not in manual} == set()
