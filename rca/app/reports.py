"""Reads reports back from their folders."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from rca.app.background import stamp
from rca.app.plants import Entry
from rca.model.evidence import FindingEvidence
from rca.model.memory import Memory, Tracked
from rca.model.result import Finding
from rca.model.run import RunResult
from rca.report.page.case import Case, cases
from rca.report.words import Words


def result_of(folder: Path | None) -> RunResult | None:
    """None where it is gone, or was written by a version whose findings this one cannot read."""
    return None if folder is None else _read(folder / "findings.json", stamp(folder / "findings.json"))


@lru_cache(maxsize=64)
def _read(file: Path, _stamp: Hashable) -> RunResult | None:
    try:
        return RunResult.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None


@dataclass(frozen=True)
class Reported:
    """A finding as one report has it."""

    report: str
    case: Case
    outcome: int
    index: int

    @property
    def finding(self) -> Finding:
        return self.case.diagnosis.findings[self.index]

    @property
    def evidence(self) -> FindingEvidence:
        return self.case.evidence.findings[self.index]

    @property
    def size(self) -> str:
        return self.case.words.loss(self.case.diagnosis, self.finding)

    @property
    def cost(self) -> str:
        return self.case.words.cost(self.evidence)

    @property
    def number(self) -> int | None:
        """Under which it is followed from night to night."""
        own = (self.case.diagnosis.name, self.index)
        return next((one.id for one in self.case.words.history.standings if (one.outcome, one.index) == own), None)


def reported(name: str, result: RunResult) -> list[Reported]:
    return [
        Reported(name, case, outcome, index)
        for outcome, case in enumerate(cases(Words(result)))
        for index in range(len(case.diagnosis.findings))
    ]


def last_reported(entry: Entry, memory: Memory, tracked: Tracked) -> Reported | None:
    for night in reversed(memory.nights):
        if any(one.id == tracked.id and one.index is not None for one in night.standings):
            result = result_of(entry.config.parent / "reports" / night.report)
            found = reported(night.report, result) if result else []
            return next((one for one in found if one.number == tracked.id), None)
    return None
