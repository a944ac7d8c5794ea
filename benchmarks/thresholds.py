"""Takes out each threshold in turn, and names a simulated plant whose links or findings then change. Where there is
none, it names a test that then fails.

    uv run python -m benchmarks.thresholds [NAME...]
"""

import io
import re
import sys
from contextlib import redirect_stdout
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

import rca.config
from rca import pipeline
from rca.model.analysis import Analysis
from rca.model.request import Request
from rca.simulate import continuous, plants, shops
from rca.simulate.faults import FAULTS
from rca.simulate.shops_design import SHOPS
from rca.verdict.diagnosis import diagnose

# For each threshold, the value at which it does nothing.
OFF = {
    "detect.association": {"_CALIBRATION": 0, "_TWIN_GAP": 0},
    "detect.background": {"_PLAIN": 0, "_BETWEEN": 0, "_OWN_DRIFT": -inf, "_TIMES_SEEN": 0},
    "detect.change": {"_STIRRED": inf},
    "detect.comparable": {"_SET_BY_PRODUCT": 0, "_WILD": inf},
    "detect.refine": {
        "_PARTICULAR": 0,
        "_SECOND_SIDE": 0,
        "_NOTICEABLE": 0,
        "_LEFT_AT_LIMIT": inf,
        "_CONDITION_ALPHA": 0.999,
    },
    "detect.robust": {"_FAIL_WHOLE": 0, "_MISFIT": 1, "_FEW_UNITS": 0},
    "detect.space": {"_MOVED_WEIGHT": 1},
    "attribute.trace": {
        "_LEAST_SHARE": 0,
        "_LARGE_SHARE": 0,
        "_LEVEL_SHARE": inf,
        "_LEAST_MARK": 0,
        "_LATER_SHARE": inf,
        "_SECOND_ROOT": 0,
    },
    "attribute.machine": {"_RESPONDS": 0},
    "attribute.departure": {"_WIDER": inf, "_LEAST_NORMAL": 0, "_RHYTHMIC": 0},
    "attribute.following": {"_GAIN": 1, "_OWN_SHARE": 0, "_EARLY_NOISE": 1},
    "verdict.counted": {"_LEAST_IN_WINDOW": 0, "_OF_CHANGE": inf, "_AS_MUCH": 0},
    "verdict.gates": {"_PLAIN": 0, "_LEAST_OWN": 0},
    "verdict.incident": {"_SMALL": 0, "_EXACT": inf},
    "attribute.excursion": {"_IN_STEP": 0},
    "attribute.cascade": {"_DWARFS": inf},
    "attribute.operating": {"_SWINGS": 0},
    "attribute.upstream": {"_APART": 0},
    "detect.rarity": {"_TOGETHER": inf, "_MANY_LABELS": inf, "_USUAL_DWELL": 0},
    "detect.steps": {"_SHARP": 0},
    "verdict.twins": {"_COPY": inf},
    "stats.surprise": {"_LENGTHS": 1, "_DRIFT": 0, "_SPIKE": inf, "_QUICKER": 0},
    "discover.across": {"_FLOOR": 0},
    "discover.within": {"_FLOOR": 0, "_ECHO": 0, "_INSTANT_FLOOR": 0, "_COPY": inf, "_APART": inf, "STRONG": 0},
    "discover.covariances": {"_WILD": inf, "_SETTING": 0},
    "discover.invariance": {"_CLEAR_CHANGE": 0, "_STEADIER": 1},
    "discover.loops": {"_LEFT": inf, "_INTEGRAL": -inf},
    "discover.continuous": {"_AMPLE": 0},
}
TESTS = [
    "verdict/test_stories.py",
    "continuous/test_roots.py",
    "discover",
    "continuous",
    "verdict/test_dependence.py",
    "verdict/test_confounders.py",
    "verdict/test_rivals.py",
    "verdict/test_gates.py",
    "verdict/test_reasoning.py",
]


def simulated():
    for seed, fault in enumerate(continuous.FAULTS):
        line = continuous.simulate(fault, seed, "none", declared=seed % 2 == 0)
        yield f"board line, {fault}", line, Request(since=line.since)
    for seed, fault in enumerate(FAULTS):
        yield fault, plants.simulate(fault, seed, shape=plants.Shape(steps=3, machines=3, signals=3)), Request()
    for shop, design in SHOPS.items():
        yield from ((f"{shop}, {fault}", shops.simulate(shop, fault, 0), Request()) for fault in design.faults[::2])


def said(job, table, graph):
    findings = diagnose(Analysis(table, graph, job.panel), job.described).explained[0].diagnosis.findings
    return [(f.candidate, f.verdict, f.pattern, f.only_with, f.twins, f.limit, f.onset) for f in findings]


def links(job, table, graph):
    return {(edge.cause, edge.effect, edge.confirmed) for edge in (*graph.edges, *graph.undecided)}


def failing_test():
    for tests in TESTS:
        with redirect_stdout(io.StringIO()) as log:
            pytest.main(["-n0", "-x", "-q", "--tb=no", str(Path(__file__).parents[1] / "tests" / tests)])
        if failed := re.search(r"FAILED \S*::(\S+)", log.getvalue()):
            return failed[1]
    return "none"


def main(folder):
    asked, surveys = {}, {}
    for k, (name, plant, request) in enumerate(simulated()):
        (folder / str(k)).mkdir()
        asked[name] = rca.config.load(plant.write(folder / str(k))), request
        pipeline.ingest(asked[name][0])
        surveys[name] = pipeline.survey(*asked[name])
    usual = {name: said(*survey) for name, survey in surveys.items()}

    def moves(name, module):
        if module.startswith("discover"):
            return links(*pipeline.survey(*asked[name])) != links(*surveys[name])
        return said(*surveys[name]) != usual[name]

    for module, values in OFF.items():
        for threshold in (name for name in values if not sys.argv[1:] or {name, module} & set(sys.argv[1:])):
            with patch(f"rca.{module}.{threshold}", values[threshold]):
                moved = next((name for name in surveys if moves(name, module)), None) or failing_test()
            print(f"{module}.{threshold}: {moved}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
