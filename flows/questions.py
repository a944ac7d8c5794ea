"""An engineer's questions as ad-hoc flows. Each leaves its answer as an artifact."""

from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from typing import Literal

from prefect import flow
from prefect.artifacts import create_markdown_artifact

from flows.parameters import Pairs, Time, mapping, plant_of, request_of, with_help
from flows.tasks import progress, stage, survey
from rca import pipeline
from rca.questions import effect as effects
from rca.questions import knowledge, unit
from rca.questions.survey import Survey
from rca.questions.text import Answer, text


def ask(
    question: Callable[[Survey], Answer],
    config: Path,
    since: Time,
    until: Time,
    where: Pairs = None,
) -> Answer:
    plant = plant_of(config)
    request = request_of(plant, since, until, where)
    stage(pipeline.ingest, "ingest", plant, progress)
    surveyed = Survey(plant, pipeline.analysis_of(plant, request, progress, survey))
    answer = stage(question, "answer", surveyed)
    shown(text(surveyed, answer))
    return answer


def shown(answer: str) -> None:
    # An indented block, unlike a fenced one, cannot be closed by a name in it.
    create_markdown_artifact(indent(answer, "    "), key="answer", description="The answer")


@flow(name="effect", persist_result=False)
@with_help
def effect(
    config: Path,
    of: str | None = None,
    on: str | None = None,
    by: str | None = None,
    through: str | None = None,
    treated: str | int | float | None = None,
    control: str | int | float | None = None,
    held_at: str | int | float | None = None,
    among: Literal["all", "treated"] = "all",
    method: str | None = None,
    change: Time = None,
    threshold: str | None = None,
    gauge: Pairs = None,
    to: str | None = None,
    proxies: list[str] | None = None,
    since: Time = None,
    until: Time = None,
    where: Pairs = None,
) -> Answer:
    """Estimate what a signal, factor or machine does to an outcome.

    Args:
        of: The signal, factor or choice of machine, such as cure.temperature or cure.machine.
        on: The outcome, or a signal. Needed only where there are several outcomes.
        by: Also give the effect for each label of this column, or for each machine.
        through: Split the effect into what passes through this node, and the rest.
        treated: The value or label that is tried.
        control: The value or label that it is compared with.
        held_at: With `through`, the value at which that node is held for the controlled direct effect.
        among: Average over all units, or over those that had the treated value.
        method: The estimator, as in `rca effect --method`. Left empty, one is chosen.
        change: The time of a change, to ask whether it helped. `of` is the one machine that had it, or empty.
        threshold: A limit at which something sets in, written as thickness=3.2. `of` may name what is done.
        gauge: The noise to correct for, each written as pressure=0.05: a standard deviation.
        to: The units to carry the effect over to, written as line=2, or a machine's name.
        proxies: Two signals that reflect a hidden cause.
    """
    treated, control, held_at, change = (None if v is None else str(v) for v in (treated, control, held_at, change))
    noise, hidden = mapping("gauge", gauge), proxies or ()
    contrast = of, on, by, through, method, among, treated, control, held_at

    def question(s: Survey) -> Answer:
        return effects.effect(s, *contrast, change=change, threshold=threshold, gauge=noise, to=to, proxies=hidden)

    return ask(question, config, since, until, where)


@flow(name="what-if", persist_result=False)
@with_help
def what_if(
    config: Path,
    settings: Pairs,
    on: str | None = None,
    since: Time = None,
    until: Time = None,
    where: Pairs = None,
) -> Answer:
    """Predict the outcome had every unit been made with these settings.

    Args:
        settings: Each written as print.pressure=3.3, or print.machine=print-1.
        on: The outcome, or a signal. Needed only where there are several outcomes.
    """
    chosen = mapping("settings", settings)
    return ask(lambda s: effects.what_if(s, chosen, on), config, since, until, where)


@flow(name="explain", persist_result=False)
@with_help
def explain(config: Path, serial: str | int, since: Time = None, until: Time = None) -> Answer:
    """Show one unit's route and readings, and which causes made it fail.

    Args:
        serial: The unit's serial number.
    """
    return ask(lambda s: unit.explain(s, str(serial)), config, since, until)


@flow(name="graph", persist_result=False)
@with_help
def graph(
    config: Path,
    since: Time = None,
    until: Time = None,
    where: Pairs = None,
) -> Answer:
    """Draw the causal graph under reports/, and test the config's knowledge against the data."""
    folder = config.parent / "reports" / f"{config.stem}-graph"
    return ask(lambda s: knowledge.graph(s, folder), config, since, until, where)
