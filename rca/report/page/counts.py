"""A finding's raw counts, and its is / is-not table."""

from rca.model.evidence import Count, FindingEvidence, Stratum, Tally
from rca.model.result import Finding
from rca.report.names import joined, listed
from rca.report.numbers import duration
from rca.report.page.blocks import Block, Cell, Table, Text, part
from rca.report.page.case import Case

FEWEST_UNITS = 20  # to say "is not"
PERIODS = {"all": "", "before": "before the onset", "during": "since the onset", "after": "after it ended"}


def _places(case: Case, finding: Finding, evidence: FindingEvidence) -> dict[str, str]:
    words = case.words
    if evidence.within_limit and finding.limit:
        here, elsewhere = f"{words.subject(finding)}, {words.beyond(finding.limit)}", "within the safe range"
    elif evidence.harmful:
        here, elsewhere = f"{words.subject(finding)}, {words.band(finding)}", "below or above that"
    elif words.is_pair(finding):
        return {"here": "the harmful combination", "alone": "", "elsewhere": "other combinations"}
    elif finding.level is not None:
        here = words.subject(finding)
        elsewhere = f"all others on {finding.machine}" if finding.machine else "all others"
    else:
        here, elsewhere = finding.machine or f"all {words.unit}s", "other machines"
    partner = words.subject(finding.only_with) if finding.only_with else ""
    with_it = f"{here} with {partner}" if partner else here
    return {"here": with_it, "alone": f"{here} without {partner}", "elsewhere": elsewhere}


def _period(finding: Finding, cell: Count) -> str:
    if finding.spells and cell.period in ("during", "after"):
        return "in the spells" if cell.period == "during" else "between and after the spells"
    return "while it lasted" if finding.ended and cell.period == "during" else PERIODS[cell.period]


def hit(cell: Count) -> bool:
    return cell.place == "here" and cell.period in ("during", "all")


def raw_counts(case: Case, finding: Finding, evidence: FindingEvidence) -> list[Block]:
    words, places = case.words, _places(case, finding, evidence)
    if len(evidence.cells) < 2:
        return []
    rows: list[list[Cell]] = [
        [joined(places[cell.place], _period(finding, cell), by=", "), *case.tally_cells(cell.tally)]
        for cell in evidence.cells
    ]
    split = f"the {words.unit}s in the window"
    if finding.onset:
        moments = " and ".join(words.time(moment, exact=True) for moment in (finding.onset, finding.ended) if moment)
        split = f"all the {words.unit}s analysed, split at {'the spells' if finding.spells else moments}"
        if finding.step and (words.scope.traced or words.scope.slice_seconds) and words.timed:
            split += f" by when they entered {finding.step}"
    if words.labels:
        split += f", and only those with {words.labels}"
    note = f"To check against your records: {split}. A unit counts once, by its first result."
    if slices := words.result.scope.slice_seconds:
        note = f"Counted: {split}. A slice is {duration(slices)} of production."
    marked = [index for index, cell in enumerate(evidence.cells) if hit(cell)]
    return part(
        "Raw counts", Table(["Which" if slices else "Units", *case.tally_heads], rows, marked), Text(note, "note")
    )


def is_and_is_not(case: Case, finding: Finding, evidence: FindingEvidence) -> list[Block]:
    words, places = case.words, _places(case, finding, evidence)
    enough = (cell for cell in evidence.cells if hit(cell) or cell.tally.units >= FEWEST_UNITS)
    cells: dict[tuple[str, str], Tally] = {(cell.place, cell.period): cell.tally for cell in enough}
    now = "during" if finding.onset else "all"
    if (struck := cells.get(("here", now))) is None:
        return []
    here, rows, unsure = f"{places['here']}: {case.mean(struck.mean)}", [], []
    blamed = finding.machine if finding.level is None else finding.level
    others = [f"{group.name}: {case.mean(group.tally.mean)}" for group in evidence.siblings if group.name != blamed]
    if (evidence.within_limit or evidence.harmful or words.is_pair(finding)) and (
        rest := cells.get(("elsewhere", now))
    ):
        rows.append(["What", here, f"{places['elsewhere']}: {case.mean(rest.mean)}"])
    elif blamed and others:
        rows.append(["Machine" if finding.level is None else "What", here, listed(others, 5)])
    elif len(others) > 1:
        rows.append(["Machine", listed(others, 5), "none: it is not tied to one machine"])
    if finding.only_with and (alone := cells.get(("alone", now))):
        rows.append(["With", words.subject(finding.only_with), f"without it: {case.mean(alone.mean)}"])
    if finding.onset:
        periods = {"before": "before", "after": "outside the spells" if finding.spells else "after"}
        quiet = [f"{name}: {case.mean(cells['here', p].mean)}" for p, name in periods.items() if ("here", p) in cells]
        during = f"{words.when(finding)}: {case.mean(struck.mean)}"
        rows.append(["Time" if words.timed else "Order", during, listed(quiet) or "–"])
    elif words.timed:
        rows.append(["Time", "no onset was found", "–"])

    def levels(strata: list[Stratum]) -> str:
        shown = [f"{s.level}: {case.mean(s.here.mean)} (otherwise {case.mean(s.others.mean)})" for s in strata]
        return "; ".join(shown) or "–"

    for breakdown in evidence.breakdowns:
        raised, level = ([s for s in breakdown.strata if s.raised is answer] for answer in (True, False))
        every = len(raised) == len(breakdown.strata) > 1
        name = words.node(breakdown.node)
        rows.append([name, levels(raised), f"none: it shows with every {name}" if every else levels(level)])
        unsure += [stratum.level for stratum in breakdown.strata if stratum.raised is None]
    note = joined(f"{case.measure}, as counted.", f"Too few {words.unit}s to say: {listed(unsure)}." if unsure else "")
    return part("Is / is not", Table(["", "Is", "Is not"], rows, sortable=False), Text(note, "note"))
