"""How often the planted cause comes first on the simulated continuous line, and how often a healthy one is accused.

    uv run python benchmarks/continuous.py [--seeds 50] [--outcomes none analyser lab alarm]

Odd seeds leave the delays and the control loop out of the config.
"""

import argparse
import tempfile
from pathlib import Path
from typing import get_args

import rca.config
from rca import pipeline
from rca.model.request import Request
from rca.model.result import Finding
from rca.simulate.continuous import FAULTS, Outcome, simulate


def causes(fault: str | None, seed: int, outcome: Outcome) -> list[Finding]:
    line = simulate(fault, seed, outcome, days=18 if outcome == "lab" else 6, declared=seed % 2 == 0)
    with tempfile.TemporaryDirectory() as folder:
        result = pipeline.explain(rca.config.load(line.write(Path(folder))), Request(since=line.since))
    return [finding for finding in result.outcomes[0].findings if finding.verdict == "cause"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--outcomes", nargs="+", default=get_args(Outcome), choices=get_args(Outcome))
    args = parser.parse_args()
    for outcome in args.outcomes:
        first = extra = accused = 0
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            fault = list(FAULTS)[seed // 2 % len(FAULTS)]
            named, healthy = ([f.node for f in causes(planted, seed, outcome)] for planted in (fault, None))
            first += named[:1] == [FAULTS[fault].node]
            extra += len(named) > 1
            accused += bool(healthy)
            if named != [FAULTS[fault].node] or healthy:
                print(f"  seed {seed}, {fault}: {named}; healthy: {healthy}", flush=True)
        print(f"{outcome}: of {args.seeds}, cause first {first}, further causes {extra}, healthy accused {accused}")


if __name__ == "__main__":
    main()
