"""Every candidate with its verdict, reason and effect, for the engineer who asks "and what about…?"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rca.model.evidence import Group
from rca.model.kinds import KINDS
from rca.model.result import Candidate, Effect
from rca.report.names import joined, listed
from rca.report.page.blocks import Block, Table, Text, part
from rca.report.page.case import Case
from rca.report.page.cleared import why_cleared, why_undecided

HEADS = ("Candidate", "Kind", "Verdict", "Reason", "Effect")
MOST_MACHINES = 4
Judged = tuple[Candidate, str, str]  # with its verdict and the reason


def lookup(case: Case) -> list[Block]:
    table = Table(HEADS, list(candidates(case)), search="Find a signal, factor, lot, machine or wait")
    effects = f"Effects are given as {case.effect_unit}, like for like, with 95% intervals."
    counts = f"Counts are raw: {case.measure_in_text} in the window."
    note = joined(effects if case.diagnosis.effects else "", counts if _groups(case) else "")
    title = f"Look up any candidate ({len(table.rows):,})"
    return part(title, table, Text(note, "note"), folded=True, tab="Look up", on_paper=False)


def candidates(case: Case) -> Iterator[tuple[str, str, str, str, str]]:
    words = case.words
    effects, groups = defaultdict[str, list[Effect]](list), _groups(case)
    for effect in case.diagnosis.effects:
        effects[f"{effect.step}.{effect.factor}"].append(effect)
    for who, verdict, reason in verdicts(case):
        node, level = words.key(who), who.machine if who.factor == "machine" else who.level
        # A label's counts are those of all the machines.
        counts = None if who.level and who.machine else groups.get(node, {}).get(level or "")
        own = [effect for effect in effects[node] if who.machine in (None, effect.machine) or effect.machine is None]
        is_whole_label = level is None and node in groups
        shown = joined(
            case.brief(counts.tally) if counts else "", "" if is_whole_label else _effects(case, own), by="; "
        )
        kind = "machine" if who.factor == "machine" and level else KINDS[words.typed(node).origin].noun
        yield words.subject(who), kind if node in words.scope.nodes else "", verdict, reason, shown


def verdicts(case: Case) -> list[Judged]:
    """Each thing that was judged, and then each of the other machines, lots and labels."""
    judged = list(_judged(case))
    return [*judged, *_levels(judged, _groups(case))]


def _judged(case: Case) -> Iterator[Judged]:
    words, diagnosis = case.words, case.diagnosis
    for finding in diagnosis.findings:
        reason = words.objections(finding) or words.loss(diagnosis, finding)
        failed = words.failed_check(finding) if finding.verdict == "cause" else ""
        yield finding, finding.verdict, joined(reason, words.twins(finding), failed)
    yield from ((item, "undecided", why_undecided(case, item)) for item in diagnosis.undecided)
    yield from ((item, "cleared", why_cleared(case, item)) for item in diagnosis.cleared)
    for node in words.scope.given:
        yield Candidate(step=None, factor=node), "given", "It is always adjusted for, and never blamed."


def _groups(case: Case) -> dict[str, dict[str, Group]]:
    machines = {f"{step}.machine": own for step, own in case.evidence.machines.items() if len(own) > 1}
    return {node: {group.name: group for group in own} for node, own in (machines | case.evidence.labels).items()}


def _levels(judged: Sequence[Judged], groups: dict[str, dict[str, Group]]) -> Iterator[Judged]:
    """A label is judged by its worst level, so what clears that one clears them all."""
    by_node = defaultdict[str, list[Judged]](list)
    for one in judged:
        by_node[one[0].node].append(one)
    for node, own in groups.items():
        if not (verdicts := by_node.get(node)):
            continue
        first, field = verdicts[0][0], "machine" if verdicts[0][0].factor == "machine" else "level"
        named = {getattr(who, field) for who, _, _ in verdicts}
        is_cleared = verdicts[-1][1] == "cleared"
        verdict, reason = "not named", "It does not stand out enough to be named, and was not cleared by itself."
        if is_cleared:
            verdict, reason = "cleared", "It is cleared along with the one that looks worst."
        for name in (name for name in own if name not in named):
            yield Candidate(step=first.step, factor=first.factor, **{field: name}), verdict, reason


def _effects(case: Case, effects: Sequence[Effect]) -> str:
    known = sorted((e for e in effects if e.adjusted is not None), key=lambda effect: -abs(effect.adjusted or 0))
    if not known:
        return next((case.words.fitted(effect.reason) for effect in effects if effect.reason), "")

    def text(effect: Effect) -> str:
        size, low, high = (case.effect(value)[0] for value in (effect.adjusted, effect.low, effect.high))
        if effect.change is None:
            return f"{size} ({low} to {high}) against its siblings"
        rise = case.words.difference(f"{effect.step}.{effect.factor}", effect.change, 2)
        return joined(f"{size} ({low} to {high}) for +{rise}", f"on {effect.machine}" if effect.machine else "")

    return listed([text(effect) for effect in known], MOST_MACHINES)
