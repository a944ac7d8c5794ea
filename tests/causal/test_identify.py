from contextlib import suppress
from itertools import combinations, product

import networkx as nx
import numpy as np
import polars as pl
import pytest
from y0.algorithm.identify import identify_outcomes
from y0.dsl import Variable
from y0.graph import NxMixedGraph

import rca
from rca.effects.formula import table_of
from rca.graph.backdoor import adjustment_set
from rca.graph.docalculus import do_expression
from rca.graph.identify import identify, separated


def graph(text):
    return nx.DiGraph([tuple(edge.split(">")) for edge in text.split()])


def seen(dag):
    return sorted(node for node in dag if not node.startswith("u"))


def random_graph(seed):
    """A graph with hidden common causes, a treatment, and an outcome that it leads to."""
    rng = np.random.default_rng(seed)
    while True:
        names = [f"v{k}" for k in rng.permutation(rng.integers(3, 8))]
        dag = nx.DiGraph([pair for pair in combinations(names, 2) if rng.random() < 0.4])
        if ends := [(t, y) for t in dag for y in sorted(nx.descendants(dag, t))]:
            ties = [pair for pair in combinations(list(dag), 2) if rng.random() < 0.3][:6]
            dag.add_edges_from((f"u{k}", node) for k, pair in enumerate(ties) for node in pair)
            return dag, *ends[rng.integers(len(ends))]


def world(dag, treatment, outcome, seed):
    """Two-valued nodes with random tables: the exact observed distribution, and P(outcome = 1 | do(0)), do(1)."""
    rng, nodes = np.random.default_rng(seed), sorted(dag)
    states = dict(zip(nodes, np.array(list(product([0, 1], repeat=len(nodes)))).T, strict=True))
    factors = {}
    for node in nodes:
        chance = rng.uniform(0.15, 0.85, [2] * len(dag.pred[node]))[tuple(states[p] for p in dag.pred[node])]
        factors[node] = np.where(states[node], chance, 1 - chance)
    joint = np.prod(list(factors.values()), axis=0)
    truth = [np.sum(joint / factors[treatment] * (states[treatment] == t) * states[outcome]) for t in (0, 1)]
    return joint.reshape(-1, *[2] * len(seen(dag))).sum(axis=0), truth


def test_agrees_with_y0_and_every_formula_is_exact():
    identified = 0
    for seed in range(500):
        dag, t, y = random_graph(seed)
        names = seen(dag)
        reference = NxMixedGraph.from_str_edges(
            nodes=names,
            directed=list(dag.subgraph(names).edges),
            undirected=[tuple(dag.succ[node]) for node in dag if node not in names],
        )
        if identify_outcomes(reference, Variable(t), Variable(y)) is None:
            with suppress(rca.NotIdentified):
                assert identify(dag, t, y, names).strategy == "instrument"
            with pytest.raises(rca.NotIdentified):
                do_expression(dag, t, y, names)
            continue
        identified += 1
        assert identify(dag, t, y, names).strategy != "instrument"
        joint, truth = world(dag, t, y, seed)
        table = np.broadcast_to(table_of(do_expression(dag, t, y, names), joint, names), joint.shape)
        found = np.moveaxis(table, [names.index(t), names.index(y)], [0, 1])[:, 1].reshape(2, -1)
        assert found == pytest.approx(np.broadcast_to(np.array(truth)[:, None], found.shape))
    assert 150 < identified < 400


def test_estimates_approach_the_true_value():
    tried = {"backdoor": [], "front_door": [], "do_calculus": []}
    for seed in range(3000):
        dag, t, y = random_graph(seed)
        try:
            errors = tried[identify(dag, t, y, seen(dag)).strategy]
        except (rca.NotIdentified, KeyError):
            continue
        if len(errors) < 8:
            joint, truth = world(dag, t, y, seed)
            cells = np.random.default_rng(seed).choice(joint.size, 40_000, p=joint.ravel())
            frame = pl.DataFrame(dict(zip(seen(dag), np.unravel_index(cells, joint.shape), strict=True)))
            errors.append(abs(rca.effect(frame, t, y, dag).estimate - (truth[1] - truth[0])))
    assert all(len(errors) == 8 and max(errors) < 0.02 for errors in tried.values()), tried


def test_backdoor_set_is_valid_and_found_whenever_one_exists():
    for seed in range(300):
        dag, t, y = random_graph(seed)
        pool = set(seen(dag)) - nx.descendants(dag, t) - {t}
        subsets = (set(s) for size in range(len(pool) + 1) for s in combinations(pool, size))
        valid = [s for s in subsets if separated(dag, [t], [y], s, cut=[t])]
        if valid:
            assert adjustment_set(dag, t, y, seen(dag)) in valid
        else:
            with pytest.raises(rca.NotIdentified):
                adjustment_set(dag, t, y, seen(dag))


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("t>y i>t p>y a>t a>b b>y", "bp"),
        ("t>m m>y w>m t>c y>c", "w"),
        ("t>y u1>t u1>c u2>c u2>y", ""),
        ("t>y u>t u>a a>y", "a"),
    ],
)
def test_most_efficient_set(edges, expected):
    assert adjustment_set(graph(edges), "t", "y", seen(graph(edges))) == set(expected)


@pytest.mark.parametrize(
    ("edges", "strategy", "formula"),
    [
        ("t>y a>t a>y", "backdoor", "Σ{Z} P(Z) E[y | t, Z], where Z = a"),
        ("t>m m>y u>t u>y", "front_door", "Σ{m} P(m | t) Σ{t′} P(t′) E[y | m, t′]"),
        ("z>t t>y u>t u>y a>z a>y", "instrument", "Cov(y, T | a)"),
        ("w>z z>t t>y u1>w u1>t u2>w u2>y", "do_calculus", " / "),
        ("y>t", "no_path", "= E[y]"),
    ],
)
def test_textbook_graphs(edges, strategy, formula):
    estimand = identify(graph(edges), "t", "y", seen(graph(edges)))
    assert estimand.strategy == strategy and formula in estimand.formula and estimand.assumptions


@pytest.mark.parametrize(
    "edges", ["t>y u>t u>y", "z>t z>y t>y u>t u>y", "z>t t>y u>t u>y u>z u2>t", "t>m m>y u>t u>y u>m"]
)
def test_says_what_to_measure(edges):
    with pytest.raises(rca.NotIdentified, match="Measure 'u',"):
        identify(graph(edges), "t", "y", seen(graph(edges)))
