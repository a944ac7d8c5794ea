import json

import pytest

import rca.config
from rca.ingest.load import ingest
from rca.store import Store


class Site:
    """A folder of exports with a config."""

    def __init__(self, folder):
        self.folder, self.config, self.said = folder, folder / "plant.yaml", []
        folder.mkdir(exist_ok=True)

    def write(self, name, content, encoding="utf-8"):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))

    def configure(self, *sources, **settings):
        kinds = {source.get("kind") for source in sources}
        if "route" in kinds and "units" not in kinds:
            self.write("no-results.csv", "unit,result\n")
            sources = (*sources, {"kind": "units", "files": "no-results.csv"})
        outcomes = [{"name": "result", "bad": ["NOK"]}] if kinds & {"route", "units"} else []
        steps = [{"name": "dye", "machines": ["dye-1", "dye-2"], "signals": ["*"]}, {"name": "print"}]
        self.config.write_text(json.dumps({"sources": sources, "steps": steps, "outcomes": outcomes} | settings))
        return rca.config.load(self.config)

    def load(self, *sources, **settings):
        plant = self.configure(*sources, **settings) if sources else rca.config.load(self.config)
        self.said.clear()
        ingest(plant, self.said.append)
        return Store(plant.store)

    def read(self, kind, content, encoding="utf-8", plant=None, **source):
        self.write("export.csv", content, encoding)
        return self.load({"kind": kind, "files": "export.csv"} | source, **(plant or {}))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site [1]")


@pytest.fixture
def new_site(tmp_path_factory):
    return lambda: Site(tmp_path_factory.mktemp("site"))
