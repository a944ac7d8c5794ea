"""The commands. Each imports what it needs when it runs, so that `rca --help` is quick."""

import sys

import typer

from rca.cli import analysis, data, operations, questions
from rca.model.errors import RcaError

app = typer.Typer(
    help="Find which machine, signal, lot or wait causes a plant's defects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (analysis, data, questions, operations):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except RcaError as error:
        print(f"rca: {error}", file=sys.stderr)
        sys.exit(2)
