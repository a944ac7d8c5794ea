"""A result in plain words, shared by every format."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rca.model.plant import Display
from rca.model.result import Candidate, Diagnosis, Finding, Limit
from rca.model.run import RunResult
from rca.report.numbers import counted, duration, number, whole

SUMMARIES = {"max": "peak", "min": "lowest value", "spread": "spread", "slope": "slope"}


def headline(result: RunResult) -> str:
    """The answer, in a sentence or two for each outcome."""
    words = Words(result)
    several = len(result.outcomes) > 1
    return "\n".join(f"{d.name}: " * several + " ".join(words.answer(d)) for d in result.outcomes)


def causes(diagnosis: Diagnosis) -> list[Finding]:
    return [finding for finding in diagnosis.findings if finding.verdict == "cause"]


def listed(items: Sequence[str], most: int = 6) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class Words:
    """Words for one result: its display names, its units and its time zone."""

    def __init__(self, result: RunResult) -> None:
        self.result = result
        self.zone = ZoneInfo(result.timezone)

    def time(self, moment: datetime, year: bool = False) -> str:
        local = moment.astimezone(self.zone)
        return f"{local:%a} {local.day} {local:%b}{f' {local.year}' * year} {local:%H:%M}"

    def display(self, node: str) -> Display:
        shown = self.result.display
        return shown.get(node) or shown.get(node.partition(".")[2]) or Display()

    def factor(self, step: str | None, factor: str) -> str:
        return self.display(Candidate(step=step, factor=factor).node).name or factor

    def quantity(self, node: str, value: float, digits: int = 3) -> str:
        if node.endswith(".wait"):
            return duration(value)
        return f"{number(value, digits)} {self.display(node).unit or ''}".rstrip()

    def subject(self, blamed: Candidate) -> str:
        """Such as `pressure on print-2`, or `material_lot L7 at dye`."""
        place = f" on {blamed.machine}" if blamed.machine else f" at {blamed.step}" if blamed.step else ""
        if blamed.factor == "machine":
            name = blamed.machine or blamed.level
            return f"machine {name}" if name else f"the choice of machine{place}"
        if blamed.factor == "wait":
            return f"the wait before {blamed.machine or blamed.step}"
        level = "" if blamed.level is None else f" {blamed.level}"
        return f"{self.factor(blamed.step, blamed.factor)}{level}{place}"

    def beyond(self, limit: Limit) -> str:
        sides = [
            f"{word} {self.quantity(limit.node, value)}"
            for word, value in (("below", limit.low), ("above", limit.high))
            if value is not None
        ]
        summary = f"{SUMMARIES[limit.summary]} " if limit.summary in SUMMARIES and sides else ""
        return summary + " or ".join(sides)

    def when(self, finding: Finding) -> str:
        if finding.onset is None:
            return "from the start of the data" if finding.pattern == "always" else ""
        if finding.ended:
            return f"from {self.time(finding.onset)} to {self.time(finding.ended)}"
        manner = {"ramp": "drifting ", "spread": "unsteady ", "spikes": "spiking "}.get(finding.pattern, "")
        return f"{manner}since {self.time(finding.onset)}"

    def claim(self, finding: Finding) -> str:
        """What, where and since when."""
        how = [self.beyond(finding.limit) if finding.limit else "", self.when(finding)]
        detail = (" " if how[1].startswith(("since", "from")) else ", ").join(filter(None, how))
        partner = f"only with {self.subject(finding.only_with)}" if finding.only_with else ""
        return ", ".join(filter(None, [self.subject(finding), detail, partner]))

    def loss(self, diagnosis: Diagnosis, finding: Finding) -> str:
        if (loss := finding.avoidable) is None:
            return ""
        if diagnosis.loss_unit == "mean":
            name = diagnosis.name or ""
            size = self.quantity(name, abs(loss.estimate))
            return f"It worsens the mean of {name} by about {size} ({number(loss.low)} to {number(loss.high)})."
        total = counted(diagnosis.loss or 0, "defect")
        return f"About {whole(loss.estimate)} of {total} ({whole(max(loss.low, 0))} to {whole(loss.high)})."

    def answer(self, diagnosis: Diagnosis) -> tuple[str, str]:
        """The verdict, and its size."""
        if found := causes(diagnosis):
            others = [self.subject(finding) for finding in found[1:]]
            also = f" Also: {listed(others, 4)}." if others else ""
            return f"Likely cause: {self.claim(found[0])}.", (self.loss(diagnosis, found[0]) + also).strip()
        if diagnosis.note:
            return "No verdict.", diagnosis.note
        if diagnosis.detectable is None:
            return "No cause found.", ""
        if diagnosis.loss_unit == "mean":
            size = f"moved the mean by {self.quantity(diagnosis.name or '', diagnosis.detectable, 2)}"
        else:
            size = f"caused {whole(diagnosis.detectable)} of the {counted(diagnosis.loss or 0, 'defect')}"
        return "No cause found.", f"A fault on one machine that {size}, or more, would very likely have been seen."
