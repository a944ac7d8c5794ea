"""The effect of each machine against its siblings, and of each of its signals."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rca.effects.sample import FEWEST_UNITS, MOST_LEVERAGE, TIME_TERMS
from rca.effects.support import LEAST_OWN_VARIATION
from rca.graph.backdoor import adjustment_set, local_adjustment_set
from rca.graph.routes import with_routes_held
from rca.model.arrays import Floats, Ints
from rca.model.errors import NotIdentified
from rca.model.graph import CausalGraph
from rca.model.result import Effect
from rca.model.table import Column, Response, UnitTable
from rca.stats.basis import terms
from rca.stats.intervals import independent_groups, is_count, slope
from rca.stats.linear import Partial

_OUTCOME = "\0"  # names of blocks that no node can have start with this
_MOST_FACTORS = 40  # in a step; past this, a table of them all says nothing that the findings do not


@dataclass(frozen=True)
class _Question:
    """`column` is a signal or factor on the machine; None asks about the machine itself."""

    step: str
    machine: int
    column: Column | None
    adjust: tuple[str, ...]
    refusal: str | None


def machine_effects(table: UnitTable, graph: CausalGraph, response: Response) -> tuple[Effect, ...]:
    """Differences in the defect rate or the mean, on the window's tested units, by regression adjustment.

    A machine is compared with its siblings with the rest of the route held. A signal's effect is that of raising
    its mean by about one standard deviation, on the straight line that fits best.
    """
    tested = np.flatnonzero(table.in_window & ~np.isnan(response.values))
    study = _Study(table, response)
    questions = list(_questions(study, graph))
    alike: dict[tuple[str | None, bytes], list[int]] = defaultdict(list)
    for place, question in enumerate(questions):
        at = table.stays[question.step].machine[tested]
        if question.column is None:
            alike[None, np.packbits(at >= 0).tobytes()].append(place)
        else:
            usable = (at == question.machine) & ~np.isnan(question.column.values[tested])
            # A stand-in for a missing confounder would leave those units confounded.
            numbers = (study.column(n, question.step) for n in question.adjust if n in study.columns)
            gaps = [np.isnan(column.values[tested]) for column in numbers if not column.levels]
            if (whole := usable & ~np.any(gaps, axis=0)).sum() >= usable.sum() / 2:
                usable = whole
            alike[question.step, np.packbits(usable).tobytes()].append(place)
    effects: dict[int, Effect] = {}
    for (step, packed), places in alike.items():
        rows = tested[np.unpackbits(np.frombuffer(packed, np.uint8), count=len(tested)).view(bool)]
        effects.update(zip(places, study.answer([questions[place] for place in places], rows, step), strict=True))
    return tuple(effects[place] for place in range(len(questions)))


def _questions(study: "_Study", graph: CausalGraph) -> Iterator[_Question]:
    dag, outcome = graph.dag, study.response.name
    observed = {*study.columns, *study.choices, *(["time"] if study.table.time is not None else [])}
    choices = [
        node for node, step in study.choices.items() if node in dag and len(study.table.stays[step].machines) > 1
    ]
    routes = with_routes_held(dag, choices)
    dispatch = {*choices, *(parent for choice in choices for parent in dag.pred[choice])} & observed
    measured: dict[str | None, list[Column]] = defaultdict(list)
    for node, columns in sorted(study.columns.items()):
        if node in dag and columns[0].origin in ("signal", "factor") and not columns[0].levels:
            measured[columns[0].step].append(columns[0])

    def adjustment(node: str) -> tuple[tuple[str, ...], str | None]:
        try:
            if node not in choices:
                return tuple(sorted(local_adjustment_set(dag, node, outcome, observed) - {own})), None
            return tuple(sorted(adjustment_set(routes, node, outcome, observed, dispatch))), None
        except NotIdentified as error:
            return (), str(error)

    for own, step in study.choices.items():
        few = sum(column.origin == "factor" for column in measured[step]) <= _MOST_FACTORS
        asked = [(None, adjustment(own))] if own in choices else []
        on_machine = [(c, adjustment(c.node)) for c in measured[step] if few or c.origin == "signal"]
        for machine in range(len(study.table.stays[step].machines)):
            yield from (_Question(step, machine, column, *answer) for column, answer in [*asked, *on_machine])


class _Study:
    """Answers questions that share their units from one matrix of products."""

    def __init__(self, table: UnitTable, response: Response) -> None:
        self.table, self.response = table, response
        self.choices = {f"{step}.machine": step for step in table.stays}
        self.columns: dict[str, list[Column]] = defaultdict(list)
        for column in table.columns:
            if column.summary in ("mean", "value"):
                self.columns[column.node].append(column)

    def answer(self, questions: list[_Question], rows: Ints, step: str | None) -> Iterator[Effect]:
        outcome = self.response.values[rows].astype(float)
        if len(rows) < 2 * FEWEST_UNITS or np.ptp(outcome) == 0:
            few = f"Only {len(rows)} tested units have it."
            reason = few if len(rows) < 2 * FEWEST_UNITS else "All its tested units have the same result."
            yield from (self._blank(question).model_copy(update={"reason": reason}) for question in questions)
            return
        batch, time, weights = self.table.batch, self.table.time, self.response.weights
        weights = np.ones(len(rows)) if weights is None else weights[rows].astype(float)
        groups = independent_groups(None if batch is None else batch[rows], None if time is None else time[rows])
        causes = [self._cause(question, rows) for question in questions]
        nodes = {node for question in questions for node in question.adjust}
        widest = self._widest_label({n for n in nodes if all(n in q.adjust or q.refusal for q in questions)})
        strata = None if widest is None else self.columns[widest][0].codes[rows] + 1
        blocks = {node: self._terms(node, rows, step) for node in sorted(nodes) if node != widest}
        blocks |= {f"\0{place}": cause[:, None] for place, cause in enumerate(causes)} | {_OUTCOME: outcome[:, None]}
        fits = _Fits(
            Partial(blocks, weights, strata),
            outcome - np.average(outcome, weights=weights),
            weights,
            groups if np.any(groups) else None,
            is_count(outcome),
            widest,
            0 if strata is None else len(np.unique(strata)),
        )
        for place, (question, cause) in enumerate(zip(questions, causes, strict=True)):
            yield self._blank(question).model_copy(update=fits.fields(question, f"\0{place}", cause))

    def column(self, node: str, step: str | None) -> Column:
        return min(self.columns[node], key=lambda column: column.step != step)

    def _blank(self, question: _Question) -> Effect:
        return Effect(
            step=question.step,
            machine=self.table.stays[question.step].machines[question.machine],
            factor=question.column.factor if question.column else "machine",
            crude=None,
            adjusted=None,
            low=None,
            high=None,
            adjusted_for=question.adjust,
        )

    def _cause(self, question: _Question, rows: Ints) -> Floats:
        if question.column is None:
            return np.asarray(self.table.stays[question.step].machine[rows] == question.machine, float)
        return question.column.values[rows].astype(float)

    def _widest_label(self, nodes: set[str]) -> str | None:
        """A label with many levels is cheaper to subtract than to spell out in columns."""
        sizes = {
            n: len(self.columns[n][0].levels) for n in sorted(nodes) if n in self.columns and n not in self.choices
        }
        return max((node for node in sizes if sizes[node] > 12), key=sizes.__getitem__, default=None)

    def _terms(self, node: str, rows: Ints, step: str | None) -> Floats:
        if node in self.choices:
            return terms(self.table.stays[self.choices[node]].machine[rows].astype(float), is_label=True)
        curve = min(TIME_TERMS, 1 + len(rows) // 50)
        if node == "time" and self.table.time is not None:
            return terms(self.table.time[rows], False, curve)
        column = self.column(node, step)
        return terms(column.values[rows], bool(column.levels), curve if column.origin == "given" else 1)


@dataclass(frozen=True)
class _Fits:
    """The regressions on one set of units. `partial` has already subtracted the means of the label `widest`."""

    partial: Partial
    outcome: Floats  # centred
    weights: Floats
    groups: Ints | None
    counted: bool
    widest: str | None
    strata: int

    def fields(self, question: _Question, name: str, cause: Floats) -> dict[str, object]:
        """Those of an `Effect`, for the cause that `partial` knows by `name`."""
        weights, used = self.weights, int(np.count_nonzero(cause))
        if question.column is None and min(used, len(cause) - used) < FEWEST_UNITS:
            return {"reason": f"It has {used} tested units and its siblings {len(cause) - used}: too few to compare."}
        if np.ptp(cause) == 0:
            return {"reason": "It does not vary."}
        cause = cause - np.average(cause, weights=weights)
        change = None if question.column is None else float(f"{cause.std():.2g}")
        spread = float(weights @ cause**2)
        found = {"crude": float(weights @ (cause * self.outcome)) / spread * (change or 1), "change": change}
        if question.refusal:
            return {**found, "reason": question.refusal}
        given = [node for node in question.adjust if node != self.widest]
        own, left = self.partial.residuals([name, _OUTCOME], given)
        kept = weights @ own**2 / spread
        if question.column is None and (kept < 5 * LEAST_OWN_VARIATION or own @ own < FEWEST_UNITS / 4):
            return {**found, "reason": f"No overlap: its siblings get few units like its own.{self._tie(name, given)}"}
        if kept < LEAST_OWN_VARIATION:
            return {**found, "reason": f"No overlap: it hardly varies by itself.{self._tie(name, given)}"}
        effect = slope(own, left, weights, self.groups, self.partial.width(given) + self.strata, self.counted)
        if effect.leverage > MOST_LEVERAGE:
            return {**found, "reason": "The comparison rests on one or two units, batches or stretches of time."}
        interval = (effect * (change or 1)).interval()
        return {**found, "adjusted": interval.estimate, "low": interval.low, "high": interval.high}

    def _tie(self, name: str, given: list[str]) -> str:
        left = {node: float(np.var(self.partial.residuals([name], [node]))) for node in given}
        if self.widest:
            left[self.widest] = float(np.var(self.partial.residuals([name], []))) / 2
        return f" It goes most closely with '{min(left, key=left.__getitem__)}'." if left else ""
