"""What an analysis concludes. `findings.json` is made of these."""

from typing import Literal

from pydantic import AwareDatetime

from rca.model.record import Record


class Interval(Record):
    """An estimate and its 95% interval."""

    estimate: float
    low: float
    high: float


class Candidate(Record):
    """Something that can be blamed."""

    step: str | None
    machine: str | None = None
    factor: str
    level: str | None = None

    @property
    def node(self) -> str:
        return self.factor if self.step is None else f"{self.step}.{self.factor}"


class Limit(Record):
    """The safe range of one summary of a node, in the sensor's own unit. None leaves that side open."""

    node: str
    summary: str
    low: float | None = None
    high: float | None = None


class Challenge(Record):
    """An attempt to refute a finding. `passed` is None where the data did not allow it."""

    name: Literal["placebo", "held_out", "confounding"]
    passed: bool | None
    value: float | None
    text: str


Pattern = Literal["shift", "ramp", "episode", "spread", "spikes", "always", "chronic"]


class Finding(Candidate):
    verdict: Literal["cause", "suspect"]
    pattern: Pattern  # `always`: it has differed from its siblings throughout
    avoidable: Interval | None
    p_value: float  # after allowing for everything that was searched
    onset: AwareDatetime | None = None
    onset_low: AwareDatetime | None = None
    onset_high: AwareDatetime | None = None
    ended: AwareDatetime | None = None
    path: tuple[str, ...] = ()
    limit: Limit | None = None  # of the root
    only_with: Candidate | None = None  # the harm needs this too: another machine, or one product
    twins: tuple[Candidate, ...] = ()
    holds: str | None = None  # it is a controller's output, and the disturbance acts on this measurement
    adjusted_for: tuple[str, ...] = ()
    challenges: tuple[Challenge, ...] = ()


class Cleared(Candidate):
    """Something that correlates with the outcome and is not its cause."""

    reason: Literal["symptom", "mediator", "mix", "shares_units", "time", "chance"]
    because_of: str | None  # the node that explains the correlation
    crude_z: float


class Effect(Record):
    """A machine against its siblings, or a rise of a signal on one machine by `change`."""

    step: str
    machine: str | None
    factor: str
    change: float | None = None
    crude: float | None
    adjusted: float | None
    low: float | None
    high: float | None
    adjusted_for: tuple[str, ...] = ()
    reason: str | None = None  # why `adjusted` is None


class Edge(Record):
    cause: str
    effect: str
    method: Literal["granger", "anm", "independence", "invariance", "controller", "feedback", "declared"]
    lag_seconds: float | None = None
    strength: float | None = None  # share of the effect's remaining variance that the cause explains
    p_value: float | None = None


class LeftOut(Record):
    name: str
    reason: str


class Delay(Record):
    """How long material takes from a step to the outcome. An `unknown` delay is that of the following step, or 0."""

    step: str
    seconds: float
    source: Literal["config", "estimated", "unknown"]


class Happening(Record):
    """One entry in the order of events of a plant without serial numbers."""

    node: str
    role: Literal["cause", "suspect", "symptom", "outcome"]
    onset: AwareDatetime | None
    what: str = ""  # such as `rose`, or `stayed off`
    against: str | None = None  # the signal that it disagreed with
    follows: str | None = None


class Diagnosis(Record):
    """One outcome explained. Losses are defective units, or for `mean` the shift of the outcome's mean."""

    name: str | None
    loss_unit: Literal["units", "defects", "mean"] | None = None
    tested: int = 0
    loss: float | None = None  # all of it, in the window; None for `mean`
    unexplained: float | None = None  # the share of `loss` that no cause accounts for
    detectable: float | None = None  # the smallest loss from one machine that would have been named 4 times in 5
    searched: int = 0  # independent tests that the search amounts to
    findings: tuple[Finding, ...] = ()
    cleared: tuple[Cleared, ...] = ()
    effects: tuple[Effect, ...] = ()
    delays: tuple[Delay, ...] = ()
    sequence: tuple[Happening, ...] = ()  # in order of onset
    note: str | None = None  # why nothing could be said, where that is so
