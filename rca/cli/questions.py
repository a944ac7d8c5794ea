"""Commands that answer an engineer's questions."""

import typer

commands = typer.Typer()
