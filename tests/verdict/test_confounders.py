"""A confounder is allowed for although some units lack it, or it acts together with another."""

import numpy as np
import pytest

from rca.model.table import Column, Response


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
