"""The complete identification algorithm of Shpitser and Pearl (2006)."""

from collections.abc import Collection, Iterable
from itertools import combinations

import networkx as nx

from rca.model.errors import NotIdentified
from rca.model.estimand import Chance, Expression, Product, Ratio, Sum

Nodes = frozenset[str]


def do_expression(dag: "nx.DiGraph[str]", treatment: str, outcome: str, observed: Collection[str]) -> Expression:
    """P(outcome | do(treatment)) in terms of observed chances. NotIdentified is a proof that there is none."""
    graph = _Projection(dag, frozenset(observed).intersection(dag))
    found = graph.identify(frozenset([outcome]), frozenset([treatment]), Chance(graph.nodes), graph.nodes)
    # The value is the same for every value of a node that is left free, so an average uses all the data.
    if idle := free(found) - {treatment, outcome}:
        return Sum(idle, Product((Chance(idle), found)))
    return found


class _Projection:
    """The observed nodes: an arrow for each path through hidden ones, and a tie for each hidden common cause."""

    def __init__(self, dag: "nx.DiGraph[str]", nodes: Nodes) -> None:
        self.nodes = nodes
        self.order = [node for node in nx.lexicographical_topological_sort(dag) if node in nodes]
        self.arrows: nx.DiGraph[str] = nx.DiGraph()
        self.ties: nx.Graph[str] = nx.Graph()
        self.arrows.add_nodes_from(nodes)
        self.ties.add_nodes_from(nodes)
        reached: dict[str, set[str]] = {}
        for node in reversed(list(nx.topological_sort(dag))):
            reached[node] = {end for child in dag.succ[node] for end in ([child] if child in nodes else reached[child])}
            if node in nodes:
                self.arrows.add_edges_from((node, end) for end in reached[node])
            else:
                self.ties.add_edges_from(combinations(reached[node], 2))

    def identify(self, y: Nodes, x: Nodes, joint: Expression, nodes: Nodes) -> Expression:
        """The branches are the paper's lines 1 to 7, on the subgraph of `nodes`, whose distribution is `joint`."""
        if not x:
            return _sum(nodes - y, joint)
        if (ancestors := self._ancestors(y, nodes)) != nodes:
            return self.identify(y, x & ancestors, _sum(nodes - ancestors, joint), ancestors)
        if cut_off := nodes - x - self._ancestors(y, nodes - x):
            return self.identify(y, x | cut_off, joint, nodes)
        parts = self._districts(nodes - x)
        if len(parts) > 1:
            return _sum(nodes - y - x, _product(self.identify(part, nodes - part, joint, nodes) for part in parts))
        district = next(district for district in self._districts(nodes) if parts[0] <= district)
        if district == nodes:
            raise NotIdentified(f"hidden causes tie {', '.join(sorted(x))} to {', '.join(sorted(parts[0]))}")
        factors = _product(self._step(node, joint, nodes) for node in self.order if node in district)
        if district == parts[0]:
            return _sum(district - y, factors)
        return self.identify(y, x & district, factors, district)

    def _ancestors(self, of: Nodes, within: Nodes) -> Nodes:
        graph = self.arrows.subgraph(within)
        return of.union(*(nx.ancestors(graph, node) for node in of))

    def _districts(self, within: Nodes) -> list[Nodes]:
        return sorted(map(frozenset, nx.connected_components(self.ties.subgraph(within))), key=sorted)

    def _step(self, node: str, joint: Expression, nodes: Nodes) -> Expression:
        """The chance of a node given those before it."""
        before = nodes.intersection(self.order[: self.order.index(node)])
        if isinstance(joint, Chance) and not joint.given:
            district = frozenset(nx.node_connected_component(self.ties.subgraph(before | {node}), node))
            return Chance(frozenset([node]), district.union(*(self.arrows.pred[n] for n in district)) & before)
        return _ratio(_sum(nodes - before - {node}, joint), _sum(nodes - before, joint))


def _factors(expression: Expression) -> list[Expression]:
    return list(expression.factors) if isinstance(expression, Product) else [expression]


def _product(terms: Iterable[Expression]) -> Expression:
    factors = [factor for term in terms for factor in _factors(term)]
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


def _ratio(top: Expression, bottom: Expression) -> Expression:
    above, below = _factors(top), []
    for factor in _factors(bottom):
        if factor in above:
            above.remove(factor)
        else:
            below.append(factor)
    return Ratio(_product(above), _product(below)) if below else _product(above)


def _sum(over: Nodes, term: Expression) -> Expression:
    """Sums a node out at once where only its own chance holds it."""
    factors = _factors(term)
    for place, factor in enumerate(factors):
        others = factors[:place] + factors[place + 1 :]
        if isinstance(factor, Chance) and (alone := (over & factor.of) - free(Product(tuple(others)))):
            rest = [Chance(factor.of - alone, factor.given)] if factor.of - alone else []
            return _sum(over - alone, _product([*others[:place], *rest, *others[place:]]))
    return Sum(over, term) if over else term


def free(expression: Expression, bound_too: bool = False) -> Nodes:
    """The nodes that the value depends on, or with `bound_too` all that appear."""
    match expression:
        case Chance(of, given):
            return of | given
        case Product(factors):
            return frozenset().union(*(free(factor, bound_too) for factor in factors))
        case Ratio(top, bottom):
            return free(top, bound_too) | free(bottom, bound_too)
        case Sum(over, term):
            return free(term, bound_too) - (frozenset() if bound_too else over)


def written(expression: Expression, names: dict[str, str]) -> str:
    """As text. `names` holds the nodes already in use: a sum over one of them primes it."""

    def listed(nodes: Nodes) -> str:
        return ", ".join(names.get(node, node) for node in sorted(nodes))

    match expression:
        case Chance(of, given):
            return f"P({listed(of)} | {listed(given)})" if given else f"P({listed(of)})"
        case Product(factors):
            return " ".join(f"[{written(f, names)}]" if isinstance(f, Sum) else written(f, names) for f in factors)
        case Ratio(top, bottom):
            return f"([{written(top, names)}] / [{written(bottom, names)}])"
        case Sum(over, term):
            names = names | {node: f"{names[node]}′" if node in names else node for node in over}
            return f"Σ{{{listed(over)}}} {written(term, names)}"
