"""A confounder is allowed for although some units lack it, it acts together with another, or it takes time to act."""

from dataclasses import replace

import numpy as np
import pytest

from rca.model.analysis import Analysis
from rca.model.table import Column, Response
from rca.verdict.diagnosis import diagnose
from tests.verdict.conftest import PLANT


def causes(plant, harm):
    findings = plant.explain(Response("depth", "depth", "measure", harm + plant.noise())).findings
    return {f.node for f in findings if f.verdict == "cause"}


def given(plant, name, values, levels=()):
    plant.columns.append(Column.of(None, name, "given", values, levels=levels))


def sampled(plant, values, share):
    return np.where(plant.rng.random(plant.units) < share, values, np.nan)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cause", ["a.moisture", "b.torque"])
def test_a_number_that_is_measured_on_a_sample_and_its_complete_follower_are_told_apart(line, cause, seed):
    plant = line(seed, 2500)
    moisture = plant.noise()
    plant.number("a.moisture", sampled(plant, moisture, 0.4))
    torque = plant.number("b.torque", moisture + 0.7 * plant.noise())
    assert causes(plant, 0.8 * (moisture if cause == "a.moisture" else torque)) == {cause}


@pytest.mark.parametrize("seed", range(3))
def test_what_a_product_sets_is_not_blamed_where_some_units_lack_the_product(line, seed):
    plant = line(seed, 2500)
    product = plant.rng.integers(3, size=plant.units)
    given(plant, "product", sampled(plant, product, 0.7), ("P1", "P2", "P3"))
    plant.number("b.speed", 1.5 * product + plant.noise())
    assert causes(plant, 0.8 * product) == set()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("acts", [False, True])
def test_what_two_given_columns_set_together_is_blamed_only_if_it_acts(line, acts, seed):
    plant = line(seed, 2500)
    width, length = np.exp(0.4 * plant.rng.normal(size=(2, plant.units)))
    given(plant, "width", width)
    given(plant, "length", length)
    weight = plant.number("b.weight", width * length + 0.15 * plant.noise())
    assert causes(plant, 1.5 * (weight if acts else width * length)) == ({"b.weight"} if acts else set())


def test_what_settles_with_the_outcome_after_a_change_of_grade_is_seldom_blamed(line):
    blamed = 0
    for seed in range(10):
        plant = line(seed, 1200)
        grade = np.repeat(plant.rng.integers(3, size=40), 30)
        given(plant, "grade", 1.0 * grade, ("G1", "G2", "G3"))
        settled = np.convolve(np.r_[grade[:2], grade], [0.3, 0.4, 0.3], "valid")
        plant.number("a.steam", settled + 0.05 * plant.noise())
        blamed += len(causes(plant, 6 * settled))
    assert blamed <= 1  # the gate of size passes one in forty by chance


@pytest.mark.parametrize("seed", range(3))
def test_the_siblings_of_a_machine_that_hurts_one_product_most_are_not_blamed(line, seed):
    plant = line(seed, 2400)
    product = np.repeat(plant.rng.integers(3, size=48), 50)
    given(plant, "product", 1.0 * product, ("P1", "P2", "P3"))
    plant.machine["a"] = np.where(plant.rng.random(2400) < 0.1 + 0.35 * product, 2, plant.machine["a"] % 2)
    roughness = 2.8**product * np.exp(0.25 * plant.noise() + 0.26 * (plant.machine["a"] == 0))
    findings = plant.explain(Response("roughness", "roughness", "measure", roughness)).findings
    assert {f.machine for f in findings if f.verdict == "cause"} == {"a-1"}


@pytest.mark.parametrize("stains", [False, True])
def test_a_machine_is_blamed_for_a_code_only_if_it_shows_without_the_other_codes(surveyed, stains):
    rng = np.random.default_rng(0)
    machine = rng.integers(3, size=4000)
    cracked = rng.random(4000) < np.where(machine == 0, 0.6, 0.03)
    stained = rng.random(4000) < 0.2 + 0.15 * stains * (machine == 1)
    result = np.where(cracked, "crack", np.where(stained, "stain", "OK"))
    columns = {"machine": [f"M{k}" for k in machine], "speed": rng.normal(size=4000), "result": result}
    explained = surveyed(columns, {"name": "result", "good": ["OK"]}).analysis.explained
    stain = next(one.diagnosis for one in explained if "stain" in one.diagnosis.name)
    assert [f.machine for f in stain.findings if f.verdict == "cause"] == ["M1"] * stains


def with_late_results(plant, defects, delay):
    """The table in the order of the results, which come `delay` seconds after each unit left the line."""
    table, graph = plant.survey(defects)
    order = np.argsort(time := table.time + delay, kind="stable")
    stays = {
        step: replace(one, machine=one.machine[order], start=one.start[order], end=one.end[order])
        for step, one in table.stays.items()
    }
    columns = tuple(replace(column, data=column.data[order]) for column in table.columns)
    responses = (replace(defects, values=defects.values[order]),)
    table = replace(table, time=time[order], batch=None, stays=stays, columns=columns, responses=responses)
    return diagnose(Analysis(table, graph), PLANT).explained[0].diagnosis.findings


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("harm", [0, 1.0])
def test_failures_that_are_logged_hours_late_accuse_only_a_bad_machine(line, harm, seed):
    plant = line(seed, 3000)
    defects = plant.defects(harm * (plant.machine["b"] == 1), rate=0.08)
    findings = with_late_results(plant, defects, 6 * 3600 * defects.values)
    assert [f.machine for f in findings if f.verdict == "cause"] == ["b-2"] * bool(harm)
