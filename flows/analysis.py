"""The ad-hoc flow."""

from datetime import datetime
from pathlib import Path

from prefect import flow

import rca.config
from flows.tasks import explain, progress, stage, summarise
from rca import pipeline
from rca.model.request import Request
from rca.model.run import RunResult


@flow(name="analyze", persist_result=False)
def analyze(
    config: Path,
    since: datetime | None = None,
    until: datetime | None = None,
    outcomes: list[str] | None = None,
    steps: list[str] | None = None,
    where: dict[str, str | int] | None = None,
    out: Path | None = None,
    pdf: bool = False,
) -> tuple[RunResult, Path]:
    """Explain a window of a plant's data. Changes no finding's state and notifies nobody.

    Args:
        config: The plant's config file.
        since: Start of the window, in the plant's time zone unless it has an offset.
        until: End of the window.
        outcomes: Explain only these outcomes.
        steps: Look for causes only in these steps.
        where: Keep only the units with these labels, such as {"product": "hoodie"}.
        out: Folder for the report, relative to the config. By default, a new one under reports/.
        pdf: Also write report.pdf.
    """
    plant = rca.config.load(config)
    request = Request.of(plant.timezone, since, until, outcomes, steps, where)
    stage(pipeline.ingest, "ingest", plant, progress)
    result, _ = explain(plant, request)
    folder = stage(pipeline.publish, "report", result, plant, out and plant.path.parent / out, pdf)
    summarise(result, folder)
    return result, folder
