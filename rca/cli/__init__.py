"""The commands. Each imports what it needs when it runs, so that `rca --help` is quick."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from rca.cli import analysis, data, improve, operations, questions, workbench
from rca.model.errors import RcaError

app = typer.Typer(
    help="Find which machine, signal, lot or wait causes a plant's defects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (workbench, analysis, data, questions, improve, operations):
    app.add_typer(module.commands)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"rca {version('shopfloor-rca')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(200_000)  # importing the libraries would otherwise set off hundreds of collections
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, so more threads only spin
    sys.setswitchinterval(0.0005)  # or each call into a library waits 5 ms for the thread that imports
    for stream in (sys.stdout, sys.stderr):
        # Windows would write a file or a pipe in its local code page, which lacks most letters and the minus sign.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        app()
    except RcaError as error:
        print(f"rca: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Python would search all of the libraries' objects for cycles again as it exits
