"""What was planted, in the terms of a finding."""

from dataclasses import dataclass
from datetime import datetime

from rca.model.faults import blamed
from rca.model.result import Candidate, Pattern


@dataclass(frozen=True)
class Cause:
    """`avoidable` is the loss in `response` over the whole run, less that of the same run without this fault."""

    candidate: Candidate
    response: str
    pattern: Pattern
    avoidable: float
    onset: datetime | None
    ended: datetime | None
    path: tuple[str, ...]
    only_with: Candidate | None
    twins: tuple[Candidate, ...]

    def matches(self, named: Candidate) -> bool:
        """Whether a finding names this cause, a twin of it, or the other of two machines that harm together."""
        partner = [self.only_with] if self.only_with and self.only_with.factor == "machine" else []
        return blamed(named) in map(blamed, (self.candidate, *self.twins, *partner))


@dataclass(frozen=True)
class Truth:
    causes: tuple[Cause, ...]
    edges: frozenset[tuple[str, str]]  # between signals, ambient ones included
    influences: frozenset[str]  # every node with a causal path to the outcome: blaming another is a false claim
