"""Sorts everything that was searched into the six branches of an Ishikawa diagram."""

import re
from collections import Counter

from rca.model.evidence import Branch, Mark, Twig
from rca.model.plant import Plant
from rca.model.result import Candidate, Diagnosis
from rca.model.table import UnitTable

BRANCHES = ("Machine", "Material", "Method", "People", "Measurement", "Environment")
BY_ORIGIN = {"signal": "Machine", "machine": "Machine", "ambient": "Environment", "wait": "Method", "event": "Method"}
KINDS = {"machine": "machine choice", "ambient": "ambient tag"}
# The config does not say what a factor is, so its name decides.
BY_WORD = {
    "People": {"operator", "worker", "shift", "crew", "team", "user", "employee", "technician"},
    "Material": {"lot", "batch", "material", "supplier", "vendor", "reel", "coil", "resin", "charge", "fabric"},
    "Measurement": {"gauge", "gage", "tester", "inspector", "probe", "calibration"},
    "Machine": {"tool", "die", "mould", "mold", "cavity", "nozzle", "fixture", "spindle", "chamber", "sensor"},
}
# German joins its words, so these count anywhere in a name.
BY_PART = {
    "People": ("werker", "bediener", "mitarbeiter"),
    "Material": ("material", "charge", "lieferant"),
    "Measurement": ("prüf", "messmittel"),
    "Machine": ("werkzeug", "kavität", "düse"),
}
MOST_NAMED = 3  # of one mark, on one branch


def ishikawa(plant: Plant, table: UnitTable, diagnosis: Diagnosis) -> tuple[Branch, ...]:
    if diagnosis.note and not diagnosis.findings:
        return ()
    columns = {column.node: column for column in table.columns if column.origin != "given"}
    marked: list[tuple[Mark, Candidate, str]] = []

    def add(mark: Mark, candidate: Candidate, origin: str | None = None) -> None:
        column = columns.get(candidate.node)
        plain = Candidate(**{name: getattr(candidate, name) for name in Candidate.model_fields})
        marked.append((mark, plain, origin or (column.origin if column else "machine")))

    for finding in diagnosis.findings:
        add(finding.verdict, finding)
    for twin in (twin for finding in diagnosis.findings for twin in finding.twins):
        add("suspect", twin)
    accused = {candidate.node for _, candidate, _ in marked}
    for node, column in columns.items():
        if node not in accused:
            add("cleared", Candidate(step=None if column.origin == "ambient" else column.step, factor=column.factor))
    steps = {step.name: step for step in plant.steps}
    for item in table.left_out:
        mark: Mark = "never varied" if item.reason.startswith("never varied") else "not measured"
        if item.name in plant.ambient:
            add(mark, Candidate(step=None, factor=item.name), "ambient")
        elif step := next((step for name, step in steps.items() if item.name.startswith(f"{name}.")), None):
            factor = item.name.removeprefix(f"{step.name}.")
            is_signal = step.signals and factor not in step.factors
            origin = factor if factor in ("machine", "wait") else "signal" if is_signal else "factor"
            add(mark, Candidate(step=step.name, factor=factor), origin)
    for node in plant.knowledge.hidden:
        add("not measured", Candidate(step=None, factor=node), "factor")
    return tuple(_branch(name, [item for item in marked if _home(*item[1:]) == name]) for name in BRANCHES)


def _home(candidate: Candidate, origin: str) -> str:
    if origin in BY_ORIGIN:
        return BY_ORIGIN[origin]
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", candidate.factor)}
    by_word = [branch for branch, known in BY_WORD.items() if words & known]
    by_part = [branch for branch, parts in BY_PART.items() if any(part in candidate.factor.lower() for part in parts)]
    return [*by_word, *by_part, "Method"][0]


def _branch(name: str, items: list[tuple[Mark, Candidate, str]]) -> Branch:
    """Names what there is room for, and counts the rest by kind."""
    twigs: list[Twig] = []
    for mark in ("cause", "suspect", "cleared", "never varied", "not measured"):
        members = list(dict.fromkeys((candidate, origin) for its, candidate, origin in items if its == mark))
        named = len(members) if len(members) <= MOST_NAMED else MOST_NAMED * (mark in ("cause", "suspect"))
        twigs += [Twig(mark=mark, candidate=candidate) for candidate, _ in members[:named]]
        kinds = Counter(KINDS.get(origin, origin) for _, origin in members[named:])
        twigs += [Twig(mark=mark, kind=f"{'other ' * (named > 0)}{kind}", count=n) for kind, n in kinds.most_common()]
    return Branch(name=name, twigs=tuple(twigs) or (Twig(mark="not measured"),))
