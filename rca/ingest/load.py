"""Brings the store up to date with a plant's sources."""

from collections.abc import Sequence
from fnmatch import fnmatch

from rca.ingest.loader import Loader, Progress
from rca.ingest.names import config_names, describer, require_columns, require_steps
from rca.ingest.pending import Feed, changed_files, feeds_of, misfiled, require_files
from rca.model.errors import DataError, did_you_mean
from rca.model.plant import Plant
from rca.store import Store, account, serials
from rca.store.writer import Entry, ledger, writing


def ingest(plant: Plant, progress: Progress = lambda _: None, rebuild: bool = False, restore: str = "") -> None:
    """Loads what is new, in one transaction.

    `rebuild` first sets aside all that was loaded. `restore` brings back what was set aside of the files that it fits.
    """
    store, names, describe, feeds = Store(plant.store), config_names(plant), describer(plant), list(feeds_of(plant))
    must_write = rebuild or restore or any(source.url for source in plant.sources) or not plant.store.exists()
    known = ledger(store) if plant.store.exists() else None
    require_files(plant, feeds, known.entries if known and not rebuild else [])
    if must_write or known is None or _is_behind(feeds, known.entries) or not known.is_named(names, describe):
        with writing(store) as writer:
            writer.name(names)
            for entry in (entry for entry in writer.entries if rebuild and entry.fate in (None, "short", "restored")):
                entry.fate, entry.active, entry.note = "rebuilt", False, None
            loader = Loader(plant, feeds, writer, progress)
            # They are looked up again, since another process may have loaded some meanwhile.
            loader.load_files(changed_files(feeds, writer.entries))
            for feed in (feed for feed in feeds if feed.source.url):
                loader.load_query(feed)
            if rebuild:
                loader.settle_rebuild()
            if restore:
                _restore(feeds, writer.entries, restore)
            # Rows that the config no longer describes are kept but not used, since their files may be gone.
            for entry, is_wanted, missing in list(misfiled(feeds, writer.entries)):
                if entry.active and not is_wanted:
                    progress(f"Setting aside the rows of {entry.source} that were loaded under an earlier config")
                entry.active, entry.missing = is_wanted, missing
            writer.save(describe)  # the counts read which loads are in use
            if any(entry.kind != "readings" for entry in writer.changed()):
                serials.unify(writer)
            account.recount(writer)
            writer.save(describe)
    with store.held():
        require_columns(plant, store)
        require_steps(plant, store)


def _is_behind(feeds: Sequence[Feed], entries: list[Entry]) -> bool:
    is_uncounted = any(entry.active and entry.repeats is None for entry in entries)
    return is_uncounted or bool(changed_files(feeds, entries)) or any(misfiled(feeds, entries))


def _restore(feeds: Sequence[Feed], entries: list[Entry], pattern: str) -> None:
    """The rows come back as they were read, under the source that now names their file."""
    aside = [
        (entry, feed)
        for entry in entries
        for feed in [feed for feed in feeds if feed.owns(entry)] or [feed for feed in feeds if feed.names(entry)][:1]
        if entry.rows and entry.fate != "replaced" and not (entry.active and feed.owns(entry))
    ]
    chosen = [(entry, feed) for entry, feed in aside if pattern == entry.source or fnmatch(entry.source, pattern)]
    if not chosen:
        hint = did_you_mean(pattern, sorted({entry.source for entry, _ in aside}))
        raise DataError(f"--restore: no rows of the config's sources are set aside from a file '{pattern}'. {hint}")
    for entry, feed in chosen:
        entry.fate, entry.settings, entry.date_order, entry.decimal = "restored", feed.settings, None, None
