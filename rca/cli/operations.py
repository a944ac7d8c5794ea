"""Commands for a plant that is watched every night."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from rca.cli.analysis import Config, Outcomes, Since, Steps, Until, Where, labels, progress_shown, run_flow
from rca.model.errors import RcaError, printable

commands = typer.Typer()

Number = Annotated[int, typer.Argument(metavar="FINDING", help="Its number, from a report or `rca history`.")]
ROWS_SHOWN = 200


@commands.command()
def night(config: Config) -> None:
    """Do one nightly run now, as `serve` does on schedule."""
    import rca.config
    from rca.nightly import failures

    with failures.recorded(config.absolute()):
        plant = rca.config.load(config)
        run_flow("nightly", needs_blocks=bool(plant.notify), config=plant.path)


@commands.command()
def history(
    config: Config, last: Annotated[int, typer.Option(min=1, help="How many nightly runs to list.")] = 14
) -> None:
    """List what is open, each finding's history and the nightly runs."""
    import rca.config
    from rca.nightly import index, rows, shelf

    failures = shelf.failures(config.absolute())
    try:
        plant = rca.config.load(config)
        memory = index.remembered(plant)
    except RcaError:
        for failure in failures[-1:]:
            typer.echo(printable(f"A nightly run failed on {failure.time:%Y-%m-%d %H:%M} UTC: {failure.reason}"))
        raise
    words = rows.words_of(plant, memory)
    stale = [night.stale.text for night in memory.nights[-1:] if night.stale]
    for warning in filter(None, [rows.alarm(words, memory, failures), *stale]):
        typer.secho(printable(warning), bold=True)
    if not memory.nights and not failures:
        typer.echo("No nightly run yet. Start them with `rca serve`, or do one now with `rca night`.")
        return
    for tracked in (tracked for tracked in rows.in_order(memory) if tracked.is_open):
        typer.echo(printable(f"Open, #{tracked.id}: {rows.name_of(words, memory, tracked)}. {rows.size_of(tracked)}"))
    if memory.tracked:
        show_table(rows.FINDING_HEADS, rows.finding_rows(plant, memory))
        show_table(rows.STORY_HEADS, rows.story_rows(plant, memory))
    show_table(rows.NIGHT_HEADS, rows.night_rows(plant, memory, failures)[:last])
    typer.echo(f"Reports: {index.path(plant)}")


@commands.command()
def fix(
    config: Config,
    finding: Number,
    date: Annotated[
        str | None, typer.Option(metavar="TIME", help="From when units were made with the fix. Default: now.")
    ] = None,
    note: Annotated[str, typer.Option(help="What was done.")] = "",
) -> None:
    """Record that a finding was fixed. Later nights check whether it worked."""
    import rca.config
    from rca.model.request import parse_time
    from rca.nightly import actions
    from rca.report.words import Words

    plant = rca.config.load(config)
    at = parse_time(date, plant.timezone) if date else datetime.now(UTC)
    tracked = actions.record(plant, finding, "fix", at, note)
    words = Words.of(plant)
    typer.echo(f"#{finding}, {words.subject(tracked.finding)}: fixed on {words.stamp(at)}.")
    typer.echo("The next nightly reports will say whether it worked.")


@commands.command()
def dismiss(
    config: Config,
    finding: Number,
    reason: Annotated[str, typer.Option(help="Why it needs no action.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back its latest dismissal or recorded fix.")] = False,
) -> None:
    """Dismiss a finding. It stays in the reports with the reason, and notifies nobody."""
    import rca.config
    from rca.nightly import actions
    from rca.report.words import Words

    plant = rca.config.load(config)
    tracked = actions.record(plant, finding, "undo" if undo else "dismiss", datetime.now(UTC), reason)
    done = f"taken back. It is now {tracked.state}" if undo else "dismissed"
    typer.echo(f"#{finding}, {Words.of(plant).subject(tracked.finding)}: {done}.")


@commands.command()
def sql(
    config: Config,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT. SHOW TABLES lists what there is.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write all rows to a .csv or .parquet file.")] = None,
) -> None:
    """Query the store, read-only. Prints a table in a terminal, and CSV into a pipe."""
    import polars as pl

    import rca.config
    from rca.ingest.paths import require_free
    from rca.nightly import export
    from rca.store import Store
    from rca.store.sql import query_to_parquet

    plant = rca.config.load(config)
    if not plant.store.exists():
        raise RcaError(f"There is no store at {plant.store} yet. Load the exports with `rca ingest`.")
    if out:
        require_free(plant, out)
    on_screen = out is None and sys.stdout.isatty()
    as_text = out is None or export.format_of(out) == ".csv"
    with TemporaryDirectory(prefix="rca-sql-") as folder:
        file = Path(folder) / "answer.parquet"
        query_to_parquet(
            Store(plant.store), query, file, plant.timezone, as_text, ROWS_SHOWN + 1 if on_screen else None
        )
        if out:
            export.save(pl.scan_parquet(file), out)
        elif on_screen:
            answer = pl.read_parquet(file)
            show_table(answer.columns, answer.head(ROWS_SHOWN).rows())
            if len(answer) > ROWS_SHOWN:
                typer.echo(f"These are the first {ROWS_SHOWN} rows. Use --out for all.")
        else:
            # By way of a file, since polars would report a reader that stops early, such as `head`, as a crash.
            with file.with_suffix(".csv").open("w+b") as text:
                export.write_csv(pl.scan_parquet(file), text)
                text.seek(0)
                shutil.copyfileobj(text, sys.stdout.buffer)


@commands.command()
def export(
    config: Config,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file.", show_default=False)],
    since: Since = None,
    until: Until = None,
    outcome: Outcomes = None,
    step: Steps = None,
    where: Where = None,
) -> None:
    """Write the unit table, a row for each unit, for JMP, Minitab or Excel."""
    import rca.config
    from rca import pipeline
    from rca.ingest.paths import require_free
    from rca.model.request import Request
    from rca.nightly import export

    plant = rca.config.load(config)
    request = Request.of(plant.timezone, since, until, outcome, step, labels(where))
    export.format_of(out)
    require_free(plant, out)
    with progress_shown() as progress:
        pipeline.ingest(plant, progress)
        frame = export.unit_frame(pipeline.table_of(plant, request, progress), plant.timezone)
        export.save(frame.lazy(), out)
    typer.echo(f"Wrote {frame.height:,} units with {frame.width:,} columns to {out}")


def show_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    def text(value: object) -> Text:
        return Text("".join(c if c.isprintable() else " " for c in ("" if value is None else str(value))))

    table = Table(*(Column(text(head), overflow="fold") for head in heads), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(text, row))
    Console().print(table)
