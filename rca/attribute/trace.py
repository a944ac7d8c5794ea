"""From what touches the outcome back to where the departure entered.

Each ancestor's noise term is put back to its normal distribution, one machine at a time, and pushed through to the
outcome. The largest drop in loss names the root.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rca.attribute.ancestry import Ancestry, Node
from rca.attribute.departure import (
    Departure,
    by_label,
    from_siblings,
    in_time,
    less_daily_rhythm,
    level_error,
    recurring,
    restored,
    since,
)
from rca.attribute.machine import signal_behind
from rca.effects.loss import drop
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats, Mask
from rca.model.graph import CausalGraph
from rca.model.hypothesis import RARE, Curve, Hypothesis, Term, Timing
from rca.model.result import Limit
from rca.model.table import Column, Recut, UnitTable
from rca.stats.changes import SIBLING_OFFSET, usual_levels

# Shares of the loss that holding the touching value in its safe range would avoid.
_LEAST_SHARE = 0.12
_LARGE_SHARE = 0.4
_LEVEL_SHARE = 0.7  # of a change in a signal's peaks, that its mean must share to count as a change of level
_LEAST_MARK = 0.15  # of a node's own variance, that a label must explain
_LATER_SHARE = 0.7  # of the loss since a step, that a later change must account for to be the fault instead
_SECOND_ROOT = 0.3  # of the first root's loss


@dataclass(frozen=True, eq=False)
class _Option:
    node: Node
    departure: Departure
    touched: Floats  # the touching value, had the node not departed
    loss: float


class Tracer:
    """`may_blame` says whether the graph lets a node be a root."""

    def __init__(
        self, table: UnitTable, graph: CausalGraph, recut: Recut | None, may_blame: Callable[[str], bool]
    ) -> None:
        self._table, self._graph, self._recut, self._may_blame = table, graph, recut, may_blame

    def roots(self, model: Fitted, found: Hypothesis) -> list[Hypothesis]:
        term, counted = found.term, model.fit.model.weights
        if (curve := term.curve) is None:
            return [signal_behind(self._table, self._graph, model, found, self._may_blame)]
        chronic = replace(
            found, limit=_limit(term, replace(curve, slack=0), term.column, term.column.values, curve.scope)
        )
        if term.column.origin == "tool":
            return [replace(found, timing=Timing("always"))]
        if self._table.is_running_total(term.column) or _is_clock(term.column):
            return [chronic]
        ancestry = Ancestry(self._table, self._graph, term.column, self._recut)
        nodes = [node for name, node in ancestry.nodes.items() if name == ancestry.touch or self._may_blame(name)]
        nodes = [node for node in nodes if not _is_clock(node.column)]
        whole = drop(model, found.counterfactual, counted)

        def option(node: Node, departure: Departure) -> _Option:
            name = node.column.node
            touched = ancestry.pushed(name, restored(ancestry.noise[name], departure.changed, departure.normal))
            return _Option(node, departure, touched, drop(model, {term: curve.regressors(touched)}, counted))

        def latest(first: _Option) -> _Option:
            node, clock = first.node, self._table.clock_of(first.node.column)
            if clock is None or first.loss < _LEAST_SHARE * whole / len(node.rows):
                return first
            later = (option(node, one) for one in since(ancestry.noise[node.column.node], first.departure, clock))
            return next((one for one in later if one.loss > _LATER_SHARE * first.loss), first)

        groups: list[list[_Option]] = []
        # With no machine to name, a departure must not hide a larger chronic loss.
        alone = term.column.origin == "factor" and len(nodes[0].rows) == 1
        for against_siblings, share in ((False, 0.5 if alone else _LEAST_SHARE), (True, _LARGE_SHARE)):
            if against_siblings and curve.levels_differ(np.asarray(found.exposed), 2 * SIBLING_OFFSET):
                break  # the harm goes by each machine's own level, so no level is the wrong one
            options = [
                latest(option(node, departure))
                for node in nodes
                for departure in self._departures(node, ancestry.noise[node.column.node], against_siblings)
            ]
            options.sort(key=lambda option: -option.loss)
            separate = _separate_faults(options, ancestry)
            # Several machines may be off in one signal, each with too small a part of the loss.
            firsts = [group[0] for group in separate]
            alike = [o for o in firsts if o.node is firsts[0].node][: None if against_siblings else 1]
            alike += [o for o in firsts if _on_top(o, firsts[0], ancestry)]
            if sum(option.loss for option in alike) > max(share * whole, 0):
                groups = separate
                break
        for node in [groups[0][0].node] if groups else nodes:
            marked = self._marked(node, ancestry.noise[node.column.node], groups[0] if groups else [])
            if marked and (best := option(node, marked[2])).loss > (_LEAST_SHARE if groups else _LARGE_SHARE) * whole:
                column, code, departure = marked
                root = replace(found, candidate=column.candidate(code=code), column=column, timing=departure.timing)
                without = {term: curve.regressors(best.touched)}
                return [
                    replace(root, path=(column.node, *node.path), exposed=column.codes == code, counterfactual=without)
                ]
        stacked = any(_on_top(group[0], groups[0][0], ancestry) for group in groups)
        roots = [self._root(model, found, curve, nodes[0], group, stacked) for group in groups]
        known = {*ancestry.nodes, *(other.column.node for other in model.terms)}
        return [self._with_companions(root, known) for root in roots] or [chronic]

    def _departures(self, node: Node, noise: Floats, against_siblings: bool) -> list[Departure]:
        if against_siblings:
            return from_siblings(noise, node.rows, usual_levels(node.values, node.rows.values())[1])
        clock = self._table.clock_of(node.column)
        found = []
        for machine, rows in node.rows.items() if clock is not None else ():
            steady = less_daily_rhythm(noise, rows, np.asarray(clock))
            once, again = (find(steady, machine, rows, np.asarray(clock)) for find in (in_time, recurring))
            # Spells within one change are that change's ups and downs.
            is_apart = again and not (once and np.isin(again[0].changed, once[0].changed).mean() > 0.8)
            found += once + again if is_apart else once
        return found

    def _with_companions(self, root: Hypothesis, known: set[str]) -> Hypothesis:
        """A slow or instant link may have gone unseen. So what else departed there, too near in time for
        chance, may be the root as well."""
        table, machine, found = self._table, root.candidate.machine, []
        origins = ("signal", "factor") if root.timing.onset else ("signal",) if machine else ()
        for column in (c for c in table.columns if c.origin in origins and c.step == root.candidate.step):
            if not column.levels and column.node not in known and self._departed_with(root, column):
                found += [column.candidate(machine)] if self._may_blame(column.node) else []
        return replace(root, twins=(*root.twins, *found))

    def _departed_with(self, root: Hypothesis, column: Column) -> bool:
        table, machine = self._table, root.candidate.machine
        node = Node(column, column.values.astype(np.float64), table.rows_by_machine(column), ())
        if root.timing.onset is None:
            return any(one.machine == machine for one in self._departures(node, node.values, True))
        rows = node.rows.get(machine) if machine else np.flatnonzero(~np.isnan(node.values))
        if rows is None or (clock := table.clock_of(column)) is None:
            return False
        changes = in_time(less_daily_rhythm(node.values, rows, clock), machine, rows, clock)
        near = RARE / 2 * np.ptp(np.asarray(table.sequence))
        onsets = (change.timing.onset for change in changes[:1])
        return any(at and at[1] <= root.latest and abs(at[0] - root.onset) < near for at in onsets)

    def _marked(self, node: Node, noise: Floats, group: list[_Option]) -> tuple[Column, int, Departure] | None:
        """A label that accounts for the node's noise term better than the change in time does."""
        timed = 0.0
        for option in group:
            changed, rows = option.departure.changed, node.rows[option.departure.machine]
            share = min(len(changed) / len(rows), 0.99)
            timed += len(changed) * (noise[changed].mean() - noise[rows].mean()) ** 2 / (1 - share)
        found = by_label(self._table, node.column, noise)
        spread = sum(len(rows) * noise[rows].var() for rows in node.rows.values())
        if found is None or found[0] <= max(timed, _LEAST_MARK * spread) or not self._may_blame(found[1].node):
            return None
        _, column, code = found
        inside, clock = column.codes == code, self._table.clock_of(column)
        timing = Timing("always") if column.origin == "machine" else Timing("chronic")
        timing = timing if clock is None or column.origin == "machine" else Timing.of_label(clock[inside], clock)
        rows = np.flatnonzero(inside)
        return column, code, Departure(None, rows, np.flatnonzero(~inside), rows, timing)

    def _root(
        self, model: Fitted, found: Hypothesis, curve: Curve, touch: Node, group: list[_Option], stacked: bool
    ) -> Hypothesis:
        """A lone root's loss is sized on the touching value itself, which asks nothing of the fitted links."""
        node, first, term = group[0].node, group[0].departure, found.term
        exposed, changed, normal = np.zeros((3, len(self._table)), bool)
        for option in group:
            departure = option.departure
            exposed[departure.exposed], changed[departure.changed], normal[departure.normal] = True, True, True
        if stacked or first.timing.pattern == "always":
            without = touch.values + sum(option.touched - touch.values for option in group)
        else:
            without = touch.values
            for rows in touch.rows.values():
                without = restored(without, rows[changed[rows]], rows[normal[rows]])
        column = node.column
        tied = len(group) == 1 and (column.origin != "wait" or len(node.rows) > 1)
        candidate = column.candidate(first.machine if tied else None)
        values, timing = node.values, first.timing
        if column.summary not in ("mean", "value", "part"):
            level = self._table.column(column.node, "mean")
            moves = [np.nanmean(v[changed]) - np.nanmean(v[normal]) for v in (level.values, values)]
            if column.summary in ("max", "min") and moves[0] / moves[1] > _LEVEL_SHARE:
                column, values = level, level.values  # engineers set a level, not a peak
            elif timing.pattern in ("shift", "ramp", "episode"):
                timing = replace(timing, pattern="spikes" if column.summary in ("max", "min") else "spread")
        usual = float(np.nanmedian(np.append(curve.z(touch.values)[normal], 0)))  # a fault may have come first
        safe = {
            h.side: curve.safe[h.side] if curve.gap[h.side] or h.knot > 0 else max(h.knot, h.side * usual)
            for h in curve.hinges
        }
        limit = _limit(term, replace(curve, safe=safe), column, values, (changed | normal) & curve.scope)
        if limit.low is not None and limit.high is not None and timing.pattern in ("shift", "ramp", "episode"):
            fell = np.nanmean(values[changed]) < np.nanmean(values[normal])
            limit = limit.model_copy(update={"high" if fell else "low": None})  # it left by the other side
        root = replace(found, candidate=candidate, column=column, timing=timing, path=node.path, limit=limit)
        error = changed * level_error(touch.values, touch.rows.values(), changed, normal)
        low, high = (
            drop(model, {term: curve.regressors(without + way * error)}, model.fit.model.weights) for way in (1, -1)
        )
        doubt = min(abs(high - low) / (abs(high + low) or np.inf), 1.0)
        return replace(root, exposed=exposed, counterfactual={term: curve.regressors(without)}, doubt=doubt)


def merged(roots: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Roots that tell one story become one."""
    kept: list[Hypothesis] = []
    for root in sorted(roots, key=lambda root: (_is_chronic(root), root.candidate.factor == "machine")):
        place = next((k for k, first in enumerate(kept) if retells(root, first)), None)
        if place is None:
            kept.append(root)
        elif _is_chronic(first := kept[place]) or not _is_chronic(root):
            term, own = root.term, root.counterfactual[root.term]
            # Roots behind one term concern different units of it.
            both = {
                **first.counterfactual,
                term: np.where(own != term.regressors, own, first.counterfactual.get(term, own)),
            }
            p_value, path = min(first.p_value, root.p_value), max(first.path, root.path, key=len)
            first = replace(
                first, exposed=np.asarray(first.exposed) | root.exposed, timing=_joined(first.timing, root.timing)
            )
            kept[place] = replace(
                first,
                counterfactual=both,
                p_value=p_value,
                path=path,
                twins=tuple(c for c in dict.fromkeys(first.twins + root.twins) if c != first.candidate),
            )
    return kept


def _joined(first: Timing, other: Timing) -> Timing:
    """Two times that lie apart are spells of one fault."""
    if not (first.onset and other.onset):
        return first
    times = sorted(spell for t in (first, other) if t.onset for spell in t.spells or [(t.onset[0], t.ended or np.inf)])
    if np.isinf(times[-1][1]) or any(later[0] <= earlier[1] for earlier, later in pairwise(times)):
        return first
    return Timing("recurring", min(first.onset, other.onset), spells=tuple(times))


def _is_clock(column: Column) -> bool:
    """The time since an event has no normal to depart from."""
    return column.origin == "event" and column.is_duration


def _is_chronic(root: Hypothesis) -> bool:
    return root.timing.pattern == "chronic" and root.candidate.level is None


def retells(root: Hypothesis, first: Hypothesis) -> bool:
    """The same cause; the usual variation of something on its path; or its machine, on much the same units."""
    own, other = root.candidate, first.candidate
    if own.factor == "machine" and root.exposed is not None and first.exposed is not None:
        shared = bool((root.exposed & first.exposed).sum() > 0.6 * (root.exposed | first.exposed).sum())
        return (own.step, own.machine) == (other.step, other.machine) and (other.factor == "machine" or shared)
    same = (own.node, own.level) == (other.node, other.level) and (
        own.machine == other.machine or not own.machine or not other.machine
    )
    is_twin = all(
        (a.node, a.level) in [(twin.node, twin.level) for twin in b.twins] for a, b in ((own, first), (other, root))
    )
    return same or is_twin or (_is_chronic(root) and own.node in first.path)


def _on_top(one: _Option, other: _Option, ancestry: Ancestry) -> bool:
    """Whether two departures on one path are two faults: the later node moved by more than the earlier can explain."""
    upper, lower = (one, other) if ancestry.leads_to(one.node.column.node, other.node.column.node) else (other, one)
    name, changed, normal = lower.node.column.node, upper.departure.changed, upper.departure.normal
    if not ancestry.leads_to(upper.node.column.node, name):
        return False
    own, whole = (np.nanmean(v[changed]) - np.nanmean(v[normal]) for v in (ancestry.noise[name], lower.node.values))
    # A curve that is carried past the range it was fitted in may fall short too, by about a quarter.
    return bool(abs(own) > (1.25 * ancestry.gain[name] - 1) * abs(whole - own))


def _separate_faults(options: list[_Option], ancestry: Ancestry) -> list[list[_Option]]:
    """One node's change on all its machines at once is one fault. Beyond that, a machine has one root at most."""
    groups: list[list[_Option]] = []
    taken: set[tuple[str | None, str | None]] = set()
    for option in options:
        step, machine = option.node.column.step, option.departure.machine
        if option.loss < _SECOND_ROOT * options[0].loss or any(option in group for group in groups):
            continue
        is_extra = all(group[0].node is not option.node for group in groups) and _on_top(option, options[0], ancestry)
        # Otherwise a root at another step would be the same units' departure, seen further on.
        is_apart = (step, machine) not in taken and step == options[0].node.column.step and machine is not None
        if groups and not (is_extra or (is_apart and (step, None) not in taken)):
            continue
        alike = {o.departure.machine: o for o in options[::-1] if o.node is option.node and _together(o, option)}
        everywhere = len(alike) == len(option.node.rows) or (len(alike) > 1 and option.node.column.origin != "signal")
        groups.append([option, *(o for o in alike.values() if everywhere and o.departure.machine != machine)])
        taken |= {(step, o.departure.machine) for o in groups[-1]}
    return groups


def _together(one: _Option, other: _Option) -> bool:
    first, second = one.departure.timing, other.departure.timing
    if one is other or first.onset is None or second.onset is None:
        return one is other
    overlap = first.onset[0] < (second.ended or np.inf) and second.onset[0] < (first.ended or np.inf)
    return overlap and one.loss > 0.1 * other.loss


def _limit(term: Term, curve: Curve, column: Column, values: Floats, among: Mask) -> Limit:
    """The root's safe range. If 8% of units exceed the touching value's limit, it is where 8% fall beyond it."""
    touch = term.column.values
    among = among & ~np.isnan(touch) & ~np.isnan(values)
    ends: dict[str, float] = {}
    for side in {hinge.side for hinge in curve.hinges} if among.any() else ():
        limit = curve.limit(side)[among] + side * (curve.gap[side] / 2 or curve.slack) * curve.scale
        if column is term.column:
            ends["high" if side > 0 else "low"] = float(np.median(limit))
        else:
            beyond = float(np.mean(side * (touch[among] - limit) > 0))
            rising = side * ((touch[among] - limit) @ (values[among] - values[among].mean())) >= 0
            ends["high" if rising else "low"] = float(np.quantile(values[among], 1 - beyond if rising else beyond))
    return Limit(node=column.node, summary=column.summary, part=column.part, **ends)
