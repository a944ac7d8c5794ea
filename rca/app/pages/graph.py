"""The causal graph, one node at a time, and what an engineer knows of its links."""

from itertools import pairwise

from markupsafe import Markup
from starlette.responses import Response

from rca.app.editing import edited, flow
from rca.app.visit import Visit
from rca.model.errors import ConfigError
from rca.model.plant import Plant
from rca.questions import knowledge
from rca.questions.drawing import as_svg
from rca.report.numbers import duration
from rca.report.page.finding import METHODS

_SAID = {"causes": "Confirmed that {} acts on {}", "never": "Forbade that {} acts on {}", "": "Took back {} → {}"}


def show(visit: Visit) -> Response:
    survey, node = visit.browser.survey, visit.query.get("node")
    node = node if not node or node in survey.graph.dag else survey.node(node)
    answer, known = visit.answer("graph", lambda _: knowledge.graph(survey)), survey.plant.knowledge
    said = dict.fromkeys(known.causes, "causes") | dict.fromkeys(known.never, "never")
    links = {
        (edge.cause, edge.effect): METHODS[edge.method]
        + f", after {duration(edge.lag_seconds or 0)}" * bool(edge.lag_seconds)
        for edge in answer.edges
    }
    for edge in answer.undecided:
        links[edge.cause, edge.effect] = links[edge.effect, edge.cause] = "linked, in a direction that is not settled"
    for outcome, findings in survey.findings.items():
        for finding in findings:
            if outcome:
                links.setdefault((finding.node, outcome), f"a {finding.verdict} in the report")
            for pair in pairwise(finding.path if finding.verdict == "cause" else ()):
                links.setdefault(pair, "on the path of a cause")
    links = dict.fromkeys(said, "") | links
    failed = {(claim.cause, claim.effect) for claim in answer.claims if claim.holds is False}
    rows = [
        {
            "pair": pair,
            "evidence": evidence,
            "said": said.get(_declared(visit.plant, *pair), ""),
            "fails": pair in failed,
        }
        for pair, evidence in links.items()
        if not node or node in pair
    ]
    drawing = as_svg(survey, answer, lambda name: visit.url("explore/graph", node=name))
    return visit.page("graph", node=node, links=rows, drawing=Markup(drawing))


def declare(visit: Visit) -> Response:
    form, plant = visit.form, visit.plant
    pair, say = _declared(plant, form.get("cause", ""), form.get("effect", "")), form.get("say", "")
    if say not in _SAID or pair[0] == pair[1]:
        raise ConfigError("Choose two different things, and confirm or forbid that the first acts on the second.")
    with edited(visit.entry) as (plant, config):
        config["knowledge"] = known = config.get("knowledge") or {}
        for key in ("causes", "never"):
            listed = known.get(key) or []
            for place in reversed([k for k, own in enumerate(getattr(plant.knowledge, key)) if own == pair]):
                del listed[place]
            if key == say:
                listed.append(flow(pair))
            known.update({key: listed}) if listed else known.pop(key, None)
        if not known:
            del config["knowledge"]
    return visit.done(_SAID[say].format(*pair), visit.url("explore/graph", node=visit.query.get("node")))


def _declared(plant: Plant, cause: str, effect: str) -> tuple[str, str]:
    """Without serial numbers the graph names a signal for each machine, and the config for all of a step's."""

    def general(node: str) -> str:
        starts = ((f"{step.name}.{machine}.", step.name) for step in plant.steps for machine in step.machines)
        return next((f"{step}.{node.removeprefix(start)}" for start, step in starts if node.startswith(start)), node)

    return general(cause), general(effect)
