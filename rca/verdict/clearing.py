"""Everything that is not named: cleared where the data bound its effect to something small, and else undecided."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import networkx as nx
import numpy as np
from scipy.special import ndtri

from rca.detect.screen import centred, exact_scores, rough_scores
from rca.detect.space import Contrast, HypothesisFamily
from rca.effects.outcome import Fitted, Scale
from rca.model.arrays import Floats
from rca.model.result import LOOKS_GUILTY, Candidate, Cleared, Finding, Undecided
from rca.model.table import Column, UnitTable
from rca.stats.changes import CHANGED
from rca.stats.groups import group_means
from rca.stats.threads import mapped
from rca.verdict.gates import Inquiry, own_share

# What is small: a share of the defects, or of a measurement's standard deviation (half of Cohen's small effect).
SMALL_SHARE, SMALL_SHIFT = 0.2, 0.1
_Z = float(ndtri(0.95))
Reason = Literal["symptom", "mediator", "mix", "shares_units", "time", "chance", "unrelated"]


def clearing(
    inquiry: Inquiry,
    scale: Scale,
    families: Sequence[HypothesisFamily],
    start: Fitted,
    model: Fitted,
    findings: Sequence[Finding],
) -> tuple[tuple[Cleared, ...], tuple[Undecided, ...]]:
    """One entry for each node. A label's names its worst level, where that looks guilty."""
    table, graph, sized = inquiry.table, inquiry.analysis.graph, scale.sized(model)
    causes = [finding for finding in findings if finding.verdict == "cause"]
    named = {c for f in findings for c in (f.candidate, f.only_with, *f.twins) if c}
    named |= {Candidate(step=cause.step, machine=cause.machine, factor="machine") for cause in causes if cause.machine}
    named_nodes = {c.node for f in findings for c in (f, *f.twins)}
    links = nx.DiGraph([(edge.cause, edge.effect) for edge in graph.edges])
    chronic = [cause for cause in causes if cause.pattern == "chronic" and cause.node in links]
    y = np.where(start.fit.model.weights > 0, start.fit.model.y, np.nan)
    residuals = np.nan_to_num(y - np.nanmean(y)) * start.fit.model.weights
    plain = [f for f in families if f.group not in ("together", "in time") and f.column.summary in ("mean", "value")]
    crude = _best_of_each(plain, residuals, start.fit.model.weights * np.nanvar(y), start)
    worst = _best_of_each(families, sized.fit.residuals, sized.fit.information, sized)
    small = SMALL_SHIFT * scale.unit_size if scale.loss is None else SMALL_SHARE * scale.loss

    def judged(column: Column) -> Cleared | Undecided | None:
        z, contrast = crude.get(column.node, (0.0, None))
        z = 0.0 if contrast and not column.levels and _only_its_machine(table, contrast, residuals) else z
        who = contrast.candidate(table) if contrast and z >= LOOKS_GUILTY else column.candidate()
        who = column.candidate() if not column.levels and column.candidate() in named else who
        is_other_level = bool(column.levels) and who != column.candidate() and who not in named
        if column.node in named_nodes and not is_other_level:
            return None
        if who in named:  # the machine that a cause is on, or that it needs
            within = next(
                f.node for f in findings if who == f.only_with or (who.step, who.machine) == (f.step, f.machine)
            )
            return Undecided(**dict(who), reason="carries", because_of=within, crude_z=z)
        if driven := next((f.node for f in chronic if column.node in nx.ancestors(links, f.node)), None):
            return Undecided(**dict(who), reason="drives", because_of=driven, crude_z=z)
        if column.node not in graph.censored and _worse_without(column, sized):
            return Undecided(**dict(who), reason="gaps", crude_z=z)
        along = _along_graph(column.node, links, causes)
        tried = [contrast] if column.node in named_nodes else [contrast, worst.get(column.node, (0, None))[1]]
        bound = _bound(scale, sized, list(_worst_ways(column, tried))) if contrast else None
        doubt = _doubt(inquiry, column, contrast, bound is not None and bound <= small)
        if doubt and not (along and along[0] == "mediator"):
            return Undecided(**dict(who), reason=doubt[0], because_of=doubt[1], crude_z=z, bound=bound)
        reason, because = along or ("unrelated", None)
        if contrast and not along and z >= LOOKS_GUILTY:
            reason, because = _by_adjusting(table, contrast, (start, model), causes, residuals, z)
        bound = None if reason == "mediator" else bound
        return Cleared(**dict(who), reason=reason, because_of=because, crude_z=z, bound=bound)

    columns = (table.column(node) for node in sorted(table.nodes) if node not in graph.context)
    twins = {twin: f.node for f in findings[::-1] for twin in f.twins if all(twin != f.candidate for f in findings)}
    entries: list[Cleared | Undecided] = [
        *filter(None, mapped(judged, columns, len(table))),
        *(Undecided(**dict(twin), reason="twin", because_of=node) for twin, node in twins.items()),
    ]
    entries.sort(key=lambda one: -round(one.crude_z or 0, 3))
    return (
        tuple(one for one in entries if isinstance(one, Cleared)),
        tuple(one for one in entries if isinstance(one, Undecided)),
    )


def _worse_without(column: Column, model: Fitted) -> bool:
    """Its bound holds only for the units that have a value. Of a column that most lack, the gaps say nothing."""
    gaps = np.isnan(column.data) if column.rows is None else np.zeros(0, bool)
    return bool(gaps.any() and exact_scores(model.fit, [1.0 * gaps])[0] > CHANGED)


def _best_of_each(
    families: Collection[HypothesisFamily], residuals: Floats, information: Floats, model: Fitted
) -> dict[str, tuple[float, Contrast]]:
    [scores] = rough_scores(list(families), [residuals], information, model.fit.model.family != "measure")
    return {contrast.family.column.node: (max(z, 0.0), contrast) for z, contrast in scores[::-1]}


def _worst_ways(column: Column, contrasts: Sequence[Contrast | None]) -> Iterator[Contrast]:
    """The ways in which it looks worst; and for a number, plain harm on either side of its median."""
    yield from dict.fromkeys(filter(None, contrasts))
    if not column.levels and (first := contrasts[0]):
        for form in (form for form in ("above", "below") if form in first.family.shapes.forms):
            pooled = len(first.family.weights) - 1 if first.family.pooled else first.scope
            yield Contrast(first.family, pooled, first.family.shapes.forms.index(form) + 3)


def _bound(scale: Scale, model: Fitted, contrasts: Sequence[Contrast]) -> float | None:
    """The largest loss that the data leave possible, at 95%, one Newton step from the model. None: any."""
    fit, bounds, first = model.fit, [], contrasts[0].family
    is_sparse = first.column.rows is not None and all(one.family.column.step == first.column.step for one in contrasts)
    rows = first.rows if is_sparse else slice(None)
    regressors = [contrast.regressor(rows) for contrast in contrasts]
    columns = np.column_stack([centred(regressor, fit.information[rows]) for regressor in regressors])
    information, raw = fit.new_information(columns, rows)
    if (information <= 1e-4 * raw).any():
        return None
    slopes = fit.residuals[rows] @ columns / information + _Z / np.sqrt(information)
    at_risk = scale.counted[rows] * fit.model.slope(fit.mean[rows])
    for regressor, slope in zip(regressors, slopes, strict=True):
        usual = 0 if np.nanmin(regressor) == 0 else np.median(regressor[~np.isnan(regressor)])
        bounds.append(slope * at_risk @ np.fmax(regressor - usual, 0))
    return min(max(float(max(bounds)), 0.0) * scale.worth, np.inf if scale.loss is None else scale.loss)


def _doubt(
    inquiry: Inquiry, column: Column, contrast: Contrast | None, is_bounded: bool
) -> tuple[Literal["imprecise", "tied", "hidden", "reacts", "follows"], str | None] | None:
    """A bound proves nothing where a hidden cause or a reaction may cancel the effect."""
    graph, raw = inquiry.analysis.graph, inquiry.analysis.table.column(column.node, step=column.step)
    if (inquiry.outcome, column.node) in graph.feedback:
        return "reacts", None
    may_be_blocked = graph.hidden.intersection(graph.dag.pred[column.node]) or graph.dag.has_edge(
        inquiry.outcome, column.node
    )
    if may_be_blocked and (objection := inquiry.in_graph(column.node, touches=False)):
        return "hidden" if objection.ground == "hidden" else "follows", objection.because_of
    if is_bounded:
        return None
    values = contrast.regressor() if contrast and column.levels else raw.values.astype(np.float64)
    givens = (given for given in inquiry.table.of_origin("given") if given.levels)
    tie = next((given.node for given in givens if own_share(values, given.codes + 1) < 0.05), None)
    return ("tied", tie) if tie else ("imprecise", None)


def _only_its_machine(table: UnitTable, contrast: Contrast, residuals: Floats) -> bool:
    """Any signal of a worse machine stands in for the machine; that is no correlation of its own."""
    machine, names = table.machines_of(contrast.family.column)
    if len(names) == 1:
        return False
    regressor = np.nan_to_num(contrast.regressor())
    within = regressor - group_means(regressor, machine)
    return bool(residuals @ within < 0.7 * (residuals @ regressor))


def _along_graph(node: str, links: "nx.DiGraph[str]", causes: Sequence[Finding]) -> tuple[Reason, str] | None:
    for cause in causes:
        if node in cause.path[1:]:
            return "mediator", cause.node
    for cause in causes:
        if cause.node in links and node in links and node != cause.node and nx.has_path(links, cause.node, node):
            return "symptom", cause.node
    return None


def _by_adjusting(
    table: UnitTable,
    contrast: Contrast,
    models: tuple[Fitted, Fitted],
    causes: Sequence[Finding],
    residuals: Floats,
    crude: float,
) -> tuple[Reason, str | None]:
    """Whichever adjustment takes most of the correlation away. `models` are without the causes, and with them."""
    tested, model = models[0].fit.model.weights > 0, models[1]
    regressor = centred(contrast.regressor(), tested.astype(float))
    for given in (column for column in table.of_origin("given") if column.levels):
        by_level = np.nan_to_num(group_means(np.where(tested, residuals, np.nan), given.codes + 1))
        if by_level @ (regressor * tested) > residuals @ regressor / 2:
            return "mix", given.node
    before, after = (exact_scores(one.fit, [contrast.regressor()])[0] for one in models)
    if causes and model.terms and after < 0.6 * before:
        node = max(model.terms, key=lambda term: model.harm(term) @ regressor).column.node
        return "shares_units", next((cause.node for cause in causes if node in cause.path), causes[0].node)
    return ("time", None) if table.sequence is not None and min(before, after) < 0.7 * crude else ("chance", None)
