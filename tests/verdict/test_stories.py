"""The right signal also gets the right story: when it acted, on which machine, and its place in the ranking."""

import numpy as np
import pytest

from rca.model.result import Challenge
from rca.model.table import Column, Response
from rca.verdict import counted


def story(diagnosis):
    return [(f.node, f.machine, f.pattern) for f in diagnosis.findings if f.p_value < 0.01]


def causes(diagnosis):
    return [f.node for f in diagnosis.findings if f.verdict == "cause"]


def signal(plant, node, values):
    plant.columns.append(Column.of(*node.split("."), "signal", values, summary="mean"))
    return values


def measured(plant, harm):
    return Response("depth", "depth", "measure", harm + plant.noise())


def elapsed(plant):
    return np.arange(plant.units) / plant.units


@pytest.mark.parametrize("seed", range(2))
def test_a_slight_change_on_a_sibling_is_no_second_fault(line, seed):
    plant = line(seed, 4000)
    on = plant.machine["a"]
    heat = signal(
        plant, "a.heat", plant.noise() + 3 * (on == 0) * plant.late - 0.8 * (on == 1) * (elapsed(plant) > 0.3)
    )
    assert story(plant.explain(plant.defects(np.maximum(heat - 1, 0)))) == [("a.heat", "a-1", "shift")]


def test_of_two_signals_that_changed_with_a_machine_the_one_that_the_loss_follows_is_named(line):
    plant = line(4, 4000)
    bad = (plant.machine["a"] == 0) * plant.late
    heat = signal(plant, "a.x", plant.noise() + 1.5 * bad)
    signal(plant, "a.z", plant.noise() + 3 * bad)
    for k in range(20):
        signal(plant, f"a.w{k}", plant.noise())
    assert causes(plant.explain(plant.defects(bad * (1.4 + 0.3 * (heat - 1.5))))) == ["a.x"]


def test_one_good_night_at_the_end_does_not_make_the_week_a_fault(line):
    plant = line(0, 4000)
    heat = signal(plant, "a.heat", plant.noise() - 2 * (plant.machine["a"] == 0) * (elapsed(plant) > 0.93))
    assert story(plant.explain(plant.defects(0.7 * heat))) == [("a.heat", None, "chronic")]


def test_a_lot_that_accounts_for_little_of_a_chronic_cause_does_not_take_its_place(line):
    for seed in range(4):
        plant = line(seed, 1000)
        lot = plant.label("a.lot", plant.rng.integers(20, size=plant.units))
        moisture = plant.number("a.moisture", plant.rng.normal(size=20)[lot] + 0.6 * plant.noise())
        assert causes(plant.explain(measured(plant, 0.7 * moisture))) == ["a.moisture"]


def test_a_lot_that_had_all_but_run_out_when_the_window_began_is_not_reported(line):
    plant = line(0, 4000)
    is_early = (elapsed(plant) < 0.602) & (plant.rng.random(plant.units) < 0.3)
    lot = plant.label("a.lot", np.where(is_early, 0, plant.rng.integers(1, 4, size=plant.units)))
    defects = plant.defects(1.8 * (lot == 0))
    assert causes(plant.explain(defects)) == ["a.lot"]
    assert causes(plant.explain(defects, in_window=plant.late)) == []


def test_what_made_the_window_worse_comes_before_a_larger_chronic_cause(line):
    plant = line(0, 4000)
    depth = measured(plant, 2 * plant.number("b.x", plant.noise()) + 1.2 * (plant.machine["a"] == 0) * plant.late)
    first, second = plant.explain(depth, in_window=plant.late).findings[:2]
    assert (first.node, second.node) == ("a.machine", "b.x")
    assert first.avoidable.estimate < second.avoidable.estimate


def test_a_tool_that_nearly_only_one_product_uses_has_no_like_for_like(line):
    plant = line(1, 4000)
    product, is_first = plant.label("product", plant.rng.integers(2, size=4000), "given"), elapsed(plant) < 0.01
    plant.label("a.tool", np.where(is_first, 1 - product, product))
    tool = plant.explain(plant.defects(3 * is_first * (product == 0) + 1.5 * product)).findings[0]
    assert (tool.node, tool.verdict, tool.doubts) == ("a.tool", "suspect", ("overlap",))


def test_a_setting_that_was_switched_a_few_times_is_named_where_its_runs_are_otherwise_alike(line):
    plant = line(3, 4000)
    setting = plant.number("a.setting", np.floor(8 * elapsed(plant)) % 2)
    assert causes(plant.explain(plant.defects(0.9 * setting))) == ["a.setting"]


def warming(plant, begins):
    """Ten numbers and the outcome each settle at their own pace."""
    since, rng = (elapsed(plant) - begins) % 1, plant.rng
    heats = [rng.uniform(4, 12) * np.exp(-since / rng.uniform(0.005, 0.04)) + plant.noise() for _ in range(10)]
    return [plant.number(f"a.x{k}", heat) for k, heat in enumerate(heats)], 6 * np.exp(
        -since / rng.uniform(0.005, 0.03)
    )


def test_nothing_is_blamed_for_warming_up_along_with_the_outcome(line):
    diagnoses = [plant.explain(measured(plant, warming(plant, 0)[1])) for plant in (line(s, 1000) for s in range(5))]
    assert not any(map(causes, diagnoses))
    assert any(o.ground == "start_up" for one in diagnoses for f in one.findings for o in f.objections)


def test_a_cause_that_also_acts_after_the_start_is_named(line):
    plant = line(0, 1000)
    heat = plant.number("a.heat", 3 * np.exp(-elapsed(plant) / 0.01) + plant.noise())
    assert causes(plant.explain(measured(plant, heat))) == ["a.heat"]


def test_what_fails_both_the_placebo_and_held_out_time_is_a_suspect_with_its_own_p_value(line, monkeypatch):
    plant = line(0, 1000)
    depth = measured(plant, plant.number("a.heat", plant.noise()))
    found = plant.explain(depth).findings[0]
    failed = tuple(Challenge(name=name, passed=False, value=1, text="") for name in ("placebo", "held_out"))
    monkeypatch.setattr(counted, "challenges", lambda *_: failed)
    refuted = plant.explain(depth).findings[0]
    assert (found.verdict, refuted.verdict, refuted.doubts) == ("cause", "suspect", ("chance",))
    assert refuted.p_value == found.p_value


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_cause_moves_the_level_and_no_further_from_the_target_than_its_units_are(line, seed):
    plant = line(seed, 600)
    heat = plant.number("a.heat", plant.noise() + 4 * (np.abs(elapsed(plant) - 0.5) < 0.05))
    depth = np.maximum(heat - 2.5, 0) ** 3 + 0.02 * plant.noise()
    [found] = plant.explain(Response("depth", "depth", "measure", depth, target=0.0)).findings[:1]
    assert found.node == "a.heat" and not found.scatter and found.avoidable.high <= np.abs(depth).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["total and ratio", "shares of a mix"])
def test_columns_that_are_computed_from_a_cause_do_not_hide_it(line, kind, seed):
    plant = line(seed, 2500)
    parts = plant.rng.gamma(50, size=(4, plant.units))
    derived = [*parts[:2], parts[0] + parts[1], parts[0] / parts[1]] if "total" in kind else parts / parts.sum(axis=0)
    cause, *_ = [plant.number(f"a.x{k}", values) for k, values in enumerate(derived)]
    assert causes(plant.explain(measured(plant, 0.6 * cause / cause.std()))) == ["a.x0"]


def interpolated(plant):
    """Such as a laboratory's values, which the historian joins by straight lines."""
    return np.interp(elapsed(plant), np.linspace(0, 1, 25), plant.rng.normal(size=25))


def test_smooth_numbers_are_not_blamed_for_a_smooth_outcome_unless_they_move_it(line):
    idle, acting = [], []
    for seed in range(12):
        plant = line(seed, 1000)
        first, *_ = [plant.number(f"a.x{k}", interpolated(plant)) for k in range(12)]
        idle += causes(plant.explain(measured(plant, 4 * interpolated(plant))))
        if seed < 4:
            acting += causes(plant.explain(measured(plant, 1.5 * first + interpolated(plant) / 2)))
    assert len(idle) <= 1 and acting == ["a.x0"] * 4


def test_what_else_was_upset_at_the_same_moment_is_named_with_the_cause(line):
    plant = line(0, 2500)
    heats, harm = warming(plant, 0.4)
    [found, *_] = plant.explain(measured(plant, harm)).findings
    assert len(found.twins) >= len(heats) / 2


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("cut", [-0.8, -0.25, 0, 0.5])
def test_a_step_is_placed_and_sized_however_many_units_are_past_it(line, cut, side):
    plant = line(0, 2000)
    heat = plant.noise()
    plant.number("a.heat", side * heat)
    [found, *_] = plant.explain(plant.defects(2.6 * (heat > cut), rate=0.03)).findings
    assert found.verdict == "cause"
    assert (found.limit.high if side > 0 else -found.limit.low) == pytest.approx(cut - 0.1, abs=0.2)
    assert found.avoidable.estimate == pytest.approx(0.26 * np.sum(heat > cut), rel=0.2)


def test_both_ends_of_a_narrow_window_are_found(line):
    plant = line(0, 2000)
    heat = plant.number("a.heat", plant.noise())
    [found, *_] = plant.explain(plant.defects(2.8 * (np.abs(heat) > 0.4), rate=0.02)).findings
    assert (found.limit.low, found.limit.high) == pytest.approx((-0.35, 0.35), abs=0.15)


def test_machines_that_run_at_levels_of_their_own_get_no_common_limit(line):
    plant = line(0, 3000)
    own = plant.noise()
    plant.number("a.pressure", 10 * plant.machine["a"] + own)
    [found, *_] = plant.explain(plant.defects(2.8 * (own < -1.2))).findings
    assert (found.node, found.verdict, found.limit) == ("a.pressure", "cause", None)


def test_what_moves_a_chronic_cause_and_what_bad_units_lack_are_not_cleared(line):
    plant = line(0, 3000)
    heat = plant.number("b.heat", plant.number("a.water", plant.noise()) + plant.noise())
    skipped = plant.rng.random(plant.units) < 0.06
    plant.number("a.torque", np.where(skipped, np.nan, plant.noise()))
    plant.number("a.speed", np.where(plant.rng.random(plant.units) < 0.06, np.nan, plant.noise()))
    diagnosis = plant.explain(measured(plant, heat + 2 * skipped))
    assert causes(diagnosis) == ["b.heat"] and "speed" in [one.factor for one in diagnosis.cleared]
    assert {(one.factor, one.reason) for one in diagnosis.undecided} >= {("water", "drives"), ("torque", "gaps")}


@pytest.mark.parametrize("seed", range(3))
def test_harm_from_falling_short_of_a_set_point_is_named_and_sized(line, seed):
    plant = line(seed, 3000)
    wanted = plant.number("a.wanted", np.repeat(plant.rng.choice(np.arange(180.0, 221, 5), 60), 50))
    short = plant.number("a.actual", wanted + 2 * plant.noise()) - wanted < -2.5
    [found] = (f for f in plant.explain(plant.defects(2.8 * short, rate=0.03)).findings if f.verdict == "cause")
    assert (found.node, found.only_with.node) == ("a.actual", "a.wanted")
    assert found.avoidable.estimate == pytest.approx(0.3 * short.sum(), rel=0.3)


def test_an_early_fault_whose_onset_was_seen_is_no_start_up(line):
    plant = line(0, 10_000)
    heat = signal(plant, "a.heat", plant.noise() + 6 * (np.abs(elapsed(plant) - 0.035) < 0.01))
    assert causes(plant.explain(plant.defects(np.maximum(heat - 3, 0)))) == ["a.heat"]
