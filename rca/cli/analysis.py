"""Commands that analyse a plant."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rca.model.errors import RcaError, printable
from rca.model.pairs import pairs

if TYPE_CHECKING:
    from rca.model.plant import Plant

commands = typer.Typer()

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The plant's YAML file.", show_default=False)]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Folder for the report. Default: a new one under reports/, beside the config."),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Start of the window: an ISO date or time, in the plant's zone.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="End of the window. A date means 00:00 on that day.")]
Pdf = Annotated[bool, typer.Option("--pdf", help="Also write report.pdf.")]
Outcomes = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Explain only this outcome. Repeatable.")]
Steps = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Look only at this step. Repeatable.")]
Where = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Keep only such units, as in product=hoodie. Repeatable.")
]

DEMO_PLANT = "demo-plant"
DEMO_MARK = ".rca-demo"


def labels(where: list[str] | None) -> dict[str, str]:
    return pairs("--where", where or ())


def reporting_to(config: Path, out: Path | None) -> "Plant":
    """The plant, if a report in `out` would leave its exports alone."""
    import rca.config
    from rca.ingest.paths import require_free

    plant = rca.config.load(config)
    if out:
        require_free(plant, out / "report.xlsx")
    return plant


@contextmanager
def progress_shown() -> Iterator[Callable[[str], None]]:
    """A spinner in a terminal, and plain lines in a log."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda message: status.update(Text(printable(message)))
    else:
        yield lambda message: typer.echo(printable(message), err=True)


@commands.command()
def analyze(
    config: Config,
    out: Out = None,
    since: Since = None,
    until: Until = None,
    pdf: Pdf = False,
    outcome: Outcomes = None,
    step: Steps = None,
    where: Where = None,
) -> None:
    """Load what is new, find the causes and write the report."""
    from rca.model.request import Request

    plant = reporting_to(config, out)
    request = Request.of(plant.timezone, since, until, outcome, step, labels(where))
    with progress_shown() as progress:
        from rca.ingest.load import ingest

        # Loading runs mostly outside Python, which leaves it free for the imports.
        with ThreadPoolExecutor(1) as aside:
            for module in ("rca.pipeline", "rca.nightly.index", "rca.report.terminal", "xlsxwriter"):
                aside.submit(import_module, module)
            ingest(plant, progress)
        from rca import pipeline
        from rca.nightly import index
        from rca.report.terminal import show

        result = pipeline.findings(plant, request, progress)
        progress("Writing the report")
        folder = pipeline.publish(result, plant, out, pdf)
        index.refresh(plant)
    show(result, folder)


@commands.command()
def run(
    config: Config,
    out: Out = None,
    since: Since = None,
    until: Until = None,
    pdf: Pdf = False,
    outcome: Outcomes = None,
    step: Steps = None,
    where: Where = None,
) -> None:
    """Do the same as `analyze`, as a Prefect flow."""
    from rca.model.request import Request

    plant = reporting_to(config, out)
    request = Request.of(plant.timezone, since, until, outcome, step, labels(where))
    run_flow(
        "analyze",
        config=plant.path,
        since=request.since,
        until=request.until,
        outcomes=outcome,
        steps=step,
        where=request.where,
        out=out and out.absolute(),
        pdf=pdf,
    )


def run_flow(name: Literal["analyze", "nightly"], needs_blocks: bool = False, **parameters: Any) -> None:
    # The terminal gets progress and one message for a mistake; Prefect's log still goes to its server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with progress_shown() as progress:
        progress("Starting Prefect")
        from flows.analysis import analyze
        from flows.nightly import nightly
        from flows.server import any_server, lasting_server
        from flows.tasks import listener
        from rca.report.terminal import show

        listener.set(progress)
        flow: Callable[..., Any] = analyze if name == "analyze" else nightly
        # Notification blocks are kept in a server's database, and a temporary one has none.
        with lasting_server(0, progress) if needs_blocks else any_server():
            result, folder = flow(**parameters)
    show(result, folder)


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the exports and the report.")] = Path("rca-demo"),
    pdf: Pdf = False,
) -> None:
    """Simulate a T-shirt factory with a hidden fault, and find it."""
    from rca.simulate import tshirts

    folder = claim_for_demo(out)
    typer.echo(f"Writing a T-shirt factory's exports to {folder}", err=True)
    run_flow("analyze", config=tshirts.write(folder).absolute(), out=out.absolute(), pdf=pdf)


def claim_for_demo(out: Path) -> Path:
    """The folder for the demo's exports. The demo replaces only what an earlier demo wrote."""
    folder = out / DEMO_PLANT
    try:
        if not (folder / DEMO_MARK).exists():
            for name in (DEMO_PLANT, "report.html", "report.pdf", "report.xlsx", "findings.json"):
                if (out / name).exists():
                    raise RcaError(f"The demo would overwrite {out / name}. Choose another folder with --out.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DEMO_MARK).touch()
    except OSError as error:
        raise RcaError(f"Cannot write to {out}: {error.strerror}. Choose another folder with --out.") from error
    return folder
