"""Sorts everything that was searched into the six branches of an Ishikawa diagram."""

import re
from collections import Counter
from typing import get_args

from rca.model.evidence import Branch, Mark, Twig
from rca.model.kinds import KINDS, Origin
from rca.model.plant import Plant
from rca.model.result import Candidate, Diagnosis
from rca.model.table import UnitTable

BRANCHES = ("Machine", "Material", "Method", "People", "Measurement", "Environment")
BY_REASON: dict[str, Mark] = {"twin": "suspect", "constant": "never varied", "no_data": "not measured"}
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
    marked: list[tuple[Mark, Candidate, Origin]] = []

    def add(mark: Mark, candidate: Candidate) -> None:
        step = next((step for step in plant.steps if step.name == candidate.step), None)
        origin: Origin = "signal" if step and step.signals and candidate.factor not in step.factors else "factor"
        origin = "ambient" if candidate.step is None and candidate.factor in plant.ambient else origin
        origin = table.column(candidate.node).origin if candidate.node in table.nodes else origin
        marked.append((mark, candidate.candidate, origin))

    for finding in diagnosis.findings:
        add(finding.verdict, finding)
    for cleared in diagnosis.cleared:
        add(
            "cleared", Candidate(step=cleared.step, factor=cleared.factor) if cleared.reason == "unrelated" else cleared
        )
    for one in diagnosis.undecided:
        add(BY_REASON.get(one.reason, "undecided"), one)
    for node in plant.knowledge.hidden:
        add("not measured", Candidate(step=None, factor=node))
    return tuple(_branch(name, [item for item in marked if _home(*item[1:]) == name]) for name in BRANCHES)


def _home(candidate: Candidate, origin: Origin) -> str:
    if branch := KINDS[origin].branch:
        return branch
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", candidate.factor)}
    by_word = [branch for branch, known in BY_WORD.items() if words & known]
    by_part = [branch for branch, parts in BY_PART.items() if any(part in candidate.factor.lower() for part in parts)]
    return [*by_word, *by_part, "Method"][0]


def _branch(name: str, items: list[tuple[Mark, Candidate, Origin]]) -> Branch:
    """Names what there is room for, and counts the rest by kind."""
    twigs: list[Twig] = []
    for mark in get_args(Mark):
        members = list(dict.fromkeys((candidate, origin) for its, candidate, origin in items if its == mark))
        named = len(members) if len(members) <= MOST_NAMED else MOST_NAMED * (mark in ("cause", "suspect"))
        twigs += [Twig(mark=mark, candidate=candidate) for candidate, _ in members[:named]]
        kinds = Counter(KINDS[origin].noun for _, origin in members[named:])
        twigs += [Twig(mark=mark, kind=f"{'other ' * (named > 0)}{kind}", count=n) for kind, n in kinds.most_common()]
    return Branch(name=name, twigs=tuple(twigs) or (Twig(mark="not measured"),))
