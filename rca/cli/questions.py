"""Commands that answer an engineer's questions."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rca.cli.analysis import Config, Since, Until, Where, labels, progress_shown
from rca.model.errors import ConfigError
from rca.model.pairs import pairs

if TYPE_CHECKING:
    from rca.questions.survey import Survey
    from rca.questions.text import Answer

commands = typer.Typer()

On = Annotated[str | None, typer.Option(metavar="NODE", help="An outcome or a signal. Default: the only outcome.")]
Json = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


def ask(
    question: "Callable[[Survey], Answer]",
    config: Path,
    since: str | None,
    until: str | None,
    where: list[str] | None,
    as_json: bool,
) -> None:
    import rca.config
    from rca.model.request import Request
    from rca.questions.survey import Survey
    from rca.questions.text import text

    plant = rca.config.load(config)
    request = Request.of(plant.timezone, since, until, where=labels(where))
    with progress_shown() as progress:
        survey = Survey.of(plant, request, progress)
        progress("Working out the answer")
        answer = question(survey)
    typer.echo(answer.model_dump_json(indent=2, ensure_ascii=sys.stdout.isatty()) if as_json else text(survey, answer))


@commands.command()
def effect(
    config: Config,
    of: Annotated[
        str | None, typer.Option(metavar="NODE", help="The cause: such as print.pressure, cut.lot or a machine.")
    ] = None,
    on: On = None,
    by: Annotated[str | None, typer.Option(metavar="NODE", help="Also give the effect in each group of this.")] = None,
    through: Annotated[str | None, typer.Option(metavar="NODE", help="Split the effect at this mediator.")] = None,
    treated: Annotated[str | None, typer.Option(metavar="VALUE", help="The value to try.")] = None,
    control: Annotated[str | None, typer.Option(metavar="VALUE", help="The value to compare it with.")] = None,
    held_at: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Hold the mediator here. Default: its median.")
    ] = None,
    among: Annotated[str, typer.Option(metavar="all|treated", help="The units to average over.")] = "all",
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="doubly_robust, regression, weighting, matching, stratification, front_door, do_calculus or "
            "instrument. Default: the graph decides.",
        ),
    ] = None,
    change: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Did the change of this date help? With --of, on that machine only."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="NODE=VALUE", help="Does what sets in at this limit help? --of may name it.")
    ] = None,
    gauge: Annotated[
        list[str] | None, typer.Option(metavar="NODE=SIGMA", help="Correct for this much noise in a node. Repeatable.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NODE=LABEL", help="Carry the effect over to these units, or to a machine.")
    ] = None,
    proxy: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="A signal that reflects a hidden cause. Give two.")
    ] = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    json: Json = False,
) -> None:
    """Estimate what a signal, factor or machine does to an outcome."""
    from rca.questions.effect import effect

    noise = pairs("--gauge", gauge or (), "pressure=0.05")
    contrast = of, on, by, through, method, among, treated, control, held_at

    def question(survey: "Survey") -> "Answer":
        return effect(survey, *contrast, change=change, threshold=threshold, gauge=noise, to=to, proxies=proxy or ())

    ask(question, config, since, until, where, json)


@commands.command("what-if")
def what_if(
    config: Config,
    settings: Annotated[
        list[str], typer.Option("--set", metavar="NODE=VALUE", help="Such as print.pressure=3.3. Repeatable.")
    ],
    on: On = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    json: Json = False,
) -> None:
    """Predict the outcome had every unit been made with these settings."""
    from rca.questions.effect import what_if

    chosen = {name.strip(): value.strip() for name, _, value in (setting.partition("=") for setting in settings)}
    if len(chosen) < len(settings) or not all([*chosen, *chosen.values()]):
        raise ConfigError("Each --set needs a name of its own and a value, as in --set print.pressure=3.3.")
    ask(lambda survey: what_if(survey, chosen, on), config, since, until, where, json)


@commands.command()
def explain(
    config: Config,
    unit: Annotated[str, typer.Argument(metavar="UNIT", help="Its serial number.", show_default=False)],
    since: Since = None,
    until: Until = None,
    json: Json = False,
) -> None:
    """Show one unit's route and readings, and which causes made it fail."""
    from rca.questions.unit import explain

    ask(lambda survey: explain(survey, unit), config, since, until, None, json)


@commands.command()
def graph(
    config: Config,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for the SVG, DOT and GML. Default: under reports/.")
    ] = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    json: Json = False,
) -> None:
    """Draw the causal graph, and test the config's knowledge against the data."""
    from rca.questions.knowledge import graph

    folder = out or config.parent / "reports" / f"{config.stem}-graph"
    ask(lambda survey: graph(survey, folder), config, since, until, where, json)
