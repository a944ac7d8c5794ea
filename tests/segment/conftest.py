import polars as pl
import pytest
import yaml

import rca.config
from rca.ingest.load import ingest
from rca.model.request import Request
from rca.segment.assemble import assemble
from rca.segment.cut import cut
from rca.segment.frame import frame
from rca.segment.gaps import with_gaps
from rca.store import Store


@pytest.fixture
def table_of(tmp_path_factory):
    """The unit table of a plant whose sources are given as frames or dicts of columns, by kind."""

    def build(config, request=None, source=None, **sources):
        folder = tmp_path_factory.mktemp("plant")
        for kind, rows in sources.items():
            pl.DataFrame(rows).write_csv(folder / f"{kind}.csv")
        listed = [{"kind": kind.partition("_")[0], "files": f"{kind}.csv"} | (source or {}) for kind in sources]
        (folder / "plant.yaml").write_text(yaml.safe_dump({**config, "name": "test", "sources": listed}))
        plant = rca.config.load(folder / "plant.yaml")
        ingest(plant, lambda _: None)
        store = Store(plant.store)
        framed = frame(plant, store, request or Request())
        tags = [[*machine.tags.values(), *framed.ambient.values()] for machine in framed.machines]
        logs = (store.readings(own, framed.since, framed.until) for own in tags)
        logs = ({tag: with_gaps(log) for tag, log in own.items()} for own in logs)
        return assemble(framed, [cut(framed, *pair) for pair in zip(framed.machines, logs, strict=True)])

    return build
