"""What an analysis concludes. `findings.json` is made of these."""

from typing import Literal

from pydantic import AwareDatetime

from rca.model.record import Record


class Interval(Record):
    """An estimate and its 95% interval."""

    estimate: float
    low: float
    high: float

    def __mul__(self, factor: float) -> "Interval":
        low, high = sorted((self.low * factor, self.high * factor))
        return Interval(estimate=self.estimate * factor, low=low, high=high)


class Candidate(Record):
    """Something that can be blamed."""

    step: str | None
    machine: str | None = None
    factor: str
    level: str | None = None

    @property
    def node(self) -> str:
        if self.step is None:
            return self.machine if self.machine and self.factor == "machine" else self.factor  # a tool of many steps
        return f"{self.step}.{self.factor}"

    @property
    def candidate(self) -> "Candidate":
        """Without what a finding adds."""
        return Candidate(step=self.step, machine=self.machine, factor=self.factor, level=self.level)


class CyclePart(Record):
    """A stretch of each stay's curve. `start` and `end` are shares of its `phase`, or else of the stay; where
    `from_start`, they are seconds from the stay's start. `usual_seconds` is how long that phase or stay usually lasts.

    A `level` is the curve's mean there, less the product's normal curve. A `shape` is that level less what the
    stretches on either side predict: a dip or an overshoot. A `length` is how many seconds the phase lasted.
    """

    kind: Literal["level", "shape", "length"]
    start: float
    end: float
    usual_seconds: float
    from_start: bool = False
    phase: str | None = None  # a phase tag's state; or, between the curve's own landmarks, `stage 1` and so on


class Limit(Record):
    """The safe range of one summary of a node, in the sensor's own unit. None leaves that side open."""

    node: str
    summary: str
    low: float | None = None
    high: float | None = None
    part: CyclePart | None = None  # where `summary` is `part`


class Challenge(Record):
    """An attempt to refute a finding. `passed` is None where the data did not allow it."""

    name: Literal["placebo", "held_out", "confounding"]
    passed: bool | None
    value: float | None
    text: str


Gate = Literal["chance", "graph", "direction", "overlap", "size"]
Ground = Literal[
    "chance",
    "refuted",
    "forbidden",
    "hidden",
    "reacts",
    "corrects",
    "computed",
    "noise",
    "follows",
    "tied",
    "start_up",
    "no_effect",
    "opposite",
    "unchanged",
    "small",
]
GATES: dict[Ground, Gate] = {
    "chance": "chance",
    "refuted": "chance",
    "forbidden": "graph",
    "hidden": "graph",
    "reacts": "direction",
    "corrects": "direction",
    "computed": "direction",
    "noise": "direction",
    "follows": "direction",
    "tied": "overlap",
    "start_up": "overlap",
    "no_effect": "size",
    "opposite": "size",
    "unchanged": "size",
    "small": "size",
}


class Objection(Record):
    """Why a gate was failed. `because_of` is the node that the ground refers to."""

    ground: Ground
    because_of: str | None = None


LossUnit = Literal["units", "defects", "mean", "variance"]
Pattern = Literal["shift", "ramp", "episode", "spread", "spikes", "always", "chronic", "recurring"]


class Finding(Candidate):
    verdict: Literal["cause", "suspect"]
    pattern: Pattern  # `always`: it has differed from its siblings throughout
    avoidable: Interval | None
    p_value: float  # after allowing for everything that was searched
    onset: AwareDatetime | None = None
    onset_low: AwareDatetime | None = None
    onset_high: AwareDatetime | None = None
    ended: AwareDatetime | None = None
    spells: tuple[tuple[AwareDatetime, AwareDatetime], ...] = ()  # of a recurring fault
    part: CyclePart | None = None  # where in the cycle
    path: tuple[str, ...] = ()
    limit: Limit | None = None  # of the root
    only_with: Candidate | None = None  # the harm needs this too: another machine, one product, or a second number
    twins: tuple[Candidate, ...] = ()
    holds: str | None = None  # it is a controller's output, and the disturbance acts on this measurement
    adjusted_for: tuple[str, ...] = ()
    challenges: tuple[Challenge, ...] = ()
    doubts: tuple[Gate, ...] = ()  # the gates that a suspect failed
    objections: tuple[Objection, ...] = ()
    alone: Interval | None = None  # `avoidable`, with the defects that a larger cause claims too
    loss_unit: LossUnit | None = None  # of `avoidable`
    scatter: bool = False  # it widens the outcome's scatter, rather than moving its mean


LOOKS_GUILTY = 3.0  # a `crude_z` that an engineer would notice


class Cleared(Candidate):
    """Something whose own effect the data bound to at most `bound`, or that only passes on a cause's.

    `crude_z` is how strongly it goes with the outcome before any adjustment, and `reason` accounts for that.
    """

    reason: Literal["symptom", "mediator", "mix", "shares_units", "time", "chance", "unrelated", "unchanged"]
    because_of: str | None  # the node that explains the correlation
    crude_z: float
    bound: float | None = None  # in the diagnosis's `loss_unit`


Absence = Literal["constant", "no_data", "follows", "not_searched"]


class Undecided(Candidate):
    """Something that is neither named nor cleared."""

    reason: Literal["imprecise", "tied", "twin", "carries", "drives", "gaps", "hidden", "reacts", Absence]
    because_of: str | None = None
    crude_z: float | None = None
    bound: float | None = None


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
    confirmed: bool = True  # False where the direction is only the likelier of the two


class LeftOut(Record):
    """`reason` is in words. `candidate` is None for what is no one column or signal."""

    name: str
    reason: str
    kind: Absence = "no_data"
    candidate: Candidate | None = None

    @classmethod
    def of(cls, step: str | None, factor: str, kind: Absence, reason: str) -> "LeftOut":
        candidate = Candidate(step=step, factor=factor)
        return cls(name=candidate.node, reason=reason, kind=kind, candidate=candidate)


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


class Lead(Candidate):
    """`q_value` is the least false-discovery rate at which it would be listed."""

    worse: Literal["higher", "lower"]
    q_value: float


class Shortlist(Record):
    """Of the `searched` numbers, those that go with the outcome. On average, at most `rate` of them do so by chance."""

    rate: float
    searched: int
    leads: tuple[Lead, ...]


class Diagnosis(Record):
    """One outcome explained. Losses are defective units, or else a change of the outcome's `mean` or `variance`."""

    name: str | None
    loss_unit: LossUnit | None = None
    tested: int = 0
    loss: float | None = None  # all of it, in the window; None for `mean` and `variance`
    unexplained: float | None = None  # the share of `loss` that no cause accounts for
    detectable: float | None = None  # the smallest loss from one machine that would have been named 4 times in 5
    searched: int = 0  # independent tests that the search amounts to
    findings: tuple[Finding, ...] = ()
    cleared: tuple[Cleared, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    shortlist: Shortlist | None = None  # of a wide table without a cause
    effects: tuple[Effect, ...] = ()
    delays: tuple[Delay, ...] = ()
    sequence: tuple[Happening, ...] = ()  # in order of onset
    note: str | None = None  # why nothing could be said, where that is so
