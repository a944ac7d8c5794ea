"""Which of several changed signals is named, where links are nearly exact or sensors are noisy."""

import numpy as np
import pytest

TICKS, SINCE = 3000, 2400 * 60
BROKEN = np.arange(TICKS) >= 2500


def said(result):
    found = [f for f in result.outcomes[0].findings if f.p_value < 0.01]
    return {f.factor: f.objections[0].ground if f.objections else f.verdict for f in found}


def test_a_sharp_but_tiny_offset_is_no_cause(explain, wander):
    rng = np.random.default_rng(0)
    feed = wander(rng, TICKS)
    level = np.roll(feed, 1) + 0.02 * rng.normal(size=TICKS) + 0.1 * BROKEN
    assert said(explain({"feed": feed, "level": level}, SINCE)) == {"level": "small"}


@pytest.mark.parametrize("seed", [2, 3])
def test_an_exact_follower_is_no_cause_where_its_curve_steepens_beyond_normal_running(explain, wander, seed):
    rng = np.random.default_rng(seed)
    feed = 10 + wander(rng, TICKS) + 6 * BROKEN
    load = np.roll(feed + 5 * np.maximum(feed - 14.5, 0), 1) + 0.05 * rng.normal(size=TICKS)
    assert said(explain({"feed": feed, "load": load}, SINCE)) == {"feed": "cause", "load": "follows"}


@pytest.mark.parametrize("seed", range(3))
def test_values_that_a_machine_computes_are_traced_to_their_input(explain, wander, seed):
    rng = np.random.default_rng(seed)
    current, resistance = 10 + wander(rng, TICKS) + 6 * BROKEN, 5 + 0.3 * wander(rng, TICKS)
    log = {"current": current, "ohms": resistance, "volts": current * resistance, "watts": current**2 * resistance}
    [first, *_] = explain(log, SINCE).outcomes[0].findings
    assert (first.factor, first.verdict, first.twins) == ("current", "cause", ())


@pytest.mark.parametrize("seed", [2, 4])
def test_the_follower_of_a_noisily_measured_cause_is_not_listed(explain, wander, seed):
    rng = np.random.default_rng(seed)
    feed = wander(rng, TICKS) + 5 * BROKEN
    log = {"feed": feed + 1.3 * rng.normal(size=TICKS), "level": np.roll(feed, 2) + 0.2 * wander(rng, TICKS)}
    assert said(explain(log, SINCE)) == {"feed": "cause"}


def rig(rng):
    """A short test run, whose fluid is still warming up. Its flow meter counts whole litres."""
    at = np.arange(1100)
    fluid = 25 + 1 - np.exp(-at / 1000) + 0.005 * rng.normal(size=1100)
    flow = np.round(32 + 0.35 * rng.normal(size=1100)) + 0.001 * rng.normal(size=1100)
    return {"fluid": fluid, "flow": flow, "shake": rng.normal(size=1100)}, at


@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_sensor_that_rests_on_its_next_step_for_a_moment_is_no_fault(explain, seed):
    assert said(explain(rig(np.random.default_rng(seed))[0], 400 * 60)) == {}


@pytest.mark.parametrize("before", ["the warm-up ends", "a slight shift", "a burst in normal running"])
def test_a_flow_that_falls_by_half_is_the_first_cause_whatever_came_before(explain, before):
    rng = np.random.default_rng(1)
    log, at = rig(rng)
    if "warm-up" in before:
        log["fluid"] = 25 + np.minimum(at, 480) / 300 + 0.005 * rng.normal(size=1100)
    log["shake"] += 2 * (at > 450) * ("shift" in before)
    log["flow"] -= 16 * (at >= 570) + 6 * (np.abs(at - 200) < 6) * ("burst" in before)
    found = said(explain(log, 400 * 60))
    assert next(iter(found.items())) == ("flow", "cause") and "fluid" not in found


def test_a_warm_up_that_turns_into_a_runaway_is_a_fault(explain):
    log, at = rig(np.random.default_rng(0))
    log["fluid"] += 4 * np.clip((at - 570) / 100, 0, 1)
    assert said(explain(log, 400 * 60)) == {"fluid": "cause"}


def load(rng, low, high):
    return np.convolve(np.repeat(rng.uniform(low, high, TICKS // 100 + 1), 100), np.ones(5) / 5)[50 : TICKS + 50]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("wear", [0, 0.08])
def test_a_pump_that_leaves_its_curve_is_found_within_its_usual_range(explain, wear, seed):
    rng = np.random.default_rng(seed)
    speed, noise = load(rng, 0.6, 1), rng.normal(size=(3, TICKS))
    head = 40 * speed**2 * (1 - wear * BROKEN) + 0.2 * noise[0]
    found = said(
        explain({"speed": 1500 * speed + noise[1], "head": head, "power": 20 * speed**3 + 0.1 * noise[2]}, SINCE)
    )
    assert [name for name, verdict in found.items() if verdict == "cause"] == ["head"] * bool(wear)


def test_a_dose_that_leaves_its_ratio_to_the_feed_explains_the_outcome(explain, wander):
    rng = np.random.default_rng(0)
    feed = load(rng, 60, 120) + wander(rng, TICKS)
    ratio = 1 + 0.015 * wander(rng, TICKS) - 0.08 * BROKEN
    log = {"feed": feed, "dose": 0.1 * feed * ratio, "purity": 100 * ratio + 0.8 * rng.normal(size=TICKS)}
    assert said(explain(log, SINCE, outcomes=[{"name": "purity", "worse": "lower"}]))["dose"] == "cause"


@pytest.mark.parametrize("seed", range(2))
def test_a_supply_that_fails_comes_before_the_valve_that_opens_wide(explain, wander, seed):
    rng = np.random.default_rng(seed)
    steam = 6 + 0.15 * wander(rng, TICKS) - 3 * BROKEN
    valve = 40 + np.roll(np.where(steam > 5, 10 * (6 - steam), 55), 1) + 0.5 * wander(rng, TICKS)
    valve[0] = 40
    assert said(explain({"steam": steam, "valve": valve}, SINCE))["steam"] == "cause"


def test_an_input_whose_scatter_grows_is_named_for_an_outcome_with_two_limits(explain, wander):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        feed = wander(rng, TICKS, 0.9) * (1 + 2 * BROKEN)
        log = {"feed": feed, "width": 10 + 0.3 * np.roll(feed, 10) + 0.15 * rng.normal(size=TICKS)}
        assert said(explain(log, SINCE, outcomes=[{"name": "width", "limits": [9, 11]}]))["feed"] == "cause"


def test_two_signals_that_rose_together_once_are_not_held_to_a_curve(explain):
    at, noise = np.arange(1100), 0.01 * np.random.default_rng(0).normal(size=(2, 1100))
    oil, water = np.interp(at, [0, 400, 1100], [0, 1, 0.1]), np.interp(at, [0, 400], [0, 2])
    assert said(explain({"oil": oil + noise[0], "water": water + noise[1]}, 400 * 60)) == {}


@pytest.mark.parametrize("fault", ["step", "scatter", "step after a glitch"])
def test_a_signal_that_creeps_in_normal_running_can_still_break(explain, fault):
    noise = np.random.default_rng(0).normal(size=(2, TICKS))
    noise[0, 1000] += 25 * ("glitch" in fault)
    pressure = np.arange(TICKS) / 300 + noise[0] + BROKEN * (1.5 * noise[0] if fault == "scatter" else 10)
    assert said(explain({"pressure": pressure, "shake": noise[1]}, SINCE)) == {"pressure": "cause"}


def test_a_clear_change_stays_ahead_of_the_trip_that_follows_it(explain):
    at, noise = np.arange(TICKS), np.random.default_rng(0).normal(size=(2, TICKS))
    found = said(explain({"bearing": noise[0] + 6 * BROKEN, "flow": 200 + noise[1] - 100 * (at > 2700)}, SINCE))
    assert found == {"bearing": "cause", "flow": "follows"}


def test_a_signal_that_only_mirrors_another_is_no_controller(explain, wander):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        level = wander(rng, TICKS) + 6 * BROKEN
        log = {"level": level, "gap": -2 * np.roll(level, 1) + 0.05 * rng.normal(size=TICKS)}
        result = explain(log, SINCE)
        assert {(edge.cause, edge.effect) for edge in result.edges} == {("s.level", "s.gap")}
        assert all(finding.holds is None for finding in result.outcomes[0].findings)


def test_a_short_log_with_no_window_is_used_whole_to_find_links(explain, wander):
    rng = np.random.default_rng(0)
    feed = wander(rng, 140)
    result = explain({"feed": feed, "level": np.roll(feed, 1) + 0.3 * rng.normal(size=140)})
    assert [(edge.cause, edge.effect) for edge in result.edges] == [("s.feed", "s.level")]
