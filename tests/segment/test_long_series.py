from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

import rca.config
from rca import pipeline
from rca.model.request import Request
from rca.model.series import Readings
from rca.segment import frame
from rca.segment.grid import MAX_TICKS, thinned
from rca.segment.pause import unwanted
from rca.simulate.plants import SMALL, simulate


def test_reading_one_tag_at_a_time_changes_nothing(tmp_path):
    plant = rca.config.load(simulate("shift", 0, shape=SMALL, days=2).write(tmp_path))
    pipeline.ingest(plant, lambda _: None)
    job = pipeline.prepare(plant, Request())
    assert job.tags_at_once > 4
    whole, piecemeal = (pipeline.study(one, job.machines[0]) for one in (job, replace(job, tags_at_once=1)))
    for kind in ("signals", "ambient"):
        first, second = ({n: s.values for n, s in getattr(study.cut, kind).items()} for study in (whole, piecemeal))
        assert len(first) == 2
        np.testing.assert_equal(first, second)
    np.testing.assert_equal(whole.covariances[0].products, piecemeal.covariances[0].products)


def test_the_time_between_a_baseline_and_its_window_is_not_read(tmp_path, monkeypatch):
    simulation = simulate("shift", 0, shape=SMALL, days=9)
    setting = simulation.readings["tag"][0]
    changes = simulation.readings.filter(tag=setting)[[0, 6000]].with_columns(value=pl.Series([1.0, 2.0]))
    readings = pl.concat([changes, simulation.readings.filter(pl.col("tag") != setting)])  # set anew on day 4
    for day in range(9):
        config = replace(simulation, readings=readings).write(tmp_path, day)
    pipeline.ingest(plant := rca.config.load(config))
    request = Request(since=simulation.start + timedelta(7.5), normal_until=simulation.start + timedelta(1.5))
    job, table, _ = pipeline.survey(plant, request)
    assert len(job.store.units()) > 8000 and len(replace(job.store, unwanted=unwanted(request)).units()) < 5000
    assert all(len(log.time) < 4.1 * 1440 for log in pipeline._read(job, job.machines[0].tags.values()).values())

    monkeypatch.setattr(frame, "unwanted", lambda _: None)
    whole_job, whole, _ = pipeline.survey(plant, request)
    assert job.frame.pause and not whole_job.frame.pause and table.units == whole.units
    for own, other in zip(table.columns, whole.columns, strict=True):
        np.testing.assert_allclose(own.values, other.values, rtol=1e-5, atol=1e-6, err_msg=own.node)


def test_very_long_tags_are_thinned_in_step():
    time = 1.8e9 + np.arange(2.5 * MAX_TICKS)
    first, second = (thinned(log, log) for log in (Readings(time[skip:], time[skip:] % 1000) for skip in (0, 7)))
    assert len(first.time) <= MAX_TICKS and np.isin(second.time, first.time).all()
    np.testing.assert_equal(first.value, first.time % 1000)
