"""What to do about a finding: the units to contain, and the trial that would confirm it."""

from rca.model.evidence import Containment, Setting, Trial
from rca.model.result import Finding
from rca.report.numbers import counted, number, percent, whole
from rca.report.page.blocks import Block, Facts, Section, Text, part
from rca.report.page.case import Case
from rca.report.words import SUMMARIES, Words, listed

MOST_SERIALS = 5000  # of one status, on the page


def _statuses(held: Containment) -> dict[str, int]:
    counts = {"passed": held.passed, "untested": held.untested, "measured": held.measured, "failed": held.failed}
    return {status: count for status, count in counts.items() if count}


def exposure(held: Containment) -> str:
    statuses = _statuses(held)
    each = listed([f"{whole(count)} {status}" for status, count in statuses.items()])
    if len(statuses) == 1:
        each = f"all {next(iter(statuses))}"
    return f"{counted(sum(statuses.values()), 'exposed unit')}: {each}. Serials are in report.xlsx." if each else ""


def containment(words: Words, finding: Finding, held: Containment | None) -> list[Block]:
    if held is None:
        return []
    start = finding.onset_low or finding.onset
    since = f" The list starts at {words.time(start, exact=True)}, the earliest likely onset." if start else ""
    lists = []
    for status, count in _statuses(held).items():
        serials = [unit for unit, its in zip(held.serials.unit, held.serials.status, strict=True) if its == status]
        if shown := serials[:MOST_SERIALS]:
            title = f"Serials: {whole(count)} {status}" + f" (the first {whole(len(shown))})" * (len(shown) < count)
            lists.append(Section(title, [Text(", ".join(shown), "serials")], folded=True, on_paper=False))
    return part("Containment", Text(exposure(held) + since), *lists)


def trial_in_brief(case: Case, trial: Trial) -> str:
    units = counted(2 * trial.pairs * trial.run_units, "unit")
    faulty, safe = _state(case.words, trial.setting, True), _value(case.words, trial.setting, False)
    return f"A trial of {units}: {faulty} against {safe}, in random order."


def _value(words: Words, setting: Setting, faulty: bool) -> str:
    value = setting.faulty if faulty else setting.safe
    if value is None:
        return "its suspect setting" if faulty else "its usual setting"
    return value if isinstance(value, str) else words.quantity(setting.candidate.node, value)


def _state(words: Words, setting: Setting, faulty: bool) -> str:
    """Such as `pressure on print-2 at 6.4 bar`."""
    candidate, value = setting.candidate, _value(words, setting, faulty)
    if isinstance(setting.faulty, str):
        name = "machine" if candidate.factor == "machine" else words.factor(candidate.step, candidate.factor)
        return f"{name} {value}"
    summary = f"the {SUMMARIES[setting.summary]} of " if setting.summary in SUMMARIES else ""
    return f"{summary}{words.subject(candidate)} at {value}"


def confirmation(case: Case, finding: Finding, trial: Trial | None) -> list[Block]:
    if trial is None:
        return []
    words, each = case.words, trial.pairs * trial.run_units
    if case.has_defects:
        expected = [f"about {counted(each * rate, 'defect')}" for rate in (trial.expected_faulty, trial.expected_safe)]
        rule = f"A has at least {whole(trial.margin)} more defects than B"
    else:
        expected = [f"a mean of {case.mean(mean)}" for mean in (trial.expected_faulty, trial.expected_safe)]
        rule = f"the mean of A is {case.evidence.worse} than that of B by at least {number(trial.margin, 2)}"
    batches = ""
    if trial.design_effect >= 1.05:
        batches = (
            f" That is {number(trial.design_effect, 2)} times what independent units would need, as batches differ."
        )
    partner = f" Use {words.subject(finding.only_with)} throughout." if finding.only_with else ""
    facts = [
        ("A, suspect", f"{_state(words, trial.setting, True)}: expect {expected[0]} in {counted(each, 'unit')}."),
        ("B, safe", f"{_state(words, trial.setting, False)}: expect {expected[1]} in {counted(each, 'unit')}."),
        ("Size", f"{whole(trial.pairs)} pairs of runs, of {counted(trial.run_units, 'unit')} each.{batches}"),
        ("Random order", " ".join(trial.order) + ", then repeat" * (len(trial.order) < trial.pairs)),
        ("Keep the same", f"Product, material and other machines within each pair.{partner} Hold the A units."),
        ("Pass rule", f"The cause is confirmed if {rule}."),
    ]
    if twins := [_state(words, twin, False) for twin in trial.twins]:
        separation = (
            f"Repeat the trial with {'this' if len(twins) == 1 else 'each of these in turn'} held in both A and B: "
            f"{'; '.join(twins)}. If A and B then no longer differ, the twin is the cause."
        )
        facts.append(("To tell twins apart", separation))
    odds = (
        f"If the effect is as large as estimated, the trial passes {percent(trial.power)} of the time; "
        f"if there is none, {percent(trial.false_pass)}."
    ).replace(".0%", "%")
    return part("Confirmation trial", Facts(facts), Text(odds, "note"))
