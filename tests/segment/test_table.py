"""From exports to the unit table."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from rca.model.errors import RcaError
from rca.model.request import Request
from rca.simulate.plants import SMALL, simulate

START = datetime(2026, 3, 2, tzinfo=UTC)
PASS_FAIL = {"name": "result", "bad": ["NOK"]}
N = 60


def at(*seconds):
    return [None if second is None else START + timedelta(seconds=second) for second in seconds]


def one_table(*outcomes, factors=("x*",), **more):
    return {"steps": [{"name": "s", "factors": list(factors)}], "outcomes": list(outcomes or [PASS_FAIL]), **more}


def units(size=N, **columns):
    results = ["NOK" if row % 6 == 0 else "OK" for row in range(size)]
    plain = {"unit": [f"u{row:04}" for row in range(size)], "time": at(*range(0, 3600 * size, 3600)), "result": results}
    return plain | {"x": np.sin(np.arange(size))} | columns


def equal(found, expected):
    np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-6)


@pytest.fixture
def two_steps():
    config = {
        "steps": [
            {"name": "a", "machines": ["a1", "a2"], "signals": ["hea*", "mode", "absent"], "factors": ["lot"]},
            {"name": "b", "signals": ["speed"]},
        ],
        "ambient": ["air"],
        "outcomes": [PASS_FAIL],
    }
    route = {
        "unit": ["x", "y", "x", "y"],
        "step": ["a", "a", "b", "b"],
        "machine": ["a1", "a2", None, None],
        "start": at(0, 10, 50, 100),
        "end": at(40, 30, 60, 110),
        "lot": [7, 8, None, None],
    }
    log = [
        *[("a1.heat", -500, "10"), ("a1.heat", 30, "20"), ("a2.heat", 0, "5")],
        *[("a1.mode", 0, "warm"), ("a1.mode", 10, "run"), ("a2.mode", 0, "clean")],
        *[
            ("speed", 0, "1"),
            ("speed", 105, "3"),
            ("air", 0, "40"),
            ("air", 30, "60"),
            ("jam", 0, "0"),
            ("jam", 103, "1"),
        ],
    ]
    tags, times, values = zip(*log, strict=True)
    readings = {"tag": tags, "time": at(*times), "value": values}
    results = {"unit": ["x", "y"], "time": at(200, 210), "result": ["OK", "nok"]}
    return config, {"route": route, "readings": readings, "units": results}


def test_a_traced_plant_worked_by_hand(table_of, two_steps):
    config, sources = two_steps
    table = table_of(config, **sources)
    assert table.units == ("x", "y")
    equal(table.responses[0].values, [0, 1])
    equal(table.column("a.heat").values, [12.5, 5])
    equal(table.column("a.heat", "max").values, [20, 5])
    equal(table.column("b.speed").values, [1, 2])
    equal(table.column("b.wait").values, [10, 70])
    equal(table.column("air", step="a").values, [45, 40])
    mode, lot = table.column("a.mode"), table.column("a.lot")
    assert [mode.levels[code] for code in mode.codes] == ["run", "clean"]
    assert lot.levels == ("7", "8")
    assert table.column("a.machine").levels == ("a1", "a2")
    assert {item.name: item.reason[:11] for item in table.left_out} == {"a.absent": "no readings"}


def test_an_outcome_can_be_a_tag(table_of, two_steps):
    config, sources = two_steps
    config["outcomes"] = [{"name": "jam", "bad": [True]}, {"name": "heat", "worse": "higher"}]
    table = table_of(config, **sources)
    equal([response.values for response in table.responses], [[0, 1], [12.5, 5]])
    assert not list(table.find("a.heat"))


def test_exit_times_become_stays(table_of):
    size = 20
    names = [f"u{row:02}" for row in range(size)]
    ends = [*range(100, 100 + 60 * size, 60), *range(130, 130 + 60 * size, 60)]
    route = {"unit": names * 2, "step": ["a"] * size + ["b"] * size, "end": at(*ends)}
    config = {"steps": [{"name": "a"}, {"name": "b"}], "outcomes": [PASS_FAIL]}
    table = table_of(config, route=route, units={"unit": names, "result": ["OK"] * size})
    equal(table.stays["a"].end - table.stays["a"].start, [60] * size)
    equal(table.stays["b"].end - table.stays["b"].start, [30] * size)


def test_time_in_rework_is_not_a_wait(table_of, two_steps):
    config, sources = two_steps
    again = {"unit": ["y"], "step": ["a"], "machine": ["a1"], "start": at(60), "end": at(95), "lot": [8]}
    sources["route"] = pl.concat([pl.DataFrame(sources["route"]), pl.DataFrame(again)])
    table = table_of(config, **sources)
    equal(table.column("b.wait").values, [10, 5])
    equal(table.column("a.machine").values, [0, 1])


def test_a_glob_takes_no_other_steps_tags(table_of, two_steps):
    config, sources = two_steps
    config["steps"][1]["signals"] = ["*"]
    table = table_of(config, **sources)
    assert {c.factor for c in table.columns if c.step == "b" and c.origin == "signal"} == {"speed", "jam"}


@pytest.mark.parametrize("result_times", [True, False])
def test_units_that_wait_out_a_stop_are_not_scrap(table_of, result_times):
    plant = simulate("healthy", shape=SMALL, days=1)
    last = plant.config["steps"][-1]["name"]
    stuck = plant.route.filter(pl.col("step") == last, pl.col("end").dt.hour() >= 20)["unit"].implode()
    route = plant.route.filter(~pl.col("unit").is_in(stuck) | (pl.col("step") != last), pl.col("end").dt.day() == 2)
    results = plant.units.filter(pl.col("unit").is_in(route.filter(step=last)["unit"].implode()))
    table = table_of(plant.config, route=route, units=results if result_times else results.drop("time"))
    assert np.nansum(table.responses[0].values) == (results["result"] == "fail").sum()
    assert table.notes == (
        f"{len(table) - len(results)} units are still on the line, and count as neither good nor bad.",
    )


def test_scrap_has_its_own_ranking_beside_a_measurement(table_of):
    plant = simulate("healthy", shape=SMALL, days=1, outcome="measure")
    kept = ~pl.col("unit").is_in(plant.units["unit"][100:400:10].implode())
    route = plant.route.filter(kept | (pl.col("step") == plant.config["steps"][0]["name"]))
    width, scrap = table_of(plant.config, route=route, units=plant.units.filter(kept)).responses
    assert (scrap.name, scrap.values.sum()) == ("scrapped early", 30)
    np.testing.assert_array_equal(np.isnan(width.values), scrap.values == 1)


def test_a_file_in_which_a_whole_stretch_failed_is_kept(table_of):
    rows = pl.DataFrame(units()).with_columns(
        result=pl.when(pl.int_range(N) >= 48).then(pl.lit("NOK")).otherwise("result")
    )
    table = table_of(one_table(), units=rows[:48], units_2=rows[48:])
    assert table.responses[0].values.sum() == 8 + 12


def test_a_wide_table_is_read_in_parts(table_of, monkeypatch):
    monkeypatch.setattr("rca.store.cells._CELLS_AT_ONCE", 7 * N)
    columns = {f"x{k:02}": np.cos(k + np.arange(N)) for k in range(30)}
    table = table_of(one_table(factors=["x??"]), units=pl.DataFrame(units(**columns)).reverse())
    equal([column.values for column in table.columns], list(columns.values()))


def test_sparse_columns_that_are_filled_alike_share_their_rows(table_of):
    filled = {"xa": 0, "xb": 0, "xc": 1}
    columns = {
        name: np.where(np.arange(N) % 4 == at, np.cos(np.arange(N) * ord(name[1])), np.nan)
        for name, at in filled.items()
    }
    a, b, c = table_of(one_table(factors=["x?"]), units=pl.DataFrame(units(**columns))).columns
    equal([a.values, b.values, c.values], list(columns.values()))
    assert a.rows is b.rows


def test_the_order_of_rows_and_columns_does_not_matter(table_of):
    plant = simulate("lot", 1, shape=SMALL, days=0.5)
    sources = {"route": plant.route, "readings": plant.readings, "units": plant.units}
    shuffled = {kind: rows.sample(fraction=1, shuffle=True, seed=0)[:, ::-1] for kind, rows in sources.items()}
    one, other = table_of(plant.config, **sources), table_of(plant.config, **shuffled)
    assert one.units == other.units
    equal(one.batch, other.batch)
    for first, second in zip(one.columns, other.columns, strict=True):
        assert (first.node, first.summary, first.levels) == (second.node, second.summary, second.levels)
        np.testing.assert_array_equal(first.values, second.values)


def test_bad_columns_are_left_out_with_reasons_and_copies_stay(table_of):
    rows = units(
        x_copy=np.sin(np.arange(N)),
        x_constant=[4.5] * N,
        x_empty=[None] * N,
        x_rare=[1.5, 2.5, *[None] * (N - 2)],
        x_serial=[f"SN{row}" for row in range(N)],
        x_counter=range(N),
    )
    table = table_of(one_table(factors=["*"]), units=rows)
    assert [column.node for column in table.columns] == ["s.x", "s.x_copy"]
    assert {item.name: " ".join(item.reason.replace(":", "").split()[:2]) for item in table.left_out} == {
        "s.x_constant": "never varied",
        "s.x_empty": "no readings",
        "s.x_rare": "nearly empty",
        "s.x_serial": "an identifier",
        "s.x_counter": "an identifier",
    }


@pytest.mark.parametrize(
    ("outcome", "labels", "expected"),
    [
        ({"bad": ["nok"]}, ["OK", "NOK", None, "Nok"], [0, 1, np.nan, 1]),
        ({"bad": [True]}, ["True", "FALSE", "TRUE", "false"], [1, 0, 1, 0]),
        ({"bad": [True]}, [1, 0, 0, 1], [1, 0, 0, 1]),
        ({"bad": [1]}, [-1, 1, -1, -1], [0, 1, 0, 0]),
        ({"bad": ["NOK"]}, ["OK", "OK", "OK", "OK"], [0, 0, 0, 0]),
        ({"bad": ["NOK"]}, ["OK", "NOK", "Scrapped", "pending"], [0, 1, 1, np.nan]),
        ({"bad": ["NOK"]}, [None, "NOK", None, None], [0, 1, 0, 0]),
        ({"good": ["OK"]}, ["OK", "dent", "ok", "rust"], [0, 1, 0, 1]),
        ({"count": True}, [0, 3, None, 1], [0, 3, np.nan, 1]),
        ({"limits": [1, 2]}, [1.5, 2.25, None, 0], [1.5, 2.25, np.nan, 0]),
    ],
)
def test_results_become_responses(table_of, outcome, labels, expected):
    table = table_of(one_table({"name": "result", **outcome}), units=units(4, result=labels))
    equal(table.responses[0].values, expected)


def test_each_defect_code_follows_the_whole(table_of):
    rows = units(result=["dent"] * 6 + ["rust"] * 9 + ["odd"] + ["OK"] * (N - 16))
    table = table_of(one_table({"name": "result", "good": ["OK"]}), units=rows)
    assert [(r.name, r.values.sum()) for r in table.responses] == [
        ("result", 16),
        ("result: rust", 9),
        ("result: dent", 6),
    ]


def test_any_of_takes_names_and_globs(table_of):
    rows = units(4, A1=[0, 1, 0, None], A2=[0, 0, None, None], B=[0, 0, 1, None])
    table = table_of(
        one_table({"name": "alarm", "any_of": ["A*", "B"], "bad": [True]}, factors=["x", "A*"]), units=rows
    )
    equal(table.responses[0].values, [0, 1, 1, np.nan])
    assert [column.node for column in table.columns] == ["s.x"]


@pytest.mark.parametrize(
    ("config", "asked", "message"),
    [
        (one_table({"name": "result", "bad": ["NOKK"]}), Request(), "'NOKK'. Did you mean 'NOK'"),
        (one_table({"name": "result", "worse": "higher"}), Request(), "holds labels"),
        (one_table(factors=["xx"]), Request(), "Did you mean 'x'"),
        (one_table(), Request(outcomes=("reslut",)), "Did you mean 'result'"),
        (one_table(), Request(where={"result": "NOO"}), "Did you mean 'NOK'"),
        (one_table(), Request(since=START + timedelta(days=30)), "no unit has a result in the window"),
    ],
)
def test_mistakes_are_named(table_of, config, asked, message):
    with pytest.raises(RcaError, match=message):
        table_of(config, asked, units=units())


def test_the_request_bounds_the_window_and_its_baseline(table_of):
    def hours(request, **config):
        table = table_of(one_table(**config), request, units=units(line=["A", "B"] * (N // 2)))
        hour = ((table.time - START.timestamp()) / 3600).astype(int)
        return hour[~table.in_window].tolist(), hour[table.in_window].tolist()

    first, second, since, until = at(3600, 3 * 3600, 5 * 3600, 8 * 3600)
    assert hours(Request(since=since, until=until)) == ([0, 1, 2, 3, 4], [5, 6, 7])
    assert hours(Request(since=since, until=until), baseline="2h") == ([3, 4], [5, 6, 7])
    assert hours(Request(since=since, until=until, normal_since=first, normal_until=second)) == ([1, 2], [5, 6, 7])
    assert hours(Request(since=since, until=until, where={"line": "b"})) == ([1, 3], [5, 7])


def test_events_give_the_value_in_force_and_the_time_since(table_of):
    events = {"time": at(5400, 9000), "event": ["recipe"] * 2, "step": ["s"] * 2, "value": ["R1", "R2"]}
    table = table_of(one_table(), units=units(5), events=events)
    recipe = table.column("s.recipe")
    assert [recipe.levels[code] for code in recipe.codes] == ["before the first"] * 2 + ["R1", "R2", "R2"]
    equal(table.column("s.since_recipe").values, [np.nan, np.nan, 1800, 1800, 5400])


@pytest.mark.parametrize("seed", range(3))
def test_weights_undo_a_biased_sample_and_leave_a_random_one_alone(table_of, seed):
    rng, size = np.random.default_rng(seed), 6000
    x = rng.normal(size=size)
    bad = rng.random(size) < np.where(x > 1, 0.4, 0.03)

    def response(tested):
        result = pl.Series(np.where(bad, "NOK", "OK")).zip_with(pl.Series(tested), pl.Series([None], dtype=pl.String))
        seen_in_test = pl.Series(np.where(tested, rng.normal(size=size), np.nan), nan_to_null=True)
        return table_of(one_table(), units=units(size, x=x, x_gauge=seen_in_test, result=result)).responses[0]

    biased = response(rng.random(size) < np.where(x > 1, 0.9, 0.2))
    assert np.nanmean(biased.values) > 2 * bad.mean()
    assert np.nansum(biased.values * biased.weights) == pytest.approx(bad.sum(), rel=0.15)
    assert np.ptp(response(rng.random(size) < 0.2).weights) == 0


def test_a_column_filled_only_for_defects_is_left_out(table_of):
    failed = np.arange(N) % 3 == 0
    codes = [["crack", "burr"][k % 2] if bad else None for k, bad in enumerate(failed)]
    units = {"unit": range(N), "result": np.where(failed, "NOK", "OK"), "x_code": codes, "x1": np.sin(np.arange(N))}
    table = table_of(one_table(), Request(outcomes=("RESULT",), steps=("S",)), units=units)
    assert [column.factor for column in table.columns] == ["x1"]
    assert [item.reason[:25] for item in table.left_out] == ["recorded only for defects"]


def test_limits_that_no_unit_meets_are_refused(table_of):
    units = {"unit": range(N), "length": 50 + np.sin(np.arange(N)), "x1": np.cos(np.arange(N))}
    with pytest.raises(RcaError, match=r"limits. \[4.9, 5.1\]; the values run from 49"):
        table_of(one_table({"name": "length", "limits": [4.9, 5.1]}), units=units)
