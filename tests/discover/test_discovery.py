import networkx as nx
import numpy as np
import pytest
from scipy.signal import lfilter

from rca.discover.covariances import lagged_covariances
from rca.discover.within import links_within
from rca.graph.process import ProcessOrder
from rca.model.graph import Links
from rca.model.plant import Knowledge, Plant, Step
from rca.model.result import Edge
from rca.model.series import Machine, MachineSeries

TICKS = 20_000


def wander(rng, keep=0.8, draw="normal"):
    shocks = rng.normal(size=TICKS) if draw == "normal" else rng.uniform(-1.73, 1.73, TICKS)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks)


def found(rng, **signals):
    values = np.array([x + 0.1 * rng.normal(size=TICKS) for x in signals.values()], np.float32)
    covariances = lagged_covariances(MachineSeries(Machine("s", "m", {}), tuple(signals), 0.0, 10.0, values))
    links = links_within(covariances, lambda a, b: True)
    plant = Plant(path="p", store="p", name="p", sources=(), steps=(Step(name="s"),))
    graph = ProcessOrder(plant, dict.fromkeys(signals, ("s", "signal"))).graph([links], {}, timed=False)
    return {(e.cause, e.effect): e.lag_seconds for e in graph.edges}, graph.undecided


@pytest.mark.parametrize("lag", [1, 3, 40, 400])
def test_a_chain_is_found_with_its_lag_and_no_shortcut(lag):
    rng = np.random.default_rng(lag)
    a = wander(rng)
    b = np.roll(a, lag) + 0.6 * wander(rng)
    edges, _ = found(rng, a=a, b=b, c=np.roll(b, 2) + 0.6 * wander(rng), d=wander(rng))
    assert edges == {("a", "b"): pytest.approx(10 * lag, rel=0.05), ("b", "c"): 20}


def test_a_link_with_no_straight_part_is_found():
    rng = np.random.default_rng(0)
    a = wander(rng)
    assert found(rng, a=a, b=np.roll(a, 2) ** 2 + 0.6 * wander(rng))[0].keys() == {("a", "b")}


def test_shared_drift_set_points_and_outages_are_no_links():
    links = 0
    for seed in range(20):
        rng, at = np.random.default_rng(seed), np.arange(TICKS)
        outage = np.where((at // 500) % 7 == 3, np.nan, 0)
        signals = {name: wander(rng) + 0.5 * wander(rng, 0.999) + 4 * (at > 9000) + outage for name in "abcd"}
        links += sum(map(len, found(rng, **signals)))
    assert links <= 1


def test_an_instant_link_gets_a_direction_only_where_its_noise_shows_one():
    rng = np.random.default_rng(1)
    a = wander(rng, 0.3, "uniform")
    assert found(rng, b=a + 0.7 * wander(rng, 0.3, "uniform"), a=a)[0] == {("a", "b"): 0}
    a = wander(rng)
    edges, undecided = found(rng, a=a, b=a + 0.7 * wander(rng))
    assert edges == {} and len(undecided) == 1


def test_process_order_and_knowledge_bound_the_graph():
    steps = Step(name="cut"), Step(name="dye", after=()), Step(name="sew", after=("cut", "dye"))
    knowledge = Knowledge(causes=(("sew.a", "sew.b"),), never=(("cut.a", "sew.b"), ("dye.a", "result")))
    plant = Plant(path="p", store="p", name="p", sources=(), steps=steps, knowledge=knowledge)
    nodes = {node: (node[:3], "signal") for node in ("cut.a", "dye.a", "sew.a", "sew.b")}
    order = ProcessOrder(plant, nodes | {"air": (None, "ambient"), "sew.machine": ("sew", "machine")})
    allowed = {(a, b) for a in nodes for b in nodes if order.may_cause(a, b)}
    assert allowed == {("cut.a", "sew.a"), ("dye.a", "sew.a"), ("dye.a", "sew.b"), ("sew.a", "sew.b")}
    assert order.may_cause("air", "cut.a") and not order.may_cause("cut.a", "air")
    graph = order.graph(
        [Links((Edge(cause="air", effect="cut.a", method="granger"),), ())], {"result": "result"}, timed=True
    )
    assert nx.is_directed_acyclic_graph(graph.dag) and not graph.dag.has_edge("dye.a", "result")
    assert [(e.effect, e.method) for e in graph.edges] == [("cut.a", "granger"), ("sew.b", "declared")]
    assert set(graph.dag.predecessors("sew.b")) == {"sew.a", "sew.machine", "time"}


def test_a_cause_with_two_sensors_keeps_its_link():
    rng = np.random.default_rng(3)
    a = wander(rng)
    edges, undecided = found(rng, a=a, a_too=a, b=np.roll(a, 2) + 0.6 * wander(rng))
    assert edges and edges.keys() <= {("a", "b"), ("a_too", "b")}
    assert [{e.cause, e.effect} for e in undecided] == [{"a", "a_too"}]


AT = np.arange(TICKS)
UPSETS = {
    "glitches": lambda rng, x: np.where(rng.random(TICKS) < 3e-4, -9999, x),
    "stops": lambda rng, x: np.where(AT % 3000 < 40, 0, x + 100),
    "recipes": lambda rng, x: x + 30 * rng.normal(size=3)[AT // 400 % 3],
    "huge unit": lambda rng, x: 1e20 * x,
}


@pytest.mark.parametrize("upset", UPSETS)
def test_a_few_wild_jumps_neither_hide_a_link_nor_make_one(upset):
    rng = np.random.default_rng(3)
    a = wander(rng)
    signals = {"a": a, "b": np.roll(a, 3) + 0.6 * wander(rng), "c": wander(rng), "d": wander(rng)}
    assert found(rng, **{name: UPSETS[upset](rng, x) for name, x in signals.items()}) == ({("a", "b"): 30}, ())


def test_counters_are_not_linked_and_a_set_point_that_steps_once_is():
    rng, setting = np.random.default_rng(4), 20.0 * (AT > 9000)
    signals = {"hours": AT, "made": np.cumsum(rng.poisson(4, TICKS)), "age": AT % 700, "set": setting}
    signals["held"] = 20.0 * (AT > 9001) + wander(rng)
    series = MachineSeries(Machine("s", "m", {}), tuple(signals), 0.0, 10.0, np.array([*signals.values()], np.float32))
    links = links_within(lagged_covariances(series), lambda a, b: True)
    assert [(e.cause, e.effect) for e in (*links.edges, *links.undecided)] == [("set", "held")]
