"""Rows that share more than the config says. Each table has a mirror image, in which the cause is real."""

import numpy as np
import pytest
from scipy.signal import lfilter

from rca.model.table import Response

DEPTH, SCRAP = {"name": "depth", "worse": "higher"}, {"name": "scrap", "bad": [True]}


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


def causes(survey):
    return {f.factor: f for f in survey.analysis.explained[0].diagnosis.findings if f.verdict == "cause"}


@pytest.mark.parametrize("slope", [0, 2.5])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_number_that_is_copied_from_its_lot_counts_once_for_each_lot(surveyed, rng, slope, is_named):
    lot, properties = rng.integers(35, size=2000), rng.normal(size=(4, 35))
    columns = {f"p{k}": values[lot].round(1 if is_named else 6) for k, values in enumerate(properties)}
    columns |= {"lot": np.char.add("L", lot.astype(str))} if is_named else {}
    depth = (slope * properties[0] + rng.normal(size=35))[lot] + rng.normal(size=2000)
    assert set(causes(surveyed(columns | {"depth": depth}, DEPTH))) == ({"p0"} if slope else set())


def test_rows_that_were_pasted_many_times_count_once(surveyed, rng):
    columns = {f"p{k}": rng.normal(size=120) for k in range(5)} | {"scrap": rng.random(120) < 0.3}
    assert not causes(surveyed({name: np.tile(values, 8) for name, values in columns.items()}, SCRAP, minutes=0))


@pytest.mark.parametrize("slope", [0, 2])
def test_what_steps_from_one_roll_to_the_next_is_not_convicted_by_stepping(surveyed, rng, slope):
    roll, levels = np.repeat(np.arange(28), 90), rng.normal(size=(5, 28))
    columns = {f"p{k}": values[roll] + 0.15 * rng.normal(size=len(roll)) for k, values in enumerate(levels)}
    depth = (slope * levels[0] + rng.normal(size=28))[roll] + 0.1 * rng.normal(size=len(roll))
    assert list(causes(surveyed(columns | {"depth": depth}, DEPTH)))[:1] == (["p0"] if slope else [])


@pytest.mark.parametrize("is_real", [False, True])
def test_a_daily_rhythm_that_both_share_is_no_evidence(surveyed, rng, is_real):
    day = np.cos(np.arange(1200) * 2 * np.pi / 24)
    water = 2 * day + rng.normal(size=1200)
    depth = (0.4 * water if is_real else day) + rng.normal(size=1200)
    assert list(causes(surveyed({"water": water, "depth": depth}, DEPTH, minutes=60))) == ["water"] * is_real


def test_one_row_cannot_prove_a_cause(surveyed, rng):
    feed, depth = rng.normal(size=300), np.cumsum(rng.normal(size=300))
    feed[140], depth[140] = 12, depth.max() + 30
    assert not causes(surveyed({"feed": feed, "heat": rng.normal(size=300), "depth": depth}, DEPTH))


@pytest.mark.parametrize("bend", [np.exp, np.tanh])
def test_a_cause_whose_outcome_is_bent_is_not_taken_for_its_echo(surveyed, rng, bend):
    feed = rng.normal(size=1500)
    assert list(causes(surveyed({"feed": feed, "depth": bend(0.8 * feed + 0.5 * rng.normal(size=1500))}, DEPTH))) == [
        "feed"
    ]


def test_a_cause_whose_effect_depends_on_something_unrecorded_is_not_taken_for_an_echo(surveyed, rng):
    feed, hardness, noise = rng.normal(size=(3, 1500))
    assert "feed" in causes(surveyed({"feed": feed, "depth": feed * (1 + 0.35 * hardness) + 0.5 * noise}, DEPTH))


def test_rework_is_no_cause_and_does_not_hide_one(surveyed, rng):
    feed = rng.normal(size=3000)
    scrap = rng.logistic(size=3000) < feed - 2.5
    rework = scrap * (rng.random(3000) < 0.85) * rng.gamma(3, 4, 3000)
    assert list(causes(surveyed({"feed": feed, "rework": rework, "scrap": scrap}, SCRAP))) == ["feed"]


def test_a_number_that_is_mostly_zero_has_all_the_loss_of_its_other_values(surveyed, rng):
    stall = (rng.random(3000) < 0.08) * rng.gamma(3, 4, 3000)
    scrap = rng.random(3000) < np.where(stall > 0, 0.8, 0.03)
    [cause] = causes(surveyed({"stall": stall, "scrap": scrap}, SCRAP)).values()
    assert cause.avoidable.estimate == pytest.approx(0.77 * np.count_nonzero(stall), rel=0.2)


def test_harm_within_a_band_is_found(surveyed, rng):
    speed = rng.normal(size=3000)
    scrap = rng.random(3000) < np.where(np.abs(speed) < 0.45, 0.25, 0.04)
    assert list(causes(surveyed({"speed": speed, "heat": rng.normal(size=3000), "scrap": scrap}, SCRAP))) == ["speed"]


@pytest.mark.parametrize(("effect", "lag"), [(0, 1), (-0.2, 7)])
def test_a_dose_that_follows_the_outcome_is_not_blamed_by_any_summary(surveyed, rng, effect, lag):
    load, (dose, depth) = lfilter([0.4], [1, -0.92], rng.normal(size=3000)), 0.3 * rng.normal(size=(2, 3000))
    for now in range(lag, 3000):
        dose[now] += 0.6 * dose[now - 1] + 0.35 * depth[now - lag]
        depth[now] += load[now] + effect * dose[now - 1]
    found = causes(surveyed({"dose": dose, "depth": depth}, DEPTH, kind="readings", minutes=30))
    assert all(cause.limit.summary == "mean" and cause.limit.high is None for cause in found.values())


def test_sensors_that_share_a_disturbance_are_not_blamed_for_each_other(surveyed, rng):
    lamps, flicker = rng.uniform(size=(3, 1500)), 0.04 * rng.normal(size=1500)
    seen = np.array([[3, 2, 1], [2, 2, 2], [3, 1, 2]]) @ lamps + flicker + 0.01 * rng.normal(size=(3, 1500))
    columns = {f"lamp{k}": lamp for k, lamp in enumerate(lamps)} | {"near": seen[1], "far": seen[2], "depth": seen[0]}
    found = causes(surveyed(columns, DEPTH))
    assert set(found) == {"lamp0", "lamp1", "lamp2"}
    assert all(cause.limit.low is None for cause in found.values())


def test_what_has_inputs_is_still_the_cause_where_its_own_variation_matters(surveyed, rng):
    first, second, own = rng.normal(size=(3, 1500))
    heat = first + second + own
    assert list(
        causes(surveyed({"a": first, "b": second, "heat": heat, "depth": heat + rng.normal(size=1500)}, DEPTH))
    ) == ["heat"]


def test_of_two_twins_the_setting_is_named(surveyed, rng):
    valve = rng.normal(size=800)
    columns = {"flow": valve + 0.05 * rng.normal(size=800), "valve": valve}
    steps = [{"name": "line", "factors": list(columns), "settings": ["valve"]}]
    [cause] = causes(surveyed(columns | {"depth": columns["flow"] + rng.normal(size=800)}, DEPTH, steps=steps)).values()
    assert cause.factor == "valve" and [twin.factor for twin in cause.twins] == ["flow"]


def test_series_with_a_short_memory_are_not_convicted_by_it(line):
    accused = 0
    for seed in range(12):
        made = line(seed, 1500)
        for k in range(8):
            made.number(f"a.x{k}", made.wander(6))
        accused += any(
            f.verdict == "cause" for f in made.explain(Response("y", "y", "measure", made.wander(6))).findings
        )
    assert accused <= 1


def test_a_quick_cause_of_a_slow_outcome_is_proven_on_the_raw_clock(surveyed, rng):
    load, dose = (lfilter([0.4], [1, -memory], rng.normal(size=3000)) for memory in (0.93, 0.55))
    depth = load + 0.7 * np.roll(dose, 1) + 0.3 * rng.normal(size=3000)
    assert list(causes(surveyed({"dose": dose, "depth": depth}, DEPTH, kind="readings", minutes=30))) == ["dose"]


@pytest.mark.parametrize(
    "formula",
    [
        lambda scrap: np.convolve(scrap, np.ones(25))[: len(scrap)],
        lambda scrap: lfilter([0.1], [1, -0.9], scrap).round(4),
        lambda scrap: np.repeat(100 - 100 * scrap.reshape(-1, 30).mean(axis=1), 30).round(1),
        lambda scrap: np.arange(len(scrap)) - np.maximum.accumulate(np.arange(len(scrap)) * scrap),
    ],
    ids=["moving sum", "weighted average", "lot yield", "good in a row"],
)
def test_a_statistic_of_the_results_is_no_cause(surveyed, rng, formula):
    feed = rng.normal(size=2400)
    scrap = rng.logistic(size=2400) < feed - 2
    assert list(causes(surveyed({"feed": feed, "kpi": formula(1.0 * scrap), "scrap": scrap}, SCRAP))) == ["feed"]


def test_a_smooth_cause_with_an_exact_effect_is_not_taken_for_a_statistic(surveyed, rng):
    heat, feed = lfilter([0.4], [1, -0.9], rng.normal(size=1500)), rng.normal(size=1500)
    assert set(causes(surveyed({"heat": heat, "feed": feed, "depth": heat + feed}, DEPTH))) == {"heat", "feed"}


def test_a_few_mistyped_results_do_not_hide_a_cause(surveyed, rng):
    feed = rng.normal(size=1000)
    depth = (10 + 0.5 * feed + rng.normal(size=1000)) * np.where(np.arange(1000) % 200, 1, 1000)
    assert causes(surveyed({"feed": feed, "depth": depth}, DEPTH))["feed"].avoidable.estimate < 1


@pytest.mark.parametrize(("lag", "blamed"), [(70, "machine"), (0, "heat")])
def test_a_setting_that_answers_spells_of_scrap_shows_that_its_machine_had_them(surveyed, rng, lag, blamed):
    machine, spells = rng.integers(2, size=8000), (np.arange(8000) % 2500 - 900) // 350 == 0
    heat = 5 * np.roll(spells, lag) * machine + rng.normal(size=8000)
    columns = {"machine": np.array(["east", "west"])[machine], "heat": heat}
    [cause] = causes(surveyed(columns | {"scrap": rng.random(8000) < 0.03 + 0.3 * spells * machine}, SCRAP)).values()
    assert (cause.factor, cause.machine, cause.pattern, len(cause.spells)) == (blamed, "west", "recurring", 3)
    assert cause.avoidable.estimate == pytest.approx(0.3 * np.sum(spells * machine), rel=0.35)


@pytest.mark.parametrize("is_real", [False, True])
def test_a_weekly_rhythm_that_both_share_is_no_evidence(surveyed, rng, is_real):
    weekend = 1.0 * (np.arange(1500) // 6 % 7 >= 5)
    load = 3 * weekend + rng.normal(size=1500)
    depth = (0.4 * load if is_real else 1.5 * weekend) + rng.normal(size=1500)
    assert list(causes(surveyed({"load": load, "depth": depth}, DEPTH, minutes=240))) == ["load"] * is_real
