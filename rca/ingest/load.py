"""Brings the store up to date with a plant's sources."""

from rca.ingest.loader import Loader, Progress
from rca.ingest.names import config_names, require_columns, require_steps, splitter
from rca.ingest.pending import changed_files, misfiled
from rca.model.plant import Plant
from rca.store import Store
from rca.store.writer import ledger, writing


def ingest(plant: Plant, progress: Progress = lambda _: None, rebuild: bool = False) -> None:
    """Loads what is new, in one transaction. `rebuild` first forgets all that was loaded."""
    store, names, split = Store(plant.store), config_names(plant), splitter(plant)
    must_write = rebuild or any(source.url for source in plant.sources) or not plant.store.exists()
    known = None if must_write else ledger(store)
    if known is None or changed_files(plant, known) or misfiled(plant, known) or not known.is_named(names, split):
        with writing(store) as writer:
            for entry in list(writer.entries) if rebuild else ():
                writer.drop(entry)
            loader = Loader(plant, writer, progress)
            files = changed_files(plant, writer)  # again, since another process may have loaded them meanwhile
            for number, file in enumerate(files, start=1):
                progress(f"Loading {file.name}" + f" ({number} of {len(files)})" * (len(files) > 1))
                loader.load_file(file)
            for source in (source for source in plant.sources if source.url):
                loader.load_query(source)
            # Rows that the config no longer describes are kept but not used, since their files may be gone.
            for entry in misfiled(plant, writer):
                entry.active = not entry.active
                if not entry.active:
                    progress(f"Setting aside the rows of {entry.source} that were loaded under an earlier config")
            writer.finish(names, split)
    require_columns(plant, store)
    require_steps(plant, store)
