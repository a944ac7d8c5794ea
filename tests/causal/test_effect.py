import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit

import rca
from benchmarks.intervals import CASES, measure

GRAPH = nx.DiGraph(["ty", "at", "ay", "bt", "by"])
METHODS = ["stratification", "regression", "weighting", "matching", "doubly_robust"]


def data(size=3000, seed=0, pull=1.0, continuous=False):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, size))
    t = pull * a + rng.normal(size=size) if continuous else 1.0 * (rng.random(size) < expit(pull * a))
    return pl.DataFrame({"a": a, "b": b, "t": t, "y": 2 * t + a + b + noise})


def near(found, truth):
    return abs(found.estimate - truth) < found.high - found.low < 0.6 * max(abs(truth), 1)


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover(name):
    coverage, bias, width = measure(name, 20)
    assert coverage >= 0.8 and abs(bias) < width / 4


@pytest.mark.parametrize(
    "shape",
    [lambda a, b: a * b, lambda a, b: a**2 + np.sin(2 * b) - 1, lambda a, b: 2.0 * (a > 0) * (b > 0.3)],
    ids=["product", "curves", "box"],
)
def test_default_copes_with_nonlinear_confounding(shape):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 5000))
    t = rng.random(5000) < expit(shape(a, b))
    frame = pl.DataFrame({"a": a, "b": b, "t": t, "y": t + 2 * shape(a, b) + noise})
    assert near(rca.effect(frame, "t", "y", GRAPH), 1)
    assert rca.effect(frame, "t", "y", GRAPH, method="regression").low > 1.2


def test_regression_equals_statsmodels_with_batches_and_weights():
    frame = data(continuous=True).with_columns(batch=np.arange(3000) // 30, w=1 + pl.col("b").abs())
    fit = sm.WLS(frame["y"].to_numpy(), sm.add_constant(frame["t", "a", "b"].to_numpy()), frame["w"].to_numpy())
    # Clustered by batch, with the covariance of neighbouring batches.
    options = {"time": frame["batch"].to_numpy(), "maxlags": 1, "kernel": "uniform"}
    fit = fit.fit(cov_type="hac-groupsum", cov_kwds=options | {"df_correction": False}, use_t=False)
    found = rca.effect(frame, "t", "y", GRAPH, method="regression", batch="batch", weights="w")
    assert found.estimate == pytest.approx(fit.params[1])
    assert (found.high - found.low) / 2 == pytest.approx(1.99 * fit.bse[1], rel=0.03)  # t with about 80 degrees


def test_robustness_value_follows_from_the_t_statistic():
    frame = data(continuous=True)
    fit = sm.OLS(frame["y"].to_numpy(), sm.add_constant(frame["t", "a", "b"].to_numpy())).fit()
    found = rca.effect(frame, "t", "y", GRAPH, method="regression").sensitivity
    assert found.to_zero**2 / (1 - found.to_zero) == pytest.approx(fit.tvalues[1] ** 2 / fit.df_resid)


def test_groups_and_the_treated():
    frame = data(6000).with_columns(y=pl.col("y") + 2 * pl.col("t") * (pl.col("a") > 0), g=pl.col("a") > 0)
    found = rca.effect(frame, "t", "y", nx.DiGraph([*GRAPH.edges, "ag"]), by="g")
    assert near(found, 3) and near(found.groups[0].effect, 2) and near(found.groups[1].effect, 4)
    assert near(rca.effect(frame, "t", "y", GRAPH, among="treated"), 2 + 2 * frame.filter(t=1)["g"].mean())


def test_dose_response_curve():
    frame = data(6000, continuous=True).with_columns(y=pl.col("y") + pl.col("t") ** 2)
    found = rca.effect(frame, "t", "y", GRAPH, curve=True, treated=1, control=0)
    assert near(found, 3)
    assert [dose.outcome.estimate for dose in found.curve] == pytest.approx(
        [2 * dose.value + dose.value**2 for dose in found.curve], abs=0.3
    )
    assert found.curve[4].extrapolated < 0.05 < 0.3 < found.curve[0].extrapolated
    with pytest.raises(rca.NotIdentified, match="outside what has been run"):
        rca.effect(frame, "t", "y", GRAPH, treated=50, control=0)


def test_direct_and_indirect_effects_with_interaction():
    frame = data(8000).with_columns(m=pl.col("t") + np.random.default_rng(9).normal(size=8000))
    frame = frame.with_columns(y=pl.col("y") + pl.col("m") * (1 + pl.col("t")), l=pl.col("t") + pl.col("b").sin())
    split = rca.effect(frame, "t", "y", nx.DiGraph([*GRAPH.edges, "tm", "my"]), through="m", held_at=1).mediation
    assert near(split.controlled_direct, 3) and near(split.natural_direct, 2) and near(split.natural_indirect, 2)
    assert near(split.total, 4)
    witness = nx.DiGraph([*GRAPH.edges, "tm", "my", "tl", "lm", "ly"])
    split = rca.effect(frame, "t", "y", witness, through="m", held_at=1).mediation
    assert near(split.controlled_direct, 3) and split.natural_direct is None and "also moves l" in split.reason
    with pytest.raises(rca.NotIdentified, match="Measure 'u'"):
        rca.effect(frame, "t", "y", nx.DiGraph([*GRAPH.edges, "tm", "my", "um", "uy"]), through="m")


def test_formula_with_continuous_variables():
    u, v, *noise = np.random.default_rng(0).normal(size=(6, 20_000))
    z = (w := u + v + noise[0]) + noise[1]
    t = z + u + noise[2]
    frame = pl.DataFrame({"w": w, "z": z, "t": t, "y": t + 2 * v + noise[3]})
    found = rca.effect(frame, "t", "y", nx.DiGraph(["wz", "zt", "ty", "uw", "ut", "vw", "vy"]))
    assert found.method == "do_calculus" and near(found, 1) and found.crude > 1.15


def test_weak_instrument_is_refused():
    frame = data(continuous=True).rename({"a": "hidden", "b": "z"})
    with pytest.raises(rca.NotIdentified, match="Weak instrument"):
        rca.effect(frame, "t", "y", nx.DiGraph(["zt", "ty", "at", "ay"]))


@pytest.mark.parametrize("method", METHODS)
def test_overlap(method):
    weak = rca.effect(data(pull=2.5), "t", "y", GRAPH, method=method)
    assert 0.08 < weak.overlap.extrapolated < 0.25 and "extrapolation" in weak.overlap.text
    assert abs(weak.estimate - 2) < 0.5
    for frame in (data(pull=30), data().with_columns(t=pl.col("a") > 0), data().with_columns(a=pl.col("t") * 3)):
        with pytest.raises(rca.NotIdentified, match="No overlap"):
            rca.effect(frame, "t", "y", GRAPH, method=method)


@pytest.mark.parametrize("method", METHODS)
def test_awkward_columns(method):
    plain = rca.effect(data(), "t", "y", GRAPH, method=method)
    shuffled = data().sample(fraction=1, shuffle=True, seed=1).select("y", "t", "b", "a")
    assert rca.effect(pd.DataFrame(shuffled.to_dict(as_series=False)), "t", "y", GRAPH, method=method) == plain
    scaled = data().with_columns(a=pl.col("a") * 1e-12, b=pl.col("b") * 1e9 + 1e12, y=pl.col("y") * 1e-9)
    assert rca.effect(scaled, "t", "y", GRAPH, method=method).estimate * 1e9 == pytest.approx(plain.estimate, rel=1e-3)
    rng = np.random.default_rng(1)
    awkward = data().with_columns(
        a=pl.when(pl.Series(rng.random(3000) < 0.7)).then("a"),
        y=pl.when(pl.Series(rng.random(3000) < 0.98)).then("y").otherwise(np.inf),
        c=0.1,
        d=pl.col("b") * 3,
        e=pl.when(pl.col("b") > 0).then(pl.lit("high")).otherwise(pl.lit("low")),
    )
    graph = nx.DiGraph([*GRAPH.edges, "ct", "cy", "dt", "dy", "be", "et", "ey"])
    found = rca.effect(awkward, "t", "y", graph, method=method)
    assert near(found, 2) and "most often of a" in found.notes[0]


def test_dose_that_is_a_multiple_of_a_covariate():
    with pytest.raises(rca.NotIdentified, match="multiple"):
        rca.effect(data().with_columns(t=pl.col("a") * 3), "t", "y", GRAPH)


def test_sparse_switch_and_its_delayed_copy():
    switch = np.random.default_rng(0).random(5001) < 0.02
    frame = pl.DataFrame({"t": switch[1:], "a": switch[:-1], "y": switch[1:]})
    assert rca.effect(frame, "t", "y", nx.DiGraph(["ty", "at", "ay"])).estimate == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_many_levels_one_with_a_handful(method):
    frame = data(6000)
    level = np.where(np.arange(6000) < 4, "A", np.where(frame["t"], np.where(np.arange(6000) % 2, "C", "D"), "B"))
    frame = frame.with_columns(t=level, y=pl.col("y") + pl.Series(level == "D"))
    found = rca.effect(frame, "t", "y", GRAPH, method=method)
    few, second, third = found.levels
    assert found.control == "B" and "Only 4 units" in few.reason and near(second.effect, 2) and near(third.effect, 3)
    assert rca.effect(frame, "t", "y", GRAPH, method=method, treated="b").control == "the others"
    with pytest.raises(rca.NotIdentified, match="Only 4 units"):
        rca.effect(frame, "t", "y", GRAPH, method=method, treated="A")


def test_one_batch_is_no_evidence():
    frame = data().with_columns(batch=np.arange(3000) // 100, t=np.arange(3000) < 100)
    with pytest.raises(rca.NotIdentified, match="one or two batches"):
        rca.effect(frame, "t", "y", GRAPH, batch="batch")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": "tt"}, "Did you mean 't'"),
        ({"graph": nx.DiGraph(["ty", "yt"])}, "cycle"),
        ({"graph": nx.Graph(["ty"])}, "DiGraph"),
        ({"graph": nx.DiGraph(["ta"])}, "no node 'y'"),
        ({"outcome": "t"}, "two roles"),
        ({"method": "magic"}, "no method"),
        ({"treated": 7}, "No unit has"),
        ({"frame": data().with_columns(t=1)}, "same for all"),
        ({"frame": data().with_columns(y=pl.lit("OK"))}, "holds text"),
        ({"frame": data().with_columns(y=np.nan)}, "'y' is missing"),
        ({"frame": data().clear()}, "Only 0 units"),
        ({"frame": data().with_columns(pl.col("a").cast(str))}, "3,000 labels"),
        ({"frame": data(continuous=True), "method": "matching"}, "continuous"),
        ({"weights": "a"}, "positive"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(rca.DataError, match=message):
        rca.effect(**{"frame": data(), "treatment": "t", "outcome": "y", "graph": GRAPH} | change)
