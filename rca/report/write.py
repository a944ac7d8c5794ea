"""Writes a result in every format."""

from pathlib import Path

from rca.model.run import RunResult
from rca.report.findings import findings
from rca.report.folder import place
from rca.report.html import html


def write(result: RunResult, out: Path, pdf: bool = False) -> None:
    files = {"report.html": html(result).encode(), "findings.json": findings(result)}
    place(files, out, optional=("report.pdf", "containment.csv"))
