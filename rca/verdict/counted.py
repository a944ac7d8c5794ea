"""An outcome that can be counted or measured: detect, attribute, identify, estimate and decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from rca.attribute.trace import Tracer, merged, retells
from rca.attribute.upstream import common_effects
from rca.detect.association import Search, associations
from rca.detect.comparable import Comparable
from rca.detect.pairs import Pairs
from rca.detect.space import Contrast, HypothesisFamily, independent_tests
from rca.detect.spells import machine_behind
from rca.effects.loss import drop
from rca.effects.outcome import Fitted, Scale, scale_of, signed
from rca.effects.sample import FEWEST_UNITS
from rca.effects.units import sample_of
from rca.model.analysis import Explained
from rca.model.hypothesis import Hypothesis, Term
from rca.model.result import Diagnosis, Finding, Interval, Objection
from rca.stats.changes import SIBLING_OFFSET
from rca.stats.intervals import slope
from rca.verdict.challenges import challenges, is_refuted
from rca.verdict.clearing import clearing
from rca.verdict.findings import finding
from rca.verdict.gates import Inquiry, assess
from rca.verdict.ranking import Judged, avoidable_losses, in_rank_order, stronger
from rca.verdict.twins import with_twins

_POWER = 0.8
_LEAST_IN_WINDOW = 0.1  # of the loss that an evenly spread cause would have there
_OF_CHANGE = 0.25
_AS_MUCH = 0.9  # of the variance that the terms explain
_MOST_ROUNDS = 6
_SIDE_SHARE = 0.2  # of a measurement's error budget, for its scatter; and as much for small shifts from its target
Rooted = Callable[[Hypothesis], Hypothesis]


@dataclass
class Examiner:
    """`share` is the outcome's part of the error budget. `rooted` may take a hypothesis further on the raw clock."""

    inquiry: Inquiry
    comparable: Comparable
    families: Sequence[HypothesisFamily]
    pairs: Pairs
    share: float
    rooted: Rooted
    downstream: set[str] = field(default_factory=set)  # no longer searched, since their inputs say as much

    def explain(self) -> tuple[Explained, Inquiry, list[Hypothesis]]:
        """Also gives the inquiry with the causes in its graph, and the causes' hypotheses."""
        response, scale = self.inquiry.response, scale_of(self.inquiry.table, self.inquiry.response)
        commonest = np.unique(response.values[scale.search.weights > 0], return_counts=True)[1].max()
        has_scatter = response.kind == "measure" and response.part is None and commonest < len(response.values) / 3
        share = self.share * (1 - _SIDE_SHARE * (has_scatter + (response.aim is not None)))
        start = scale.start()
        model, judged = self._examine(scale, start, share, self.families)
        if response.aim is not None:
            judged = self._with_shifts(scale, judged)
        if has_scatter:
            terms = dict.fromkeys([*model.terms, *(t for o in judged if o.is_cause for t in o.root.counterfactual)])
            scatter = scale.of_scatter(*signed(response, replace(model, terms=tuple(terms))))
            more = self._examine(scatter, scatter.start(), self.share * _SIDE_SHARE, self.families)[1]
            judged = stronger(judged, [one for one in more if one.root.p_value < 10 * self.inquiry.alpha])
        judged = in_rank_order(judged, self._accounts_for_change(scale))
        causes = [one.root for one in judged if one.is_cause]
        inquiry = self.inquiry.knowing([one.root for one in judged if one.grounds <= {"hidden"}])
        sized = scale.sized(model)
        findings = [
            self._finding(one, *sizes) for one, sizes in zip(judged, avoidable_losses(judged, response), strict=True)
        ]
        cleared, undecided = clearing(inquiry, scale, self.families, start, model, findings)
        explained = sum(f.avoidable.estimate for f in findings if f.avoidable and f.verdict == "cause")
        diagnosis = Diagnosis(
            name=response.name,
            loss_unit=judged[0].scale.unit if causes else scale.unit,
            tested=int(np.count_nonzero(scale.counted)),
            loss=scale.loss,
            unexplained=float(np.clip(1 - explained / scale.loss, 0, 1)) if scale.loss else None,
            detectable=_detectable(scale, self.families, sized, self.inquiry.alpha * share),
            searched=independent_tests(list(self.families)) * (1 + has_scatter),
            findings=tuple(findings),
            cleared=cleared,
            undecided=undecided,
        )
        expected = sized.fit.mean * scale.unit_size
        harms = (one.assessment.harm if one.scale.unit == scale.unit else None for one in judged)
        without = (expected if harm is None else expected - harm * scale.unit_size for harm in harms)
        without = (np.maximum(loss, 0) if scale.is_count else loss for loss in without)
        exposed = tuple(np.asarray(one.root.exposed) for one in judged)
        return Explained(diagnosis, exposed, expected, tuple(without)), inquiry, causes

    def _accounts_for_change(self, scale: Scale) -> Callable[[Judged], bool]:
        """Where the outcome is plainly worse in the window than before it, what made it so comes first."""
        table, tested = self.inquiry.table, scale.search.weights > 0
        now, before = table.in_window & tested, ~table.in_window & tested
        if min(now.sum(), before.sum()) < FEWEST_UNITS:
            return lambda _: False
        sample = sample_of(table, tested, self.inquiry.outcome).grouped()
        inside, y = 1.0 * now[tested], scale.sizing.y[tested]
        rise = slope(inside - inside.mean(), y - y.mean(), np.ones(len(y)), sample.groups).interval()

        def accounts(one: Judged) -> bool:
            harm = one.assessment.harm if one.scale.unit == scale.unit else None
            return (
                rise.low > 0
                and harm is not None
                and harm[now].mean() - harm[before].mean() > _OF_CHANGE * rise.estimate
            )

        return accounts

    def _with_shifts(self, scale: Scale, judged: list[Judged]) -> list[Judged]:
        """Up and down. What is found both ways counts in the way in which it does more harm."""
        found = []
        for way in (scale.toward(direction, self.inquiry.response) for direction in (1, -1)):
            found += self._examine(way, way.start(), self.share * _SIDE_SHARE / 2, self.families)[1]
        # The distance from the target keeps only the causes that need it: those with a limit on either side.
        folded = [one for one in judged if one.is_cause]
        two_sided = [o for o in folded if o.root.limit and None not in (o.root.limit.low, o.root.limit.high)]
        shifted, causes = in_rank_order([one for one in found if one.is_cause]), list[Judged]()
        # Where it missed a shift, it takes some of the shifted units for a fault of their own.
        missed = [one.root for one in shifted if one.root.timing.onset and not any(map(one.overlaps, folded))]
        folded = [one for one in folded if not any(_mostly_within(one.root, other) for other in missed)]
        for tier in (two_sided, shifted, folded):
            before = list(causes)
            for one in tier:
                others = [*before, *(other for other in causes if other.scale is not one.scale)]
                causes += [] if any(map(one.overlaps, others)) else [one]
        named = {node for one in causes for node in one.root.path}
        suspects: list[Judged] = []
        shifts = [one for one in found if one.grounds in ({"chance"}, {"refuted"})]
        shifts.sort(key=lambda one: -(one.assessment.size.estimate if one.assessment.size else 0))
        for one in sorted([*judged, *shifts], key=lambda one: round(np.log(one.root.p_value + 1e-300), 1)):
            is_new = named.isdisjoint(one.root.path) and not any(map(one.overlaps, suspects))
            suspects += [one] if is_new and not one.is_cause else []
        return causes + suspects[: max(len(judged), 1)]

    def _examine(
        self, scale: Scale, start: Fitted, share: float, families: Sequence[HypothesisFamily]
    ) -> tuple[Fitted, list[Judged]]:
        """What fails a gate may have stood in for a real cause, so the search runs again without it."""
        set_aside: list[Judged] = []
        for _ in range(_MOST_ROUNDS):
            search = self._upstream_first(start, share, families)
            scatter = set() if scale.is_scatter or scale.loss_at else self._only_scatter(search.model)
            judged = [] if scatter else self._judge(scale, search)
            standing = {term.column.node for one in judged if one.is_cause for term in one.root.counterfactual}
            # What a hidden cause drives stays in the model, as the best trace of it.
            failed = [one for one in judged if one.grounds and not one.grounds & {"chance", "refuted", "hidden"}]
            failed = [one for one in failed if one.root.term.column.node not in standing]
            # Adjusted for a symptom, a real cause has no effect left.
            failed = [one for one in failed if one.grounds != {"no_effect"}] or failed
            if not (dropped := scatter | {one.root.term.column.node for one in failed}):
                break
            families = [family for family in families if family.column.node not in dropped]
            symptoms = [one.root.path[-1] for one in failed if one.grounds & {"computed", "noise"}]
            self.inquiry = self.inquiry.with_symptoms(symptoms)
            set_aside, judged = set_aside + failed, [one for one in judged if all(one is not f for f in failed)]
        model = search.model
        for answer in (one for one in set_aside if "reacts" in one.grounds):
            root = machine_behind(self.inquiry.table, model, answer.root, answer.cost - np.log(share))
            if (
                root
                and root.p_value < self.inquiry.alpha
                and not any(o.is_cause and retells(root, o.root) for o in judged)
            ):
                model = model.having([*model.terms, root.term])
                judged = [one for one in judged if one.root.candidate != root.candidate or one.is_cause]
                judged.append(Judged(root, assess(self.inquiry, scale, model, root), scale, ()))
        causes = [one.root for one in judged if one.is_cause]
        set_aside = [
            one
            for one in set_aside
            if not (causes and one.grounds == {"no_effect"}) and not any(retells(one.root, o.root) for o in judged)
        ]
        return model, [*set_aside, *judged]

    def _upstream_first(self, start: Fitted, share: float, families: Sequence[HypothesisFamily]) -> Search:
        """Sensors share disturbances that nothing records. So where their inputs explain about as much as they do,
        the inputs are blamed; and of two twins, the one that people set."""
        table, graph, settings = self.inquiry.table, self.inquiry.analysis.graph, self.inquiry.settings
        families = [family for family in families if family.column.node not in self.downstream]
        search = associations(table, families, self.pairs, start, self.inquiry.alpha, share)
        found = [search.hypotheses[term] for term in search.model.terms]
        later = common_effects(table, graph, (one.node for one in found))
        later |= {
            one.node
            for one in found
            if settings and any(t.node in settings for t in with_twins(table, graph, one).twins)
        }
        if not (later := later - set(settings)):
            return search
        fewer = [family for family in families if family.column.node not in later]
        upstream = associations(table, fewer, self.pairs, start, self.inquiry.alpha, share)
        before, now = (np.var(sum(map(one.model.harm, one.model.terms))) for one in (search, upstream))
        self.downstream |= later if now > _AS_MUCH * before else set()
        return upstream if now > _AS_MUCH * before else search

    def _only_scatter(self, model: Fitted) -> set[str]:
        """The distance from a target also grows with scatter, which has a search and a measure of its own."""
        if self.inquiry.response.aim is None or not model.terms:
            return set()
        level = Fitted(model.covariates, model.terms, signed(self.inquiry.response, model)[0])

        def strength(one: Fitted, term: Term) -> float:
            return float(one.fit.information @ one.harm(term) ** 2)

        return {
            term.column.node
            for term in model.terms
            if not term.partner and strength(level, term) < strength(model, term) / 2
        }

    def _judge(self, scale: Scale, search: Search) -> list[Judged]:
        table, graph = self.inquiry.table, self.inquiry.analysis.graph
        tracer = Tracer(table, graph, self.inquiry.recut, lambda node: self.inquiry.in_graph(node) is None)

        def roots_of(model: Fitted, term: Term) -> list[Hypothesis]:
            return [with_twins(table, graph, root) for root in tracer.roots(model, search.hypotheses[term])]

        model = search.model
        traced = merged([root for term in model.terms for root in roots_of(model, term)])
        roots = [(model, root) for root in traced if self._acts_in_window(model, root)]
        for model in search.beyond:
            suspect = roots_of(model, model.terms[-1])[0]
            if len(merged([*traced, suspect])) > len(traced) and self._acts_in_window(model, suspect):
                traced.append(suspect)
                roots.append((model, suspect))
        roots = [
            (model, self.rooted(root) if root.p_value < self.inquiry.alpha or not rank else root)
            for rank, (model, root) in enumerate(roots)
        ]
        inquiry = self.inquiry.knowing([root for _, root in roots if root.p_value < self.inquiry.alpha])
        return [_judged(inquiry, scale, model, root, search.contrasts[root.term]) for model, root in roots]

    def _acts_in_window(self, model: Fitted, root: Hypothesis) -> bool:
        weights, inside = model.fit.model.weights, self.inquiry.table.in_window
        whole, within = (drop(model, root.counterfactual, counted) for counted in (weights, weights * inside))
        return within > max(_LEAST_IN_WINDOW * whole * (weights @ inside) / weights.sum(), 0)

    def _finding(self, one: Judged, size: Interval | None, alone: Interval | None) -> Finding:
        root, assessment, inquiry = one.root, one.assessment, self.inquiry
        harmed = np.asarray(root.exposed) & (root.term.regressors[:, 0] > 0)
        # A safe range is advice, and would be wrong advice for what only follows the outcome.
        is_advice = one.grounds <= {"chance", "refuted", "no_effect"}
        # Machines that run at levels of their own, further apart than calibration puts them, share no limit.
        is_advice &= not (root.term.curve and root.term.curve.levels_differ(harmed, 2 * SIBLING_OFFSET))
        return finding(
            replace(root, limit=self.comparable.limit(root.limit, harmed) if is_advice else None),
            inquiry.outcome,
            assessment.objections,
            inquiry.analysis.graph.holds.get(root.node),
            size,
            alone,
            one.scale.unit,
            one.scale.is_scatter,
            assessment.adjusted_for,
            one.challenges,
        )


def _judged(inquiry: Inquiry, scale: Scale, model: Fitted, root: Hypothesis, contrast: Contrast) -> Judged:
    assessment = assess(inquiry, scale, model, root)
    tried = challenges(inquiry.table, assessment.model, root, contrast, assessment.size) if assessment.size else ()
    if not assessment.objections and is_refuted(root, tried):
        assessment = replace(assessment, objections=(Objection(ground="refuted"),))
    return Judged(root, assessment, scale, tried, contrast.cost)


def _mostly_within(root: Hypothesis, other: Hypothesis) -> bool:
    return bool(2 * np.count_nonzero(np.asarray(root.exposed) & other.exposed) > np.sum(np.asarray(root.exposed)))


def _detectable(scale: Scale, families: Sequence[HypothesisFamily], sized: Fitted, alpha: float) -> float | None:
    """For a machine that is always worse, or else a label or the upper range of a number: the median over them."""
    group = next((g for g in ("machine", "label", "number", "signal") if any(f.group == g for f in families)), None)
    alike, fit, losses = [family for family in families if family.group == group], sized.fit, []
    for family in alike[:: len(alike) // 5 + 1]:
        contrast = Contrast(family, int(np.argmax(family.weights)), 0 if family.column.levels else 7)
        needed, regressor = ndtri(_POWER) - ndtri(alpha / np.exp(contrast.cost)), np.nan_to_num(contrast.regressor())
        [information], [raw] = fit.new_information(regressor[:, None])
        if information > 0.002 * raw:  # or else it is in the model already
            effect = needed / np.sqrt(information)
            # Counts are nearly normal on the square-root scale, which this converts from.
            effect = effect if fit.model.family == "measure" else 2 * np.log1p(effect / 2)
            losses.append(scale.counted @ (fit.model.mean(fit.eta + effect * regressor) - fit.mean))
    loss = float(np.median(losses)) * scale.worth if losses else 0.0
    return loss if loss > scale.is_count else None
