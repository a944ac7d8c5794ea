"""A randomised trial that would confirm a finding.

Runs of the faulty and the safe setting alternate in pairs. If the finding is wrong, both show one rate, which may be
either, so the larger variance sets the pass mark. A run may be one batch, so the design effect 1 + (m - 1) ICC
of a cluster-randomised trial applies.
"""

import math
from collections.abc import Collection
from typing import Literal
from zlib import crc32

import numpy as np
from scipy.special import ndtri

from rca.evidence.outcome import Results
from rca.evidence.scene import Scene, beyond, column_of, grouping
from rca.model.arrays import Floats, Ints
from rca.model.evidence import Setting, Trial
from rca.model.result import Candidate, Finding
from rca.model.table import UnitTable
from rca.stats.groups import group_means

FALSE_PASS, POWER = 0.05, 0.9
FEWEST_PAIRS, PAIRS_WITH_BATCHES, MOST_LISTED = 4, 10, 20
SHORT_RUN = 10
MOST_TWINS = 5


def trial(table: UnitTable, scene: Scene, results: Results, measured: Collection[str] = ()) -> Trial | None:
    """The `measured` nodes cannot be set, so no trial varies or holds them."""
    finding, harm = scene.finding, results.harm
    # Nobody sets one part of a curve, and two numbers together need a designed experiment.
    if finding.node in measured or finding.part or scene.is_pair or finding.loss_unit == "variance":
        return None
    hit, rest = scene.hit & results.tested, scene.peers & ~scene.hit & results.tested
    stands_for = results.weights(table.in_window)
    counted = float(stands_for[hit].sum())
    if finding.avoidable is None or finding.avoidable.estimate <= 0 or min(counted, int(rest.sum())) < 2:
        return None
    faulty, loss = float(harm[hit].mean()), finding.avoidable.estimate
    if results.defects is None:
        gain = loss * float(stands_for.sum()) / counted
        variances = float(harm[hit].var()), float(harm[rest].var())
    else:
        gain = min(loss / counted, faulty)
        safe = faulty - gain
        if results.response.kind == "count":
            variances = float(harm[hit].var()), float(harm[hit].var()) * safe / max(faulty, 1e-12)
        else:
            variances = faulty * (1 - faulty), safe * (1 - safe)
    if not gain > 1e-6 * math.sqrt(variances[0]):
        return None

    batch_units, clustering = math.inf, 0.0
    if table.batch is not None and (usual := _usual_size(table.batch)) > 1:
        # The trial holds the product fixed, so only what batches of one product differ by counts.
        product = next((c.codes + 1 for c in table.columns if c.origin == "given" and c.levels), 0)
        alike, rows = 2 * product + hit.astype(int), hit | rest
        batch_units, clustering = usual, batch_clustering(harm[rows], alike[rows], table.batch[rows])
    pairs, run_units, design_effect, margin = size(gain, variances, clustering, batch_units)

    random = np.random.default_rng(crc32(f"{finding.node} {finding.machine} {finding.level}".encode()))
    orders: tuple[Literal["AB", "BA"], ...] = ("AB", "BA")
    sign = results.sign if results.defects is None else 1
    return Trial(
        setting=_setting(table, finding, scene),
        twins=tuple(_setting(table, twin, scene) for twin in finding.twins[:MOST_TWINS] if twin.node not in measured),
        pairs=pairs,
        run_units=run_units,
        order=tuple(orders[i] for i in random.permutation(min(pairs, MOST_LISTED)) % 2),
        expected_faulty=sign * faulty,
        expected_safe=sign * (faulty - gain),
        design_effect=design_effect,
        margin=margin if results.defects is None else math.ceil(margin * pairs * run_units + 0.5),
        false_pass=FALSE_PASS,
        power=POWER,
    )


def size(
    gain: float, variances: tuple[float, float], clustering: float, batch_units: float
) -> tuple[int, int, float, float]:
    """Pairs, units in a run, the design effect, and the difference of means that passes."""

    def inflation(variance: float, run: int) -> float:
        return 1 + (run - 1) * min(clustering * variance, 1)

    def plan(run: int) -> tuple[float, float]:
        faulty, safe = (variance * inflation(variance, run) for variance in variances)
        mark = ndtri(1 - FALSE_PASS) * math.sqrt(2 * max(faulty, safe))
        # The last term pays for a pass mark that is a whole number of defects.
        return ((mark + ndtri(POWER) * math.sqrt(faulty + safe)) / gain) ** 2 * 1.05, mark

    # Shorter runs lose less to the batches, but each run costs a changeover.
    independent = plan(1)[0]
    longest = max(independent / PAIRS_WITH_BATCHES, SHORT_RUN) if clustering else math.inf
    run = max(math.ceil(min(batch_units, independent / FEWEST_PAIRS, longest)), 1)
    pairs = max(math.ceil(plan(run)[0] / run), FEWEST_PAIRS)
    run = max(math.ceil(plan(run)[0] / pairs), 1)
    mark = plan(run)[1]
    return pairs, run, inflation(variances[0], run), mark / math.sqrt(pairs * run)


def batch_clustering(values: Floats, alike: Ints, batch: Ints) -> float:
    """The correlation of two units of one batch, divided by a unit's variance, within the groups of `alike`.

    A batch multiplies the odds of a defect, so this ratio, unlike the correlation, carries over between rates.
    """
    residual = values - group_means(values, alike)
    variance = group_means(residual**2, alike)
    observed, possible = ((np.bincount(batch, v) ** 2).sum() - (v**2).sum() for v in (residual, variance))
    return float(max(observed / possible, 0)) if possible > 0 else 0.0


def _usual_size(batch: Ints) -> float:
    return float(np.median(np.bincount(batch)[batch]))


def _setting(table: UnitTable, candidate: Candidate, scene: Scene) -> Setting:
    named = candidate.candidate
    column = scene.signal if candidate is scene.finding else column_of(table, candidate)
    if column is None or column.levels:
        codes, names = grouping(table, candidate)
        faulty = candidate.level or candidate.machine
        uses = np.bincount(codes[(codes >= 0) & scene.during], minlength=len(names))
        others = [names[code] for code in np.argsort(-uses, kind="stable") if names[code] != faulty]
        return Setting(candidate=named, faulty=faulty, safe=others[0] if others else None)
    values = column.values
    known = np.isfinite(values)
    normal = scene.normal(known)
    bad, safe = values[scene.hit & known], values[normal if normal.any() else known]
    if isinstance(candidate, Finding) and candidate.limit:
        worse, better = bad[beyond(bad, candidate.limit)], safe[~beyond(safe, candidate.limit)]
        bad, safe = worse if len(worse) else bad, better if len(better) else safe
    if not len(bad) or not len(safe):
        return Setting(candidate=named, faulty=None, safe=None)
    usual = float(np.median(safe))
    # Where the harm lies on both sides, the median of the faulty values would be a safe one.
    side = bad[bad >= usual] if np.mean(bad >= usual) >= 0.5 else bad[bad < usual]
    return Setting(candidate=named, summary=column.summary, faulty=float(np.median(side)), safe=usual)
