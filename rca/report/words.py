"""A result in plain words, shared by every format."""

from collections.abc import Iterator
from datetime import datetime

from rca.model.evidence import FindingEvidence, Impact, OutcomeEvidence, Tried
from rca.model.faults import blamed
from rca.model.history import History, Standing
from rca.model.result import LOOKS_GUILTY, Diagnosis, Finding, Gate, Ground
from rca.model.run import RunResult
from rca.report.names import Names, joined, listed, sentence
from rca.report.numbers import change, counted, duration, number, whole

DOUBTS: dict[Gate, str] = {
    "chance": "may be chance",
    "graph": "the config's knowledge stands against it",
    "direction": "may only follow",
    "overlap": "no like for like",
    "size": "no effect once adjusted",
}
GROUNDS: dict[Ground, str] = {
    "chance": "A search this wide often finds one as strong by chance.",
    "refuted": "Its values fit as well when given to the wrong units, and it shows in only one half of the data.",
    "forbidden": "The config says that it cannot cause {}.",
    "hidden": "The config says that {}, which nothing measures, drives both it and the outcome.",
    "reacts": "It is changed in answer to the outcome. Given the outcome's own past, no effect of its own shows.",
    "corrects": "It is changed in answer to the outcome. Given the outcome's own past, that change helps.",
    "computed": "It follows {} so closely that it is likely computed from it, set by it, or the same thing.",
    "noise": "The shape of their scatter says that it follows from {}.",
    "follows": "It may only have followed from {}.",
    "tied": "It hardly varies apart from {}, so the two cannot be told apart.",
    "start_up": "It shows mostly at the very start of the data, when much else may have been settling too.",
    "no_effect": "Like for like, its effect cannot be told from none.",
    "unchanged": "It does not account for how the outcome changed in the window.",
    "small": "Its change is sharp, but small beside its usual variation.",
    "opposite": "Like for like, its effect points the other way.",
}
FAILED = {
    "placebo": "Its values explain the loss as well when they are given to the wrong units, so it may only share a "
    "rhythm or a trend with the outcome.",
    "held_out": "It shows in one half of the data and not in the other, so it may not repeat, and its size is likely "
    "overstated.",
    "confounding": "A weak influence that nobody records would be enough to put it in doubt.",
}


def headline(result: RunResult) -> str:
    """The answer, in a sentence or two for each outcome, after the warning if the data is stale."""
    words = Words(result)
    several = len(result.outcomes) > 1
    answers = [joined(f"{d.name}:" if several else "", *words.answer(d)) for d in result.outcomes]
    return joined(words.banner, *answers, by="\n")


def causes(diagnosis: Diagnosis) -> list[Finding]:
    return [finding for finding in diagnosis.findings if finding.verdict == "cause"]


def unstable(evidence: OutcomeEvidence) -> str:
    """What goes with "No cause found" where the outcome has moved all the same."""
    beyond = sum(evidence.chart.beyond) if evidence.chart else 0
    # One point in sixty falls outside by chance too often to mention.
    if beyond < 2:
        return ""
    return f"Still, {beyond} points of the control chart are out of limits. What changed may not be in the data."


class Words(Names):
    """What a result found, in sentences."""

    def __init__(self, result: RunResult, years: bool = False) -> None:
        super().__init__(result, years)
        self.history = result.history or History()
        self.banner = self.history.stale.text if self.history.stale else ""
        pairs = [pair for own, more in result.explained() for pair in zip(own.findings, more.findings, strict=False)]
        self._bands = [(finding, evidence.harmful) for finding, evidence in pairs if evidence.harmful]
        self._within_limit = [finding for finding, evidence in pairs if not evidence.passed_limit]
        request = result.request
        self.labels = listed([f"{column} = {label}" for column, label in request.where.items()], 20)
        self.steps = f"step{'s' if len(request.steps) > 1 else ''} {listed(request.steps, 20)}" if request.steps else ""

    @property
    def title(self) -> str:
        """The plant, and the part of it that the run was confined to."""
        outcomes = listed(self.result.request.outcomes, 20)
        only = joined(self.labels, self.steps, outcomes and f"outcome {outcomes}", by="; ")
        return f"{self.result.plant} (only {only})" if only else self.result.plant

    @property
    def confined(self) -> str:
        """What goes with any answer of a filtered run."""
        return joined(
            self.labels and f"Only units with {self.labels} were searched and counted.",
            self.steps and f"The search covered only {self.steps}; a cause elsewhere would not show.",
        )

    def when(self, finding: Finding) -> str:
        if finding.onset is None:
            return "from the start of the data" if finding.pattern == "always" and self.scope.clock != "none" else ""
        if finding.spells:
            last = f", the last until {self.time(finding.spells[-1][1])}"
            return f"recurring: {counted(len(finding.spells), 'spell')} since {self.time(finding.onset)}{last}"
        if finding.ended and self._is_first(finding.onset):
            return f"from the start of the data to {self.time(finding.ended)}"
        if finding.ended:
            return f"from {self.time(finding.onset)} to {self.time(finding.ended)}"
        manner = {"ramp": "drifting ", "spread": "unsteady ", "spikes": "spiking "}.get(finding.pattern, "")
        return f"{manner}since {self.time(finding.onset)}"

    def _is_first(self, moment: datetime) -> bool:
        first = self.scope.baseline_first or self.scope.first
        return first is not None and moment <= first

    def band(self, finding: Finding) -> str:
        """The values that do harm, where those on both sides of them do none."""
        ends = next((ends for own, ends in self._bands if own == finding), ())
        return f"between {listed([self.quantity(finding.node, end) for end in ends])}" if ends else ""

    def claim(self, finding: Finding, dated: bool = True) -> str:
        """What, where and since when."""
        limit = self.beyond(finding.limit) if finding.limit and finding not in self._within_limit else ""
        limit, when = limit or self.band(finding), self.when(finding) if dated else ""
        if finding.part and not (limit and finding.limit and finding.limit.part) and finding.factor != "duration":
            limit = joined(self.part(finding.part), limit, by=", ")
        detail = joined(limit, when, by=" " if when.startswith(("since", "from")) else ", ")
        partner = f"only with {self.subject(finding.only_with)}" if finding.only_with else ""
        if finding.only_with and self.is_pair(finding):
            partner = f"in combination with {self.subject(finding.only_with)}"
        return joined(self.subject(finding), detail, partner, by=", ")

    @staticmethod
    def is_pair(finding: Finding) -> bool:
        """Two numbers that do harm together."""
        partner = finding.only_with
        return partner is not None and partner.level is None and partner.factor != "machine"

    def claim_once(self, finding: Finding) -> str:
        """Each outcome dates a fault a little differently, so an answer gives the onset with its first mention only."""
        every = (cause for diagnosis in self.result.outcomes for cause in causes(diagnosis))
        first = next((cause for cause in every if blamed(cause) == blamed(finding)), finding)
        return self.claim(
            finding, dated=any(first in d.findings and finding in d.findings for d in self.result.outcomes)
        )

    def named(self, finding: Finding) -> str:
        """Its short name, with those of its twins."""
        twins = listed([self.subject(twin) for twin in finding.twins], 3, "or")
        return joined(self.subject(finding), twins and f"(or {twins})")

    def twins(self, finding: Finding) -> str:
        twins = listed([self.subject(twin) for twin in finding.twins], 4, "or")
        return twins and f"It could also be {twins}: the data cannot tell them apart."

    def title_of(self, diagnosis: Diagnosis, finding: Finding) -> str:
        """A trial outranks the data."""
        trial = self.evidence(diagnosis, finding)[1].tried
        return f"{trial.verdict.capitalize()} cause" if trial and trial.is_decided else "Likely cause"

    @staticmethod
    def tried(trial: Tried | None) -> str:
        if trial is None or trial.harm is None:
            return f"Trial {trial.number} is planned, with {trial.runs} runs." if trial else ""
        verdict = f"{trial.verdict} it" if trial.is_decided else "was inconclusive"
        harm = change(trial.harm, trial.is_rate, 2)
        return f"Trial {trial.number} {verdict}: over {trial.runs} runs, the harm was {harm}."

    def shortlist(self, diagnosis: Diagnosis) -> str:
        if not ((own := diagnosis.shortlist) and own.leads):
            return ""
        return (
            f"{listed([self.subject(lead) for lead in own.leads], 5)}. Of {own.searched:,} numbers, these go with the "
            f"outcome; expect up to {own.rate:.0%} of such a list to be chance."
        )

    def failures(self, finding: Finding) -> str:
        """What the challenges that it failed mean."""
        failed = [self.fitted(FAILED[challenge.name]) for challenge in finding.challenges if challenge.passed is False]
        return joined(*failed, "Confirm it before you spend on it." if failed else "")

    def failed_check(self, finding: Finding) -> str:
        return f"It failed a check. {failures}" if (failures := self.failures(finding)) else ""

    def evidence(self, diagnosis: Diagnosis, finding: Finding) -> tuple[OutcomeEvidence, FindingEvidence]:
        for own, evidence in self.result.explained():
            if own.name == diagnosis.name and finding in own.findings:
                return evidence, evidence.findings[own.findings.index(finding)]
        return OutcomeEvidence(), FindingEvidence()

    def loss(self, diagnosis: Diagnosis, finding: Finding) -> str:
        if (loss := finding.avoidable) is None:
            return self._course(diagnosis, finding)
        name, (outcome, own) = diagnosis.name or "", self.evidence(diagnosis, finding)
        shown = self.node(name)
        if finding.loss_unit == "variance":
            added = f"{number(loss.estimate)} ({number(loss.low)} to {number(loss.high)})"
            wider = self._as_counted(name, own.impact, "its standard deviation is") if own.impact else ""
            widens = f"It widens the scatter of {shown} in the affected {self.unit}s."
            return joined(widens, wider, f"That adds about {added} to the variance of the whole window.")
        if diagnosis.loss is None:
            return joined(*self._shift(name, finding, outcome, own.impact))
        how = f"It widens the scatter of {shown}." if finding.scatter else ""
        alone = finding.alone and (
            f"Mended by itself it would save about {whole(finding.alone.estimate)}, counted under a larger cause."
        )
        share = f"About {whole(loss.estimate)} of {counted(diagnosis.loss, self.defect)}"
        return joined(f"{share} ({whole(max(loss.low, 0))} to {whole(loss.high)}).", how, alone or "")

    def _shift(self, name: str, finding: Finding, outcome: OutcomeEvidence, impact: Impact | None) -> Iterator[str]:
        """The effect on the affected units leads: over the whole window it is diluted by the others."""
        overall = finding.avoidable
        if (harm := (impact and impact.shift) or overall) is None:
            return
        is_harm = harm.estimate >= 0
        shown = harm * (1 if is_harm else -1)
        size = f"about {self.difference(name, shown.estimate, 2)} ({number(shown.low, 2)} to {number(shown.high, 2)})"
        where = f"in the affected {self.unit}s" if impact and impact.shift else "over the whole window"
        if outcome.aim is None:
            verb = "raises" if is_harm == (outcome.worse == "higher") else "lowers"
            yield f"It {verb} {self.node(name)} by {size} {where}."
        else:
            way = "further from" if is_harm else "closer to"
            target = self.quantity(name, outcome.aim, 6)
            yield f"It moves {self.node(name)} {size} {way} its target of {target} {where}."
        if impact:
            yield self._as_counted(name, impact, "it averages" if outcome.aim is None else "its mean distance is")
        if impact and impact.shift and impact.normal is not None:
            gap = (impact.affected - impact.normal) * (-1 if outcome.aim is None and outcome.worse == "lower" else 1)
            if gap * harm.estimate < 0:
                yield "So the plain counts point the other way: the size rests wholly on what was adjusted for."
            elif not harm.low <= gap <= harm.high:
                yield "That gap is as counted; the size is like for like."

    def _as_counted(self, name: str, impact: Impact, what: str) -> str:
        affected, normal = self.quantity(name, impact.affected), ""
        if impact.normal is not None:
            affected, usual = self.apart(name, impact.affected, impact.normal)
            normal = f", where {usual} is normal"
        among = f"those {self.units(impact.units)}" if impact.units > 1 else f"that one {self.unit}"
        among = among if impact.shift else f"the {self.units(impact.units, 'affected')}"
        return f"In {among} {what} {affected}{normal}."

    def cost(self, evidence: FindingEvidence) -> str:
        if (money := evidence.cost) is None:
            return ""
        amount = joined(whole(money.estimate), self.result.currency)
        return f"That cost about {amount} ({whole(max(money.low, 0))} to {whole(money.high)})."

    def size(self, diagnosis: Diagnosis, finding: Finding) -> str:
        size = joined(self.loss(diagnosis, finding), self.cost(self.evidence(diagnosis, finding)[1]))
        return f"If it is real: {size}" if size and finding.avoidable and finding.verdict == "suspect" else size

    def objections(self, finding: Finding) -> str:
        """Why a suspect is no cause."""
        return " ".join(GROUNDS[one.ground].format(self.node(one.because_of or "")) for one in finding.objections)

    def suspect(self, finding: Finding) -> str:
        """Its name, and in a few words the gate that it failed."""
        gates = [DOUBTS[gate] for gate in finding.doubts]
        return self.subject(finding) + (f" ({'; '.join(gates[-1:])})" if gates else "")

    def suspects(self, diagnosis: Diagnosis) -> str:
        return listed([self.suspect(finding) for finding in diagnosis.findings if finding.verdict == "suspect"], 4)

    def tied(self, diagnosis: Diagnosis) -> str:
        """What goes plainly with the outcome, and cannot be told from a `given` column."""
        tied = [one for one in diagnosis.undecided if one.reason == "tied" and (one.crude_z or 0) >= LOOKS_GUILTY]
        return listed([f"{self.subject(one)} from {self.node(one.because_of or '')}" for one in tied], 4)

    def _course(self, diagnosis: Diagnosis, finding: Finding) -> str:
        """What it did and what came of it, where there is no loss to count."""
        events = {happening.node: happening for happening in diagnosis.sequence}
        own = next(
            (h for h in diagnosis.sequence if h.onset == finding.onset and h.node.endswith(finding.factor)), None
        )
        if own is None or own.onset is None:
            return ""
        text = f"It {own.what}" + (f", out of step with {self.node(own.against)}" if own.against else "")
        for later in (events[node] for node in finding.path[:0:-1] if node in events):
            after = ((later.onset or own.onset) - own.onset).total_seconds()
            return joined(
                f"{text}, and", f"{duration(after)} later" if after > 0 else "", self.node(later.node), f"{later.what}."
            )
        return f"{text}."

    def standing(self, diagnosis: Diagnosis, index: int) -> str:
        """Where a finding stands across nights, if this is a nightly run."""
        ours = (s for s in self.history.standings if s.outcome == diagnosis.name and s.index == index)
        return next((self.state(standing) for standing in ours), "")

    def state(self, standing: Standing) -> str:
        since = f" since {self.time(standing.first_seen)}" if standing.state == "continuing" and self.timed else ""
        return f"#{standing.id}, {standing.state}{since}" + (f": {standing.reason}" if standing.reason else "")

    def still_open(self, diagnosis: Diagnosis) -> list[Standing]:
        return [s for s in self.history.standings if s.outcome == diagnosis.name and s.state == "continuing"]

    def answer(self, diagnosis: Diagnosis) -> tuple[str, str]:
        """The verdict, and its size."""
        if found := causes(diagnosis):
            first, others = found[0], listed([self.named(finding) for finding in found[1:]], 4)
            failed = self.failures(first) and "It failed a check, so confirm it before you spend on it."
            size = joined(self.loss(diagnosis, first), self.twins(first), failed, others and f"Also: {others}.")
            return f"{self.title_of(diagnosis, first)}: {self.claim_once(first)}.", joined(size, self.confined)
        if still_open := [self.subject(standing) for standing in self.still_open(diagnosis)]:
            news = self.fitted(sentence(diagnosis.note)) if diagnosis.note else "No new cause was found."
            return f"Still open: {listed(still_open)}.", news
        if diagnosis.note:
            return "No verdict.", joined(self.fitted(sentence(diagnosis.note)), self.confined)
        asked = self.result.request.outcomes and len(self.result.outcomes) == 1
        verdict = joined(
            "No cause found",
            f"for {self.node(diagnosis.name or '')}" if asked else "",
            "in the old data" if self.banner else "",
            self.steps and f"at {self.steps}",
            self.labels and f"among units with {self.labels}",
        )
        return f"{verdict}.", joined(self._power(diagnosis), self.confined)

    def mean_of(self, diagnosis: Diagnosis) -> str:
        """What a loss in `mean` is a change of."""
        has_aim = any(own.name == diagnosis.name and more.aim is not None for own, more in self.result.explained())
        return "the window's mean distance from the target" if has_aim else "the window's mean"

    def _power(self, diagnosis: Diagnosis) -> str:
        """The smallest fault that would have been seen."""
        if diagnosis.detectable is None:
            return ""
        if diagnosis.loss is not None and diagnosis.detectable > diagnosis.loss:
            return f"With {counted(diagnosis.loss, self.defect)}, even a large fault could have been missed."
        if diagnosis.loss is None:
            size = (
                f"moved {self.mean_of(diagnosis)} by {self.difference(diagnosis.name or '', diagnosis.detectable, 2)}"
            )
        else:
            size = f"caused {whole(diagnosis.detectable)} of the {counted(diagnosis.loss, self.defect)}"
        has_siblings = any(len(station.machines) > 1 for station in self.scope.line) and not self.scope.slice_seconds
        fault = "A fault on one machine" if has_siblings else "A fault"
        return f"{fault} that {size}, or more, would very likely have been seen."
