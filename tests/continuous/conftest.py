from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import yaml

import rca.config
from rca import pipeline
from rca.model.request import Request

START = datetime(2026, 3, 2, tzinfo=UTC)


@pytest.fixture
def wander():
    def series(rng, size, memory=0.8):
        kernel = memory ** np.arange(300)
        return np.convolve(rng.normal(size=size + 300), kernel)[300 : size + 300] / np.linalg.norm(kernel)

    return series


@pytest.fixture
def explain(tmp_path_factory):
    """Explains a wide table of one reading a minute, or a long log of (second, tag, value). `since` is in seconds."""

    def run(data, since=None, **config):
        folder = tmp_path_factory.mktemp("plant")
        if isinstance(data, dict):
            table = pl.DataFrame(data, nan_to_null=True)
            table = table.with_columns(time=pl.lit(START) + pl.duration(minutes=pl.int_range(pl.len())))
        else:
            rows = [(START + timedelta(seconds=float(at)), tag, str(value)) for at, tag, value in data]
            table = pl.DataFrame(rows, ["time", "tag", "value"], orient="row")
        table.write_csv(folder / "log.csv")
        plain = {"name": "p", "sources": [{"kind": "readings", "files": "log.csv"}]}
        plain["steps"] = [{"name": "s", "signals": ["*"]}]
        (folder / "plant.yaml").write_text(yaml.safe_dump(plain | config))
        plant = rca.config.load(folder / "plant.yaml")
        result = pipeline.explain(plant, Request(since=None if since is None else START + timedelta(seconds=since)))
        pipeline.publish(result, plant, folder / "out")
        return result

    return run
