"""Trials: plan one, take its sheet, give its results, and read the verdict."""

from base64 import b64decode
from pathlib import Path

from starlette.responses import Response

from rca.app.pages.ask import blocks
from rca.app.plants import NotFound
from rca.app.visit import Visit, typed_number
from rca.model.errors import RcaError
from rca.model.faults import blamed
from rca.model.trial import Experiment
from rca.questions import improve_text, sheets, trial
from rca.questions.optimize import settable_numbers
from rca.simulate import tshirts


def listing(visit: Visit) -> Response:
    survey = visit.browser.survey
    findings = [(name, rank, one) for name, own in survey.findings.items() for rank, one in enumerate(own, 1)]
    settings = settable_numbers(survey)
    return visit.page("trials", trials=trial.trials(visit.plant).trials[::-1], findings=findings, settings=settings)


def start(visit: Visit) -> Response:
    """Of the finding that is followed under a `number`, of one by its `rank`, or else a design."""
    form, survey = visit.form, visit.browser.survey
    if "rank" in form:
        planned = trial.plan(survey, int(typed_number(form["rank"])), form.get("on"))
    elif "number" in form:
        planned = trial.plan(survey, *_ranked(visit, form["number"]))
    elif vary := form.getlist("vary"):
        ends = ((node, form.get(f"low:{node}", "").strip(), form.get(f"high:{node}", "").strip()) for node in vary)
        spans = [node + f"={low}..{high}" * bool(low or high) for node, low, high in ends]
        units = int(typed_number(form["units"])) if form.get("units") else None
        planned = trial.design(survey, spans, "surface" in form, units)
    else:
        raise RcaError("Tick the settings to vary.")
    return visit.done(f"Planned trial {planned.number}", visit.url(f"trials/{planned.number}", ()))


def _ranked(visit: Visit, number: str) -> tuple[int, str | None]:
    for tracked in (one for one in visit.memory().tracked if str(one.id) == number):
        for rank, finding in enumerate(visit.browser.survey.findings.get(tracked.outcome, ()), 1):
            if blamed(finding) == blamed(tracked.finding):
                return rank, tracked.outcome
    raise RcaError(f"The latest analysis does not name finding {number}, so there is nothing to size its trial by.")


def _trial(visit: Visit) -> Experiment:
    if own := [one for one in trial.trials(visit.plant).trials if one.number == visit.path["number"]]:
        return own[0]
    raise NotFound(f"There is no trial {visit.path['number']}. The Trials page lists them.")


def show(visit: Visit) -> Response:
    own = _trial(visit)
    return visit.page(
        "trial",
        trial=own,
        answer=blocks(improve_text.pieces(own)) if own.reading else [],
        is_demo=visit.plant.name == tshirts.NAME,
    )


def sheet(visit: Visit) -> Response:
    own = _trial(visit)
    saved = {"Content-Disposition": f'attachment; filename="trial-{own.number}.csv"'}
    return Response(sheets.written(own, own.entered), headers=saved, media_type="text/csv")


def read(visit: Visit) -> Response:
    """From a file, from the page's own table, or in the demo from the simulator."""
    own, form = _trial(visit), visit.form
    if "simulate" in form:
        content = trial.simulated(visit.plant, own)
    elif form.get("file"):
        try:
            content = b64decode(form["file"], validate=True)
        except ValueError:
            raise RcaError("The file did not arrive whole. Choose it again.") from None
    else:
        typed = {heading: form.getlist(f"cell:{heading}") for heading in (*own.to_fill, *own.entered)}
        if any(len(cells) != len(own.runs) for cells in typed.values()):
            raise RcaError("Choose a filled-in sheet, or fill in the table.")
        content = sheets.written(own, typed)
    number = trial.read(visit.plant, Path("the sheet"), content, own.number).number
    return visit.done(f"Gave the results of trial {number}", visit.url(f"trials/{number}", ()))
