"""Takes out each threshold of the search in turn, and names a simulated plant whose findings then change.

    uv run python -m benchmarks.thresholds [NAME...]

One that changes none may still guard against what the simulator lacks, such as a window or a sensor's error codes.
"""

import sys
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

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
        "_STRONG": 0,
        "_NOTICEABLE": 0,
        "_LEFT_AT_LIMIT": inf,
        "_CONDITION_ALPHA": 0.999,
    },
    "detect.robust": {"_FAIL_WHOLE": 0, "_MISFIT": 1, "_REMEMBERS": inf, "_FEW_UNITS": 0},
    "detect.screen": {"_ABSORBED": inf},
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
}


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


def main():
    surveys = {}
    for name, plant, request in simulated():
        with TemporaryDirectory() as folder:
            config = rca.config.load(plant.write(Path(folder)))
            pipeline.ingest(config)
            surveys[name] = pipeline.survey(config, request)
    usual = {name: said(*survey) for name, survey in surveys.items()}
    for module, values in OFF.items():
        for threshold in (name for name in values if name in (sys.argv[1:] or values)):
            with patch(f"rca.{module}.{threshold}", values[threshold]):
                moved = next((name for name, survey in surveys.items() if said(*survey) != usual[name]), "none")
            print(f"{module}.{threshold}: {moved}", flush=True)


if __name__ == "__main__":
    main()
