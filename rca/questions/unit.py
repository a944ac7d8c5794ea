"""Why did this unit fail?"""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from rca.evidence import cycles
from rca.evidence.outcome import Results
from rca.model.analysis import Explained
from rca.model.answer import Blame, Fate, Reading, UnitAnswer, Visit
from rca.model.arrays import Mask
from rca.model.errors import DataError, did_you_mean
from rca.model.evidence import CycleChart
from rca.model.names import fold
from rca.model.table import Column, Response
from rca.questions.survey import Survey

_FEWEST_PEERS = 50
_LEAST_SHARE = 0.02  # of the unit's expected loss: a cause that adds less did not touch it


def explain(survey: Survey, unit: str) -> UnitAnswer:
    """The unit's route and readings, and its expected loss with and without each of the window's causes."""
    table = survey.table
    if unit not in table.units:
        # A spreadsheet drops leading zeros, and people type in any case.
        same = [name for name in table.units if fold(name).lstrip("0") == fold(unit).lstrip("0")]
        unit = same[0] if len(same) == 1 else unit
    if unit not in table.units:
        alike = [name for name in table.units if name.casefold().startswith(unit[:-2].casefold())] or table.units
        hint = did_you_mean(unit, alike[:2000])
        raise DataError(f"There is no unit '{unit}' among the {len(table):,} that were analysed. {hint}")
    row = table.units.index(unit)
    explained = {one.diagnosis.name: one for one in survey.analysis.explained}
    normal = np.ones(len(table), bool)
    for one in explained.values():
        for finding, exposed in zip(one.diagnosis.findings, one.exposed, strict=True):
            normal &= ~exposed | (finding.verdict == "suspect")
    columns = [c for c in table.columns if c.summary in ("mean", "value") and c.origin != "machine"]
    route = [Visit(step=None, readings=_readings([c for c in columns if c.step is None], row, normal))]
    for step, stays in table.stays.items():
        if stays.machine[row] >= 0:
            start, end = (
                None if np.isnan(t) else datetime.fromtimestamp(t, UTC) for t in (stays.start[row], stays.end[row])
            )
            here = stays.machine == stays.machine[row]
            # A machine that has always been faulty has no normal of its own.
            peers = next((rows for rows in (normal & here, normal) if rows.sum() >= _FEWEST_PEERS), here)
            readings = _readings([c for c in columns if c.step == step], row, peers)
            route.append(
                Visit(step=step, machine=stays.machines[stays.machine[row]], start=start, end=end, readings=readings)
            )
    fates = (_fate(response, explained[name], row) for name, response in survey.responses.items() if name in explained)
    return UnitAnswer(
        unit=unit,
        route=tuple(visit for visit in route if visit.step or visit.readings),
        outcomes=tuple(fates),
        cycles=tuple(filter(None, _curves(survey, row, normal))),
    )


def _curves(survey: Survey, row: int, untouched: Mask) -> Iterator[CycleChart | None]:
    """The unit's curves against the band of its machine's good units, or of all machines' if it has too few."""
    table = survey.table
    results = [Results.of(response) for response in table.responses]
    judged = [one for one in results if one.defects is not None] or results[:1]
    good = np.all([untouched, *(cycles.good(one) | ~one.tested for one in judged)], axis=0)
    parts = {cause.node: cause.part for cause in survey.causes()}
    for node in (node for node in table.nodes if node in table.cycles):
        if not np.isnan(table.cycles[node].values[row]).all():
            machine = table.machines_of(table.column(node))[0]
            alike = good & (machine == machine[row])
            peers = alike if alike.sum() >= _FEWEST_PEERS else good
            yield cycles.chart(table, node, np.array([row]), peers, parts.get(node))


def _readings(columns: list[Column], row: int, peers: Mask) -> tuple[Reading, ...]:
    readings = []
    for column in columns:
        values = column.values
        if np.isnan(values[row]):
            continue
        value = column.levels[int(values[row])] if column.levels else float(values[row])
        others = values[peers & ~np.isnan(values)]
        low, high = (None, None) if column.levels or len(others) < 20 else np.quantile(others, [0.005, 0.995]).tolist()
        readings.append(Reading(node=column.node, value=value, usual_low=low, usual_high=high))
    return tuple(readings)


def _fate(response: Response, explained: Explained, row: int) -> Fate:
    value = None if np.isnan(response.values[row]) else float(response.values[row])
    failed = None if value is None or response.kind == "measure" else value > 0
    failed = bool(response.outside[row]) if value is not None and response.limits else failed
    diagnosis = explained.diagnosis
    fate = Fate(outcome=response.name, loss_unit=diagnosis.loss_unit, value=value, failed=failed, note=diagnosis.note)
    if explained.expected is None:
        return fate
    expected, causes, suspects, nearby = float(explained.expected[row]), [], [], []
    for finding, exposed, without in zip(diagnosis.findings, explained.exposed, explained.without, strict=True):
        harm = expected - float(without[row])
        if finding.verdict == "suspect":
            suspects += [finding] * bool(exposed[row])
        elif harm > _LEAST_SHARE * abs(expected):
            necessity = min(harm / expected, 1) if failed and diagnosis.loss_unit == "units" else None
            causes.append(Blame(finding=finding, without=expected - harm, necessity=necessity))
        elif exposed[row]:
            nearby.append(finding)
    causes.sort(key=lambda blame: blame.without)
    found = {"causes": tuple(causes), "suspects": tuple(suspects), "nearby": tuple(nearby)}
    return fate.model_copy(update={"expected": expected, **found})
