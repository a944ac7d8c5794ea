"""From what touches the outcome back to where the departure entered.

Each ancestor's own part is put back to its normal distribution, one machine at a time, and pushed through to the
outcome. The largest drop in loss names the root.
"""

from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from rca.diagnose.departure import (
    Departure,
    by_label,
    from_siblings,
    in_time,
    lifetime,
    mend,
    since,
    tracks_of,
    usual_levels,
)
from rca.diagnose.loss import drop
from rca.diagnose.mechanisms import Mechanisms, Node, Recut
from rca.diagnose.sharpen import label
from rca.diagnose.space import clock_of
from rca.diagnose.term import Curve, Fitted, Term, Timing
from rca.model.arrays import Floats, Mask
from rca.model.graph import CausalGraph
from rca.model.result import Candidate, Limit
from rca.model.table import Column, UnitTable

# Shares of the loss that holding the touching value in its safe range would avoid.
_LEAST_SHARE = 0.12
_LARGE_SHARE = 0.4
_LEVEL_SHARE = 0.7  # of a change in a signal's peaks, that its mean must share to count as a change of level
_BETTER = 1.15
_LEAST_MARK = 0.15  # of a node's own variance, that a label must explain
_LATER_SHARE = 0.7  # of the loss since a step, that a later change must account for to be the fault instead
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
    coincident: tuple[Candidate, ...] = ()  # changed at the same moment


@dataclass(frozen=True)
class _Option:
    node: Node
    departure: Departure
    touched: Floats  # the touching value, had the node not departed
    loss: float


class Tracer:
    def __init__(self, table: UnitTable, graph: CausalGraph, recut: Recut | None, counted: Floats) -> None:
        self._table, self._graph, self._recut, self._counted = table, graph, recut, counted

    def roots(self, model: Fitted, term: Term) -> list[Root]:
        if term.curve is None:
            return [self._label(term)]
        curve, chronic = term.curve, self._chronic(term, term.curve)
        mechanisms = Mechanisms(self._table, self._graph, term.column, self._recut)
        whole = drop(model, {term: chronic.doses}, self._counted)

        def option(node: Node, departure: Departure) -> _Option:
            name = node.column.node
            touched = mechanisms.pushed(name, mend(mechanisms.own[name], departure.changed, departure.normal))
            return _Option(node, departure, touched, drop(model, {term: curve.doses(touched)}, self._counted))

        def latest(first: _Option) -> _Option:
            node, clock = first.node, clock_of(self._table, first.node.column)
            if clock is None or first.loss < _LEAST_SHARE * whole / len(node.tracks):
                return first
            later = (option(node, found) for found in since(mechanisms.own[node.column.node], first.departure, clock))
            return next((one for one in later if one.loss > _LATER_SHARE * first.loss), first)

        groups: list[list[_Option]] = []
        # With no machine to name, a small departure must not hide a large chronic loss.
        alone = term.column.origin == "factor" and len(mechanisms.nodes[mechanisms.touch].tracks) == 1
        for against_siblings, share in ((False, _LARGE_SHARE if alone else _LEAST_SHARE), (True, _LARGE_SHARE)):
            options = [
                latest(option(node, departure))
                for name, node in mechanisms.nodes.items()
                for departure in self._departures(node, mechanisms.own[name], against_siblings)
            ]
            options.sort(key=lambda option: -option.loss)
            separate = _separate_faults(options)
            # Several machines may be off in one signal, each with too small a part of the loss.
            alike = [g[0] for g in separate if g[0].node is options[0].node][: None if against_siblings else 1]
            if sum(option.loss for option in alike) > max(share * whole, 0):
                groups = separate
                break
        for node in [groups[0][0].node] if groups else mechanisms.nodes.values():
            marked = self._marked(node, mechanisms.own[node.column.node], groups[0] if groups else [])
            if marked and (found := option(node, marked[2])).loss > (_LEAST_SHARE if groups else _LARGE_SHARE) * whole:
                column, code, departure = marked
                exposed, path = column.codes == code, (column.node, *node.path)
                return [
                    Root(term, column, label(column, code), departure.timing, path, exposed, curve.doses(found.touched))
                ]
        return [self._root(term, curve, mechanisms, group) for group in groups] or [chronic]

    def _departures(self, node: Node, own: Floats, against_siblings: bool) -> list[Departure]:
        if against_siblings:
            return from_siblings(own, node.tracks, usual_levels(node.values, node.tracks)[1])
        clock = clock_of(self._table, node.column)
        return [] if clock is None else [d for m, rows in node.tracks.items() for d in in_time(own, m, rows, clock)]

    def _marked(self, node: Node, own: Floats, group: list[_Option]) -> tuple[Column, int, Departure] | None:
        """A label that accounts for the node's own part better than the change in time does."""
        timed = 0.0
        for option in group:
            changed, rows = option.departure.changed, node.tracks[option.departure.machine]
            share = min(len(changed) / len(rows), 0.99)
            timed += len(changed) * (own[changed].mean() - own[rows].mean()) ** 2 / (1 - share)
        found = by_label(self._table, node.column, own)
        spread = sum(len(rows) * own[rows].var() for rows in node.tracks.values())
        if found is None or found[0] <= max(_BETTER * timed, _LEAST_MARK * spread):
            return None
        _, column, code = found
        inside, clock = column.codes == code, clock_of(self._table, column)
        timing = Timing("always") if column.origin == "machine" else Timing("chronic")
        timing = timing if clock is None or column.origin == "machine" else lifetime(clock[inside], clock)
        rows = np.flatnonzero(inside)
        return column, code, Departure(None, rows, np.flatnonzero(~inside), rows, timing)

    def _label(self, term: Term) -> Root:
        """A machine that went bad may have a signal that changed at that moment, though its noise does no harm."""
        assert term.exposed is not None
        root = Root(term, term.column, term.candidate, term.timing, (term.column.node,), term.exposed, term.raw * 0)
        if term.column.origin != "machine" or term.timing.onset is None:
            return root
        (_, earliest, latest), machine, changed = term.timing.onset, term.candidate.machine, []
        for column in sorted(self._table.columns, key=lambda c: c.node):
            if (column.step, column.origin, column.summary) == (term.column.step, "signal", "mean"):
                rows, clock = tracks_of(self._table, column).get(machine), clock_of(self._table, column)
                for departure in (
                    [] if rows is None or clock is None else in_time(column.values, machine, rows, clock)[:1]
                ):
                    if (onset := departure.timing.onset) and onset[1] <= latest and onset[2] >= earliest:
                        changed.append(column)
        dag, nodes = self._graph.dag, {column.node for column in changed}
        for column in changed:
            # The controller hides the fault from the value that it holds, so its output is where the fault shows.
            if column.node in self._graph.controller_outputs:
                candidate = Candidate(step=column.step, machine=machine, factor=column.factor)
                return replace(root, column=column, candidate=candidate, path=(column.node,))
        first = [column for column in changed if not nx.ancestors(dag, column.node) & nodes]
        return replace(root, coincident=tuple(Candidate(step=c.step, machine=machine, factor=c.factor) for c in first))

    def _chronic(self, term: Term, curve: Curve) -> Root:
        values = term.column.values
        held = np.where(curve.scope, np.clip(values, curve.limit(-1), curve.limit(1)), values)
        beyond = curve.scope & ((values < curve.limit(-1)) | (values > curve.limit(1)))
        limit = _limit(term, replace(curve, slack=0), term.column, values, curve.scope)
        path = (term.column.node,)
        return Root(term, term.column, term.candidate, Timing("chronic"), path, beyond, curve.doses(held), limit)

    def _root(self, term: Term, curve: Curve, mechanisms: Mechanisms, group: list[_Option]) -> Root:
        """The loss is sized on the touching value itself, which asks nothing of the fitted links."""
        node, first, touch = group[0].node, group[0].departure, mechanisms.nodes[mechanisms.touch]
        exposed, changed, normal = np.zeros((3, len(self._table)), bool)
        for option in group:
            departure = option.departure
            exposed[departure.exposed], changed[departure.changed], normal[departure.normal] = True, True, True
        mended = group[0].touched if first.timing.pattern == "always" else touch.values
        for rows in () if first.timing.pattern == "always" else touch.tracks.values():
            mended = mend(mended, rows[changed[rows]], rows[normal[rows]])
        column = node.column
        step = None if column.origin == "ambient" else column.step
        tied = len(group) == 1 and (column.origin != "wait" or len(node.tracks) > 1)
        candidate = Candidate(step=step, machine=first.machine if tied else None, factor=column.factor)
        values, timing = node.values, first.timing
        if column.summary not in ("mean", "value"):
            level = self._table.column(column.node, "mean")
            moves = [np.nanmean(v[changed]) - np.nanmean(v[normal]) for v in (level.values, values)]
            if column.summary in ("max", "min") and moves[0] / moves[1] > _LEVEL_SHARE:
                column, values = level, level.values  # engineers set a level, not a peak
            elif timing.pattern in ("shift", "ramp", "episode"):
                timing = replace(timing, pattern="spikes" if column.summary in ("max", "min") else "spread")
        limit = _limit(term, curve, column, values, (changed | normal) & curve.scope)
        if limit.low is not None and limit.high is not None and timing.pattern in ("shift", "ramp", "episode"):
            fell = np.nanmean(values[changed]) < np.nanmean(values[normal])
            limit = limit.model_copy(update={"high" if fell else "low": None})  # it left by the other side
        return Root(term, column, candidate, timing, node.path, exposed, curve.doses(mended), limit)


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
        limit = curve.limit(side)[among] + side * curve.slack * curve.scale
        if column is term.column:
            ends["high" if side > 0 else "low"] = float(np.median(limit))
        else:
            beyond = float(np.mean(side * (touch[among] - limit) > 0))
            rising = side * ((touch[among] - limit) @ (values[among] - values[among].mean())) >= 0
            ends["high" if rising else "low"] = float(np.quantile(values[among], 1 - beyond if rising else beyond))
    return Limit(node=column.node, summary=column.summary, **ends)
