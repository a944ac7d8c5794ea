import numpy as np
import pytest

from rca.stats.surprise import excursion

NORMAL = np.arange(605) < 600


@pytest.mark.parametrize("noise", ["white", "heavy", "skewed", "slow", "bursts"])
def test_five_healthy_readings_are_seldom_an_excursion(noise, wander):
    rng, runs = np.random.default_rng(0), 2000
    draw = {
        "white": lambda: rng.normal(size=605),
        "heavy": lambda: rng.standard_t(2.5, 605),
        "skewed": lambda: rng.lognormal(size=605),
        "slow": lambda: wander(rng, 605, 0.9),
        "bursts": lambda: np.exp(wander(rng, 605)),
    }[noise]
    p_values = np.array([found.p_value if (found := excursion(draw(), NORMAL)) else 1 for _ in range(runs)])
    for level in (0.05, 0.01, 0.001):
        assert np.mean(p_values < level) <= level + 3 * np.sqrt(level / runs)


@pytest.mark.parametrize("side", [1, -1])
def test_five_readings_find_a_large_excursion_and_date_it(side):
    values = np.random.default_rng(0).standard_t(3, 605)
    values[602:604] += side * 50
    found = excursion(values, NORMAL)
    assert found.p_value < 1e-3
    assert (found.start, found.end) == (602, 603)


def test_one_wild_reading_counts_for_no_more_than_its_neighbour():
    values = np.random.default_rng(0).normal(size=605)
    values[600:] = 2, 2, 1000, 2, 2
    assert excursion(values, NORMAL).p_value == excursion(np.minimum(values, 2 + 9 * NORMAL), NORMAL).p_value


def test_a_short_window_is_traced_to_the_changed_signal_with_no_changed_ancestor(explain, wander):
    rng, upset = np.random.default_rng(0), np.arange(605) >= 602
    supply, ambient = wander(rng, 605), wander(rng, 605)
    valve = 0.5 * supply + rng.normal(size=605) + 30 * upset
    flow = 3 * valve + 0.1 * rng.normal(size=605)  # it moves as far as its cause does
    delay = flow + 4 * ambient + rng.normal(size=605)
    links = [["s.supply", "s.valve"], ["s.valve", "s.flow"], ["s.flow", "delay"], ["s.ambient", "delay"]]
    result = explain(
        {"flow": flow, "ambient": ambient, "supply": supply, "valve": valve, "delay": delay},
        since=600 * 60,
        steps=[{"name": "s", "signals": ["flow", "ambient", "supply", "valve"], "delay": "0s"}],
        outcomes=[{"name": "delay", "worse": "higher"}],
        knowledge={"causes": links},
    )
    findings = result.outcomes[0].findings
    assert [f.node for f in findings if f.verdict == "cause"] == [findings[0].node] == ["s.valve"]


def test_a_signal_that_moved_at_another_moment_than_the_outcome_is_no_cause(explain, wander):
    rng, at = np.random.default_rng(0), np.arange(610)
    log = {"valve": wander(rng, 610) + 30 * np.isin(at, (601, 602)), "delay": rng.normal(size=610) + 30 * (at >= 607)}
    steps = [{"name": "s", "signals": ["valve"], "delay": "0s"}]
    result = explain(log, since=600 * 60, steps=steps, outcomes=[{"name": "delay", "worse": "higher"}])
    assert [(f.node, f.doubts) for f in result.outcomes[0].findings] == [("s.valve", ("size",))]
