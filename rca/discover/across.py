"""Links between per-unit values: along each unit's route, and between the factors of one step."""

from collections.abc import Callable, Sequence
from typing import Literal

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from rca.discover.mechanisms import Value, straight_noise
from rca.discover.ordering import likeliest_parents
from rca.discover.within import EXACT, colliding, direction, is_direct
from rca.graph.process import ProcessOrder
from rca.model.arrays import Floats, Ints
from rca.model.graph import Links
from rca.model.result import Edge
from rca.model.table import Column, UnitTable
from rca.stats.groups import group_means, normal_scores
from rca.stats.stepwise import Chosen, choose

_FLOOR = 0.01  # of the variance: Cohen's small correlation, 0.1
_MOST_UNITS = 12_000
_MOST_SOURCES = 24
_MOST_DIRECTIONS = 100
_UNITS_IN_RUN, _UNITS_IN_BLOCK, _IN_CELL = 300, 60, 10


def links_across(table: UnitTable, order: ProcessOrder, known: Sequence[Edge]) -> Links:
    """Conditional independence tests on normal scores. `known` are the links between one step's signals."""
    columns = sorted(
        (c for c in table.columns if not c.levels and c.summary in ("mean", "value") and c.origin != "given"),
        key=lambda c: (c.node, c.step or ""),
    )
    if len(columns) < 2 or len(table) < 30:
        return Links((), ())
    rows = _sample(len(table))
    values = np.array([_local(table, column, rows) for column in columns], np.float32)
    scores = np.nan_to_num(np.array([normal_scores(v) for v in values], np.float32))
    present = (~np.isnan(values)).sum(axis=1)
    bends = [np.abs(scores), np.tanh(scores)] if any(c.origin == "factor" for c in columns) else []
    terms = np.vstack([scores, *bends])
    terms -= terms.mean(axis=1, keepdims=True)
    gram = (terms @ terms.T).astype(np.float64)
    size = np.sqrt(np.diag(gram) + 1e-30)
    closeness = np.abs(gram[: len(columns)]) / np.outer(size[: len(columns)], size)
    bent = (closeness.reshape(len(columns), -1, len(columns)) ** 2).max(axis=1)
    parents = {(edge.cause, edge.effect) for edge in known}

    allowed, steps = order.allowed([c.node for c in columns]), np.array([c.step or "" for c in columns])
    is_ambient, is_signal = (np.array([c.origin == origin for c in columns]) for origin in ("ambient", "signal"))
    chosen: dict[tuple[int, int], Chosen] = {}
    for k, target in enumerate(columns):
        if target.origin not in ("signal", "factor"):
            continue
        ranking, is_near = np.argsort(-closeness[k, : len(columns)].round(5), kind="stable"), steps == steps[k]
        logged = target.origin == "signal"
        is_known = is_near & (is_signal | is_ambient) & logged
        forced = [j for j in ranking[is_known[ranking]] if is_ambient[j] or (columns[j].node, target.node) in parents]
        sources = ranking[(allowed[:, k] & ~is_known & (is_near | ~is_ambient))[ranking]]
        # Schwarz's criterion, or among very many candidates that of Foster and George (1994).
        alpha = float(chdtrc(1, np.log(max(present[k], len(sources) ** 2, 2))))
        found = _choose(gram, k, forced, sources[:_MOST_SOURCES, None], present[k], alpha, logged)
        if not logged:
            # A link that rises and falls has no straight part, so these are picked by their curve alone.
            curved = sources[np.argsort(-bent[k, sources].round(5), kind="stable")[: _MOST_SOURCES // 3]]
            groups = np.add.outer(curved, len(columns) * np.arange(3))
            found = _choose(gram, k, forced, groups, present[k], alpha / 4, logged) | found
        chosen |= {(j, k): one for j, one in found.items()}
    # A mark that one signal feels also shows in the signals that follow it, since stays cut their lags unevenly.
    within, felt = nx.DiGraph(sorted(parents)), {(columns[j].node, columns[k].node) for j, k in chosen}
    for j, k in list(chosen):
        drivers = nx.ancestors(within, columns[k].node) if columns[k].node in within else ()
        if any((columns[j].node, driver) in felt for driver in drivers):
            del chosen[j, k]
    return _directed(chosen, columns, values, scores, order)


def _choose(
    gram: Floats, target: int, forced: list[int], groups: Ints, rows: int, alpha: float, logged: bool
) -> dict[int, Chosen]:
    places = np.concatenate([[target, *forced], groups.ravel()])
    local = np.arange(len(forced) + 1, len(places)).reshape(groups.shape)
    found = choose(
        gram[np.ix_(places, places)],
        np.arange(1, len(forced) + 1),
        local,
        rows,
        alpha,
        _FLOOR,
        lambda one: not logged or is_direct(one),
    )
    return {int(groups[one.group, 0]): one for one in found}


def _directed(
    chosen: dict[tuple[int, int], Chosen], columns: list[Column], values: Floats, scores: Floats, order: ProcessOrder
) -> Links:
    def edge(j: int, k: int, method: Literal["anm", "independence"]) -> Edge:
        evidence = (chosen.get((j, k)) or chosen[k, j]).evidence
        return Edge(cause=columns[j].node, effect=columns[k].node, method=method).model_copy(update=evidence)

    open_pairs = {(j, k) for j, k in chosen if order.may_cause(columns[k].node, columns[j].node)}
    near: dict[int, frozenset[int]] = {}
    # Of a value with very many followers, only the closest are tried as its causes.
    for j, k in [*chosen, *((k, j) for j, k in sorted(open_pairs, key=lambda pair: (-chosen[pair].strength, pair)))]:
        near[k] = near.get(k, frozenset()) | ({j} if len(near.get(k, ())) < _MOST_SOURCES else set())
    each = [Value(*pair) for pair in zip(values, scores, strict=True)]
    parents = likeliest_parents(each, near)
    # What only shares a child with a value goes with it given that child, and is no parent once the order is known.
    kept = [(j, k) for j, k in chosen if (j, k) not in open_pairs and j in parents.get(k, {j})]
    edges, undecided = [edge(j, k, "independence") for j, k in kept], list[Edge]()
    copies, ordered = [], [(j, k) for k in parents for j in sorted(parents[k]) if {(j, k), (k, j)} & open_pairs]
    ordered += sorted((j, k) for j, k in open_pairs if k not in parents)
    for j, k in ordered:
        others = [other for other, effect in ordered if effect == k and other != j]
        is_firm = bool(colliding(np.asarray(np.corrcoef(scores[[j, k, *others]])), scores.shape[1])[0, 1])
        if abs(scores[j] @ scores[k]) > EXACT * np.linalg.norm(scores[j]) * np.linalg.norm(scores[k]):
            copies.append(edge(j, k, "anm"))
        else:
            (edges if is_firm else undecided).append(edge(j, k, "anm").model_copy(update={"confirmed": is_firm}))
    place = {column.node: k for k, column in enumerate(columns)}

    def by_noise(cause: str, effect: str) -> int:
        """The best order is only the likeliest. It is confirmed where the noise is independent that way alone."""
        pair = values[[place[cause], place[effect]], :: -(-values.shape[1] // 2000)]
        return max(direction(pair.T, strict=True), 0)

    settled = settle(Links(tuple(edges), tuple(undecided)), by_noise, "anm")
    # A total, a ratio or a share is fixed by its partners. Taken for its causes, they would leave it no variation.
    fixed = {
        columns[k].node for k in parents if straight_noise(each[k], [each[j] for j in parents[k]]).var() < 1 - EXACT**2
    }
    unsettled = (one for one in settled.undecided if one.effect not in fixed)
    return Links(settled.edges, (*unsettled, *copies))


def settle(links: Links, way_of: Callable[[str, str], int], method: Literal["anm", "invariance"]) -> Links:
    """Tries `way_of` on the strongest undecided links. Invariance is the better witness, so it also checks ANM's."""
    doubtful = [*links.undecided, *(e for e in links.edges if e.method == "anm" and method == "invariance")]
    decided = {}
    for edge in sorted(doubtful, key=lambda e: (-round(e.strength or 0, 4), e.cause))[:_MOST_DIRECTIONS]:
        if way := way_of(edge.cause, edge.effect):
            ends = {"cause": edge.effect, "effect": edge.cause} if way < 0 else {}
            decided[edge] = edge.model_copy(update={"method": method, "confirmed": True, **ends})
    edges, undecided = (tuple(e for e in some if e not in decided) for some in (links.edges, links.undecided))
    return Links((*edges, *decided.values()), undecided)


def _sample(units: int) -> Ints:
    """Runs of neighbouring units, spread over the table."""
    run = _UNITS_IN_RUN
    if units <= _MOST_UNITS + run:
        return np.arange(units)
    starts = np.linspace(0, units // run - 1, _MOST_UNITS // run).astype(int) * run
    return np.concatenate([np.arange(start, start + run) for start in starts])


def _local(table: UnitTable, column: Column, rows: Ints) -> Floats:
    """The column less what its machine, its stretch of time and the `given` labels would make any two share."""
    machine = table.stays[column.step].machine[rows] + 1 if column.step else np.zeros(len(rows), int)
    values = column.values[rows].astype(np.float64)
    filled = float(np.mean(~np.isnan(values)))
    length = _UNITS_IN_BLOCK if filled > 1 / 3 else _UNITS_IN_RUN  # few values about their own mean all look alike
    block = np.arange(len(rows)) // length * (table.sequence is not None)
    scale = np.abs(np.nan_to_num(values)).max()
    for given in table.columns:
        if given.origin == "given" and given.levels:
            # Where products are mixed, each may wander by itself.
            cells = block * (len(given.levels) + 1) + (level := given.codes[rows] + 1)
            is_ample = len(given.levels) * _IN_CELL <= length * filled
            values -= group_means(values, cells if is_ample else level)
    values -= group_means(values, block * (machine.max() + 1) + machine)
    values[np.abs(values) < 1e-7 * scale] = 0
    return values
