"""The data used and left out, the assumptions, and what reproduces the run."""

from collections import defaultdict

from rca.model.run import CAUTION
from rca.report.cautions import account
from rca.report.names import joined, listed
from rca.report.numbers import counted, number, whole
from rca.report.page.blocks import Block, Cell, Facts, Section, Table, Text, facts, part
from rca.report.words import Words

MOST_LOADS = 200
_NO_CLOCK = {
    "date": "The data has dates and no times of day, so the order within a day is unknown.",
    "order": "The data has no dates. The units are taken to follow each other as in the file.",
    "none": "The data has no times, so nothing can be said of when a cause began.",
}


def reproduction(words: Words) -> list[tuple[str, str]]:
    result, request = words.result, words.result.request
    bounds = {"since": request.since, "until": request.until, "normal since": request.normal_since}
    bounds["normal until"] = request.normal_until
    asked = [f"{name} {time.astimezone(words.zone).isoformat()}" for name, time in bounds.items() if time]
    asked += [f"{name} {', '.join(x)}" for name, x in (("outcomes", request.outcomes), ("steps", request.steps)) if x]
    asked += [f"where {column}={label}" for column, label in request.where.items()]
    asked += [f"without {start.isoformat()} to {end.isoformat()}" for start, end in request.without]
    return [
        ("Version", result.version),
        ("Config hash", result.config_hash),
        ("Asked for", "; ".join(asked) or "all the data"),
        *([("Time zone", result.timezone)] if words.timed else []),
    ]


def record(words: Words) -> Section:
    result, scope = words.result, words.result.scope
    baseline = f" from {words.time(scope.baseline_first, True)}" if scope.baseline_first else ""
    terms = account(result.loads)
    read, *parts = ((sum(counts), head.lower()) for head, counts in terms.items())
    loaded = f"{counted(read[0], 'row')} in {counted(len(result.loads), 'load')}: "
    loaded += ", ".join(f"{whole(count)} {head}" for count, head in parts)
    if any(load.kind == "readings" for load in result.loads):
        loaded += ". Each reading counts as a row."
    noun = "time slice" if scope.slice_seconds else "unit"
    used = [
        ("Window", joined(counted(scope.units, noun), words.window(), by=", ")),
        ("Baseline", f"{counted(scope.baseline_units, f'earlier {noun}')}{baseline}" if scope.baseline_units else ""),
        ("Newest data", words.time(result.newest_data, True) if result.newest_data and words.timed else ""),
        ("Loaded", loaded if result.loads else ""),
        *(("Note", words.noted(note)) for note in result.notes if not note.startswith(CAUTION)),
    ]
    by_reason = defaultdict(list)
    for item in result.left_out:
        by_reason[item.reason].append(item.name)
    left_out: list[list[Cell]] = [[listed(names, 200), words.fitted(reason)] for reason, names in by_reason.items()]
    loads: list[list[Cell]] = [
        [load.source, load.kind, *((whole(count), count) for count in counts)]
        for load, *counts in list(zip(result.loads, *terms.values(), strict=True))[-MOST_LOADS:]
    ]
    given = listed([words.node(node) for node in scope.given])
    assumptions = [
        "Only what was recorded can be named. Something unrecorded that moves both a candidate and the outcome would "
        "make that candidate look guilty; only a trial rules that out.",
        "Nothing acts on what came before it, and the config is right.",
        f"Always adjusted for and never blamed: {given}." if given else "",
        "Units of one batch are not taken as independent." if scope.batches else "",
        _NO_CLOCK.get(scope.clock, ""),
        f"On a healthy line, a run has a {number(100 * scope.false_alarm_rate)}% chance of naming any cause. "
        "Ranges in brackets are 95% intervals.",
    ]
    which = f"The last {MOST_LOADS} loads" if len(result.loads) > MOST_LOADS else "Loads"
    blocks: list[Block] = [
        facts(used),
        *part(
            f"Left out: {counted(len(result.left_out), 'column')}",
            Table(["Name", "Reason"], left_out),
            folded=len(result.left_out) > 8,
        ),
        *part("Assumptions", *map(Text, assumptions)),
        *part("To reproduce this run", Facts(reproduction(words))),
        *part(which, Table(["Source", "Kind", *terms], loads), folded=True),
    ]
    return Section("Data and assumptions", blocks, tab="Data")
