"""Explains each outcome of a unit table: screen, trace, size, challenge and rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from scipy.special import ndtri

from rca.diagnose.challenge import challenges
from rca.diagnose.cleared import cleared
from rca.diagnose.comparable import Comparable, comparable
from rca.diagnose.loss import avoidable, drop, mended_mean
from rca.diagnose.mechanisms import Recut
from rca.diagnose.scale import Scale, scale_of, why_not
from rca.diagnose.search import search
from rca.diagnose.space import Probe, Track, independent_tests, search_space
from rca.diagnose.term import Fitted, Term, fitted
from rca.diagnose.trace import Root, Tracer
from rca.diagnose.twins import twins
from rca.model.arrays import Floats, Mask
from rca.model.explained import Explained
from rca.model.graph import CausalGraph
from rca.model.result import Diagnosis, Finding
from rca.model.table import Response, UnitTable

_POWER = 0.8
_LEAST_IN_WINDOW = 0.1  # of the loss that an evenly spread cause would have there


@dataclass(frozen=True)
class _Context:
    compared: Comparable
    graph: CausalGraph
    response: Response
    scale: Scale
    tests: int  # outcomes that share the run's error budget

    @property
    def table(self) -> UnitTable:
        return self.compared.table


@dataclass(frozen=True)
class _Named:
    finding: Finding
    exposed: Mask
    harm: Floats  # to each unit


def diagnose(table: UnitTable, graph: CausalGraph, alpha: float, recut: Recut | None = None) -> tuple[Explained, ...]:
    """`alpha` is the chance that a healthy plant gets any cause named, over all its outcomes."""
    compared = comparable(table)
    table, recut = compared.table, recut and compared.recut(recut)
    tracks = search_space(table)
    reasons = [why_not(table, response) for response in table.responses]
    explained = []
    for response, reason in zip(table.responses, reasons, strict=True):
        if reason:
            values = response.values[table.in_window]
            loss = None if response.kind == "measure" else float(np.nansum(values))
            tested = int(np.count_nonzero(~np.isnan(values)))
            explained.append(Explained(Diagnosis(name=response.name, tested=tested, loss=loss, note=reason), ()))
        else:
            context = _Context(compared, graph, response, scale_of(table, response), reasons.count(None))
            explained.append(_explain(context, tracks, alpha / context.tests, recut))
    return tuple(explained)


def _explain(context: _Context, tracks: Sequence[Track], alpha: float, recut: Recut | None) -> Explained:
    table, scale = context.table, context.scale
    found = search(table, tracks, scale, alpha)
    tracer = Tracer(table, context.graph, recut, scale.search.weights)
    roots = [root for term in found.causes.terms for root in tracer.roots(found.causes, term)]
    groups = [group for group in _by_cause(roots) if _acts_in_window(context, found.causes, group)]
    sized = _sized(scale, found.causes)
    named = [_finding(context, found.causes, sized, group, is_cause=True) for group in groups]
    named.sort(key=lambda one: -round(one.finding.avoidable.estimate if one.finding.avoidable else 0, 9))
    for model in found.suspects:
        suspect = tracer.roots(model, model.terms[-1])[:1]
        if len(_by_cause(roots + suspect)) > len(_by_cause(roots)) and _acts_in_window(context, model, suspect):
            roots += suspect
            named.append(_finding(context, model, _sized(scale, model), suspect, is_cause=False))

    findings = tuple(one.finding for one in named)
    explained_loss = drop(sized, _mending([root for group in groups for root in group]), scale.counted)
    diagnosis = Diagnosis(
        name=context.response.name,
        loss_unit=scale.unit,
        tested=int(np.count_nonzero(scale.counted)),
        loss=scale.loss,
        unexplained=float(np.clip(1 - explained_loss / scale.loss, 0, 1)) if scale.loss else None,
        detectable=_detectable(context, tracks, sized, alpha),
        searched=independent_tests(list(tracks)),
        findings=findings,
        cleared=cleared(table, context.graph, tracks, found, findings),
    )
    expected = sized.fit.mean * scale.unit_size
    return Explained(
        diagnosis, tuple(one.exposed for one in named), expected, tuple(expected - one.harm for one in named)
    )


def _by_cause(roots: Sequence[Root]) -> list[list[Root]]:
    """Roots that tell one story; the first of each group tells it best."""
    groups: list[list[Root]] = []
    for root in sorted(roots, key=lambda root: (_is_chronic(root), root.candidate.factor == "machine")):
        group = next((group for group in groups if _retells(root, group[0])), None)
        if group is None:
            groups.append([root])
        elif _is_chronic(group[0]) or not _is_chronic(root):
            group.append(root)
    return groups


def _is_chronic(root: Root) -> bool:
    return root.timing.pattern == "chronic" and not root.column.levels


def _retells(root: Root, first: Root) -> bool:
    """The same cause; the usual variation of something on its path; or its machine, on much the same units."""
    own, other = root.candidate, first.candidate
    if own.factor == "machine":
        shared = bool((root.exposed & first.exposed).sum() > 0.6 * (root.exposed | first.exposed).sum())
        return (own.step, own.machine) == (other.step, other.machine) and (other.factor == "machine" or shared)
    same = (own.node, own.level) == (other.node, other.level) and (
        own.machine == other.machine or not own.machine or not other.machine
    )
    return same or (_is_chronic(root) and own.node in first.path)


def _mending(roots: Sequence[Root]) -> dict[Term, Floats]:
    """Roots behind one term mend different units of it."""
    mending: dict[Term, Floats] = {}
    for root in roots:
        mending[root.term] = np.where(root.doses != root.term.raw, root.doses, mending.get(root.term, root.doses))
    return mending


def _acts_in_window(context: _Context, model: Fitted, roots: Sequence[Root]) -> bool:
    weights, inside = model.fit.model.weights, context.table.in_window
    whole, within = (drop(model, _mending(roots), counted) for counted in (weights, weights * inside))
    return within > max(_LEAST_IN_WINDOW * whole * (weights @ inside) / weights.sum(), 0)


def _sized(scale: Scale, model: Fitted) -> Fitted:
    return model if scale.sizing is scale.search else fitted(scale.sizing, model.covariates, model.terms, None)


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(round(seconds), UTC)


def _finding(context: _Context, model: Fitted, sized: Fitted, roots: list[Root], is_cause: bool) -> _Named:
    table, scale, root, mending = context.table, context.scale, roots[0], _mending(roots)
    size = avoidable(sized, mending, scale.counted, scale.worth)
    onset, earliest, latest = root.timing.onset or (None, None, None)
    others = [term.column.node for term in model.terms if term not in mending]
    finding = Finding(
        **dict(root.candidate),
        verdict="cause" if is_cause else "suspect",
        pattern=root.timing.pattern,
        avoidable=size,
        p_value=min(float(np.exp(min(one.term.lead.log_p for one in roots))) * context.tests, 1.0),
        onset=_time(onset),
        onset_low=_time(earliest),
        onset_high=_time(latest),
        ended=_time(root.timing.ended),
        path=(*max((one.path for one in roots), key=len), context.response.name),
        limit=context.compared.limit(root.limit, root.exposed & (root.term.raw[:, 0] > 0)),
        only_with=root.term.only_with,
        twins=twins(table, context.graph, roots),
        adjusted_for=tuple(dict.fromkeys([*scale.adjusted_for, *others])),
        challenges=challenges(table, model, list(mending), mending, root.exposed, size),
    )
    return _Named(finding, root.exposed, (sized.fit.mean - mended_mean(sized, mending)) * scale.unit_size)


def _detectable(context: _Context, tracks: Sequence[Track], sized: Fitted, alpha: float) -> float | None:
    """For a machine that is always worse, or else a label or the upper range of a number: the median over them."""
    family = next((f for f in ("machine", "label", "number", "signal") if any(t.family == f for t in tracks)), None)
    alike = [track for track in tracks if track.family == family]
    probes = [
        Probe(track, int(np.argmax(track.weights)), 0 if track.column.levels else 7)
        for track in alike[:: len(alike) // 5 + 1]
    ]
    fit, losses = sized.fit, []
    for probe in probes:
        needed, dose = ndtri(_POWER) - ndtri(alpha / np.exp(probe.cost)), np.nan_to_num(probe.dose())
        # Counts are nearly normal on the square-root scale, which the second line below converts from.
        weighted = (fit.information * dose)[:, None]
        raw = float(weighted[:, 0] @ dose)
        variance = raw - float(fit.variance(weighted, fit.terms.T @ weighted)[0])
        if variance > 0.002 * raw:  # or else it is in the model already
            effect = needed / np.sqrt(variance)
            effect = effect if fit.model.family == "measure" else 2 * np.log1p(effect / 2)
            losses.append(context.scale.counted @ (fit.model.mean(fit.eta + effect * dose) - fit.mean))
    return float(np.median(losses)) * context.scale.worth if losses else None
