"""Window summaries, gaps and the grid, against plain references."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rca.model.series import Machine, Readings
from rca.segment.cut import summarise
from rca.segment.gaps import with_gaps
from rca.segment.grid import MAX_TICKS, grid
from rca.segment.windows import summarise_each

EPOCH = 1_772_409_600.0
seeded = settings(max_examples=150, deadline=None, derandomize=True)
windows = st.lists(st.tuples(st.integers(-10, 110), st.integers(0, 60)), min_size=1, max_size=12)


def logs(values):
    return st.dictionaries(st.integers(0, 100), values | st.just(np.nan), min_size=1, max_size=30)


def readings_of(log, levels=()):
    times = sorted(log)
    return Readings(EPOCH + np.array(times, float), np.array([log[t] for t in times], float), levels)


def each_second(log, start, length):
    def in_force(second):
        return log.get(max((t for t in log if t <= second), default=None), np.nan)

    return np.array([in_force(second) for second in range(start, start + max(length, 1))], float)


def bounds(spans):
    start, length = np.array(spans, float).T
    return EPOCH + start, EPOCH + start + length


@seeded
@given(logs(st.floats(-1000, 1000)), windows, st.sampled_from([0, 1e6]))
def test_summaries_match_a_second_by_second_reference(log, spans, offset):
    log = {time: value + offset for time, value in log.items()}
    found = summarise(readings_of(log), *bounds(spans))
    for row, (start, length) in enumerate(spans):
        held = each_second(log, start, length)
        good = held[~np.isnan(held)]
        expected = dict.fromkeys(found, np.nan)
        if len(good) >= len(held) / 2:
            middle = np.arange(len(held)) + 0.5 - len(held) / 2
            slope = 12 * (held - offset) @ middle / len(held) ** 3
            expected = {"mean": good.mean(), "max": good.max(), "min": good.min(), "spread": good.std(), "slope": slope}
        assert {name: values[row] for name, values in found.items()} == pytest.approx(expected, abs=1e-4, nan_ok=True)


@seeded
@given(logs(st.floats(-1000, 1000)), windows)
def test_summaries_are_the_same_stretch_by_stretch(log, spans):
    whole = summarise(readings_of(log), *bounds(spans))
    with patch("rca.segment.windows._AT_ONCE", 3):
        for name, values in summarise(readings_of(log), *bounds(spans)).items():
            np.testing.assert_allclose(values, whole[name], atol=1e-4)


@seeded
@given(logs(st.integers(0, 2)), windows)
def test_a_text_tag_gives_the_state_held_longest(log, spans):
    found = summarise(readings_of(log, ("idle", "run", "setup")), *bounds(spans))["value"]
    for state, (start, length) in zip(found, spans, strict=True):
        held = each_second(log, start, length)
        good = held[~np.isnan(held)].astype(int)
        assert state == np.bincount(good).argmax() if len(good) >= len(held) / 2 else np.isnan(state)


@seeded
@given(logs(st.sampled_from([1.0, 2.0, 5.0])), windows)
def test_storing_only_changes_gives_the_same_summaries(log, spans):
    polled = dict(enumerate(each_second(log, 0, 171)))
    sparse, dense = (summarise(readings_of(each), *bounds(spans)) for each in (log, polled))
    for name in sparse:
        np.testing.assert_allclose(sparse[name], dense[name], atol=1e-6)


def test_one_wild_reading_spoils_no_other_window():
    time = np.arange(1000.0)
    value = np.where(time == 5, 1e30, time)
    found = summarise(Readings(time, value), np.array([500.0, np.nan]), np.array([510.0, np.nan]))
    assert found["mean"][0] == 504.5
    assert found["spread"][0] == pytest.approx(np.arange(10).std())
    assert np.isnan(found["mean"][1])


def mean_at(readings, *times):
    start = np.array(times, float)
    return summarise(with_gaps(readings), start, start + 30)["mean"]


@pytest.fixture
def polled():
    return np.arange(0, 50_000.0, 10), np.random.default_rng(0).normal(50, 1, 5000).round(2)


@pytest.mark.parametrize("until", [12_000, 45_000])
def test_an_outage_is_a_gap(polled, until):
    time, value = polled
    kept = (time < 10_000) | (time >= until)
    means = mean_at(Readings(time[kept], value[kept]), 9000, 11_000, 46_000, 51_000)
    assert np.isnan(means).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("stuck_at", "is_gap"), [(50.3, True), (0, False), (100, False)])
def test_a_frozen_sensor_is_a_gap_but_off_and_wide_open_are_values(polled, stuck_at, is_gap):
    time, value = polled
    value[1000:3000] = stuck_at
    assert np.isnan(mean_at(Readings(time, value), 20_000, 40_000)).tolist() == [is_gap, False]


def test_a_set_point_holds_however_it_is_logged(polled):
    time, _ = polled
    logged = Readings(time, np.select([time < 10_000, time < 30_000], [3.0, 4.0], 5.0))
    on_change = Readings(np.array([0.0, 10_000, 30_000]), np.array([3.0, 4, 5]))
    ramped = Readings(np.append(np.arange(100.0), 30_000), np.append(np.linspace(3, 4, 100), 5))
    for readings in logged, on_change, ramped:
        assert mean_at(readings, 20_000, 49_000).tolist() == [4, 5]


def test_the_grid_keeps_each_reading_on_its_tick_despite_jitter(polled):
    time, value = polled
    jitter = np.random.default_rng(1).integers(-1, 2, len(time)) * (np.arange(len(time)) % 5 == 3)
    readings = {
        "m.a": Readings(time + jitter, value),
        "m.set": Readings(np.array([-9e5, 20_000]), np.array([1.0, 2])),
        "m.none": Readings(np.empty(0), np.empty(0)),
    }
    series = grid(Machine("s", "m", {tag[2:]: tag for tag in readings}), {}, readings)
    assert (series.nodes, series.start, series.period) == (("s.a", "s.set"), 0, 10)
    np.testing.assert_array_equal(series.values, np.array([value, 1 + (time >= 20_000)], np.float32))


def test_a_very_long_series_gets_a_coarser_grid():
    time = np.arange(2.5 * MAX_TICKS)
    series = grid(Machine("s", "m", {"a": "a"}), {}, {"a": Readings(time, time)})
    assert series.period == 3
    assert series.values[0, 1000] == pytest.approx(3000, abs=1.5)


def test_a_value_that_holds_still_in_each_batch_is_not_frozen():
    noise = np.random.default_rng(0).normal(50, 1, 6000)
    value = np.where(np.arange(6000) % 200 < 40, 50, noise)
    assert not np.isnan(with_gaps(Readings(np.arange(6000.0), value)).value[:-1]).any()


def test_tags_that_are_summarised_together_get_what_each_would_alone():
    rng, time = np.random.default_rng(0), EPOCH + np.arange(200.0)
    polled = [Readings(time, np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200))) for _ in range(20)]
    others = [Readings(time, time % 2, ("off", "on")), Readings(time + 0.5, time), Readings(time, np.nan * time)]
    tags, (start, end) = [*polled[:2], *others, *polled[2:]], bounds([(-5, 3), (0, 30), (90, 15), (190, 40)])
    np.testing.assert_equal(list(summarise_each(tags, start, end)), [summarise(tag, start, end) for tag in tags])
