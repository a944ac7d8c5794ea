"""A plant's graph as SVG, DOT and GML."""

from collections.abc import Callable

import networkx as nx

from rca.model.answer import GraphAnswer
from rca.questions.survey import Survey
from rca.report.draw import svg

_WIDTH, _GAP, _ROW, _HEIGHT, _TOP = 150.0, 70.0, 40.0, 26.0, 56.0
_LEGEND = (
    ("found in the data", svg.BLUE, None),
    ("declared", svg.INK, None),
    ("direction unsettled", svg.MUTED, "5 4"),
    ("knowledge that fails its test", svg.RED, "2 3"),
)


def _columns(survey: Survey) -> list[tuple[str, list[str]]]:
    """The nodes by step, in causal order. Those without a link are left out of a step that has many."""
    graph, plant = survey.graph, survey.plant
    linked = {node for edge in (*graph.edges, *graph.undecided) for node in (edge.cause, edge.effect)}
    linked |= {node for pair in plant.knowledge.never for node in pair}
    places: dict[str | None, list[str]] = {step: [] for step in (None, *survey.table.stays)}
    for node in nx.lexicographical_topological_sort(graph.dag):
        if node in survey.columns:
            column = survey.columns[node]
            places[None if column.origin == "ambient" else column.step].append(node)
        elif node in linked and node not in survey.outcomes:
            places[None].append(node)
    columns = [(step or "", [n for n in nodes if n in linked or len(nodes) <= 20]) for step, nodes in places.items()]
    return [column for column in (*columns, ("", survey.outcomes)) if column[1]]


def as_svg(survey: Survey, answer: GraphAnswer, href: Callable[[str], str] | None = None) -> str:
    """The found and declared links, and the last link of each cause's path. `href` gives a node's address.

    Links that are only assumed, such as everything on the outcome, are left out.
    """
    columns, at, boxes = _columns(survey), {}, []
    for place, (step, nodes) in enumerate(columns):
        x = 20 + place * (_WIDTH + _GAP)
        boxes.append(svg.label(x + _WIDTH / 2, _TOP - 32, step, "middle", bold=True, room=_WIDTH))
        for row, node in enumerate(nodes):
            at[node] = (x, y := _TOP + row * _ROW)
            fill = svg.RED_WASH if node in survey.outcomes else svg.FAINT if node in survey.columns else "#fff"
            name = node.removeprefix(f"{step}.") + (" (hidden)" if node in survey.plant.knowledge.hidden else "")
            shape = svg.box(x, y - _HEIGHT / 2, _WIDTH, _HEIGHT, fill, svg.RULE, 5)
            shape += svg.label(x + _WIDTH / 2, y, name, "middle", room=_WIDTH - 8)
            boxes.append(svg.element("a", shape, href=href(node)) if href else shape)
    styles = {(cause.path[-2], cause.path[-1]): 0 for cause in survey.causes() if len(cause.path) > 1}
    styles |= {(edge.cause, edge.effect): int(edge.method == "declared") for edge in answer.edges}
    styles |= {(edge.cause, edge.effect): 2 for edge in answer.undecided}
    styles |= {(claim.cause, claim.effect): 3 for claim in answer.claims if claim.holds is False}
    arrows = [_arrow(at[a], at[b], style, f"{a} → {b}") for (a, b), style in styles.items() if a in at and b in at]
    bottom, legend, x = _TOP + _ROW * max((len(nodes) for _, nodes in columns), default=0) + 10, [], 20.0
    for text, colour, dash in _LEGEND:
        legend += [svg.line([(x, bottom), (x + 28, bottom)], colour, 2, dash), svg.label(x + 34, bottom, text)]
        x += 56 + svg.width_of(text)
    width = max(20 + len(columns) * (_WIDTH + _GAP), x)
    return svg.picture(width, bottom + 24, [svg.box(0, 0, width, bottom + 24, "#fff"), *boxes, *arrows, *legend])


def _arrow(start: tuple[float, float], end: tuple[float, float], style: int, title: str) -> str:
    """Within a column it bows out to the right. Across columns it runs in the gap above the target's row."""
    _, colour, dash = _LEGEND[style]
    (x0, y0), (x1, y1) = (start[0] + _WIDTH, start[1] + 4), (end[0], end[1] - 4)
    if end[0] <= start[0]:
        x1, facing = x1 + _WIDTH, -1
        bow = min(22 + abs(y1 - y0) / 6, _GAP)
        path = f"M{x0},{y0} C{x0 + bow},{y0} {x1 + bow},{y1} {x1 + 7},{y1}"
    else:
        lane, facing = end[1] - _ROW / 2, 1
        path = f"M{x0},{y0} C{x0 + 30},{y0} {x0 + 20},{lane} {x0 + _GAP - 15},{lane} H{x1 - 50} "
        path = f"{path}C{x1 - 25},{lane} {x1 - 30},{y1} {x1 - 7},{y1}"
        if x1 - x0 <= _GAP:
            path = f"M{x0},{y0} C{x0 + 35},{y0} {x1 - 35},{y1} {x1 - 7},{y1}"
    curve = svg.element(
        "path", svg.tip(title), d=path, fill="none", stroke=colour, stroke_width=1.6, stroke_dasharray=dash
    )
    head = svg.area([(x1, y1), (x1 - 8 * facing, y1 - 4), (x1 - 8 * facing, y1 + 4)], colour)
    return curve if style == 2 else curve + head


def as_dot(survey: Survey) -> str:
    """For Graphviz: the same nodes and links as the drawing."""

    def quoted(text: str) -> str:
        return '"' + svg.printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'

    lines = [f"digraph {quoted(survey.plant.name)} {{", "  rankdir=LR; node [shape=box];"]
    for place, (step, nodes) in enumerate(_columns(survey)):
        listed = " ".join(f"{quoted(node)};" for node in nodes)
        lines.append(f"  subgraph cluster_{place} {{ label={quoted(step)}; {listed} }}" if step else f"  {listed}")
    for edges, style in ((survey.graph.edges, ""), (survey.graph.undecided, ", dir=none, style=dashed")):
        lines += [f"  {quoted(e.cause)} -> {quoted(e.effect)} [label={e.method}{style}];" for e in edges]
    return "\n".join([*lines, "}\n"])


def as_gml(survey: Survey) -> str:
    """The whole acyclic graph that decides the adjustments. An edge's `method` is `assumed` if it was not found."""
    dag: nx.DiGraph[str] = nx.DiGraph()
    dag.add_nodes_from(sorted(survey.graph.dag))
    methods = {(edge.cause, edge.effect): edge.method for edge in survey.graph.edges}
    dag.add_edges_from((a, b, {"method": methods.get((a, b), "assumed")}) for a, b in sorted(survey.graph.dag.edges))
    return "\n".join([*nx.generate_gml(dag), ""])
