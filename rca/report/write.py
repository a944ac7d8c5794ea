"""Writes a result in every format."""

from pathlib import Path

from rca.model.run import RunResult
from rca.report.findings import findings
from rca.report.folder import place
from rca.report.html import html
from rca.report.page.build import build
from rca.report.pdf import typeset
from rca.report.workbook import workbook


def write(result: RunResult, out: Path, pdf: bool = False) -> None:
    page = build(result)
    files = {"report.html": html(page).encode(), **workbook(result)}
    if pdf:
        files["report.pdf"] = typeset(page)
    # Last, so that whoever waits for it finds the others in place.
    files["findings.json"] = findings(result)
    place(files, out, optional=("report.pdf", "containment.csv"))
