"""Outcomes that are tags: an analyser, a lab value, an alarm."""

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Ints
from rca.model.panel import Panel
from rca.model.plant import Outcome
from rca.model.request import Request
from rca.model.series import Readings
from rca.model.table import Response
from rca.segment.frame import epoch
from rca.segment.panel import Read, changes, tick_means
from rca.segment.recordings import Pace, within
from rca.segment.responses import responses

_COMMON = 0.2  # of the slices; a share of time that is zero in more than the rest is too skewed to be a measurement
_FREQUENT = 20  # times that an alarm must fire to be counted


def outcome_logs(
    outcome: Outcome, tags: dict[str, str], read: Read, clock: Pace, notes: list[str]
) -> dict[str, Readings]:
    """Numbers as they were read; labels as changes between 1 for bad and 0 for good."""
    logs = dict(zip(tags, read(tags.values()), strict=True))
    if not outcome.bad and not outcome.good:
        for log in logs.values():
            if log.levels:
                responses(outcome, [pl.Series(outcome.name, log.levels)], notes)  # says that these are no numbers
        return logs
    held = {node: np.unique(log.value[~np.isnan(log.value)]) for node, log in logs.items()}
    labels = [logs[n].levels[int(v)] if logs[n].levels else f"{v:g}" for n, values in held.items() for v in values]
    verdicts = responses(outcome, [pl.Series(labels, dtype=pl.String)], notes)[0].values
    for node, verdict in zip(held, np.split(verdicts, np.cumsum([len(v) for v in held.values()])), strict=False):
        bad = np.append(verdict, np.nan)[np.searchsorted(held[node], logs[node].value)]
        # An alarm is off until it is heard from.
        log = within(Readings(logs[node].time, bad), clock.recordings, clock.period)
        logs[node] = changes(Readings(np.append(0, log.time), np.append(0, np.nan_to_num(log.value))))
    return logs


def rare_alarms(outcome: Outcome, logs: dict[str, Readings], request: Request) -> dict[str, Readings] | None:
    """None where the outcome can be counted: it is a number, or all its alarms of the window are frequent."""
    if not outcome.bad and not outcome.good:
        return None
    rare = {node: log for node, log in logs.items() if np.count_nonzero(log.value) < _FREQUENT}
    fired = any((log.time[log.value > 0] >= (epoch(request.since) or -np.inf)).any() for log in rare.values())
    return rare if fired or len(rare) == len(logs) else None


def at_ticks(outcome: Outcome, log: Readings, ticks: Panel) -> Floats:
    """An alarm's share of each tick. A number counts only in the tick in which it was read."""
    if outcome.bad or outcome.good:
        closed = Readings(
            np.append(log.time, max(log.time[-1], ticks.time[-1]) + ticks.period), np.append(log.value, 0)
        )
        return tick_means(closed, ticks.time, ticks.period).round(4)
    if not outcome.count and np.count_nonzero(log.value[1:] == log.value[:-1]) > 0.75 * len(log.value):
        log = changes(log)  # a lab value that the historian repeats until the next one
    tick = np.searchsorted(ticks.time, log.time + 1e-3, "right") - 1
    inside = (tick >= 0) & (log.time + 1e-3 < ticks.time[tick] + ticks.period)
    return gathered(log.value[inside], tick[inside], len(ticks.time), outcome.count)


def gathered(values: Floats, codes: Ints, size: int, summed: bool) -> Floats:
    counts = np.bincount(codes, values == values, size)
    return np.where(counts > 0, np.bincount(codes, np.nan_to_num(values), size), np.nan) / (summed or counts.clip(1))


def tag_response(outcome: Outcome, tags: list[Floats], row: Ints) -> Response:
    """From each tag's ticks, and their slices. An alarm is counted by slices, or measured in percent of the time."""
    columns = [gathered(values, row, 0, outcome.count) for values in tags]
    if outcome.bad or outcome.good:
        share = np.fmax.reduce(columns)
        if np.mean(share > 0) < _COMMON:
            return Response(outcome.name, outcome.name, "binary", (share > 0).astype(np.float32))
        return Response(outcome.name, outcome.name, "measure", 100 * share)
    return responses(outcome, [pl.Series(outcome.name, values, nan_to_null=True) for values in columns], [])[0]
