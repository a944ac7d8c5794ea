"""Joins the machines' cuts to the frame, and leaves out the columns that can show nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rca.model.arrays import Ints
from rca.model.result import Absence, LeftOut
from rca.model.run import condensed
from rca.model.table import Column, Cycle, Origin, UnitTable
from rca.segment.context import context_columns
from rca.segment.curves import Phases
from rca.segment.cut import Cut, Summaries
from rca.segment.cycles import Curves, cycle, lengths, per_unit
from rca.segment.frame import Frame
from rca.segment.independence import with_dependence
from rca.segment.sampling import reweighted
from rca.segment.slices import Slices
from rca.stats.groups import crossed

NO_READINGS = "no readings"
FEWEST_VALUES = 10


def assemble(frame: Frame, cuts: Iterable[Cut]) -> UnitTable:
    table, ordered = frame.table, sorted(cuts, key=lambda cut: frame.machines.index(cut.machine))
    parts: dict[tuple[str, str, Origin], list[tuple[Ints, Summaries]]] = defaultdict(list)
    for cut in ordered:
        for signal, summaries in (item for item in cut.signals.items() if not item[1].phases):
            parts[cut.machine.step, signal, "signal"].append((cut.rows, summaries))
        for node, summaries in cut.ambient.items():
            parts[cut.machine.step, node, "ambient"].append((cut.rows, summaries))
    context = [] if isinstance(frame, Slices) else context_columns(table, frame.knows_products)
    columns = [*table.columns, *context, *(c for key, part in parts.items() for c in _columns(*key, part, len(table)))]

    cycles = dict[str, Cycle]()
    product = crossed([column.codes for column in table.of_origin("given") if column.levels], len(table))
    for step in table.stays:
        columns += _parts([cut for cut in ordered if cut.machine.step == step], product, cycles)

    kept, absent = [], dict[str, LeftOut]()
    for column in columns:
        if why := _unusable(column) or _follows_result(column, table):
            absent.setdefault(column.node, LeftOut.of(column.home, column.factor, *why))
        else:
            kept.append(column)
    for cut in ordered:
        for name in (name for name, summaries in cut.signals.items() if summaries.phases):
            naming = LeftOut.of(cut.machine.step, name, "not_searched", "names the phases, whose lengths are searched")
            absent[naming.name] = naming
    for home, name in [
        *((m.step, signal) for m in frame.machines for signal in m.tags),
        *((None, node) for node in frame.ambient),
    ]:
        unread = LeftOut.of(home, name, "no_data", f"{NO_READINGS} during any unit's stay")
        absent.setdefault(unread.name, unread)
    used = {column.node for column in kept}
    left_out = [*table.left_out, *(item for node, item in absent.items() if node not in used)]
    place = {step: index for index, step in enumerate(table.stays)}
    kept.sort(key=lambda c: (place.get(c.step or "", -1), c.origin != "machine", c.factor))
    mended = (note for cut in ordered for one in (cut.signals | cut.ambient).values() for note in one.notes)
    table = replace(
        table,
        columns=tuple(kept),
        cycles={node: one for node, one in cycles.items() if node in used},
        left_out=tuple(sorted(left_out, key=lambda item: item.name)),
        notes=condensed([*table.notes, *mended, *_gap_notes(ordered)]),
    )
    return reweighted(table if isinstance(frame, Slices) else with_dependence(table), frame.finished, frame.sampled_by)


def _columns(step: str, name: str, origin: Origin, parts: list[tuple[Ints, Summaries]], size: int) -> Iterator[Column]:
    """One signal's columns across its step's machines. Where only some machines log numbers, those count."""
    parts = [part for part in parts if not part[1].levels] or parts
    levels = tuple(sorted({level for _, summaries in parts for level in summaries.levels}))
    first = None
    for summary in list(parts[0][1].values)[: 1 if origin == "ambient" else None]:
        values = np.full(size, np.nan, np.float32)
        for rows, summaries in parts:
            part = summaries.values[summary]
            if levels:
                shared = np.append([levels.index(level) for level in summaries.levels], np.nan)
                part = shared[np.nan_to_num(part, nan=-1).astype(int)]
            values[rows] = part
        if first is None:
            first = values
        elif np.array_equal(values, first, equal_nan=True):
            continue  # stays shorter than the sampling period have no extremes of their own
        yield Column.of(step, name, origin, values, summary, levels)


def _parts(cuts: list[Cut], product: Ints, cycles: dict[str, Cycle]) -> Iterator[Column]:
    """The parts of one step's cycles, and the lengths of its phases. Adds the aligned curves to `cycles`."""
    for name in dict.fromkeys(name for cut in cuts for name in cut.signals):
        step, logged = cuts[0].machine.step, [(cut, cut.signals[name]) for cut in cuts if name in cut.signals]
        if timed := [cut for cut, summaries in logged if summaries.phases]:
            stay, seconds, named = (
                _stays(timed, len(product)),
                np.concatenate([c.seconds for c in timed]),
                _phases(timed),
            )
            for part, lasted in lengths(named, seconds) if named else ():
                yield Column.of(step, "duration", "duration", per_unit(lasted, stay), "part", part=part)
        elif drawn := [(cut, summaries.curves) for cut, summaries in logged if summaries.curves is not None]:
            own = [cut for cut, _ in drawn]
            seconds = np.concatenate([cut.seconds for cut in own])
            pooled = Curves.pooled([values for _, values in drawn], seconds, _stays(own, len(product)))
            cycles[f"{step}.{name}"], columns = cycle(step, name, pooled, _phases(own), product)
            yield from columns


def _stays(cuts: list[Cut], size: int) -> Ints:
    """Each unit's stay, numbered through the machines, or -1."""
    stay, first = np.full(size, -1), 0
    for cut in cuts:
        stay[cut.rows], first = first + cut.stay, first + len(cut.seconds)
    return stay


def _phases(cuts: list[Cut]) -> Phases | None:
    """Those that all the machines have, by each one's most detailed tag."""
    each = [
        max((one.phases for one in cut.signals.values() if one.phases), key=lambda p: len(p.names), default=None)
        for cut in cuts
    ]
    known = [own for own in each if own]
    names = [name for name in known[0].names if all(name in own.names for own in known)] if known else []
    if len(known) < len(each) or len(names) < 2:
        return None
    return Phases(tuple(names), np.vstack([own.bounds[:, [own.names.index(name) for name in names]] for own in known]))


def _unusable(column: Column) -> tuple[Absence, str] | None:
    values = column.data[~np.isnan(column.data)]
    if not len(values):
        return (
            "no_data",
            f"{NO_READINGS} during any unit's stay" if column.summary != "value" else f"{NO_READINGS}: it is empty",
        )
    if values.min() == values.max():
        held = column.levels[int(values[0])] if column.levels else f"{values[0]:.6g}"
        return "constant", f"never varied (always {held}), so it is untested, not cleared"
    if len(values) < min(FEWEST_VALUES, column.size / 2):
        return "no_data", f"nearly empty: {len(values)} of {column.size} units have a value"
    return None


def _follows_result(column: Column, table: UnitTable) -> tuple[Absence, str] | None:
    """A defect code or a repair time is written down because the unit failed."""
    if column.origin != "factor":
        return None
    rows = np.flatnonzero(~np.isnan(column.data)) if column.rows is None else column.rows
    for response in table.responses:
        results = response.values.take(rows)
        bad, good = (int(np.count_nonzero(results == result)) for result in (1, 0))
        if response.kind == "binary" and bad >= max(30 * good, FEWEST_VALUES) and np.nanmean(response.values) < 0.7:
            return (
                "follows",
                f"recorded only for defects, so it follows from {response.outcome} and cannot be its cause",
            )
    return None


def _gap_notes(cuts: list[Cut]) -> Iterator[str]:
    shares = {
        cut.machine.tags[signal]: summaries.blanked / len(cut.rows)
        for cut in cuts
        for signal, summaries in cut.signals.items()
        if summaries.blanked > 0.01 * len(cut.rows)
    }
    if worst := sorted(shares, key=lambda tag: (-shares[tag], tag))[:5]:
        named = ", ".join(f"{tag} ({shares[tag]:.0%} of stays)" for tag in worst)
        more = f" and {len(shares) - len(worst)} more" if len(shares) > len(worst) else ""
        yield f"Outages, bad quality and frozen sensors count as gaps, not as values: {named}{more}."
