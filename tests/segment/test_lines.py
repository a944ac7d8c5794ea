"""What lines do. In each case a plain comparison of defect rates is misled, and the product is not."""

import copy
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars import col

import rca
from rca.model.result import Candidate
from rca.simulate import tshirts
from rca.simulate.design import DAY, START, Design, Fault, Signal, Station
from rca.simulate.simulation import run

LINE = Design(
    name="brackets",
    seed=0,
    days=4,
    takt=60,
    period=20,
    stations=(
        Station(
            "press", ("press-1", "press-2"), 50, (Signal("force", 80, 2, memory=60), Signal("speed", 9, 0.2)), ("lot",)
        ),
        Station("weld", ("weld-1", "weld-2"), 50, (Signal("current", 200, 4), Signal("gap", 1, 0.05)), ("operator",)),
    ),
    ambient=(),
    links=(),
)
BAD = col("result") == "fail"
BAD_PRESS = Fault(Candidate(step="press", machine="press-2", factor="machine"), "always", 1.5)
HIGH_FORCE = Fault(
    Candidate(step="press", machine="press-2", factor="force"), "shift", 1.5, 2 * DAY, size=3, harms="press.force"
)
CHRONIC_FORCE = Fault(Candidate(step="press", factor="force"), "chronic", 2, harms="press.force")
SIGNIFICANT = 3.3  # p = 0.001


@pytest.fixture
def analyze(tmp_path):
    """Runs the product on a simulation, with further files and with changes to its config."""

    def analyzed(plant, change=lambda config: None, **files):
        config = copy.deepcopy(plant.config)
        config["sources"] += [{"kind": kind, "files": f"{kind}.csv"} for kind in files.keys() & {"genealogy", "events"}]
        change(config)
        path = replace(plant, config=config).write(tmp_path)
        for name, rows in files.items():
            rows.write_csv(tmp_path / f"{name}.csv")
        return rca.analyze(path).result

    return analyzed


def causes(result):
    return [(f.step, f.machine, f.factor) for f in result.outcomes[0].findings if f.verdict == "cause"]


def named(fault):
    return [(fault.cause.step, fault.cause.machine, fault.cause.factor)]


def noted(result, words):
    return any(words in note for note in result.notes)


def day(number):
    return START + timedelta(days=number)


def at(plant, step):
    """Each result, with its unit's visit to the step."""
    return plant.units.join(plant.route.filter(step=step), on="unit", maintain_order="left")


def z(rows, suspect):
    """How plainly a suspect goes with the defects, taking every row as an independent trial."""
    pairs = rows.select(x=suspect.cast(float), y=BAD.cast(float)).drop_nulls()
    return np.corrcoef(pairs["x"], pairs["y"])[0, 1] * np.sqrt(len(pairs))


def with_reading(plant, step, signal):
    """`at`, with the last value logged before the middle of the stay."""
    rows = at(plant, step).with_columns(tag=col("machine") + f".{signal}", middle=col("start") + timedelta(seconds=25))
    logged = plant.readings.rename({"time": "middle"}).sort("middle")
    joined = rows.sort("middle").join_asof(logged, on="middle", by="tag", check_sortedness=False)
    return joined.sort("time", "unit")


def chance(share, seed=1):
    return pl.int_range(pl.len()).shuffle(seed) < share * pl.len()


def failing(plant, rows, also):
    """The plant with more defects. `rows` are its results with further columns."""
    result = pl.when(also).then(pl.lit("fail")).otherwise("result")
    return replace(plant, units=rows.with_columns(result=result).select(plant.units.columns))


def test_a_value_stored_only_on_change_is_carried_into_the_stay(analyze):
    plant = run(LINE)
    stored = ~col("tag").str.ends_with("speed") | (pl.int_range(pl.len()).over("tag") % 45 == 0)
    plant = replace(plant, readings=plant.readings.filter(stored))
    rows = with_reading(plant, "press", "speed")
    plant = failing(plant, rows, (col("value") > col("value").quantile(0.8).over("machine")) & chance(0.1))
    inside = col("start").dt.truncate("15m") != col("end").dt.truncate("15m")
    assert z(with_reading(plant, "press", "speed").filter(inside), col("value")) < SIGNIFICANT
    assert causes(analyze(plant)) == [("press", None, "speed")]


@pytest.mark.parametrize("trouble", ["outage", "frozen"])
def test_a_dead_sensor_is_not_blamed_for_what_happened_meanwhile(analyze, trouble):
    episode = Fault(Candidate(step="weld", machine="weld-2", factor="machine"), "episode", 4, 2 * DAY, 3 * DAY)
    plant = run(LINE, [episode])
    dead = (col("tag") == "weld-2.gap") & col("time").is_between(day(2), day(3))
    readings = plant.readings.with_columns(
        value=pl.when(dead).then(col("value").quantile(0.998).over("tag")).otherwise("value")
    )
    plant = replace(
        plant, readings=readings.filter(~dead | (col("time") == day(2))) if trouble == "outage" else readings
    )
    assert z(with_reading(plant, "weld", "gap").filter(machine="weld-2"), col("value")) > SIGNIFICANT
    result = analyze(plant)
    assert causes(result) == named(episode)
    assert noted(result, "weld-2.gap (25% of stays)")


def test_rework_is_not_blamed_for_the_failure_that_caused_it(analyze):
    plant = run(LINE, [BAD_PRESS])
    failed = plant.units.filter(BAD)

    def visit(step, machine, minutes):
        start = col("time") + timedelta(minutes=minutes)
        return failed.select(
            "unit", step=pl.lit(step), machine=pl.lit(machine), start=start, end=start + timedelta(minutes=1)
        )

    route = pl.concat([plant.route, visit("repair", "bench", 10), visit("weld", "weld-1", 20)], how="diagonal")
    retests = failed.with_columns(time=col("time") + timedelta(minutes=30), result=pl.lit("pass"))
    last_visits = replace(plant, route=route.unique(["unit", "step"], keep="last", maintain_order=True))
    assert z(at(last_visits, "weld"), col("machine") == "weld-1") > z(at(plant, "press"), col("machine") == "press-2")
    repair = {"name": "repair", "machines": ["bench"]}
    result = analyze(
        replace(plant, route=route, units=pl.concat([plant.units, retests])), lambda c: c["steps"].append(repair)
    )
    assert causes(result) == named(BAD_PRESS)
    assert result.outcomes[0].loss == len(failed)


def test_a_furnace_load_is_one_trial(analyze):
    plant, rng = run(LINE), np.random.default_rng(3)
    rows = plant.units.drop("batch").with_columns(
        load=pl.int_range(pl.len()) // 600 * 3 + rng.integers(3, size=len(plant.units))
    )
    start = col("time").max().over("load")
    rows = rows.with_columns(
        step=pl.lit("harden"),
        machine=pl.format("furnace-{}", col("load") % 3),
        start=start,
        end=start + timedelta(hours=1),
    )
    risk = rng.lognormal(np.log(0.04), 1, rows["load"].max() + 1)[rows["load"]]
    plant = replace(
        plant,
        units=plant.units.drop("batch"),
        route=pl.concat([plant.route, rows.select("unit", "step", "machine", "start", "end")], how="diagonal"),
    )
    plant = failing(
        plant, rows.with_columns(time=col("end") + timedelta(minutes=5)), pl.Series(rng.random(len(rows)) < risk)
    )
    assert max(z(at(plant, "harden"), col("machine") == f"furnace-{k}") for k in range(3)) > SIGNIFICANT
    result = analyze(
        plant, lambda config: config["steps"].append({"name": "harden", "machines": [f"furnace-{k}" for k in range(3)]})
    )
    assert causes(result) == []
    assert noted(result, "harden in loads of about 19")


@pytest.mark.parametrize("assembly", ["parent", "child"])
def test_an_assembly_carries_its_components_history(analyze, assembly):
    plant = run(LINE, [HIGH_FORCE])
    part = pl.when(step="press").then("part-" + col("unit")).otherwise("unit")
    plant = replace(plant, route=plant.route.with_columns(unit=part))
    links = plant.units.select(
        col("unit").alias(assembly), ("part-" + col("unit")).alias({"parent": "child", "child": "parent"}[assembly])
    )
    assert at(plant, "press").is_empty()
    result = analyze(plant, genealogy=links)
    assert causes(result) == named(HIGH_FORCE)
    assert result.outcomes[0].tested == len(plant.units)


def test_the_units_of_a_split_lot_share_its_history_and_are_counted_once(analyze):
    plant = run(LINE, [BAD_PRESS])
    press = plant.route.filter(step="press").with_columns(
        tray=pl.format("{}/{}", "machine", pl.int_range(pl.len()).over("machine") // 10)
    )
    trays = press.unique("tray", keep="first").with_columns(unit="tray").drop("tray")
    plant = replace(plant, route=pl.concat([trays, plant.route.filter(step="weld")]), units=plant.units.drop("batch"))
    assert at(plant, "press").is_empty()
    result = analyze(plant, genealogy=press.select(parent="tray", child="unit"))
    assert causes(result) == named(BAD_PRESS)
    assert result.outcomes[0].tested == len(plant.units)
    assert noted(result, "press in loads of about 10")


def test_a_sample_of_suspect_units_is_reweighted(analyze):
    whole = run(replace(LINE, days=8), [CHRONIC_FORCE])
    rows = with_reading(whole, "press", "force")
    suspect = (col("machine") == "press-1") & (col("value") > col("value").quantile(0.75).over("machine"))
    plant = replace(whole, units=rows.filter(suspect | chance(0.3)).select(whole.units.columns))
    assert z(at(plant, "press"), col("machine") == "press-1") > SIGNIFICANT
    result = analyze(plant)
    assert causes(result) == named(CHRONIC_FORCE)
    assert result.outcomes[0].loss == pytest.approx(len(whole.units.filter(BAD)), rel=0.12)
    assert noted(result, "press.force")


def test_scrap_before_the_final_test_counts(analyze):
    plant = run(LINE, [BAD_PRESS])
    scrap = at(plant, "press").filter(BAD & (col("machine") == "press-2") & chance(0.85))["unit"].implode()
    route = plant.route.filter(~col("unit").is_in(scrap) | (col("step") == "press"))
    plant = replace(plant, route=route, units=plant.units.filter(~col("unit").is_in(scrap)))
    assert z(at(plant, "press"), col("machine") == "press-1") > SIGNIFICANT
    result = analyze(plant)
    assert causes(result) == named(BAD_PRESS)
    assert noted(result, "count as scrap")


def test_where_only_defects_are_logged_the_other_units_are_good(analyze):
    plant = run(LINE, [BAD_PRESS])
    result = analyze(replace(plant, units=plant.units.filter(BAD)))
    assert causes(result) == named(BAD_PRESS)
    assert result.outcomes[0].tested == pytest.approx(len(plant.units), abs=50)


def test_units_still_on_the_line_do_not_make_the_last_day_look_bad(analyze):
    plant = run(LINE)
    after_burn_in = pl.when(BAD).then("time").otherwise(col("time") + timedelta(hours=18))
    plant = replace(plant, units=plant.units.with_columns(time=after_burn_in).filter(col("time") < day(4)))
    assert z(at(plant, "press"), col("lot") == "LOT-4114") > SIGNIFICANT
    result = analyze(plant)
    assert causes(result) == []
    assert noted(result, "still on the line")


def test_the_machine_with_the_hard_product_is_not_blamed(analyze):
    plant = tshirts.simulate()
    assert z(at(plant, "sew"), col("machine") == tshirts.HARD_WORKER.machine) > SIGNIFICANT
    assert causes(analyze(plant)) == [("cure", "cure-2", "heater_power")]


def test_a_merged_file_of_bad_parts_accuses_nobody(analyze):
    plant = run(LINE)
    rows, lost = at(plant, "weld"), col("operator").is_in(["A", "B"]) & (col("time") > day(1))
    extra, kept = (rows.filter(part).select(plant.units.columns) for part in (lost & BAD, ~lost))
    assert z(at(replace(plant, units=pl.concat([kept, extra])), "weld"), col("operator") == "A") > SIGNIFICANT
    result = analyze(replace(plant, units=kept), units_returned=extra)
    assert causes(result) == []
    assert noted(result, "units_returned.csv holds only defects")


def test_the_time_since_maintenance_is_a_candidate(analyze):
    plant, hours = run(LINE), {"press-1": 7, "press-2": 9}
    events = pl.DataFrame(
        [(START + timedelta(hours=k * every), "tool_change", m) for m, every in hours.items() for k in range(15)],
        schema=["time", "event", "machine"],
        orient="row",
    )
    age = (col("start") - START).dt.total_minutes() / 60 % col("machine").replace_strict(hours)
    plant = failing(plant, at(plant, "press"), (age > 6) & chance(0.2))
    assert z(at(plant, "press"), col("machine") == "press-2") > SIGNIFICANT
    assert causes(analyze(plant, events=events)) == [("press", None, "since_tool_change")]


def test_a_recipe_is_a_candidate(analyze):
    plant = run(LINE)
    events = pl.DataFrame(
        {"time": [day(k / 4) for k in range(16)], "event": "recipe", "step": "weld", "value": list("ABCABCACBACBBCAB")}
    )
    recipe = events["value"].gather(
        at(plant, "weld").select(((col("start") - START).dt.total_hours() // 6).clip(0, 15)).to_series()
    )
    plant = failing(plant, at(plant, "weld").with_columns(recipe=recipe), (col("recipe") == "C") & chance(0.12))
    assert (
        max(z(at(plant, "press"), col("lot") == lot) for lot in plant.route["lot"].drop_nulls().unique()) > SIGNIFICANT
    )
    result = analyze(plant, events=events)
    assert causes(result) == [("weld", None, "recipe")]
    assert result.outcomes[0].findings[0].level == "C"


@pytest.mark.parametrize("declared", [True, False])
def test_a_drifting_tester_is_named_and_not_the_machine_that_feeds_it(analyze, declared):
    plant = run(LINE)
    second = (col("machine") == "weld-2") != chance(0.2, seed=2)
    rows = at(plant, "weld").with_columns(tester=pl.when(second).then(pl.lit("T2")).otherwise(pl.lit("T1")))
    plant = failing(
        replace(plant, units=rows.select(*plant.units.columns, "tester")),
        rows,
        second & (col("time") > day(2)) & chance(0.12),
    )
    assert z(at(plant, "weld"), col("machine") == "weld-2") > SIGNIFICANT
    result = analyze(plant, lambda config: config["steps"].extend([{"name": "test", "machine": "tester"}] * declared))
    assert causes(result) == [("test", "T2", "machine") if declared else (None, None, "tester")]


def test_a_clock_offset_gives_each_unit_its_own_readings(analyze):
    plant = run(LINE, [CHRONIC_FORCE])
    plant = replace(plant, readings=plant.readings.with_columns(col("time") + timedelta(minutes=7)))
    assert z(with_reading(plant, "press", "force"), col("value")) < SIGNIFICANT
    assert causes(analyze(plant, lambda config: config["sources"][1].update(clock_offset="-7m"))) == named(
        CHRONIC_FORCE
    )


def test_under_closed_loop_control_the_fault_shows_in_the_output(analyze):
    """A worn electrode spoils welds. The controller holds the gap by raising the current."""
    worn = Fault(Candidate(step="weld", machine="weld-2", factor="machine"), "shift", 2, 2 * DAY)
    plant, rng = run(LINE, [worn]), np.random.default_rng(0)
    logs = []
    for machine in "weld-1", "weld-2":
        time = plant.readings.filter(tag=f"{machine}.gap")["time"]
        load = rng.normal(size=len(time)) + 4 * (time > day(2)).to_numpy() * (machine == "weld-2")
        gap, current = np.zeros((2, len(time)))
        for tick in range(1, len(time)):
            gap[tick] = 0.5 * gap[tick - 1] + load[tick] - current[tick - 1]
            current[tick] = 0.999 * current[tick - 1] + 0.2 * gap[tick - 1] + rng.normal(0, 0.1)
        logs += [
            pl.DataFrame({"time": time, "tag": f"{machine}.{name}", "value": v})
            for name, v in (("gap", gap), ("current", current))
        ]
    plant = replace(plant, readings=pl.concat([plant.readings.filter(col("tag").str.starts_with("press")), *logs]))
    assert abs(z(with_reading(plant, "weld", "gap"), col("value"))) < SIGNIFICANT
    loops = [{"measurement": "weld.gap", "output": "weld.current"}]
    assert causes(analyze(plant, lambda config: config.update(knowledge={"loops": loops}))) == [
        ("weld", "weld-2", "current")
    ]


def test_a_setting_that_never_varied_is_untested_not_cleared(analyze):
    plant = run(LINE, [BAD_PRESS])
    fixed = pl.when(col("tag").str.ends_with("gap")).then(1.2).otherwise("value")
    result = analyze(replace(plant, readings=plant.readings.with_columns(value=fixed)))
    assert [(item.name, item.reason) for item in result.left_out] == [
        ("weld.gap", "never varied (always 1.2), so it is untested, not cleared")
    ]
    assert "gap" not in {item.factor for item in (*result.outcomes[0].cleared, *result.outcomes[0].findings)}


def test_exit_times_alone_are_enough(analyze):
    plant = run(LINE, [CHRONIC_FORCE])
    result = analyze(replace(plant, route=plant.route.drop("start")))
    assert causes(result) == named(CHRONIC_FORCE)
    assert noted(result, "only exit times for press, weld")


def test_a_transaction_log_is_enough(analyze):
    plant = run(LINE, [CHRONIC_FORCE])
    log = plant.route.unpivot(
        ["start", "end"],
        index=["unit", "step", "machine", "lot", "operator"],
        variable_name="transaction",
        value_name="time",
    )
    source = {"kind": "route", "files": "log.csv", "starts": ["start"], "ends": ["end"]}
    result = analyze(plant, lambda config: config.update(sources=[source, *config["sources"][1:]]), log=log)
    assert causes(result) == named(CHRONIC_FORCE)
