"""From what touches the outcome back to where the departure entered.

Each ancestor's own part is put back to its normal distribution, one machine at a time, and pushed through to the
outcome. The largest drop in loss names the root.
"""

from dataclasses import dataclass

import numpy as np

from rca.diagnose.departure import Departure, from_siblings, in_time, mend, usual_levels
from rca.diagnose.loss import drop
from rca.diagnose.mechanisms import Mechanisms, Node, Recut
from rca.diagnose.space import step_time
from rca.diagnose.term import Curve, Fitted, Term, Timing
from rca.model.arrays import Floats, Mask
from rca.model.graph import CausalGraph
from rca.model.result import Candidate, Limit
from rca.model.table import Column, UnitTable

# Shares of the loss that holding the touching value in its safe range would avoid.
_LEAST_SHARE = 0.12
_LEAST_SIBLING_SHARE = 0.4
_SECOND_ROOT = 0.3  # of the first root's loss


@dataclass(frozen=True, eq=False)
class Root:
    term: Term
    column: Column
    candidate: Candidate
    timing: Timing
    path: tuple[str, ...]
    exposed: Mask
    doses: Floats  # the term's, had this cause been mended
    limit: Limit | None = None


@dataclass(frozen=True)
class _Option:
    node: Node
    departure: Departure
    loss: float


class Tracer:
    def __init__(self, table: UnitTable, graph: CausalGraph, recut: Recut | None, counted: Floats) -> None:
        self._table, self._graph, self._recut, self._counted = table, graph, recut, counted

    def roots(self, model: Fitted, term: Term) -> list[Root]:
        if term.curve is None:
            assert term.exposed is not None
            return [
                Root(term, term.column, term.candidate, term.timing, (term.column.node,), term.exposed, term.raw * 0)
            ]
        curve, chronic = term.curve, self._chronic(term, term.curve)
        mechanisms = Mechanisms(self._table, self._graph, term.column, self._recut)
        whole = drop(model, {term: chronic.doses}, self._counted)
        for against_siblings, share in ((False, _LEAST_SHARE), (True, _LEAST_SIBLING_SHARE)):
            options = self._options(model, term, curve, mechanisms, against_siblings)
            if options and options[0].loss > max(share * whole, 0):
                return [self._root(term, curve, mechanisms, group) for group in _separate_faults(options)]
        return [chronic]

    def _options(
        self, model: Fitted, term: Term, curve: Curve, mechanisms: Mechanisms, siblings: bool
    ) -> list[_Option]:
        options = []
        for name, node in mechanisms.nodes.items():
            own, clock = mechanisms.own[name], step_time(self._table, node.column.step)
            if siblings:
                departures = from_siblings(own, node.tracks, usual_levels(node.values, node.tracks)[1])
            else:
                tracks = node.tracks.items()
                departures = (
                    [d for m, rows in tracks for d in in_time(own, m, rows, clock)] if clock is not None else []
                )
            for departure in departures:
                touched = mechanisms.pushed(name, mend(own, departure.changed, departure.normal))
                options.append(_Option(node, departure, drop(model, {term: curve.doses(touched)}, self._counted)))
        return sorted(options, key=lambda option: -option.loss)

    def _chronic(self, term: Term, curve: Curve) -> Root:
        values = term.column.values
        held = np.where(curve.scope, np.clip(values, curve.limit(-1), curve.limit(1)), values)
        beyond = curve.scope & ((values < curve.limit(-1)) | (values > curve.limit(1)))
        limit = _limit(term, curve, term.column, values, curve.scope)
        path = (term.column.node,)
        return Root(term, term.column, term.candidate, Timing("chronic"), path, beyond, curve.doses(held), limit)

    def _root(self, term: Term, curve: Curve, mechanisms: Mechanisms, group: list[_Option]) -> Root:
        """The loss is sized on the touching value itself, which asks nothing of the fitted links."""
        node, first, touch = group[0].node, group[0].departure, mechanisms.nodes[mechanisms.touch]
        exposed, changed, normal = np.zeros((3, len(self._table)), bool)
        for option in group:
            departure = option.departure
            exposed[departure.exposed], changed[departure.changed], normal[departure.normal] = True, True, True
        mended = touch.values
        if first.timing.pattern == "always":
            mended = mechanisms.pushed(
                node.column.node, mend(mechanisms.own[node.column.node], first.changed, first.normal)
            )
        else:
            for rows in touch.tracks.values():
                mended = mend(mended, rows[changed[rows]], rows[normal[rows]])
        column = node.column
        step = None if column.origin == "ambient" else column.step
        tied = len(group) == 1 and (column.origin != "wait" or len(node.tracks) > 1)
        candidate = Candidate(step=step, machine=first.machine if tied else None, factor=column.factor)
        limit = _limit(term, curve, column, node.values, (changed | normal) & curve.scope)
        return Root(term, column, candidate, first.timing, node.path, exposed, curve.doses(mended), limit)


def _separate_faults(options: list[_Option]) -> list[list[_Option]]:
    """One node's change on all its machines at once is one fault. Beyond that, a machine has one root at most."""
    groups: list[list[_Option]] = []
    taken: set[tuple[str | None, str | None]] = set()
    for option in options:
        step, machine = option.node.column.step, option.departure.machine
        if option.loss < _SECOND_ROOT * options[0].loss or (step, machine) in taken:
            continue
        # A root at another step than the first's would be the same units' departure, seen further on.
        if groups and (step != options[0].node.column.step or machine is None):
            continue
        alike = {o.departure.machine: o for o in options[::-1] if o.node is option.node and _together(o, option)}
        everywhere = len(alike) == len(option.node.tracks) or (len(alike) > 1 and option.node.column.origin != "signal")
        groups.append([option, *(o for o in alike.values() if everywhere and o.departure.machine != machine)])
        taken |= {(step, o.departure.machine) for o in groups[-1]}
        if machine is None:
            break
    return groups


def _together(one: _Option, other: _Option) -> bool:
    first, second = one.departure.timing, other.departure.timing
    if one is other or first.onset is None or second.onset is None:
        return one is other
    overlap = first.onset[0] < (second.ended or np.inf) and second.onset[0] < (first.ended or np.inf)
    return overlap and one.loss > 0.1 * other.loss


def _limit(term: Term, curve: Curve, column: Column, values: Floats, among: Mask) -> Limit:
    """The root's safe range: it is passed by as many units as pass the touching value's."""
    touch = term.column.values
    among = among & ~np.isnan(touch) & ~np.isnan(values)
    ends: dict[str, float] = {}
    for side in {bend.side for bend in curve.bends} if among.any() else ():
        limit = curve.limit(side)[among]
        if column.node == term.column.node:
            ends["high" if side > 0 else "low"] = float(np.median(limit))
        else:
            beyond = float(np.mean(side * (touch[among] - limit) > 0))
            rising = side * ((touch[among] - limit) @ (values[among] - values[among].mean())) >= 0
            ends["high" if rising else "low"] = float(np.quantile(values[among], 1 - beyond if rising else beyond))
    return Limit(node=column.node, summary=column.summary, **ends)
