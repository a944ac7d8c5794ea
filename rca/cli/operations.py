"""Commands for running every night."""

import typer

commands = typer.Typer()
