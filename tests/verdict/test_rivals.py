"""Of several accounts of one loss, the right one is named, and none of the others beside it."""

import numpy as np
import pytest

from rca.detect.space import search_space
from rca.detect.steps import clean_steps
from rca.effects.outcome import scale_of
from rca.model.table import Column, Response


def causes(diagnosis):
    return [(f.node, f.machine) for f in diagnosis.findings if f.verdict == "cause"]


def measured(plant, harm):
    return Response("depth", "depth", "measure", harm + plant.noise())


def test_a_worse_machine_is_not_taken_for_one_of_its_many_numbers(line):
    named = []
    for seed in range(20):
        plant = line(seed, 4000)
        for k in range(40):
            plant.number(f"a.p{k}", plant.noise())
        named += causes(plant.explain(plant.defects(0.85 * (plant.machine["a"] == 0))))
    assert named.count(("a.machine", "a-1")) >= 15 and len(named) - named.count(("a.machine", "a-1")) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_a_machines_bad_days_are_not_taken_for_a_lot_that_it_ran_then(line, seed):
    plant = line(seed)
    at = np.arange(plant.units) / plant.units
    plant.label("a.lot", (14 * at).astype(int))
    harm = 1.2 * (plant.machine["a"] == 1) * (at > 0.41) * (at < 0.56)
    assert causes(plant.explain(measured(plant, harm))) == [("a.machine", "a-2")]


def test_a_strong_cause_leaves_nothing_to_blame_on_its_sensors_calibration(line):
    named = []
    for seed in range(6):
        plant = line(seed)
        # The first machine runs hotter, which its sensor does not show; the others' read high and low.
        heat, machine = plant.noise(), plant.machine["a"]
        true = heat + np.array([0.5, 0, 0])[machine]
        plant.columns += [Column.of("a", "heat", "signal", heat + np.array([0, 0.3, -0.3])[machine], "mean")]
        named += [node for node, _ in causes(plant.explain(measured(plant, 1.5 * np.maximum(true, 0))))]
    assert named == ["a.heat"] * 6


def test_a_change_of_the_air_is_dated_through_its_daily_swing(line):
    plant = line(0, 10_000)
    air = plant.number("a.air", 3 * np.sin(2 * np.pi * plant.time / 86_400) + plant.wander(60) + 2.5 * plant.late)
    [cause] = (f for f in plant.explain(measured(plant, np.maximum(air - 4, 0))).findings if f.verdict == "cause")
    assert cause.onset_low.timestamp() <= plant.time[plant.late][0] <= cause.onset_high.timestamp()


def test_the_loss_of_a_shift_allows_for_how_its_signal_would_have_wandered(line):
    covered = []
    for seed in range(20):
        plant = line(seed, 3000)
        usual = 0.8 * plant.noise() + 0.6 * plant.wander(100)
        heat = plant.number("a.heat", usual + 3 * plant.late)
        size = plant.explain(measured(plant, 2 * np.maximum(heat, 0))).findings[0].avoidable
        covered.append(size.low <= 2 * np.mean(np.maximum(heat, 0) - np.maximum(usual, 0)) <= size.high)
    assert sum(covered) >= 17


@pytest.mark.parametrize("is_real", [False, True])
def test_a_number_is_not_convicted_by_products_that_drift_apart(line, is_real):
    named = []
    for seed in range(8):
        plant = line(seed, 3000)
        product = plant.label("product", plant.rng.integers(2, size=plant.units), "given")
        slow = [np.where(product, plant.wander(300), plant.wander(300)) for _ in range(7)]
        for k, values in enumerate(slow[1:]):
            plant.number(f"a.p{k}", values + 0.2 * plant.noise())
        named.append(causes(plant.explain(measured(plant, 0.6 * slow[0] + 2 * slow[1] * is_real))))
    assert sum([node for node, _ in found] == ["a.p0"] * is_real for found in named) >= 7


def test_a_signal_that_changed_with_the_root_is_its_twin_where_no_link_shows(line):
    plant = line(0)
    broken, other_day = plant.late & (plant.machine["a"] == 0), np.arange(plant.units) > 1500
    values = {"heat": 3 * broken, "supply": 3 * broken, "fan": 3 * other_day * (plant.machine["a"] == 0)}
    values = {name: shift + plant.noise() for name, shift in values.items()}
    plant.columns += [Column.of("a", name, "signal", own, "mean") for name, own in values.items()]
    first = plant.explain(measured(plant, np.maximum(values["heat"] - 1, 0))).findings[0]
    assert (first.node, [twin.node for twin in first.twins]) == ("a.heat", ["a.supply"])


def test_a_machine_that_went_bad_leads_to_its_one_signal_that_changed_then(line):
    plant = line(0)
    broken = plant.late & (plant.machine["a"] == 0)
    plant.columns += [Column.of("a", "heat", "signal", 1.5 * broken + plant.noise(), "mean")]
    assert causes(plant.explain(measured(plant, 0.6 * broken))) == [("a.heat", "a-1")]


def test_two_spells_of_one_machine_are_one_finding(line):
    plant = line(0)
    at = np.arange(plant.units) / plant.units
    harm = 1.5 * (plant.machine["a"] == 0) * ((np.abs(at - 0.25) < 0.085) | (np.abs(at - 0.75) < 0.085))
    [cause] = (f for f in plant.explain(measured(plant, harm)).findings if f.verdict == "cause")
    assert (cause.machine, cause.pattern, len(cause.spells)) == ("a-1", "recurring", 2)


def test_a_sharp_limit_lies_where_units_begin_to_fail(line):
    plant = line(0)
    heat = plant.number("a.heat", plant.noise())
    [cause] = (f for f in plant.explain(plant.defects(12 * (heat - 1.1), 0.001)).findings if f.verdict == "cause")
    assert 1.2 < cause.limit.high < 1.55  # one unit in 300 fails at the first, and one in five at the second


@pytest.mark.parametrize("is_real", [False, True])
def test_a_supplier_is_judged_by_its_lots_and_not_by_its_units(line, is_real):
    blamed = []
    for seed in range(5):
        plant = line(seed, 2500)
        lot = plant.label("a.lot", plant.rng.integers(24, size=plant.units))
        harm = 0.5 * plant.rng.normal(size=24)[lot] + 2.0 * is_real * (plant.label("a.supplier", lot % 3) == 1)
        blamed.append(("a.supplier", None) in causes(plant.explain(measured(plant, harm))))
    assert blamed == [is_real] * 5


def test_sensors_offsets_are_not_blamed_for_how_many_machines_differ(line):
    for seed in range(3):
        plant = line(seed, 2500)
        machine = plant.machine["a"] = plant.rng.integers(20, size=plant.units)
        for k in range(6):
            plant.number(f"a.p{k}", 2 * plant.rng.normal(size=20)[machine] + 0.5 * plant.noise())
        found = causes(plant.explain(measured(plant, 0.5 * plant.rng.normal(size=20)[machine])))
        assert {node for node, _ in found} == {"a.machine"}


def test_an_operator_is_judged_by_shifts_and_not_by_units(line):
    accused = 0
    for seed in range(12):
        plant = line(seed, 2400)
        shift = np.arange(plant.units) // 80
        plant.label("a.operator", plant.rng.integers(5, size=30)[shift])
        accused += bool(causes(plant.explain(measured(plant, 0.8 * plant.rng.normal(size=30)[shift]))))
    assert accused <= 1


def test_a_tool_that_is_changed_when_old_does_not_react_to_its_defects(line):
    for seed in range(6):
        plant = line(seed, 2500)
        age = plant.number("a.age", np.arange(plant.units) % 357 / 357)
        assert causes(plant.explain(plant.defects(4 * np.maximum(age - 0.5, 0), 0.08))) == [("a.age", None)]


@pytest.mark.parametrize("is_real", [False, True])
def test_a_setting_is_judged_by_its_campaigns(line, is_real):
    named = 0
    for seed in range(8):
        plant = line(seed, 2400)
        campaign = np.arange(plant.units) // 100
        speed = plant.number("a.speed", 10.0 * plant.rng.permutation(np.arange(24) % 3)[campaign])
        harm = 0.6 * plant.rng.normal(size=24)[campaign] + 2.5 * is_real * (speed == 20)
        named += ("a.speed", None) in causes(plant.explain(measured(plant, harm)))
    assert named == 8 * is_real


@pytest.mark.parametrize("is_real", [False, True])
def test_the_crew_that_mostly_works_nights_is_not_blamed_for_the_night(line, is_real):
    plant = line(0, 1500)
    plant.time = 1.8e9 + 1200.0 * np.arange(plant.units)
    shift = (plant.time % 86_400 // 28_800).astype(int)
    crew = plant.label("a.crew", np.where(plant.rng.random(1500) < 0.8, shift, plant.rng.integers(3, size=1500)))
    harm = 0.9 * ((crew if is_real else shift) == 0)
    assert causes(plant.explain(measured(plant, harm))) == [("a.crew", None)] * is_real


def test_two_worse_machines_do_not_hide_each_other(line):
    for seed in range(4):
        plant = line(seed, 500)
        found = causes(plant.explain(measured(plant, 0.8 * (plant.machine["a"] != 0))))
        assert sorted(found) == [("a.machine", "a-2"), ("a.machine", "a-3")]


def test_a_stronger_cause_does_not_hand_a_night_shifts_loss_to_the_calendar(line):
    plant = line(0, 3000)
    plant.time = 1.8e9 + 600.0 * np.arange(plant.units)
    shift = plant.label("a.shift", (plant.time % 86_400 // 28_800).astype(int))
    harm = 0.7 * (shift == 0) + 1.2 * (plant.machine["b"] == 0)
    assert causes(plant.explain(measured(plant, harm))) == [("b.machine", "b-1"), ("a.shift", None)]


def test_a_strong_rhythm_leaves_room_for_a_cause(line):
    plant = line(0, 3000)
    plant.time = 1.8e9 + 600.0 * np.arange(plant.units)
    night = plant.time % 86_400 < 28_800
    plant.number("a.water", night + plant.noise())
    assert causes(plant.explain(plant.defects(5 * night + 1.0 * (plant.machine["b"] == 0), 0.03))) == [
        ("b.machine", "b-1")
    ]


def test_two_signals_of_one_machine_that_each_do_harm_are_two_causes(line):
    plant = line(0)
    broken = plant.late & (plant.machine["a"] == 0)
    values = {name: 3 * broken + plant.noise() for name in ("heat", "press")}
    plant.columns += [Column.of("a", name, "signal", own, "mean") for name, own in values.items()]
    harm = sum(np.maximum(own - 1.5, 0) for own in values.values())
    assert sorted(causes(plant.explain(measured(plant, harm)))) == [("a.heat", "a-1"), ("a.press", "a-1")]


def test_sparse_numbers_of_mixed_products_are_not_linked(line):
    plant = line(0, 12_000)
    plant.label("product", plant.rng.integers(6, size=plant.units), "given")
    sampled = plant.rng.random(plant.units) < 0.05
    for k in range(12):
        plant.number(f"a.p{k}", np.where(sampled, plant.noise(), np.nan))
    assert len(plant.survey(plant.defects())[1].edges) <= 5


def test_a_table_whose_only_factor_is_constant_has_no_cause(surveyed):
    depth = np.random.default_rng(0).normal(size=200)
    survey = surveyed({"speed": np.ones(200), "depth": depth}, {"name": "depth", "worse": "higher"})
    assert not survey.analysis.explained[0].diagnosis.findings


@pytest.mark.parametrize("ends_with_tool", [False, True])
def test_a_step_counts_against_a_tool_only_if_the_loss_ends_with_it(line, ends_with_tool):
    plant = line(0, 3000)
    tool = plant.label("b.tool", np.arange(plant.units) // 150)
    table, _ = plant.survey(measured(plant, 3.0 * (tool == 12 if ends_with_tool else tool >= 12)))
    scores = clean_steps(table, search_space(table), scale_of(table, table.responses[0]).start().fit)
    assert [one.contrast.candidate(table).level for one in scores if one.log_p < -5][:1] == ["L12"] * ends_with_tool
