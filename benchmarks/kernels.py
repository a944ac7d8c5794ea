"""Our own kernels beside the library calls that could replace them: `python -m benchmarks.kernels`."""

import subprocess
import sys
import time
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

import rca
from rca.effects.sample import Sample, Variable
from rca.effects.surface import surface
from rca.evidence.trial import FALSE_PASS, POWER, size
from rca.stats.components import components


def timed(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def imports():
    """On top of what a question has imported anyway."""
    for module in (
        "statsmodels.regression.linear_model",
        "statsmodels.genmod.generalized_linear_model",
        "statsmodels.sandbox.regression.gmm",
        "statsmodels.stats.proportion",
        "scipy.stats",
    ):
        code = "import rca.questions.text, time; t = time.process_time(); import {}; print(time.process_time() - t)"
        seconds = [float(subprocess.check_output([sys.executable, "-c", code.format(module)])) for _ in range(3)]
        print(f"import {module}: {min(seconds):.2f} s")


def instruments(rng, runs=300):
    """The instrument and some of the noise are shared by the 20 units of a batch. The true effect is 1."""
    batch, covered = np.arange(2000) // 20, []
    for _ in range(runs):
        z, shared = rng.normal(size=(2, 100))[:, batch]
        hidden, own, noise = rng.normal(size=(3, 2000))
        t = z + hidden + own
        frame = pd.DataFrame({"z": z, "t": t, "y": t + hidden + shared + noise, "batch": batch})
        ours = rca.effect(frame, "t", "y", nx.DiGraph(["zt", "ty", "ut", "uy"]), batch="batch")
        low, high = IV2SLS(frame["y"].to_numpy(), sm.add_constant(t), sm.add_constant(z)).fit().conf_int()[1]
        covered.append([ours.low <= 1 <= ours.high, low <= 1 <= high])
    print("instrument, 95% intervals that cover: ours {:.0%}, IV2SLS {:.0%}".format(*np.mean(covered, axis=0)))


def variance_components(rng, units=10_000):
    machine, batch = rng.integers(4, size=units), np.arange(units) // 20
    y = rng.normal(size=4)[machine] + rng.normal(size=units // 20)[batch] + rng.normal(size=units)
    frame = pd.DataFrame({"y": y, "machine": machine, "batch": batch, "all": 0})
    crossed = {"machine": "0 + C(machine)", "batch": "0 + C(batch)"}
    ours = timed(lambda: components(y, {"machine": machine}, {"batch": batch}))
    theirs = timed(lambda: smf.mixedlm("y ~ 1", frame, groups="all", vc_formula=crossed).fit())
    print(f"components of {units:,} units, machines crossed with batches: ours {ours:.3f} s, MixedLM {theirs:.0f} s")


def surfaces(rng):
    """A limit on one setting separates the good units from the bad."""
    a, b = rng.normal(size=(2, 1000))
    y = 1.0 * (a > 1)
    sample = Sample({"a": Variable(a), "b": Variable(b), "y": Variable(y)}, np.ones(1000))
    ours = surface(sample, "y", "binary", ["a", "b"], [])
    theirs = sm.GLM(y, ours.design(), sm.families.Binomial()).fit()
    print(f"surface, log-odds of the setting that decides: ours {ours.coefficients[1]:.2g}, GLM {theirs.params[1]:.2g}")


def trial_sizes(rng, faulty=0.12, safe=0.03, clustering=1.0, runs=20_000):
    """Each run is a batch of its own, and nothing is wrong: both arms have the faulty rate."""
    variances = faulty * (1 - faulty), safe * (1 - safe)
    pairs, run, _, margin = size(faulty - safe, variances, clustering, 48)
    usual = samplesize_proportions_2indep_onetail(faulty - safe, safe, POWER, alpha=FALSE_PASS, alternative="larger")
    weight = 1 / (clustering * variances[0]) - 1

    def defects(pairs):
        rates = rng.beta(faulty * weight, (1 - faulty) * weight, (2, runs, pairs))
        return rng.binomial(run, rates).sum(axis=2)

    a, b = defects(pairs)
    ours = np.mean(a - b >= np.ceil(margin * pairs * run + 0.5))
    a, b = defects(fewer := int(np.ceil(usual / run)))
    theirs = np.mean(a - b > 1.645 * np.sqrt((a + b) * (1 - (a + b) / (2 * fewer * run))))
    print(f"trial in batches, false passes where 5% are allowed: ours {ours:.1%}, the usual size and test {theirs:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    imports()
    for part in (instruments, surfaces, trial_sizes, variance_components):
        part(np.random.default_rng(0))
