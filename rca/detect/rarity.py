"""What is rare: what switching signals did in the window that normal running does not show.

An episode is a time in which a signal held one state, or two signals that go together disagreed. Its precedents are
the normal stretches, each as long as the window, in which the same held for at least half as long.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from rca.model.arrays import Floats, Ints, Mask
from rca.model.hypothesis import RARE, Anomaly, Hypothesis, Timing
from rca.model.panel import Panel
from rca.model.series import Readings

_TOGETHER = 0.8  # correlation
_LEAST_CHANGES = 10
_MANY_LABELS = 10
_MOST_PARTNERS = 12
_USUAL_DWELL = 0.9  # quantile


def state_at(log: Readings, times: Floats) -> Floats:
    return np.append(np.nan, log.value)[np.searchsorted(log.time, times, "right")]


def rarities(panel: Panel, unwell: Sequence[Sequence[float]]) -> list[Hypothesis]:
    """In order of onset. `unwell` has the starts and ends of times that do not count as normal running."""
    nodes = list(panel.states)
    found = [*_singles(panel), *_pairs(panel)]
    if not any(episodes.size for episodes in found):
        return []
    kind, start, end, mover, other, witnessed = np.hstack(found)
    kind, mover, other = np.unique(kind, return_inverse=True)[1], mover.astype(int), other.astype(int)
    now = start >= panel.since
    normal = ~now & ~_within(unwell, start, end, panel)
    watched, window = max(panel.watched, panel.period), panel.window
    few = np.floor(RARE * watched / window)
    as_long, ever, dwell = _precedents(kind, end - start, normal, window)

    # Where one of a pair changes first as it usually does, the other is overdue. Otherwise it moved out of turn.
    side = 2 * kind + (mover < other)
    entries = np.bincount(side, normal * witnessed, 2 * kind.max() + 2)
    in_turn = (other >= 0) & (entries[side] > entries[side ^ 1] / 3)
    blamed, partner = np.where(in_turn, other, mover), np.where(in_turn, mover, other)
    overdue = in_turn | ((other < 0) & (ever > few))
    onset = np.minimum(start + dwell * overdue, end)

    odd = (as_long <= few) & ((other < 0) | (end - start > panel.period))  # two clocks may differ by a tick
    habit = _habits(blamed, as_long, normal & odd, onset // panel.period)
    moments = onset[normal & odd] // panel.period
    result, repeats, busy_until = list[Hypothesis](), Counter[str](), dict[str | None, float]()
    for k in sorted(np.flatnonzero(now & odd), key=lambda k: (onset[k], blamed[k], partner[k])):
        log, against = panel.states[node := nodes[blamed[k]]], nodes[partner[k]] if other[k] >= 0 else None
        if max(busy_until.get(name, -np.inf) for name in (node, against)) > onset[k]:
            continue
        # A signal first seen in the window has only its own past to go by.
        observed = watched if log.time[0] < panel.since else max(onset[k] - log.time[0], panel.period)
        peers = len(np.unique(moments[habit[normal & odd] <= habit[k] + 1])) * (log.time[0] < panel.since)
        # What a signal has been doing all through the window, with no harm, is its habit too.
        rate = (1 + peers) / observed + repeats[node] / max(
            np.diff(panel.recordings.clip(panel.since, onset[k])).sum(), 1
        )
        repeats[node] += 1
        busy_until[node], ended = end[k], end[k] if end[k] < panel.recordings[-1, 1] else None
        verb = "stayed" if overdue[k] else "went" if witnessed[k] else "was"
        what = f"{verb} {log.levels[int(state_at(log, start[[k]])[0])]}".replace("went at", "went to")
        # In a tag of names, such as programs or tools, new ones keep coming.
        is_routine = len(np.unique(log.value[log.time < panel.since])) > _MANY_LABELS
        timing = Timing("episode" if ended else "shift", (onset[k], onset[k], 2 * onset[k] - start[k]), ended)
        anomaly = Anomaly(what, rate, bool(witnessed[k]) and not is_routine, against)
        result.append(Hypothesis(panel.signal(node), min(rate * window, 1.0), timing, (node,), anomaly=anomaly))
    return result


def _within(spans: Sequence[Sequence[float]], start: Floats, end: Floats, panel: Panel) -> Mask:
    """Episodes that lie mostly in the time of one of the spans, or just before it."""
    inside = np.zeros(len(start), bool)
    for first, last in spans:
        inside |= np.minimum(end, last) - np.maximum(start, first - panel.period) >= (end - start) / 2
    return inside


def _episodes(time: Floats, code: Floats, panel: Panel) -> tuple[Ints, Floats, Floats, Mask]:
    """Of a log, split where the window begins: each one's row, start and end, and whether its start was seen."""
    cut = int(np.searchsorted(time, panel.since))
    row = np.arange(len(time))
    if cut and (cut == len(time) or time[cut] > panel.since):
        row, time = np.insert(row, cut, cut - 1), np.insert(time, cut, panel.since)
    end, held = np.append(time[1:], panel.recordings[-1, 1]), code[row]
    witnessed = np.append(False, ~np.isnan(held[:-1]) & (held[1:] != held[:-1]))
    known = ~np.isnan(held) & (end > time)
    return row[known], time[known], end[known], witnessed[known]


def _singles(panel: Panel) -> Iterator[Floats]:
    for number, log in enumerate(panel.states.values()):
        row, start, end, witnessed = _episodes(log.time, log.value, panel)
        if len(row) and log.time[0] >= panel.since:
            row, start, end, witnessed = (part[log.value[row] != log.value[0]] for part in (row, start, end, witnessed))
        kind, ones = log.value[row] * len(panel.states) + number, np.ones(len(row))
        yield np.array([kind, start, end, number * ones, -ones, witnessed])


def _pairs(panel: Panel) -> Iterator[Floats]:
    """The disagreements of signals that are nearly always alike, or nearly always opposite."""
    logs = {
        number: log
        for number, log in enumerate(panel.states.values())
        if len(log.levels) == 2 and np.sum(np.abs(np.diff(log.value[log.time < panel.since])) > 0) >= _LEAST_CHANGES
    }
    if len(logs) < 2:
        return
    numbers, middles = list(logs), panel.time[panel.normal] + panel.period / 2
    held = np.array([state_at(log, middles) for log in logs.values()], np.float32)
    held = np.nan_to_num(held - np.nansum(held, axis=1)[:, None] / np.sum(~np.isnan(held), axis=1).clip(1)[:, None])
    held /= np.linalg.norm(held, axis=1)[:, None] + 1e-9
    alike = held @ held.T - np.eye(len(held))
    nearest = np.argsort(-np.abs(alike).round(4), axis=1, kind="stable")[:, :_MOST_PARTNERS]
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row if abs(alike[a, b]) > _TOGETHER}
    for pair, (a, b) in enumerate(sorted(pairs), 1):
        first, second = numbers[a], numbers[b]
        time = np.union1d(logs[first].time, logs[second].time)
        x, y = state_at(logs[first], time), state_at(logs[second], time)
        row, start, end, witnessed = _episodes(time, 2 * x + y, panel)
        moved, disagree = x[row] != x[row - 1], (x[row] == y[row]) != (alike[a, b] > 0)
        movers, others = np.where(moved, first, second), np.where(moved, second, first)
        yield np.array([-2 * pair - x[row], start, end, movers, others, witnessed])[:, disagree]


def _precedents(kind: Ints, length: Floats, normal: Mask, window: float) -> tuple[Floats, Floats, Floats]:
    """For each episode: its precedents, those of any length, and how long its kind usually lasts."""
    share = length / (2 * length.max())
    order = np.flatnonzero(normal)[np.lexsort((length[normal], kind[normal]))]
    keys, counts = (kind + share)[order], np.append(0, np.cumsum(np.ceil(length[order] / window)))
    first, as_long, last = (np.searchsorted(keys, at) for at in (kind, kind + share / 2, kind + 1))
    usual = np.append(length[order], 0)[np.where(last > first, first + (_USUAL_DWELL * (last - first)).astype(int), -1)]
    return counts[last] - counts[as_long] - normal, counts[last] - counts[first] - normal, usual


def _habits(blamed: Ints, precedents: Floats, counted: Mask, moment: Floats) -> Ints:
    """For each episode, at how many other moments of normal running its signal did something at least as odd."""
    width = precedents.max() + 1
    keys = blamed * width + precedents
    order = np.flatnonzero(counted)[np.argsort(keys[counted], kind="stable")]
    distinct = np.sort(keys[order[np.unique(blamed[order] + 1j * moment[order], return_index=True)[1]]])
    return np.asarray(np.searchsorted(distinct, keys, "right") - np.searchsorted(distinct, blamed * width) - counted)
