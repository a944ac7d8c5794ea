"""Raw counts: the ones to check against the MES, is / is-not, and machines that the totals misjudge."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from rca.evidence.outcome import Results, commonest
from rca.evidence.scene import Scene, members
from rca.model.arrays import Floats, Mask
from rca.model.evidence import Breakdown, Count, Group, Impact, Mix, Stratum
from rca.model.result import Candidate, Diagnosis, Effect
from rca.model.table import Column, UnitTable

MOST_LEVELS = 12
MOST_LABELS = 6000  # in one report; more would make the page slow to open
FEWEST_UNITS = 20
MOST_MIXES = 4


def cells(scene: Scene, results: Results) -> tuple[Count, ...]:
    places: dict[Literal["here", "alone", "elsewhere"], Mask] = {
        "here": scene.here & scene.partnered,
        "alone": scene.here & ~scene.partnered,
        "elsewhere": scene.peers & ~scene.here,
    }
    spans: dict[Literal["all", "before", "during", "after"], Mask] = {"all": scene.during}
    if scene.finding.onset:
        spans = {"during": scene.during, "before": scene.before, "after": ~scene.during & ~scene.before}
    return tuple(
        Count(place=place, period=period, tally=tally)
        for place, where in places.items()
        for period, when in spans.items()
        if (tally := results.tally(where & when)).units
    )


def siblings(scene: Scene, results: Results) -> tuple[Group, ...]:
    """The blamed machine or label first, then the most used of the others."""
    groups = results.groups(scene.codes, scene.names, scene.during & scene.partnered)
    return tuple(sorted(groups, key=lambda g: (g.name != scene.blamed, -g.tally.units))[:MOST_LEVELS])


def labels(table: UnitTable, results: Results) -> dict[str, tuple[Group, ...]]:
    """The window's counts for each lot, operator and other label; of very many, the most used."""
    columns = [column for column in table.of_origin("factor") if column.levels]
    most = max(MOST_LABELS // max(len(columns) * len(table.responses), 1), MOST_LEVELS)
    groups = {column.node: results.groups(column.codes, column.levels, table.in_window, most) for column in columns}
    return {node: tuple(own) for node, own in groups.items()}


def impact(table: UnitTable, scene: Scene, results: Results, harm: Floats | None) -> Impact | None:
    """A finding's loss is a mean over the whole window. `harm`, each unit's share, says how much the affected bore."""
    counted, loss = results.weights(table.in_window), scene.finding.avoidable
    hit, normal = scene.hit & (counted > 0), scene.normal(results.tested)
    if loss is None or not hit.any():
        return None
    borne, share = 1.0, float(counted[hit].sum() / counted.sum())
    if harm is not None and (total := counted @ harm) > 0:
        borne = min(float(counted[hit] @ harm[hit] / total), 1)
    is_scatter = scene.finding.loss_unit == "variance"
    summary = np.std if is_scatter else np.mean
    values = results.values if is_scatter or results.response.aim is None else results.response.harm
    return Impact(
        units=int(hit.sum()),
        shift=loss * (borne / share) if borne > share or np.isclose(borne, share) else None,
        affected=float(summary(values[hit])),
        normal=float(summary(values[normal])) if normal.any() else None,
    )


def breakdowns(table: UnitTable, scene: Scene, results: Results) -> tuple[Breakdown, ...]:
    """The hit units against the others, within each label of each `given` column."""
    hit = scene.hit
    others = scene.peers & ~hit & (scene.during | (scene.finding.onset is not None))
    given = (column for column in table.columns if column.origin == "given" and column.levels)
    return tuple(breakdown(column, hit, others, results) for column in given)


def breakdown(column: Column, here: Mask, others: Mask, results: Results) -> Breakdown:
    codes, harm = column.codes, results.harm
    here, others = here & results.tested, others & results.tested
    overall, _ = _difference(harm[here], harm[others])
    strata = []
    for code in commonest(codes[here | others], MOST_LEVELS):
        ours, theirs = here & (codes == code), others & (codes == code)
        rise, error = _difference(harm[ours], harm[theirs])
        # "Is not" needs evidence too: the interval must rule out half of the overall rise.
        raised = True if rise > 2 * error else False if rise + 2 * error < overall / 2 else None
        strata.append(
            Stratum(
                level=column.levels[code],
                here=results.tally(ours),
                others=results.tally(theirs),
                shares=(ours.sum() / max(here.sum(), 1), theirs.sum() / max(others.sum(), 1)),
                raised=raised,
            )
        )
    return Breakdown(node=column.node, strata=tuple(strata))


def _difference(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """Of the means, with its standard error."""
    if min(len(ours), len(theirs)) < FEWEST_UNITS:
        return 0.0, np.inf
    variance = max(ours.var(), np.concatenate([ours, theirs]).var()) / len(ours) + theirs.var() / len(theirs)
    return float(ours.mean() - theirs.mean()), float(np.sqrt(variance))


def reverses(effect: Effect) -> bool:
    """The totals point visibly one way, and the like-for-like comparison significantly the other."""
    if effect.crude is None or effect.low is None or effect.high is None:
        return False
    visible = abs(effect.crude) > (effect.high - effect.low) / 4
    return visible and (effect.crude > 0 > effect.high or effect.crude < 0 < effect.low)


def mixes(table: UnitTable, diagnosis: Diagnosis, results: Results) -> tuple[Mix, ...]:
    found: dict[tuple[str, str | None], Mix] = {}
    for effect, nodes in _misjudged(diagnosis):
        stays = table.stays[effect.step]
        looks_worse = results.sign * (effect.crude or 0) > 0
        # With two machines, each is the other's mirror image.
        key = (effect.step, effect.machine if len(stays.machines) > 2 else None)
        if effect.machine is None or (key in found and not looks_worse):
            continue
        here = table.in_window & members(table, Candidate(step=effect.step, machine=effect.machine, factor="machine"))
        others = table.in_window & (stays.machine >= 0) & ~here
        columns = [column for node in nodes for column in table.find(node) if column.levels]
        column = max(columns, key=lambda c: _imbalance(c, here, others, results), default=None)
        found[key] = Mix(
            step=effect.step,
            machine=effect.machine,
            reversal=reverses(effect),
            looks_worse=looks_worse,
            here=results.tally(here),
            others=results.tally(others),
            breakdown=breakdown(column, here, others, results) if column else None,
        )
    return tuple(sorted(found.values(), key=lambda mix: not mix.reversal)[:MOST_MIXES])


def _misjudged(diagnosis: Diagnosis) -> Iterator[tuple[Effect, tuple[str, ...]]]:
    """Machines' effects, each with the nodes that may explain its crude value."""
    mixed = {(c.step, c.machine): c.because_of for c in diagnosis.cleared if c.reason == "mix"}
    for effect in diagnosis.effects:
        because_of = mixed.get((effect.step, effect.machine))
        alike = effect.low is not None and effect.high is not None and effect.low <= 0 <= effect.high
        if effect.factor == "machine" and ((because_of and alike) or reverses(effect)):
            yield effect, (because_of,) if because_of else effect.adjusted_for


def _imbalance(column: Column, here: Mask, others: Mask, results: Results) -> float:
    """The difference between two groups that their mix of this column's labels would make by itself."""
    codes = column.codes + 1
    rows = results.tested & (here | others)
    size = len(column.levels) + 1
    means = np.bincount(codes[rows], results.values[rows], size) / np.maximum(np.bincount(codes[rows], None, size), 1)
    return abs(_difference(means[codes[here & rows]], means[codes[others & rows]])[0])
