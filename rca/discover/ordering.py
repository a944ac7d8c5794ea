"""The likeliest order of the values whose order the process does not give.

Each value in turn moves to the place where all the mechanisms together cost least (Andrews and others, 2023). That uses
what a curved link, noise that is not normal, and two causes of one effect reveal.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rca.discover.mechanisms import Mechanisms, Value

_MOST_SWEEPS = 5


def likeliest_parents(values: Sequence[Value], near: Mapping[int, frozenset[int]]) -> dict[int, frozenset[int]]:
    """`near` gives each value's possible parents; two values that list each other may come in either order.

    The answer is for those that have such a choice.
    """
    free = {k: {j for j in near[k] if k in near.get(j, ())} for k in sorted(near)}
    place = {k: float(k) for k in free if free[k]}
    mechanisms = {k: Mechanisms(values[k], {j: values[j] for j in sorted(near[k])}) for k in place}

    def best(k: int) -> tuple[float, frozenset[int]]:
        return mechanisms[k].best(frozenset(j for j in near[k] if j not in free[k] or place[j] < place[k]))

    for _ in range(_MOST_SWEEPS):
        before = dict(place)
        for k in place:
            around = sorted(place[j] for j in free[k])
            between = (np.array([around[0] - 1, *around]) + np.array([*around, around[-1] + 1])) / 2 + 1e-9 * k
            places, costs = [place[k], *between.tolist()], []
            for place[k] in places:
                costs.append(round(sum(best(j)[0] for j in (k, *sorted(free[k]))), 2))
            place[k] = places[int(np.argmin(costs))]
        if place == before:
            break
    return {k: best(k)[1] for k in place}
