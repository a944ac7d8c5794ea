import numpy as np
import pytest

from rca.store.gauges import mended

RNG = np.random.default_rng(0)
STEADY = RNG.normal(180, 1, 3000).round(2)
ROW, SOME = np.arange(3000), RNG.random(3000) < 0.01


def mend(values, **options):
    notes = []
    return mended("temp", values, None, notes, **options), " ".join(notes)


@pytest.mark.parametrize("code", [-999, -99, 32767, 3276.7, float(np.float32(999.9)), 9.9e37, 0, -1])
def test_a_code_far_from_the_other_values_is_a_gap(code):
    found, said = mend(np.where(SOME, code, STEADY))
    np.testing.assert_array_equal(found, np.where(SOME, np.nan, STEADY))
    assert f"{code:.7g} ({SOME.sum()} times)" in said


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (100, 0), (1 / 25.4, 0), (1.8, 32)])
@pytest.mark.parametrize("later", [ROW >= 2000, ROW >= 2980, ROW >= 40, (ROW >= 1000) & (ROW < 1400)])
def test_a_change_of_unit_is_undone(factor, offset, later):
    found, said = mend(np.where(later, STEADY * factor + offset, STEADY))
    np.testing.assert_allclose(found, STEADY)
    assert "unit changes" in said


HEALTHY = {
    "a step": STEADY - 90 * (ROW > 2000),
    "a step to a tenth": STEADY - 162 * (ROW > 2000),
    "a step to what would be Fahrenheit": STEADY + 176 * (ROW > 2000),
    "a set point": np.where(ROW > 2000, 100.0, 1.0),
    "a vibration that grows tenfold": (STEADY - 180) * np.where(ROW > 2000, 10, 1),
    "a drive that is switched off": STEADY * ((ROW < 2000) | (ROW > 2300)),
    "a rest in each cycle": STEADY * (ROW % 12 > 0),
    "counts": RNG.poisson(3, 3000) * 1.0,
    "waits": RNG.exponential(300, 3000).round(),
    "an offset": RNG.normal(0, 40, 3000).round(),
    "a speed near 999": RNG.normal(990, 10, 3000).round(),
    "a direction": RNG.choice([-1.0, 0, 1], 3000),
    "a flag of all bits": SOME * 65535.0,
    "spikes": np.where(SOME, RNG.uniform(500, 900, 3000), STEADY),
    "a vacuum being drawn": np.geomspace(1000, 0.001, 3000) * STEADY / 180,
}


@pytest.mark.parametrize("first", [41, 150_007, 299_981])
def test_a_long_series_is_mended_to_the_reading(first):
    steady, row = np.tile(STEADY, 100), np.arange(300_000)
    found, _ = mend(np.where(row >= first, steady * 1000, steady))
    np.testing.assert_allclose(found, steady)


@pytest.mark.parametrize("name", HEALTHY)
def test_real_values_are_left_alone(name):
    found, said = mend(HEALTHY[name])
    np.testing.assert_array_equal(found, HEALTHY[name])
    assert not said


def test_a_zero_that_is_logged_once_and_lasts_is_real():
    time = np.cumsum(np.where(np.roll(SOME, 1), 3600, 10))
    assert not mend(np.where(SOME, 0, STEADY), time=time)[1]


def test_a_tag_is_mended_when_it_is_read(site):
    values = np.where(ROW == 5, 32767, np.where(ROW == 9, 777, STEADY))[:200]
    export = "time,dye-1.temp\n" + "".join(f"{1772409600 + n},{value}\n" for n, value in enumerate(values))
    log = site.read("readings", export, missing=777).readings(["dye-1.temp"])["dye-1.temp"]
    assert np.flatnonzero(np.isnan(log.value)).tolist() == [5, 9] and "32767" in log.notes[0]
    log = site.read("readings", export, plant={"valid": {"dye.temp": [0, 1000]}}).readings(["dye-1.temp"])["dye-1.temp"]
    assert np.flatnonzero(np.isnan(log.value)).tolist() == [5]


@pytest.mark.parametrize("spoilt", [np.where(SOME, -999, STEADY), np.where(ROW >= 2000, 1000 * STEADY, STEADY)])
def test_a_sparse_column_is_mended_as_a_full_one_is(spoilt):
    sparse = np.full(5 * len(spoilt), np.nan)
    sparse[::5] = spoilt
    found, said = mend(sparse)
    np.testing.assert_array_equal(found[::5], mend(spoilt)[0])
    assert said
