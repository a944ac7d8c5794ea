"""A simulated continuous line with no serial numbers: pulp is mixed, heated under control, pressed and dried.

Material takes 35, 20, 8 and 3 minutes from the four steps to the moisture analyser.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import yaml

from rca.model.arrays import Floats
from rca.model.result import Candidate

START = datetime(2026, 3, 2, tzinfo=UTC)
DELAYS = {"mix": 35, "heat": 20, "press": 8, "dry": 3}  # minutes
Outcome = Literal["none", "analyser", "lab", "alarm"]
# Each fault, and the signal in which it first shows. The steam's pressure is not logged.
FAULTS = {
    "consistency": Candidate(step="mix", factor="consistency"),
    "inlet": Candidate(step="mix", factor="water_temperature"),
    "steam": Candidate(step="heat", factor="steam_valve"),
    "set_point": Candidate(step="heat", factor="set_point"),
    "nip": Candidate(step="press", factor="nip_load"),
    "fan": Candidate(step="dry", factor="fan"),
}
_UNITS = {  # each tag's level and standard deviation
    "mix.consistency": (3.2, 0.05),
    "mix.water_temperature": (42, 0.8),
    "mix.flow": (1800, 25),
    "mix.level": (64, 2),
    "heat.set_point": (78, 0.5),
    "heat.temperature": (78, 0.5),
    "heat.steam_valve": (48, 2),
    "heat.viscosity": (310, 8),
    "press.nip_load": (85, 1.5),
    "press.vacuum": (46, 1),
    "press.drive_current": (212, 4),
    "dry.fan": (1450, 12),
    "dry.exhaust_humidity": (38, 1.2),
    "dry.speed": (620, 3),
    "moisture": (7.0, 0.15),
}
_DAY = 1440


@dataclass(frozen=True)
class Line:
    """`readings` has `time` and a column for each tag. The window to explain is from `since`."""

    readings: pl.DataFrame
    config: dict[str, Any]
    since: datetime
    cause: Candidate | None
    onset: datetime | None

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        self.readings.write_parquet(folder / "historian.parquet")
        (folder / "plant.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False), encoding="utf-8")
        return folder / "plant.yaml"


def simulate(fault: str | None, seed: int, outcome: Outcome = "none", days: int = 6, declared: bool = True) -> Line:
    """The last third of the days is the window. `declared` puts the delays and the loop in the config."""
    rng, ticks = np.random.default_rng(seed), days * _DAY
    since = 2 * ticks // 3
    onset = since + int(rng.uniform(0.1, 0.5) * (ticks - since))
    push = rng.uniform(4, 6) * np.clip((np.arange(ticks) - onset + 1) / rng.choice([1, 1, 240]), 0, 1)
    tags = _process(rng, {name: push * (name == fault) for name in FAULTS}, ticks)
    values = {tag: _UNITS[tag][0] + _UNITS[tag][1] * series for tag, series in tags.items()}
    _stop(values, rng, since, onset)
    frame = pl.DataFrame(values).select(pl.all().round(3))
    outcomes: list[dict[str, Any]] = [{"name": "moisture", "worse": "higher"}]
    if outcome == "lab":
        frame = frame.with_columns(pl.when(pl.int_range(ticks) % 120 == 0).then("moisture"))
    elif outcome == "alarm":
        frame = frame.with_columns(wet_alarm=pl.col("moisture") > 7.3).drop("moisture")
        outcomes = [{"name": "wet_alarm", "bad": [True]}]
    elif outcome == "none":
        frame, outcomes = frame.drop("moisture"), []
    time = pl.datetime_range(START, START + timedelta(minutes=ticks - 1), "1m", eager=True)
    loop = {"set_point": "heat.set_point", "measurement": "heat.temperature", "output": "heat.steam_valve"}
    config = {
        "name": "Board line",
        "sources": [{"kind": "readings", "files": "historian.parquet", "tag": "{step}.{signal}"}],
        "steps": [
            {"name": step, "signals": [tag.partition(".")[2] for tag in tags if tag.startswith(f"{step}.")]}
            | ({"delay": f"{minutes}m"} if declared else {})
            for step, minutes in DELAYS.items()
        ],
        "knowledge": {"loops": [loop] * declared},
        "outcomes": outcomes,
    }
    began = START + timedelta(minutes=onset) if fault else None
    readings = frame.select(time.alias("time"), pl.all())
    return Line(readings, config, START + timedelta(minutes=since), FAULTS[fault] if fault else None, began)


def _lagging(values: Floats, minutes: float) -> Floats:
    """A first-order response."""
    kernel = np.exp(-np.arange(int(8 * minutes) + 1) / minutes)
    return np.convolve(values, kernel / kernel.sum())[: len(values)]


def _process(rng: np.random.Generator, push: dict[str, Floats], ticks: int) -> dict[str, Floats]:
    """In standard deviations. Every signal has slow wander of its own, and its sensor has noise."""

    def wander(minutes: float) -> Floats:
        return _lagging(rng.normal(0, np.sqrt(2 * minutes), ticks + 2000), minutes)[2000:]

    def own(size: float = 1.0) -> Floats:
        return size * (0.9 * wander(rng.uniform(4, 15)) + 0.4 * wander(240))

    def carried(values: Floats, source: str, target: str | None) -> Floats:
        minutes = DELAYS[source] - (DELAYS[target] if target else 0)
        return np.append(np.zeros(minutes), values[:-minutes])

    consistency, water, flow = own() + push["consistency"], own() - push["inlet"], own()
    set_point = -push["set_point"].max() * (push["set_point"] > 0)
    load = carried(water, "mix", "heat") + own(0.4) - push["steam"]
    temperature, valve, integral = np.zeros(ticks), np.zeros(ticks), 0.0
    sensor = 0.2 * rng.normal(size=ticks)
    for now in range(2, ticks):
        temperature[now] = 0.8 * temperature[now - 1] + 0.2 * (valve[now - 2] + load[now - 1])
        error = set_point[now] - temperature[now] - sensor[now]
        integral += 0.15 * error
        valve[now] = 0.8 * error + integral
    viscosity = 1.3 * _lagging(carried(consistency, "mix", "heat"), 2) - temperature + own(0.3)
    nip, fan = own() - push["nip"], own() - push["fan"]
    vacuum = 1.2 * carried(viscosity, "heat", "press") + own(0.3)
    # The sheet comes out wet beyond a safe range of vacuum, nip load or fan speed, and when the valve is wide open.
    harms = ((vacuum / 1.6, "press"), (-nip, "press"), (-fan, "dry"), (valve / 1.1, "heat"))
    wet = np.sum([carried(np.maximum(values - 3, 0), step, None) for values, step in harms], axis=0)
    wet *= any(one.any() for one in push.values())  # so that any cause named on a healthy line is a false one
    true = {
        "mix.consistency": consistency,
        "mix.water_temperature": water,
        "mix.flow": flow,
        "mix.level": _lagging(flow, 10) + own(0.3),
        "heat.viscosity": viscosity,
        "press.nip_load": nip,
        "press.vacuum": vacuum,
        "press.drive_current": 0.8 * nip + 1.5 * np.append(0, vacuum[:-1]) + own(0.3),
        "dry.fan": fan,
        "dry.exhaust_humidity": -1.5 * _lagging(np.append(0, fan[:-1]), 3) + 0.6 * carried(vacuum, "press", "dry"),
        "dry.speed": own(),
        "moisture": 2 * wet + own(),
    }
    loop = {"heat.set_point": set_point, "heat.temperature": temperature + sensor, "heat.steam_valve": valve}
    return {tag: series + 0.2 * rng.normal(size=ticks) for tag, series in true.items()} | loop


def _stop(values: dict[str, Floats], rng: np.random.Generator, since: int, onset: int) -> None:
    """One stop before the window and one in it: drives stand, the rest sags and comes back after the restart."""
    ticks = len(values["moisture"])
    for first in (int(rng.uniform(0.1, 0.8) * since), int(onset + rng.uniform(0.4, 0.7) * (ticks - onset))):
        down = np.zeros(ticks)
        down[first : first + rng.integers(40, 120)] = 1
        for tag, series in values.items():
            if tag in ("mix.flow", "press.drive_current", "dry.fan", "dry.speed"):
                series *= 1 - down
            elif tag != "heat.set_point":
                series += (12 if tag == "moisture" else -12) * _UNITS[tag][1] * _lagging(down, 5)
