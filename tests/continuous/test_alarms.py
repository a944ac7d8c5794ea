import numpy as np
import pytest

SINCE = 30 * 7200
ALARM = {"outcomes": [{"name": "alarm", "any_of": ["trip", "notice"], "bad": [True]}]}
STEPS = {"steps": [{"name": "s", "signals": ["go", "arrived", "oil_ok", "lamp", "tool", "trip", "notice", "oil"]}]}


def recording(rng, start, length=900, stuck_from=np.inf):
    """A slide that arrives a second after it is told to, a frequent notice, and a tool that changes."""
    rows = [(0, tag, False) for tag in ("go", "arrived", "lamp", "notice")] + [(0, "oil_ok", True), (0, "tool", "T0")]
    for k, at in enumerate(np.arange(20, length - 20, 30.0)):
        rows += [(at, "go", k % 2 == 0), (at + 9, "tool", f"T{rng.integers(15)}")]
        rows += [(at + 3, "notice", True), (at + 6, "notice", False)] * (k % 3 == 0)
        rows += [(at + rng.uniform(0.8, 1.2), "arrived", k % 2 == 0)] * bool(at < stuck_from)
    return [(start + at, tag, value) for at, tag, value in rows]


@pytest.fixture(scope="module")
def normal():
    rng = np.random.default_rng(0)
    return [row for k in range(30) for row in recording(rng, k * 7200)]


def window(*rows, stuck_from=np.inf):
    return recording(np.random.default_rng(1), SINCE, 300, stuck_from) + [(SINCE + at, *rest) for at, *rest in rows]


def ranked(result):
    return [(finding.factor, finding.verdict) for finding in result.outcomes[0].findings]


def test_the_rare_state_before_the_alarm_is_the_cause_and_the_lamp_after_it_is_not(explain, normal):
    fault = window((150, "tool", "new"), (200, "oil_ok", False), (204, "trip", True), (204.3, "lamp", True))
    result = explain(normal + fault, SINCE, **ALARM, **STEPS)
    assert ranked(result) == [("oil_ok", "cause")]
    assert [(h.node, h.what) for h in result.outcomes[0].sequence if h.node != "notice"] == [
        ("s.oil_ok", "went off"),
        ("trip", "fired"),
    ]
    assert any("31 recordings" in note for note in result.notes)


def test_a_common_state_is_blamed_when_it_fails_to_follow_its_partner(explain, normal):
    result = explain(normal + window((268, "trip", True), stuck_from=250), SINCE, **ALARM, **STEPS)
    assert ranked(result)[0] == ("arrived", "cause")
    assert next(h for h in result.outcomes[0].sequence if h.node == "s.arrived").what == "stayed off"
    told = (result.outcomes[0].findings[0].onset.timestamp() - SINCE) % 86400
    assert 261 < told < 261.3  # it was told to go at 260, and is overdue once it has taken longer than usual


def test_the_config_s_graph_settles_what_time_stamps_cannot(explain, normal):
    data = normal + window((199.9, "lamp", True), (200, "oil_ok", False), (200.1, "trip", True))
    [blind, *_] = explain(data, SINCE, **ALARM, **STEPS).outcomes[0].findings
    assert {blind.factor, *(twin.factor for twin in blind.twins)} == {"lamp", "oil_ok"}
    told = explain(data, SINCE, **ALARM, **STEPS, knowledge={"causes": [["s.oil_ok", "s.trip"]]})
    assert ranked(told) == [("oil_ok", "cause")]


def test_a_tag_that_normal_running_lacks_is_a_candidate_only_if_it_changes(explain, normal):
    fault = window((0, "oil", 80), (200, "oil_ok", False), (204, "trip", True))
    assert ranked(explain(normal + fault, SINCE, **ALARM, **STEPS)) == [("oil_ok", "cause")]
    fault = window((0, "oil", 80), (203, "oil", 12), (204, "trip", True))
    assert ranked(explain(normal + fault, SINCE, **ALARM, **STEPS))[0][0] == "oil"


def test_an_alarm_is_not_its_own_cause(explain, normal):
    result = explain(normal + window((204, "trip", True)), SINCE, **ALARM, **STEPS)
    assert not [name for name, verdict in ranked(result) if verdict == "cause" or name in ("trip", "notice")]


def test_with_no_outcome_the_first_odd_state_leads(explain, normal):
    result = explain(normal + window((200, "oil_ok", False), (230, "lamp", True)), SINCE, **STEPS)
    assert [name for name, _ in ranked(result)][:2] == ["oil_ok", "lamp"]


@pytest.mark.parametrize("since", [120_000, None])
def test_a_slow_drift_is_the_cause_of_a_single_alarm(since, explain, wander):
    rng, minute = np.random.default_rng(2), np.arange(3000)
    bearing = wander(rng, 3000) + np.maximum(minute - 2300, 0) / 40
    data = {"bearing": bearing, "load": wander(rng, 3000), "trip": minute >= np.argmax(bearing > 14)}
    result = explain(data, since, outcomes=[{"name": "trip", "bad": [True]}])
    assert ranked(result) == [("bearing", "cause")]
    assert result.outcomes[0].findings[0].path == ("s.bearing", "trip")


def test_a_state_that_is_first_logged_in_the_window_and_never_changes_is_no_news(explain):
    flow = np.random.default_rng(0).normal(size=400)
    data = [(60 * k, "flow", value) for k, value in enumerate(flow)] + [
        (60 * k, "mode", "auto") for k in range(320, 400)
    ]
    assert not [f for f in explain(data, since=60 * 300).outcomes[0].findings if f.verdict == "cause"]
