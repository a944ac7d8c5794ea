"""`report.html`."""

from html import escape

from rca.model.run import RunResult
from rca.report.words import headline


def html(result: RunResult) -> str:
    return (
        f'<!doctype html><meta charset="utf-8"><title>{escape(result.plant)}</title><h1>{escape(headline(result))}</h1>'
    )
