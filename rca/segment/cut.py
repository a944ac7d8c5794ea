"""Cuts one machine's signals by each unit's stay on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.model.series import Machine, Readings
from rca.model.table import Summary
from rca.segment.curves import Phases, curves, phases
from rca.segment.frame import Frame
from rca.segment.slices import Slices
from rca.segment.windows import summarise, summarise_each

__all__ = ["Cut", "Summaries", "cut", "summarise"]


@dataclass(frozen=True)
class Summaries:
    """One tag over the stays of a cut. `blanked` counts the stays that fell into an outage or a frozen stretch."""

    values: dict[Summary, Floats]
    levels: tuple[str, ...]
    blanked: int
    notes: tuple[str, ...] = ()
    curves: Floats | None = None  # for each stay, of a signal with a cycle
    phases: Phases | None = None  # of a tag that names them


@dataclass(frozen=True)
class Cut:
    """Summaries for the unit table's `rows`, by signal and by ambient node."""

    machine: Machine
    rows: Ints
    signals: dict[str, Summaries]
    ambient: dict[str, Summaries]
    stay: Ints  # of each row; the units of one load share one
    seconds: Floats  # of each stay

    def __or__(self, other: "Cut") -> "Cut":
        return replace(self, signals=self.signals | other.signals, ambient=self.ambient | other.ambient)


def cut(frame: Frame, machine: Machine, readings: Mapping[str, Readings]) -> Cut:
    """The frame's pause is closed in the `readings`, and their gaps are marked."""
    stays = frame.table.stays[machine.step]
    rows = np.flatnonzero((stays.machine == stays.machines.index(machine.name)) & (stays.end >= stays.start))
    # The units of one load share a window, which is summarised once.
    windows, window_of = np.unique(stays.start[rows] + 1j * stays.end[rows], return_inverse=True)

    start, end = (frame.pause.moved(time) if frame.pause else time for time in (windows.real, windows.imag))
    read = {tag: log for tag, log in readings.items() if len(log.time)}

    found = {}
    for (tag, log), of_stays in zip(read.items(), summarise_each([*read.values()], start, end), strict=True):
        per_unit = {name: values.astype(np.float32)[window_of] for name, values in of_stays.items()}
        blanked = int(np.count_nonzero(np.isnan(next(iter(per_unit.values())))))
        found[tag] = Summaries(per_unit, log.levels, blanked, log.notes)
    signals, ambient = ({n: found[t] for n, t in tags.items() if t in found} for tags in (machine.tags, frame.ambient))
    if not isinstance(frame, Slices) and (end > start).all():
        named = {name: phases(read[machine.tags[name]], start, end) for name in signals}
        for name, own in named.items():
            drawn = None if own else curves(read[machine.tags[name]], start, end, any(named.values()))
            signals[name] = replace(signals[name], curves=drawn, phases=own)
    return Cut(machine, rows, signals, ambient, window_of, end - start)
