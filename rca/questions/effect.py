"""What does one thing do to another, and what if it were set?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import permutations

import networkx as nx
import numpy as np

from rca.effects.question import answer
from rca.effects.sample import Sample
from rca.effects.structural import intervene
from rca.effects.units import sample_of, study_of
from rca.graph.identify import preferred
from rca.model.answer import EffectAnswer, WhatIfAnswer
from rca.model.errors import ConfigError, DataError, NotIdentified
from rca.model.graph import TIME, CausalGraph
from rca.model.names import fold
from rca.model.pairs import pairs
from rca.model.question import Question
from rca.model.request import parse_time
from rca.model.result import Finding
from rca.questions.survey import Survey


def effect(
    survey: Survey,
    of: str | None = None,
    on: str | None = None,
    by: str | None = None,
    through: str | None = None,
    method: str | None = None,
    among: str = "all",
    treated: str | float | None = None,
    control: str | float | None = None,
    held_at: str | float | None = None,
    *,
    change: str | date | None = None,
    threshold: str | None = None,
    gauge: Mapping[str, str | float] | None = None,
    to: str | None = None,
    proxies: Sequence[str] = (),
) -> EffectAnswer:
    """`of` is a node, or a machine's name for that machine against its siblings. `threshold` is NODE=VALUE, and `to`
    is that or a machine's name. With `change` or `threshold`, `of` may be left out. See `rca.effect` for the rest."""
    if of and (step := _step_of(survey, of)):
        if treated is not None:
            raise ConfigError(f"'{of}' is already the treated machine. Give its sibling with --control.")
        of, treated = step, of
    limit = _numbers(survey, pairs("--threshold", filter(None, [threshold]), "thickness=3.2"))
    if not (of or limit or change):
        raise ConfigError("Name the cause with --of, or give --change or --threshold.")
    treatment, outcome = survey.node(of) if of else next(iter(limit), TIME), survey.outcome(on)
    by, through = (None if name is None else survey.node(name) for name in (by, through))
    treated, control = (survey.setting(treatment, value) if value else value for value in (treated, control))
    held_at = survey.setting(through, held_at) if through and held_at else held_at
    there = (
        {_step_of(survey, to) or "": to} if to and _step_of(survey, to) else pairs("--to", filter(None, [to]), "line=2")
    )
    question = Question(
        *(treatment, outcome, method, among, treated, control, by, through, held_at),
        curve=True,
        usual_rise=True,
        change=parse_time(change, survey.plant.timezone).timestamp() if change else None,
        threshold=next(iter(limit.items()), None),
        gauge=_numbers(survey, gauge or {}),
        to=next(((survey.node(name), label) for name, label in there.items()), None),
        proxies=tuple(map(survey.node, proxies)),
    )
    found = answer(*_study(survey, question), question)
    if change or limit:
        return found
    doubts = survey.doubts((name for name in (treatment, through) if name), outcome) if not (to or proxies) else ()
    named = _named(survey, treatment, outcome) if found.low <= 0 <= found.high and not (to or proxies) else None
    return found.model_copy(update={"notes": (*found.notes, *doubts), "named": named})


def _step_of(survey: Survey, machine: str) -> str | None:
    """The choice of machine that has one of this name."""
    nodes = [c.node for c in survey.table.of_origin("machine") if fold(machine) in map(fold, c.levels)]
    return nodes[0] if len(nodes) == 1 and machine not in survey.columns else None


def _numbers(survey: Survey, typed: Mapping[str, str | float]) -> dict[str, float]:
    found = {}
    for name, value in typed.items():
        try:
            found[survey.node(name)] = float(survey.setting(survey.node(name), value))
        except ValueError:
            raise ConfigError(f"'{value}' is no number. Write it as {name}=3.2.") from None
    return found


def _study(survey: Survey, question: Question) -> tuple[Sample, CausalGraph]:
    table, graph, t, y = survey.table, survey.graph, question.treatment, question.outcome
    if question.change is not None:
        if table.time is None:
            raise DataError("--change needs the units' times, and they have none.")
        if t in survey.columns and (step := survey.columns[t].step):
            return sample_of(replace(table, time=table.step_time(step)), table.in_window, y, [t]), graph
        # A unit that was on its way at that time may have met the change or not.
        entered = np.fmin.reduce([table.time, *(stays.start for stays in table.stays.values())])
        rows = table.in_window & ((table.time < question.change) | (entered >= question.change))
        return sample_of(table, rows, y, [t]), graph
    if question.threshold:
        return sample_of(table, table.in_window, y, [t, question.threshold[0]]), _decided_by(
            graph, question.threshold[0], t
        )
    if not (question.to or question.proxies):
        return study_of(survey.analysis, [name for name in (t, question.through, question.by) if name], y)
    if (y, t) in graph.feedback:
        raise NotIdentified(f"'{t}' reacts to '{y}', which --to and --proxy do not allow for. Ask without them.")
    if question.to:
        return sample_of(table, table.in_window, y, [t, question.to[0]]), _alike_but_for_mix(
            graph, question.to[0], t, y
        )
    return sample_of(table, table.in_window, y, [t]), _reflected(graph, question.proxies, t, y)


def _unlinked(graph: CausalGraph, links: Iterable[tuple[str, str]]) -> "nx.DiGraph[str]":
    """A question overrules what was found or assumed, but not what the config declares."""
    dag = graph.dag.copy()
    dag.remove_edges_from({*links} - {(edge.cause, edge.effect) for edge in graph.edges if edge.method == "declared"})
    return dag


def _decided_by(graph: CausalGraph, running: str, treatment: str) -> CausalGraph:
    """Within one step, discovery may have a rule's link the wrong way round."""
    found = {(edge.cause, edge.effect) for edge in graph.edges}
    return replace(graph, dag=_unlinked(graph, found & {(treatment, running)}))


def _alike_but_for_mix(graph: CausalGraph, site: str, treatment: str, outcome: str) -> CausalGraph:
    """A line or a machine is assumed to act on everything. Here it acts only where that was found or declared."""
    known = preferred(graph, treatment, outcome) - nx.descendants(graph.dag, treatment)
    known |= {edge.effect for edge in graph.edges if edge.cause == site}
    return replace(graph, dag=_unlinked(graph, ((site, node) for node in graph.dag.succ[site] if node not in known)))


def _reflected(graph: CausalGraph, proxies: tuple[str, ...], treatment: str, outcome: str) -> CausalGraph:
    """The hidden cause accounts for the links that were found among the proxies, the treatment and the outcome."""
    hidden = min(graph.hidden.intersection(graph.dag.pred[treatment]), default="what the proxies reflect")
    dag = _unlinked(graph, [*permutations((*proxies, treatment), 2), *graph.dag.out_edges(proxies)])
    dag.add_edges_from((hidden, node) for node in (*proxies, treatment, outcome))
    return replace(graph, dag=dag, hidden=graph.hidden | {hidden})


def _named(survey: Survey, node: str, outcome: str) -> Finding | None:
    """Of a number. The levels of a label are judged one by one, so another level's guilt is no contradiction."""
    if outcome not in survey.outcomes or node not in survey.columns or survey.columns[node].levels:
        return None
    return next((finding for finding in survey.causes(outcome) if finding.node == node), None)


def what_if(survey: Survey, settings: Mapping[str, str | float], on: str | None = None) -> WhatIfAnswer:
    """The outcome had every unit of the window been made with these settings."""
    chosen = {survey.node(name): value for name, value in settings.items()}
    chosen = {node: survey.setting(node, value) for node, value in chosen.items()}
    if not chosen or len(chosen) < len(settings):
        raise ConfigError("Give each thing to set once, as in --set print.pressure=3.3.")
    outcome = survey.outcome(on)
    found = intervene(*study_of(survey.analysis, sorted(chosen), outcome), chosen, outcome)
    return found.model_copy(update={"notes": (*found.notes, *survey.doubts(chosen, outcome))})
