"""Published values. The data come from the causaldata package."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from causaldata import close_college, nhefs_complete
from statsmodels.sandbox.regression.gmm import IV2SLS

import rca


def confounded(covariates, treatment, outcome):
    return nx.DiGraph([(treatment, outcome), *((name, to) for name in covariates for to in (treatment, outcome))])


def test_nhefs_of_hernan_and_robins():
    data = nhefs_complete.load_pandas().data
    labels, numbers = ["sex", "race", "education", "exercise", "active"], ["age", "smokeintensity", "smokeyrs", "wt71"]
    frame = data[labels].astype(str).join(data[[*numbers, "qsmk", "wt82_71"]].astype(float))
    frame = frame.join((frame[numbers] ** 2).add_suffix("²"))
    graph = confounded(frame.columns.drop(["qsmk", "wt82_71"]), "qsmk", "wt82_71")
    weighted = rca.effect(frame, "qsmk", "wt82_71", graph, method="weighting")
    standardised = rca.effect(frame, "qsmk", "wt82_71", graph, method="regression", modifiers=["smokeintensity"])
    assert [round(value, 2) for value in (weighted.crude, weighted.estimate, standardised.estimate)] == [
        2.54,
        3.44,
        3.52,
    ]
    assert max(abs(row.after) for row in weighted.balance) < 0.05 < 0.25 < abs(weighted.balance[0].before)
    assert 3.1 < rca.effect(frame, "qsmk", "wt82_71", graph).estimate < 3.7


def test_cards_instrument():
    data = close_college.load_pandas().data.dropna().astype(float)
    covariates = ["exper", "black", "south", "married", "smsa"]
    graph = confounded([*covariates, "ability"], "educ", "lwage")
    graph.add_edges_from([("nearc4", "educ"), *((name, "nearc4") for name in covariates)])
    found = rca.effect(data, "educ", "lwage", graph)
    regressors, instruments = (sm.add_constant(data[[first, *covariates]]) for first in ("educ", "nearc4"))
    reference = IV2SLS(data["lwage"], regressors, instruments).fit()
    first_stage = sm.OLS(data["educ"], instruments).fit(cov_type="HC1")
    assert found.estimand.instruments == ("nearc4",)
    assert found.estimate == pytest.approx(reference.params["educ"], rel=1e-7)
    assert (found.low, found.high) == pytest.approx(reference.conf_int().loc["educ"].tolist(), abs=0.003)
    assert found.instrument_strength == pytest.approx(first_stage.tvalues["nearc4"] ** 2, rel=0.01)


def counted(cells):
    return pl.DataFrame(
        [(t, z, k < ones) for t, z, ones, size in cells for k in range(size)], ["t", "z", "y"], orient="row"
    )


@pytest.mark.parametrize("method", ["stratification", "regression", "weighting", "matching", "doubly_robust"])
def test_simpsons_table_read_both_ways(method):
    stones = counted([(1, 0, 81, 87), (0, 0, 234, 270), (1, 1, 192, 263), (0, 1, 55, 80)])
    confounder = rca.effect(stones, "t", "y", confounded("z", "t", "y"), method=method)
    mediator = rca.effect(stones, "t", "y", nx.DiGraph(["tz", "zy", "ty"]), method=method)
    assert confounder.estimate == pytest.approx(0.0537, abs=0.01 if method == "doubly_robust" else 1e-4)
    assert round(mediator.estimate, 3) == round(confounder.crude, 3) == -0.046


def test_pearls_smoking_and_tar():
    smokers = counted([(1, 1, 323, 380), (0, 1, 1, 20), (1, 0, 18, 20), (0, 0, 38, 380)])
    for method in (None, "do_calculus"):
        found = rca.effect(smokers, "t", "y", nx.DiGraph(["tz", "zy", "ut", "uy"]), method=method)
        assert found.estimate == pytest.approx(0.4525 - 0.4975) and found.crude > 0.7


def test_collider_and_berkson():
    t, y, noise = np.random.default_rng(0).normal(size=(3, 5000))
    frame, graph = pl.DataFrame({"t": t, "y": y, "c": t + y + noise > 0}), nx.DiGraph(["ty", "tc", "yc"])
    found = rca.effect(frame, "t", "y", graph)
    assert found.low < 0 < found.high and found.estimand.adjust == ()
    admitted = frame.filter("c")
    assert admitted.select(pl.corr("t", "y")).item() < -0.2
    for ask in (lambda: rca.effect(admitted, "t", "y", graph), lambda: rca.effect(frame, "t", "y", graph, by="c")):
        with pytest.raises(rca.NotIdentified, match="Berkson"):
            ask()
