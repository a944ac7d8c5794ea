"""One outcome, with the words for its figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rca.model.evidence import FindingEvidence, OutcomeEvidence, Tally
from rca.model.result import Diagnosis, Finding
from rca.report.draw.plot import Axis
from rca.report.names import joined, listed
from rca.report.numbers import number, percent, whole
from rca.report.words import Words

Ranked = tuple[int, Finding, FindingEvidence]


@dataclass(frozen=True)
class Case:
    words: Words
    diagnosis: Diagnosis
    evidence: OutcomeEvidence

    def ranked(self, verdict: str) -> list[Ranked]:
        pairs = enumerate(zip(self.diagnosis.findings, self.evidence.findings, strict=True), 1)
        return [(rank, finding, evidence) for rank, (finding, evidence) in pairs if finding.verdict == verdict]

    @property
    def name(self) -> str:
        return self.words.node(self.diagnosis.name or "")

    @property
    def course(self) -> str:
        """What a chart from first to last runs along."""
        return "over time" if self.words.timed else "from unit to unit"

    def along(self, values: Iterable[float]) -> Axis:
        if self.words.timed:
            return replace(Axis.over(values, zone=self.words.zone), dates_only=self.words.scope.clock == "date")
        if marks := self.words.scope.landmarks:
            return replace(Axis.over(values, "Units in order"), marks=marks)
        return Axis.over(values, "Units in the order of the rows")

    @property
    def binary(self) -> bool:
        return self.evidence.kind == "binary"

    @property
    def measure(self) -> str:
        """What the charts show of the outcome."""
        if self.evidence.kind != "measure":
            rate = "Share of bad slices" if self.words.scope.slice_seconds else "Defect rate"
            return rate if self.binary else f"Defects per {self.words.unit}"
        unit = self.words.display(self.diagnosis.name or "").unit
        return f"Mean {self.name}" + (f" ({unit})" if unit else "")

    @property
    def measure_in_text(self) -> str:
        return self.measure[0].lower() + self.measure[1:]

    def axis(self, values: Iterable[float]) -> Axis:
        return Axis.over([*values, *[0.0] * (self.evidence.kind != "measure")], self.measure, self.binary)

    def mean(self, value: float | None) -> str:
        digits = 4 if self.evidence.kind == "measure" else 3
        return percent(value) if self.binary else self.words.value(self.diagnosis.name or "", value, digits)

    def brief(self, tally: Tally) -> str:
        if self.binary:
            return f"{self.mean(tally.mean)} ({whole(tally.defects)} of {whole(tally.units)})"
        return f"{self.mean(tally.mean)} ({self.words.units(tally.units)})"

    @property
    def has_defects(self) -> bool:
        return self.evidence.window is not None and self.evidence.window.defects is not None

    @property
    def tally_heads(self) -> list[str]:
        sliced = self.words.scope.slice_seconds
        defects = (
            "Out of tolerance" if self.evidence.kind == "measure" else "Bad" if sliced and self.binary else "Defects"
        )
        return ["Slices" if sliced else "Tested", *[defects] * self.has_defects, self.measure]

    def tally_cells(self, tally: Tally) -> list[tuple[str, float | None]]:
        defects = [(whole(tally.defects), tally.defects)] * self.has_defects
        return [(whole(tally.units), tally.units), *defects, (self.mean(tally.mean), tally.mean)]

    @property
    def effect_scale(self) -> int:
        return 100 if self.binary else 1

    @property
    def effect_unit(self) -> str:
        if self.binary:
            return f"percentage points of {self.measure_in_text}"
        if self.evidence.kind == "count":
            return f"difference in {self.measure_in_text}"
        unit = self.words.step_unit(self.diagnosis.name or "")
        return joined(f"difference in mean {self.name}", unit and f"({unit})")

    def effect(self, value: float | None) -> tuple[str, float | None]:
        window = self.evidence.window
        if value is not None and self.binary and window and (window.mean or 0) >= 0.01:
            return f"{100 * value:+.1f}".replace("-", "−"), value
        return number(None if value is None else value * self.effect_scale, 2, signed=True), value

    def adjusted_for(self, nodes: Sequence[str]) -> str:
        routes = {node: typed.step for node in nodes if (typed := self.words.typed(node)).origin == "machine"}
        drift = {} if self.words.timed else {"time": "place in the sequence"}
        names = [drift.get(node) or self.words.node(node) for node in nodes if node not in routes]
        steps = [str(step) for step in routes.values()]
        where = listed(steps) if len(steps) < 4 else f"{len(steps)} steps"
        used = "the machine used" if len(self.words.scope.line) == 1 else f"the machine used at {where}"
        return listed([*names, *([used] if steps else [])], 10) or "nothing"


def cases(words: Words) -> list[Case]:
    return [Case(words, diagnosis, evidence) for diagnosis, evidence in words.result.explained()]
