"""Writes the small exports that the example configs read: `python -m rca.simulate.samples data`."""

import sys
from pathlib import Path

import polars as pl

from rca.model.result import Candidate
from rca.simulate import continuous, tshirts
from rca.simulate.design import DAY, Design, Fault, Link, Signal, Station
from rca.simulate.simulation import run

MOULDING = Design(
    name="Moulding cell",
    seed=0,
    days=3,
    takt=100,
    period=60,
    stations=(
        Station("dry", ("dryer-1", "dryer-2"), 1800, (Signal("dew_point", -40, 2), Signal("air", 80, 1)), ("lot",)),
        Station(
            "mould",
            ("press-1", "press-2", "press-3"),
            60,
            (Signal("melt", 245, 2), Signal("hold_pressure", 620, 9), Signal("cushion", 4.5, 0.2)),
            ("operator",),
        ),
    ),
    ambient=(),
    links=(Link("mould.hold_pressure", "mould.cushion", -0.6),),
    products=("lid", "housing"),
    outcome="codes",
    rate=0.06,
)
MOULDING_FAULTS = (
    Fault(Candidate(step="mould", machine="press-3", factor="machine"), "shift", 1.2, start=1.5 * DAY),
    Fault(Candidate(step="dry", factor="lot", level="LOT-4105"), "chronic", 0.7),
)


def write(folder: Path) -> None:
    _traced(folder / "tshirts")
    _one_table(folder / "moulding")
    (folder / "board").mkdir(parents=True, exist_ok=True)
    board = continuous.simulate("consistency", seed=0, outcome="analyser", days=4)
    board.readings.write_parquet(folder / "board" / "historian.parquet")


def _traced(folder: Path) -> None:
    """Under the column names that an MES and a historian might use."""
    plant = tshirts.simulate(days=5, period=60)
    folder.mkdir(parents=True, exist_ok=True)
    names = {"unit": "serial", "step": "operation", "machine": "equipment", "start": "track_in", "end": "track_out"}
    plant.route.rename(names).write_parquet(folder / "route.parquet")
    plant.readings.rename({"time": "ts"}).write_parquet(folder / "historian.parquet")
    inspection = plant.units.rename({"unit": "serial", "time": "inspected_at", "batch": "order"})
    inspection.write_csv(folder / "inspection.csv", datetime_format="%F %T")


def _one_table(folder: Path) -> None:
    """With each signal as it stood when the unit left the machine."""
    plant = run(MOULDING, MOULDING_FAULTS)
    table = plant.units
    for station in MOULDING.stations:
        visits = plant.route.filter(step=station.name).sort("end")
        for signal in station.signals:
            log = plant.readings.select("tag", pl.col("value").alias(signal.name), end="time")
            visits = visits.with_columns(tag=pl.col("machine") + f".{signal.name}")
            visits = visits.join_asof(log.sort("end"), on="end", by="tag", check_sortedness=False)
        columns = [*station.factors, *(signal.name for signal in station.signals)]
        visits = visits.select("unit", pl.col("machine").alias(f"{station.name}_machine"), *columns)
        table = table.join(visits, on="unit", maintain_order="left")
    folder.mkdir(parents=True, exist_ok=True)
    table.write_csv(folder / "parts.csv", datetime_format="%F %T")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
