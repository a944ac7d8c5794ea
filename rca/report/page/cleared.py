"""What correlates with the outcome and does not cause it, and every machine's effect."""

import math

from rca.model.evidence import Mix
from rca.model.result import LOOKS_GUILTY, Cleared, Undecided
from rca.report.names import joined, sentence
from rca.report.numbers import counted, number
from rca.report.page.blocks import Block, Cell, Section, Table, Text, part
from rca.report.page.case import Case

REASONS = {
    "symptom": "A symptom of {}.",
    "mediator": "Only passes on the effect of {}. Mend that, and this follows.",
    "mix": "Gets the harder mix of {}.",
    "shares_units": "Its units are also those exposed to {}, which explains their loss.",
    "time": "Only moved at the same time as the outcome.",
    "chance": "No stronger than chance gives in a search this wide.",
    "unrelated": "Its raw link with the outcome is weak.",
    "unchanged": "It kept to its normal behaviour.",
}
UNDECIDED = {
    "imprecise": "The data leave room for an effect that matters.",
    "tied": "It hardly varies apart from {}, so there is no like for like.",
    "twin": "The data cannot tell it from {}.",
    "carries": "It is part of the finding on {}.",
    "drives": "It moves {}, whose usual variation does harm, so it may be a way to control that.",
    "gaps": "Units that lack its value are clearly worse. They may have missed an operation.",
    "hidden": "The config says that {}, which nothing measures, drives both it and the outcome.",
    "reacts": "It is changed in answer to the outcome, which may hide its effect.",
    "follows": "It follows from the outcome.",
    "constant": "It never varied.",
    "no_data": "It has too few values.",
    "not_searched": "It was not searched.",
}


def cleared(case: Case) -> list[Block]:
    rows: list[list[Cell]] = [
        [case.words.subject(item), (number(abs(item.crude_z), 2), abs(item.crude_z)), why_cleared(case, item)]
        for item in case.diagnosis.cleared
        if item.reason not in ("unrelated", "unchanged")
        and (item.reason != "symptom" or not case.evidence.kind or abs(item.crude_z) >= LOOKS_GUILTY)
    ]
    blocks: list[Block] = [_mix(case, mix) for mix in case.evidence.mixes]
    if rows:
        note = "Raw link: how strongly it goes with the outcome before any adjustment, in standard errors."
        head = "Raw link" if case.evidence.kind else "Moved by"
        note = note if case.evidence.kind else "Moved by: standard deviations of normal running."
        blocks = [Table(["Cleared", head, "Why it is not the cause"], rows), Text(note, "note"), *blocks]
    return [*part("Looks guilty, but is not", *blocks, tab="Cleared"), *_undecided(case)]


def _undecided(case: Case) -> list[Block]:
    rows = [[case.words.subject(item), why_undecided(case, item)] for item in case.diagnosis.undecided]
    note = Text("Neither named nor cleared: these data cannot rule them out.", "note")
    return part(f"Undecided ({len(rows)})", Table(["Candidate", "Why it cannot be cleared"], rows), note, folded=True)


def _bound(case: Case, item: Cleared | Undecided) -> str:
    if item.bound is None or item.reason in ("hidden", "reacts", "follows", "drives", "gaps"):
        return ""
    if case.diagnosis.loss is None:
        size = case.words.difference(case.diagnosis.name or "", item.bound, 2)
        return f"It moves {case.words.mean_of(case.diagnosis)} by at most {size}."
    return f"It accounts for at most {counted(math.ceil(item.bound), case.words.defect)}."


def why_undecided(case: Case, item: Undecided) -> str:
    told = (one.reason for one in case.words.result.left_out if one.name == item.node and one.kind == item.reason)
    reason = next(map(sentence, told), UNDECIDED[item.reason].format(case.words.node(item.because_of or "")))
    return joined(case.words.fitted(reason) if item.because_of is None else reason, _bound(case, item))


def why_cleared(case: Case, item: Cleared) -> str:
    blamed = [finding for _, finding, _ in case.ranked("cause") if finding.node == item.because_of]
    because = case.words.subject(blamed[0]) if len(blamed) == 1 else case.words.node(item.because_of or "another cause")
    is_untimed = item.reason == "time" and not case.words.timed
    reason = "Only drifts along the rows, as the outcome does." if is_untimed else REASONS[item.reason]
    return joined(case.words.fitted(reason).format(because), _bound(case, item))


def _mix(case: Case, mix: Mix) -> Section:
    seems, really = ("worse", "better") if mix.looks_worse else ("better", "worse")
    title = f"{mix.machine} only looks {seems}"
    if mix.reversal:
        title = f"Simpson reversal: {mix.machine} looks {seems}, and is {really}"
    text = f"In total it shows {case.mean(mix.here.mean)}, against {case.mean(mix.others.mean)} on its siblings."
    if not (mix.breakdown and mix.breakdown.strata):
        return Section(title, [Text(f"{text} Among comparable units it is {really}.")], "unsure")
    name = case.words.node(mix.breakdown.node)
    rows: list[list[Cell]] = [
        [
            stratum.level,
            (case.brief(stratum.here), stratum.here.mean),
            (case.brief(stratum.others), stratum.others.mean),
        ]
        for stratum in mix.breakdown.strata
    ]
    table = Table([name, mix.machine, "Siblings"], rows)
    most = max(mix.breakdown.strata, key=lambda stratum: stratum.shares[0] - stratum.shares[1])
    text += f" But {most.shares[0]:.0%} of its units are {most.level}, against {most.shares[1]:.0%} of theirs."
    return Section(title, [Text(f"{text} Compare like with like:"), table], "unsure")


def machine_effects(case: Case) -> list[Block]:
    tallies = {(step, group.name): group.tally for step, groups in case.evidence.machines.items() for group in groups}
    rows: list[list[Cell]] = []
    for effect in case.diagnosis.effects:
        if effect.factor == "machine" and (tally := tallies.get((effect.step, effect.machine or ""))):
            interval = f"{case.effect(effect.low)[0]} to {case.effect(effect.high)[0]}"
            rows.append(
                [
                    effect.machine or "",
                    *case.tally_cells(tally),
                    case.effect(effect.crude),
                    case.effect(effect.adjusted),
                    ("–" if effect.adjusted is None else interval, effect.low),
                    case.words.fitted(effect.reason or "") or case.adjusted_for(effect.adjusted_for),
                ]
            )
    table = Table(["Machine", *case.tally_heads, "Crude", "Adjusted", "95% interval", "Adjusted for"], rows)
    note = f"Crude and adjusted: {case.effect_unit}, against the siblings. report.xlsx has each signal too."
    return part("Every machine against its siblings", table, Text(note, "note"), folded=True)
