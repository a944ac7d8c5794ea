"""Commands that get a plant's data in."""

import typer

commands = typer.Typer()
