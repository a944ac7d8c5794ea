"""Commands that analyse a plant."""

import typer

commands = typer.Typer()
