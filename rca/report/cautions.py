"""What must stand beside an answer: rows that are missing from it, and guesses that may change it."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rca.model.run import CAUTION, Load, RunResult, condensed
from rca.report.names import Names, listed
from rca.report.numbers import counted

_WHY = {
    "edit": "an edit removed them from the file",
    "config": "they were loaded under an earlier config",
    "rebuild": "--rebuild did not find them in any file",
}


def cautions(result: RunResult) -> list[str]:
    request = result.request
    since = (request.normal_since or result.scope.baseline_first or request.since) if request.since else None
    guesses = [Names(result).noted(note.removeprefix(CAUTION)) for note in result.notes if note.startswith(CAUTION)]
    unread = sum(load.refused for load in result.loads)
    refused = [f"{counted(unread, 'row')} could not be read. `rca check` says why."] if unread else []
    return [*guesses, *condensed(of_loads(result.loads, since)), *refused]


def of_loads(loads: Sequence[Load], since: datetime | None = None) -> Iterator[str]:
    """Those about rows from before `since` are left out."""
    loads = [load for load in loads if since is None or load.noted_until is None or load.noted_until >= since]
    for reason, why in _WHY.items():
        if own := [load for load in loads if load.aside_by == reason]:
            pattern = own[0].source if len(own) == 1 else "*"
            yield (
                f"Set aside, and missing here: {counted(sum(load.aside for load in own), 'row')} of "
                f"{listed([load.source for load in own], 3)}, since {why}. "
                f'`rca ingest --restore "{pattern}"` brings them back.'
            )
    yield from (load.note for load in loads if load.note)


def account(loads: Sequence[Load]) -> dict[str, list[int]]:
    """Each term of the account, by its heading, with a number for each load. The rarer ones only where they occur."""
    terms = {"read": "Rows read", "used": "Used", "repeats": "Repeats", "replaced": "Replaced", "refused": "Refused"}
    rare = {"skipped": "Skipped", "aside": "Set aside"}
    terms |= {term: head for term, head in rare.items() if any(getattr(load, term) for load in loads)}
    return {head: [getattr(load, term) for load in loads] for term, head in terms.items()}
