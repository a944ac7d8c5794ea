"""The five gates that a cause must pass: chance, graph, direction, overlap and size."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from rca.detect.screen import exact_scores, gain
from rca.discover.anm import is_effect
from rca.effects.adjusting import adjusted, misleading_units
from rca.effects.loss import avoidable, sized
from rca.effects.machines import Comparison, effects
from rca.effects.outcome import Fitted, Scale
from rca.effects.units import earlier_units, observed, sample_of, study_of
from rca.graph.backdoor import Blocked
from rca.graph.identify import backdoor
from rca.model.analysis import Analysis
from rca.model.arrays import Floats, Ints
from rca.model.errors import NotIdentified
from rca.model.estimand import Estimand
from rca.model.hypothesis import Hypothesis
from rca.model.panel import LEAST_NORMAL
from rca.model.result import Interval, Objection
from rca.model.table import Recut, Response, UnitTable
from rca.stats.basis import terms
from rca.stats.groups import group_means
from rca.stats.intervals import widened
from rca.verdict.computed import is_computed, rank_correlation

_Z = float(ndtri(0.975))
_PLAIN = 0.5  # in a weaker link, noise looks independent either way
_LEAST_OWN = 0.05  # share of its variance; with less, the interval is over four times as wide as without the tie
_MOST_POINTS = 2000
_LEADS = 10
_STRETCHES = 20


@dataclass(frozen=True)
class Inquiry:
    """One outcome. `table` is the analysis's, with its numbers made comparable. `alpha` is the run's error budget."""

    analysis: Analysis
    table: UnitTable
    response: Response
    alpha: float
    recut: Recut | None
    settings: Collection[str] = ()  # nodes that people set, and so before their unit had a result

    @property
    def outcome(self) -> str:
        return self.response.name

    def knowing(self, roots: Collection[Hypothesis]) -> "Inquiry":
        """With what these touch, and their paths, in the graph."""
        graph, dag = self.analysis.graph, self.analysis.graph.dag.copy()
        for root in roots:
            if root.column and root.column.levels:  # discovery links only numbers
                dag.add_edges_from(zip(root.path, root.path[1:2], strict=False))
        touched = graph.drivers.get(self.outcome, frozenset()) | {root.path[-1] for root in roots}
        known = replace(graph, dag=dag, drivers={**graph.drivers, self.outcome: touched})
        return replace(self, analysis=replace(self.analysis, graph=known))

    def with_symptoms(self, nodes: Collection[str]) -> "Inquiry":
        """With these as effects of the outcome, so that nothing is adjusted for them."""
        graph, dag = self.analysis.graph, self.analysis.graph.dag.copy()
        dag.remove_edges_from(list(dag.out_edges(nodes)))
        dag.add_edges_from((self.outcome, node) for node in nodes)
        return replace(self, analysis=replace(self.analysis, graph=replace(graph, dag=dag)))

    def estimand(self, node: str, twins: Collection[str] = ()) -> Estimand:
        if (self.outcome, node) not in self.analysis.graph.feedback:
            return backdoor(self.analysis.graph, node, self.outcome, observed(self.table), twins)
        sample, unrolled = study_of(self.analysis, [node], self.outcome)
        return backdoor(unrolled, node, self.outcome, sample.columns, twins)

    def in_graph(self, node: str, touches: bool = True) -> Objection | None:
        """The graph gate."""
        dag = self.analysis.graph.dag
        if dag.has_edge(self.outcome, node):
            return Objection(ground="follows", because_of=self.outcome)
        if touches and not dag.has_edge(node, self.outcome):
            return Objection(ground="forbidden", because_of=self.outcome)
        try:
            self.estimand(node)
        except Blocked as blocked:
            return Objection(ground="hidden", because_of=blocked.node)
        except NotIdentified:
            return Objection(ground="follows", because_of=self.outcome)
        return None


@dataclass(frozen=True)
class Assessment:
    """`harm` is to each unit, on the sizing model's scale. `model` is the search's, with the backdoor set."""

    objections: tuple[Objection, ...]
    model: Fitted
    adjusted_for: tuple[str, ...] = ()
    size: Interval | None = None
    harm: Floats | None = None


def by_chance(root: Hypothesis, alpha: float) -> tuple[Objection, ...]:
    return (Objection(ground="chance"),) if root.p_value >= alpha else ()


def assess(inquiry: Inquiry, scale: Scale, model: Fitted, root: Hypothesis) -> Assessment:
    chance = by_chance(root, inquiry.alpha)
    blocked = inquiry.in_graph(root.path[-1]) or inquiry.in_graph(root.node, touches=False)
    if blocked := blocked or _follows(inquiry, model, root):
        return Assessment((*chance, blocked), model)
    estimand = inquiry.estimand(root.node, {twin.node for twin in root.twins})
    in_model = {*inquiry.analysis.graph.context, *(term.column.node for term in model.terms), *root.path}
    reacts = (inquiry.outcome, root.node) in inquiry.analysis.graph.feedback
    past = earlier_units(inquiry.analysis, root.node, inquiry.outcome) if reacts and not inquiry.analysis.panel else {}
    sample = sample_of(inquiry.table, np.ones(len(inquiry.table), bool), inquiry.outcome, [root.node], past)
    lengths = _phase_lengths(inquiry.table, root)
    model = model.adjusted(lengths) if all(term.column.origin != "duration" for term in model.terms) else model
    models = [
        adjusted(model, root.term, inquiry.table, sample, [name for name in adjust if name in sample.columns], in_model)
        for adjust in (estimand.adjust, *estimand.alternatives)
    ]
    checked = [
        *models,
        *map(models[0].leaving_out, misleading_units(inquiry.analysis.table, inquiry.response, root.term)),
    ]
    shown = [avoidable(one, root.counterfactual, scale.search.weights) for one in checked]
    is_clear = all(estimate.value > _Z * estimate.error for estimate in shown)
    objection = _tied(inquiry, root, estimand, is_clear) or _against_slope(inquiry, scale, root, reacts)
    objection = objection or (None if is_clear else Objection(ground="reacts" if reacts else "no_effect"))
    if objection and objection.ground != "no_effect":
        return Assessment((*chance, objection), model, estimand.adjust)
    (first, harm), *others = (sized(scale, one, root) for one in models)
    least = first.low if scale.loss_at else first.estimate
    objection = objection or (None if least > 0 else Objection(ground="no_effect"))
    size = widened(first, (other for other, _ in others))
    return Assessment((*chance, *filter(None, [objection])), models[0], estimand.adjust, size, harm)


def _phase_lengths(table: UnitTable, root: Hypothesis) -> Floats:
    """How far a curve gets in a phase depends on how long that lasts."""
    column = root.term.column
    phase = column.part.phase if column.part and column.origin == "signal" else None
    lengths = [c.values for c in table.find(f"{column.step}.duration") if phase and c.part and c.part.phase == phase]
    return np.hstack([np.empty((len(table), 0)), *(terms(values.astype(np.float64), False, 2) for values in lengths)])


def _follows(inquiry: Inquiry, model: Fitted, root: Hypothesis) -> Objection | None:
    """The direction gate, for what is computed from the outcome or measured after it."""
    column, response = root.term.column, inquiry.response
    known = np.flatnonzero(~np.isnan(column.values + response.values))
    values, results = column.values[known], response.values[known]
    # A signal was logged before the result existed. Nothing says when a factor was.
    declared = any((e.cause, e.effect) == (column.node, inquiry.outcome) for e in inquiry.analysis.graph.edges)
    is_open = column.origin == "factor" and not declared and column.node not in inquiry.settings
    if (is_open and is_computed(inquiry.table, column, response)) or _by_length_of_stay(inquiry, model, root):
        return Objection(ground="computed", because_of=inquiry.outcome)
    if _comes_later(inquiry, model, root):
        return Objection(ground="reacts")
    if is_open and not column.levels and response.kind == "measure" and len(known) >= 100:
        some = slice(None, None, len(known) // _MOST_POINTS + 1)
        if rank_correlation(values, results) > _PLAIN and is_effect(values[some], results[some]):
            return Objection(ground="noise", because_of=inquiry.outcome)
    return None


def _comes_later(inquiry: Inquiry, model: Fitted, root: Hypothesis) -> bool:
    """Sims's form of Granger's test, for a reaction that is too seldom to show in discovery: the values that later
    units met explain the outcome better than the units' own, or than earlier ones."""
    table, term = inquiry.table, root.term
    if term.curve is None or table.sequence is None or term.column.origin not in ("signal", "factor"):
        return False
    if (inquiry.outcome, term.column.node) in inquiry.analysis.graph.feedback:
        return False
    own, series = term.regressors[:, 0], table.rows_by_machine(term.column).values()

    def shifted(lead: int) -> Floats:
        values = own.copy()
        for rows in series:
            values[rows] = own[rows[np.clip(np.arange(len(rows)) + lead, 0, len(rows) - 1)]]
        return values

    leads = np.unique(np.geomspace(1, max(max(map(len, series)) // 16, 1), _LEADS).astype(int))
    rest = model.without([term])

    def likeliest(leads: Ints) -> int:
        return int(leads[np.argmax(exact_scores(rest.fit, map(shifted, leads)))])

    if exact_scores(model.fit, [shifted(likeliest(leads))])[0] < _Z:
        return False
    near = np.geomspace(0.6, 1.7, _LEADS)
    later, earlier = (shifted(likeliest((likeliest(way) * near).round().astype(int))) for way in (leads, -leads))
    z = [gain(rest, x) for x in (later, own, earlier)]
    # Were the unit's own value the cause, a likelihood ratio of 1 / alpha against it would have the chance alpha.
    # What goes up and down with spells of scrap is so often a setter's answer that plain significance is enough.
    needed = _Z**2 if root.timing.spells else -2 * np.log(inquiry.alpha)
    return bool(max(z[0], 0) ** 2 - max(*z[1:], 0) ** 2 > needed)


def _by_length_of_stay(inquiry: Inquiry, model: Fitted, root: Hypothesis) -> bool:
    """Where the outcome is how long a stay took, a summary over the stay may show only that."""
    column = root.term.column
    if column.origin not in ("signal", "duration") or column.levels or inquiry.recut is None or inquiry.analysis.panel:
        return False
    stays = inquiry.table.stays[column.step or ""]
    length = stays.end - stays.start
    known = ~np.isnan(length + inquiry.response.values)
    if (
        not known.any()
        or np.ptp(length[known]) == 0
        or np.corrcoef(length[known], inquiry.response.values[known])[0, 1] ** 2 < 0.9
    ):
        return False
    if column.origin == "duration":
        return column.part is None
    if column.summary in ("slope", "part"):
        return column.part is None or column.part.from_start
    early = inquiry.recut(column, stays.start, stays.start + np.nanquantile(length, 0.05))
    side = root.term.curve.hinges[0].side if root.term.curve else 1
    return bool(exact_scores(model.without([root.term]).fit, [side * (early - np.nanmean(early))])[0] < _Z)


def own_share(values: Floats, codes: np.ndarray) -> float:
    """Of their variance, what is left within the groups."""
    return float(np.nanvar(values - group_means(values, codes)) / (np.nanvar(values) or np.inf))


def _tied(inquiry: Inquiry, root: Hypothesis, estimand: Estimand, is_clear: bool) -> Objection | None:
    """The overlap gate. A tie to another label is only named where the size cannot be told either."""
    table, term = inquiry.table, root.term
    changed = np.abs(term.regressors[:, 0] - root.counterfactual[term][:, 0])
    for column in (table.column(node) for node in estimand.adjust if node in table.nodes):
        may_object = column.origin == "given" or not is_clear
        if column.levels and may_object and own_share(term.regressors[:, 0], column.codes + 1) < _LEAST_OWN:
            return Objection(ground="tied", because_of=column.node)
    if term.column.origin in ("signal", "factor", "ambient") and not term.column.levels and table.time is not None:
        # No earlier time shows that it began with the loss, and whatever else was warming up would fit as well.
        evidence = np.nan_to_num(changed[~np.isnan(inquiry.response.values)]) ** 2
        is_witnessed = root.timing.onset and np.argmax(np.asarray(root.exposed)) >= LEAST_NORMAL
        if not is_witnessed and evidence[: len(evidence) // _STRETCHES].sum() > evidence.sum() / 2:
            return Objection(ground="start_up")
    if table.is_running_total(term.column):
        by_machine = np.bincount(table.machines_of(term.column)[0], np.nan_to_num(changed))
        if by_machine.max() > (1 - _LEAST_OWN) * by_machine.sum():
            return Objection(ground="tied", because_of=f"{term.column.step}.machine")
    return None


def _against_slope(inquiry: Inquiry, scale: Scale, root: Hypothesis, reacts: bool) -> Objection | None:
    """A one-sided limit must agree with the effect that the table of effects and `rca effect` give."""
    limit, response = root.limit, inquiry.response
    is_plain = not scale.is_scatter and response.aim is None
    if (
        not is_plain
        or limit is None
        or (limit.low is None) == (limit.high is None)
        or limit.summary not in ("mean", "value")
    ):
        # A slice of time holds the reaction as well as the effect, and only the raw clock can part them.
        return Objection(ground="reacts") if reacts and inquiry.analysis.panel else None
    column = inquiry.analysis.table.column(root.node, step=root.term.column.step)
    [effect] = effects(
        inquiry.analysis, inquiry.outcome, [Comparison(column, root.candidate.machine, {t.node for t in root.twins})]
    )
    if effect.low is None or effect.high is None:
        return Objection(ground="reacts") if reacts else None
    low, high = sorted(response.sign * (1 if limit.low is None else -1) * end for end in (effect.low, effect.high))
    if high < 0:
        return Objection(ground="corrects" if reacts else "opposite")
    # The search's own p-value may be that of the reaction, so this effect must be beyond chance by itself.
    needed = -ndtri(inquiry.alpha / len(inquiry.table.nodes)) / _Z
    return Objection(ground="reacts") if reacts and high + low <= needed * (high - low) else None
