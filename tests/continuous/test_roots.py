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
