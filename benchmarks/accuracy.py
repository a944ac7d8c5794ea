"""How often the planted cause is named, beside the peers: `uv run --group bench python -m benchmarks.accuracy`."""

import argparse
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import rca
from benchmarks import peers
from rca.simulate.faults import FAULTS
from rca.simulate.plants import simulate

MEDIANS = ("error of size", "width of interval")


def mark(marks, truth, ranking, is_cause):
    """`ranking` holds (node, significant, the thing itself) in rank order."""
    claims = [(node, named) for node, significant, named in ranking if significant]
    if not truth.causes:
        marks["healthy accused"].append(bool(claims))
        return
    top = [named for _, _, named in ranking[: len(truth.causes)]]
    marks["cause first"].append(all(any(is_cause(cause, named) for named in top) for cause in truth.causes))
    marks["cause called"] += [any(is_cause(cause, named) for _, named in claims) for cause in truth.causes]
    marks["claims with no causal path"] += [node not in truth.influences for node, _ in claims]
    marks["claims that are no root"] += [not any(is_cause(c, named) for c in truth.causes) for _, named in claims]


def peer_names(cause, named):
    """A peer need not say on which machine a signal went wrong."""
    accepted = [cause.candidate, *cause.twins, *[c for c in [cause.only_with] if c and c.factor == "machine"]]
    return any(named == (c.node, c.machine if c.factor == "machine" else c.level) for c in accepted)


def mark_edges(marks, found, true):
    marks["links that are true"] += [edge in true for edge in found]
    marks["true links found"] += [edge in found for edge in true]


def sit(marks, plant, config, with_peers):
    truth, report = plant.truth, rca.analyze(config)
    ours = marks["rca"]
    mark(ours, truth, [(f.node, f.verdict == "cause", f) for f in report.findings], lambda c, f: c.matches(f))
    mark_edges(ours, {(edge.cause, edge.effect) for edge in report.edges}, truth.edges)
    for cause in truth.causes:
        for finding in (f for f in report.findings if f.verdict == "cause" and cause.matches(f)):
            size = finding.avoidable
            ours["interval holds the loss"].append(size.low <= cause.avoidable <= size.high)
            ours["error of size"].append(abs(size.estimate / cause.avoidable - 1))
            ours["width of interval"].append((size.high - size.low) / cause.avoidable)
            if cause.onset and finding.onset:
                ours["interval holds the onset"].append(finding.onset_low <= cause.onset <= finding.onset_high)
    table = peers.wide_table(config)
    for name in with_peers:
        if name == "granger":
            mark_edges(marks[name], peers.granger(config), truth.edges)
        else:
            ranking = [(node, significant, (node, level)) for node, level, significant in peers.RANKERS[name](*table)]
            mark(marks[name], truth, ranking, peer_names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="plants for each kind of fault")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--faults", nargs="+", default=list(FAULTS), choices=FAULTS)
    parser.add_argument("--strength", type=float, default=0.5)
    parser.add_argument("--peers", nargs="*", default=["screening", "shap"], choices=[*peers.RANKERS, "granger"])
    args = parser.parse_args()
    marks = defaultdict(lambda: defaultdict(list))
    for fault in args.faults:
        before = {name: len(marks[name]["cause first"]) for name in ("rca", *args.peers)}
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            plant = simulate(fault, 100 * seed + list(FAULTS).index(fault), strength=args.strength)
            with TemporaryDirectory() as folder:
                sit(marks, plant, plant.write(Path(folder)), args.peers)
        print(f"{fault:14}", {name: sum(marks[name]["cause first"][k:]) for name, k in before.items()}, flush=True)
    for name, figures in marks.items():
        print(name)
        for figure, values in figures.items():
            if values:
                print(f"  {figure:28}{(np.median if figure in MEDIANS else np.mean)(values):6.3f}  of {len(values)}")


if __name__ == "__main__":
    main()
