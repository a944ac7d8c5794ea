"""The strongest plain correlations that are not causes, each with the reason."""

from collections.abc import Sequence
from typing import Literal

import networkx as nx
import numpy as np

from rca.diagnose.screen import centred, exact_scores, rough_leads
from rca.diagnose.search import Search
from rca.diagnose.sharpen import blamed
from rca.diagnose.space import Probe, Track, machines_of
from rca.model.arrays import Floats
from rca.model.graph import CausalGraph
from rca.model.result import Cleared, Finding
from rca.model.table import UnitTable
from rca.stats.groups import group_means

_LOOKS_GUILTY = 3.0
_MOST = 10
_MOST_OF_A_KIND = 3
Reason = Literal["symptom", "mediator", "mix", "shares_units", "time", "chance"]


def cleared(
    table: UnitTable, graph: CausalGraph, tracks: Sequence[Track], found: Search, findings: Sequence[Finding]
) -> tuple[Cleared, ...]:
    model = found.base.fit.model
    y = np.where(model.weights > 0, model.y, np.nan)
    residuals = np.nan_to_num(y - np.nanmean(y))
    information = (model.weights > 0) * np.nanvar(y)
    plain = [t for t in tracks if t.family not in ("together", "in time") and t.column.summary in ("mean", "value")]
    named = {c.node for f in findings for c in (f, *f.twins) if c.factor != "machine" and c.level is None}
    named_labels = {(c.node, c.machine, c.level) for f in findings for c in (f, f.only_with, *f.twins) if c}
    causes = [finding for finding in findings if finding.verdict == "cause"]
    named_labels |= {(f"{cause.step}.machine", cause.machine, None) for cause in causes}
    links = nx.DiGraph([(edge.cause, edge.effect) for edge in graph.edges])

    result: dict[str, Cleared] = {}
    for z, probe in sorted(rough_leads(plain, residuals, information, model.family != "measure"), key=lambda r: -r[0]):
        who = blamed(table, probe)
        if z < _LOOKS_GUILTY or len(result) == _MOST:
            break
        if who.node in named or who.node in result or (who.node, who.machine, who.level) in named_labels:
            continue
        if not probe.track.column.levels and _only_its_machine(table, probe, residuals):
            continue
        reason, because = _along_graph(who.node, links, causes) or _by_adjusting(
            table, probe, found, causes, residuals, z
        )
        if sum((c.reason, c.because_of) == (reason, because) for c in result.values()) < _MOST_OF_A_KIND:
            result[who.node] = Cleared(**dict(who), reason=reason, because_of=because, crude_z=z)
    return tuple(result.values())


def _only_its_machine(table: UnitTable, probe: Probe, residuals: Floats) -> bool:
    """Any signal of a worse machine stands in for the machine; that is no correlation of its own."""
    dose = np.nan_to_num(probe.dose())
    within = dose - group_means(dose, machines_of(table, probe.track.column)[0])
    return bool(residuals @ within < 0.7 * (residuals @ dose))


def _along_graph(node: str, links: "nx.DiGraph[str]", causes: Sequence[Finding]) -> tuple[Reason, str] | None:
    for cause in causes:
        if node in cause.path:
            return "mediator", cause.node
    for cause in causes:
        if cause.node in links and node in nx.descendants(links, cause.node):
            return "symptom", cause.node
    return None


def _by_adjusting(
    table: UnitTable, probe: Probe, found: Search, causes: Sequence[Finding], residuals: Floats, crude: float
) -> tuple[Reason, str | None]:
    """Whichever adjustment takes most of the correlation away."""
    tested = found.base.fit.model.weights > 0
    dose = centred(probe.dose(), tested.astype(float))
    score = residuals @ dose
    for given in sorted((c for c in table.columns if c.origin == "given" and c.levels), key=lambda c: c.node):
        if (
            np.nan_to_num(group_means(np.where(tested, residuals, np.nan), given.codes + 1)) @ (dose * tested)
            > score / 2
        ):
            return "mix", given.node
    before, after = (exact_scores(model.fit, [probe.dose()])[0] for model in (found.base, found.causes))
    fit = found.causes.fit
    harm = [(fit.terms[:, at] @ fit.coefficients[at]) @ dose for at in map(found.causes.place, found.causes.terms)]
    if causes and after < 0.6 * before:
        node = found.causes.terms[int(np.argmax(harm))].column.node
        return "shares_units", next((cause.node for cause in causes if node in cause.path), causes[0].node)
    return ("time", None) if table.time is not None and before < 0.7 * crude else ("chance", None)
