"""The first screen: what is wrong, since when, what it costs and what to do."""

from rca.model.evidence import FindingEvidence
from rca.model.faults import blamed
from rca.model.result import Finding
from rca.report.names import joined, listed
from rca.report.numbers import counted, whole
from rca.report.page.action import contain, trial_in_brief
from rca.report.page.blocks import Block, Facts, Section, Table, Text, facts, part
from rca.report.page.case import Case
from rca.report.words import Words, causes, unstable

MOST_CAUSES = 3


def answer(case: Case, titled: bool) -> Section:
    words, diagnosis = case.words, case.diagnosis
    title = case.name if titled else ""
    found = case.ranked("cause")
    if not found:
        verdict, size = words.answer(diagnosis)
        open_ends = [("Not proven", words.suspects(diagnosis)), ("Cannot be told", words.tied(diagnosis))]
        leads = ("Worth a look", words.shortlist(diagnosis))
        watch = facts([*((label, f"{names}.") for label, names in open_ends if names), leads])
        doubts = (diagnosis.note, words.banner, words.confined, words.still_open(diagnosis), unstable(case.evidence))
        blocks: list[Block] = [Text(verdict, "answer"), Text(size, "lead"), Text(unstable(case.evidence)), watch]
        return Section(title, blocks, "unsure" if any(doubts) else "clear")
    blocks = []
    for rank, finding, evidence in found[:MOST_CAUSES]:
        name = words.title_of(diagnosis, finding) + f" {rank}" * (len(found) > 1)
        is_decided = evidence.tried and evidence.tried.is_decided
        twins = listed([words.subject(twin) for twin in finding.twins], 4, "or")
        about = [
            ("Searched", words.confined if rank == 1 else ""),
            ("Finding", words.standing(diagnosis, rank - 1)),
            ("Trial", words.tried(evidence.tried)),
            ("Could also be", twins and f"{twins}: the data cannot tell them apart."),
            ("Failed a check", words.failures(finding)),
            ("Contain", contain(words, evidence)),
            ("Correct", remedy(words, finding, evidence)),
            ("Confirm", trial_in_brief(case, evidence.trial) if evidence.trial and not is_decided else ""),
        ]
        blocks += [
            Text(f"{name}: {words.claim_once(finding)}.", "answer"),
            Text(words.size(diagnosis, finding), "lead"),
            facts(about),
        ]
    if rest := [words.named(finding) for _, finding, _ in found[MOST_CAUSES:]]:
        blocks.append(Text(f"Other causes: {listed(rest)}."))
    return Section(title, blocks, "cause")


def remedy(words: Words, finding: Finding, evidence: FindingEvidence) -> str:
    if evidence.tried and evidence.tried.verdict == "refuted":
        return "Do not spend on it. Look for what else its units had in common."
    clues = (f"Logged near the onset: {words.event(event)}." for event in evidence.events[:1])
    return joined(_advice(words, finding), _trade_off(words, finding), *clues)


def _trade_off(words: Words, finding: Finding) -> str:
    """What is safe for one outcome may be what harms another."""

    def clashes(other: Finding) -> bool:
        ours, theirs = finding.limit, other.limit
        if not (ours and theirs) or blamed(other) != blamed(finding) or ours.summary != theirs.summary:
            return False
        return (ours.low is None and theirs.high is None) or (ours.high is None and theirs.low is None)

    harmed = [
        f"{words.node(diagnosis.name or '')} suffers {words.beyond(other.limit)}"
        for diagnosis in words.result.outcomes
        for other in causes(diagnosis)
        if other.limit and clashes(other)
    ]
    return f"There is a trade-off: {listed(harmed, 4)}." if harmed else ""


def _advice(words: Words, finding: Finding) -> str:
    subject = words.subject(finding)
    if finding.holds:
        held = words.node(finding.holds)
        return f"It is a controller's output. Find what disturbs {held}: the controller is making up for it."
    if finding.level is not None:
        return f"Check what is different about {subject}, and avoid it meanwhile if you can."
    if finding.spells:
        return f"It comes and goes, so a quiet time is no cure. Find what the spells of {subject} have in common."
    if finding.only_with and words.is_pair(finding):
        partner = words.subject(finding.only_with)
        return f"Neither does harm alone. Find what brings {subject} and {partner} to these values at the same time."
    if finding.ended:
        return f"It has ended. Find out what happened to {subject}, so that it does not return."
    if finding.avoidable is None:
        return f"Find out what happened to {subject}: the disturbance first shows there."
    if finding.factor == "machine" and finding.only_with:
        return f"Do not combine {subject} with {words.subject(finding.only_with)} until you know why it does harm."
    if finding.factor == "machine":
        is_logged = any(station.signals for station in words.scope.line if station.name == finding.step)
        unexplained = "; none of its logged signals explains the loss" if is_logged and not finding.twins else ""
        return f"Inspect {subject}{unexplained}. Use its siblings meanwhile."
    normal = "where it was before" if finding.onset else "the level of its siblings" if finding.machine else "normal"
    safe = words.within(finding.limit) if finding.limit else ""
    safe = safe or words.band(finding).replace("between", "out of the range between", 1)
    settable = words.typed(words.key(finding)).settable
    if finding.part and finding.factor != "duration":
        return joined(
            f"It marks the fault {words.part(finding.part)}: look at what the machine does then.",
            safe and f"It is safe {safe}.",
        )
    if settable:
        return f"Keep {subject} {safe}." if safe else f"Bring {subject} back to {normal}."
    if settable is None:
        act = f"keep it {safe}" if safe else f"bring it back to {normal}"
        return joined(f"If {subject} can be set, {act}. If not, it only marks the fault:", _drivers(words, finding))
    watch = f"It is safe {safe}." if safe else ""
    return joined(f"Nobody sets {subject}. It marks the fault:", _drivers(words, finding), watch)


def _drivers(words: Words, finding: Finding) -> str:
    """What moves a measured value. A departure is its own, so its recorded causes did not bring that about."""
    node, outcomes = words.key(finding), {diagnosis.name for diagnosis in words.result.outcomes}
    links = [edge for edge in words.result.edges if edge.effect == node and edge.cause not in outcomes]
    parents = [edge.cause for edge in links if edge.confirmed]
    parents.sort(key=lambda parent: not words.typed(parent).settable)
    if links and not parents:
        likely = listed([words.node(edge.cause) for edge in links], 4)
        return f"find what moves it. It goes with {likely}, but which drives which is not certain."
    if not parents:
        return "find what moves it. No driver was found in the data."
    names = [words.node(one) + (" (which can be set)" if words.typed(one).settable else "") for one in parents]
    if finding.onset:
        return f"it usually follows {listed(names, 4)}, but this change is its own, so look for something unrecorded."
    return f"it is driven by {listed(names, 4)}."


def totals(case: Case) -> list[Block]:
    window, baseline = case.evidence.window, case.evidence.baseline
    if window is None:
        return []
    tiles = [(head, cell[0]) for head, cell in zip(case.tally_heads, case.tally_cells(window), strict=True)]
    if baseline and baseline.units:
        tiles.append(("Before the window", case.mean(baseline.mean)))
    if untested := case.evidence.untested - case.evidence.left_out:
        tiles.append(("With no result" if case.words.scope.slice_seconds else "Untested", whole(untested)))
    if case.evidence.left_out:
        tiles.append(("Defects left out", whole(case.evidence.left_out)))
    note = "Testing was not at random. Counts and charts show the tested units; losses are estimated for all units."
    if case.words.scope.slice_seconds:
        note = "Results are not missing at random. Counts and charts show the slices that have one; losses are for all."
    return [Facts(tiles, tiles=True), Text(note if case.evidence.sampled else "", "note")]


def follow_up(words: Words) -> list[Block]:
    """What earlier nights left open, and whether the fixes worked."""
    history = words.history
    earlier = [
        [words.subject(s), words.state(s), counted(s.nights, "night")] for s in history.standings if s.index is None
    ]
    fixes = [
        [
            f"#{fix.id} {words.subject(fix)}",
            joined(words.stamp(fix.fixed_at), fix.note, by=": "),
            fix.verdict.replace("_", " "),
            fix.text,
        ]
        for fix in history.fixes
    ]
    return [
        *part("Fixes", Table(["Finding", "Fixed", "Verdict", "Evidence"], fixes), tab="Fixes"),
        *part("Earlier findings", Table(["Cause", "State", "Named on"], earlier)),
    ]
