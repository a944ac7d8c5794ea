import numpy as np
from scipy.stats import chi2


def links(plant):
    graph = plant.survey(plant.defects())[1]
    return {(edge.cause, edge.effect): edge.confirmed for edge in graph.edges}


def test_what_only_shares_a_child_with_a_value_is_not_its_cause(line):
    plant = line(0, 2000)
    earlier, own = plant.number("a.x", plant.noise()), plant.number("b.x", plant.noise())
    plant.number("b.sum", earlier + own + plant.noise())
    assert links(plant).keys() == {("a.x", "b.sum"), ("b.x", "b.sum")}


def test_a_straight_link_with_normal_noise_is_seldom_given_a_firm_direction(line):
    firm = []
    for seed in range(30):
        plant = line(seed, 500)
        plant.number("a.y", plant.number("a.x", plant.noise()) + plant.noise())
        firm += links(plant).values()
    assert len(firm) == 30 and sum(firm) <= 1


def test_unrelated_values_are_seldom_linked(line):
    found = []
    for seed in range(5):
        plant = line(seed, 300)
        for k in range(30):
            plant.number(f"{'ab'[k % 2]}.x{k}", plant.rng.exponential(size=300))
        found.append(len(links(plant)))
    assert np.mean(found) <= chi2.sf(np.log(300), 1) * 30 * 29 / 2  # the level of Schwarz's criterion
