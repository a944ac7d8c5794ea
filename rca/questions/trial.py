"""Plan an experiment, and read its results back."""

import math
from collections.abc import Collection
from pathlib import Path
from zlib import crc32

import numpy as np

from rca.effects import experiment as experiments
from rca.evidence import trial as sizing
from rca.evidence.outcome import Results
from rca.evidence.scales import settable
from rca.evidence.scene import scene
from rca.evidence.tried import recorded
from rca.model.arrays import Floats
from rca.model.errors import ConfigError, DataError, NotIdentified
from rca.model.plant import Plant
from rca.model.result import Finding
from rca.model.table import Response
from rca.model.trial import Experiment, Experiments, Reading, Result, Run
from rca.questions import sheets
from rca.questions.optimize import settings_of
from rca.questions.survey import Survey
from rca.simulate import tshirts

_MOST_PAIRS = 200
_DEFECTS_IN_RUN = 5  # the usual least count for a rate to be nearly normal
_MEASURED_IN_RUN = 5


def plan(survey: Survey, finding: int = 1, on: str | None = None, out: Path | None = None) -> Experiment:
    """The report's trial for the finding of that rank, as a run sheet."""
    explained = {one.diagnosis.name: one for one in survey.analysis.explained if one.diagnosis.findings}
    name = next(iter(explained)) if on is None and len(explained) == 1 else survey.outcome(on) if explained else None
    if name is None or name not in explained:
        advice = f"With --on, name {' or '.join(map(str, explained))}." if explained else "Use `rca trial design`."
        raise ConfigError(f"{name or 'The plant'} has no finding to try. {advice}")
    table, findings = survey.table, explained[name].diagnosis.findings
    if not 1 <= finding <= len(findings):
        raise ConfigError(f"--finding is a rank from 1 to {len(findings)}, as `rca analyze` lists them, not {finding}.")
    found, response = findings[finding - 1], survey.responses[name]
    measured = {node for node, column in survey.columns.items() if settable(survey.plant, column) is False}
    where = scene(table, found, explained[name].exposed[finding - 1])
    trial = sizing.trial(table, where, Results.of(response), measured) if not survey.analysis.panel else None
    if trial is None or trial.setting.faulty is None or trial.setting.safe is None or trial.pairs > _MOST_PAIRS:
        raise NotIdentified(
            f"Finding {finding}, {found.node}, has no faulty and safe state that people can set, or too small an "
            "effect to show. Vary the settings behind it with `rca trial design`."
        )
    if trial.setting.summary not in ("", "mean", "value"):
        raise NotIdentified(
            f"Finding {finding} is about the {trial.setting.summary} of {found.node}, which nobody sets."
        )
    states = {True: trial.setting.faulty, False: trial.setting.safe}
    if isinstance(trial.setting.faulty, float):
        gap = abs(trial.setting.faulty - float(states[False]))
        states = {key: _rounded(float(value), gap) for key, value in states.items()}
    runs = tuple(
        Run(settings={found.node: states[arm == "A"]}, units=trial.run_units, pair=pair + 1, is_faulty=arm == "A")
        for pair in range(trial.pairs)
        for arm in trial.order[pair % len(trial.order)]
    )
    result = Result(outcome=name, kind="binary") if response.limits else _result(response)
    notes = _conditions(found)
    notes += [f"Hold {twin.candidate.node} at its safe value, {twin.safe}, in every run." for twin in trial.twins]
    notes += ["Count the units outside the limits as defects."] * bool(response.limits)
    return sheets.started(
        survey.plant,
        out,
        lambda number, sheet: Experiment(
            number=number,
            kind="finding",
            sheet=sheet,
            results=(result,),
            runs=runs,
            finding=found.candidate,
            plan=trial,
            notes=tuple(notes),
        ),
    )


def _conditions(finding: Finding) -> list[str]:
    notes = [f"Make every run on {finding.machine}."] if finding.machine and finding.factor != "machine" else []
    if other := finding.only_with:
        notes.append(f"The harm needs {other.node} = {other.level or other.machine} too, so use that in every run.")
    return [*notes, "Keep the product and the material the same within each pair."]


def _rounded(value: float, span: float) -> float:
    """To what can be dialled in: about a hundredth of the span."""
    return round(value, 2 - math.floor(math.log10(span or 1)))


def _result(response: Response) -> Result:
    return Result(outcome=response.name, kind=response.kind, sign=response.sign, aim=response.aim)


def design(
    survey: Survey, vary: Collection[str] = (), surface: bool = False, units: int | None = None, out: Path | None = None
) -> Experiment:
    """Each of `vary` is a setting, or `NODE=LOW..HIGH`. By default all, over the middle 90% of their values."""
    asked = [text.partition("=") for text in vary]
    nodes = settings_of(survey, [name.strip() for name, _, _ in asked])
    spans = {survey.node(name.strip()): span for name, _, span in asked}
    ranges, notes = {}, []
    for node in nodes:
        values = survey.columns[node].values[survey.table.in_window]
        ranges[node] = low, high = _range(node, spans.get(node, ""), values[~np.isnan(values)])
        if not np.fmin.reduce(values) <= np.float32(low) <= np.float32(high) <= np.fmax.reduce(values):
            notes.append(f"{node} goes beyond what has been run. Check that {low:g} to {high:g} is safe.")
    responses = [own for own in survey.table.responses if own.name == own.outcome] or survey.table.responses
    if not responses:
        raise ConfigError("An experiment needs a result to write down. Add an outcome to the config.")
    if units is not None and units < 1:
        raise ConfigError(f"--units is how many units each run makes, so at least 1, not {units}.")
    rates = [float(np.nanmean(own.values)) for own in responses if own.kind != "measure"]
    count = units or max([_MEASURED_IN_RUN, *(math.ceil(_DEFECTS_IN_RUN / rate) for rate in rates if rate > 0)])
    coded = experiments.design(len(nodes), surface)
    levels = [(low, float(f"{(low + high) / 2:.12g}"), high) for low, high in ranges.values()]
    notes.append("Some combinations may never have been run. Set every setting anew for each run, in this order.")

    def planned(number: int, sheet: Path) -> Experiment:
        order = np.random.default_rng(crc32(f"{number} {ranges}".encode())).permutation(coded).astype(int)
        runs = ({node: own[k + 1] for node, own, k in zip(nodes, levels, row, strict=True)} for row in order)
        return Experiment(
            number=number,
            kind="surface" if surface else "factorial",
            sheet=sheet,
            results=tuple(map(_result, responses)),
            runs=tuple(Run(settings=dict(settings), units=count) for settings in runs),
            ranges=ranges,
            notes=tuple(notes),
        )

    return sheets.started(survey.plant, out, planned)


def _range(node: str, span: str, values: Floats) -> tuple[float, float]:
    try:
        low, high = map(float, span.split("..") if span else np.quantile(values, [0.05, 0.95]))
    except (ValueError, IndexError):
        low = high = math.nan
    if not (math.isfinite(high - low) and low < high):
        why = f"'{span}' is no range" if span else f"{node} has hardly been varied"
        raise ConfigError(f"{why}. Give the lower and the higher level, as in --vary '{node}=180..200'.")
    return (low, high) if span else (_rounded(low, high - low), _rounded(high, high - low))


def read(plant: Plant, sheet: Path, content: bytes | None = None, number: int | None = None) -> Experiment:
    """The verdict of a filled-in sheet. It is kept with the trial, and replaces an earlier one.

    `content` is the sheet's, where it is no file. `number` is the trial that it must be of.
    """
    rows, known = sheets.filled(sheet, content), recorded(plant)
    numbers = {sheets.number_in(sheet, row, "trial") for row in rows}
    experiment = next((one for one in known if {one.number} == numbers), None)
    if experiment is None:
        raise DataError(
            f"The column `trial` of {sheet} must hold the number of one of this plant's trials: see `rca trial list`."
        )
    if number not in (None, experiment.number):
        raise DataError(f"This is the sheet of trial {experiment.number}, and not that of trial {number}.")
    places = [sheets.number_in(sheet, row, "run") for row in rows]
    if len(set(places)) < len(places) or not set(places) <= set(range(1, len(experiment.runs) + 1)):
        raise DataError(f"{sheet} must have each run from 1 to {len(experiment.runs)} at most once.")
    by_run = dict(zip(map(int, places), rows, strict=True))
    runs = range(1, len(experiment.runs) + 1)

    def column(heading: str) -> Floats:
        return np.array([sheets.number_in(sheet, by_run[k], heading) if k in by_run else np.nan for k in runs])

    units, values = column("units"), {}
    for result in experiment.results:
        own = column(result.heading)
        is_count = (own >= 0) & (own == own.round()) & ((own <= units) | (result.kind == "count"))
        if len(wrong := np.flatnonzero(~np.isnan(own) & ~((units >= 1) & (is_count | (result.kind == "measure"))))):
            raise DataError(
                f"{sheet}, run {wrong[0] + 1}: '{result.heading}' is {own[wrong[0]]:g} for {units[wrong[0]]:g} units. "
                "Give the number of units tested and, for defects, their count."
            )
        if not np.isnan(own).all():
            values[result.outcome] = own if result.kind == "measure" else own / np.where(units >= 1, units, np.nan)
    if not values:
        raise DataError(f"{sheet} has no results yet. Fill in '{experiment.results[0].heading}' for each run.")
    if experiment.plan:
        _check_as_planned(experiment, sheet, by_run)
        reading = _of_finding(experiment, values[experiment.results[0].outcome], units)
    else:
        reading = _of_design(experiment, {node: column(node) for node in experiment.ranges}, values, units)
    if missing := len(experiment.runs) - reading.runs:
        note = f"{missing} of the runs are not counted, for lack of a result. That is safe unless the result was why."
        reading = reading.model_copy(update={"notes": (*reading.notes, note)})
    entered = {
        heading: tuple("" if np.isnan(value) else f"{value:.12g}" for value in column(heading))
        for heading in (*experiment.ranges, *experiment.to_fill)
    }
    sheets.record(plant, experiment := experiment.model_copy(update={"reading": reading, "entered": entered}))
    return experiment


def _check_as_planned(experiment: Experiment, sheet: Path, rows: dict[int, sheets.Row]) -> None:
    """A run counts for the state that chance gave it, so a sheet that says otherwise is refused."""
    states = {run.is_faulty: next(iter(run.settings.items())) for run in experiment.runs}
    for place, row in rows.items():
        is_faulty = experiment.runs[place - 1].is_faulty
        (node, own), (_, other) = states[is_faulty], states[not is_faulty]
        if isinstance(own, str) or isinstance(other, str):
            is_swapped = row.get(sheets.as_text(node), "").strip() == sheets.as_text(str(other))
        else:
            is_swapped = abs((value := sheets.number_in(sheet, row, node)) - other) < abs(value - own)
        if is_swapped:
            raise DataError(
                f"{sheet}, run {place}: {node} was to be {own}. Repeat the run as planned, or delete its row."
            )


def _of_finding(experiment: Experiment, values: Floats, units: Floats) -> Reading:
    assert experiment.plan
    is_faulty = np.array([run.is_faulty for run in experiment.runs])
    whole = ~np.isnan(values[is_faulty] + values[~is_faulty])
    if whole.sum() < sizing.FEWEST_PAIRS:
        raise DataError(f"Only {whole.sum()} pairs have both results, and a verdict needs {sizing.FEWEST_PAIRS}.")
    sizes = np.array([units[is_faulty], units[~is_faulty]])[:, whole]
    reading = experiments.paired(
        experiment.plan, experiment.results[0], values[is_faulty][whole], values[~is_faulty][whole], sizes
    )
    early = ("Reading a trial again and again as it fills raises the chance of a wrong verdict.",) * (not whole.all())
    return reading.model_copy(update={"notes": (*reading.notes, *early)})


def _of_design(experiment: Experiment, run_at: dict[str, Floats], values: dict[str, Floats], units: Floats) -> Reading:
    """With the settings as the sheet has them, which may be what was reached in place of what was planned."""
    coded = {node: (2 * run_at[node] - low - high) / (high - low) for node, (low, high) in experiment.ranges.items()}
    effects, best, counts = [], {}, []
    for result in (result for result in experiment.results if result.outcome in values):
        rows = ~np.isnan(values[result.outcome] + sum(coded.values()))
        own = {node: column[rows] for node, column in coded.items()}
        found, levels = experiments.factorial(
            own, result, values[result.outcome][rows], units[rows], experiment.kind == "surface"
        )
        effects += sorted(found, key=lambda one: (one.p_value, -abs(one.effect.estimate)))
        counts.append(int(rows.sum()))
        if levels:
            best[result.outcome] = {
                node: float(np.interp(z, [-1, 1], experiment.ranges[node])) for node, z in levels.items()
            }
    clear, notes = [one for one in effects if one.p_value < experiments.LEVEL], []
    if any(not one.settings for one in clear):
        notes.append("The response bends, so the best settings may lie inside the ranges. Follow up with --surface.")
    if any(one.aliases for one in clear):
        notes.append("An effect could be that of its aliases. A design with only their settings tells them apart.")
    verdict = "effects" if clear else "no_effects"
    return Reading.model_validate(
        {"verdict": verdict, "runs": min(counts), "effects": effects, "best": best, "notes": notes}
    )


def trials(plant: Plant) -> Experiments:
    return Experiments(trials=tuple(recorded(plant)))


def simulated(plant: Plant, experiment: Experiment) -> bytes:
    """The demo's sheet, filled in by its simulated factory."""
    if plant.name != tshirts.NAME or [result.heading for result in experiment.results] != ["result defects"]:
        raise ConfigError("Only the demo's factory can be simulated. Run the trial, and fill in its sheet.")
    defects = tshirts.run_trial([(run.settings, run.units) for run in experiment.runs], experiment.number)
    return sheets.written(experiment, {"result defects": defects})


def simulate(plant: Plant, number: int) -> Experiment:
    """Runs one of the demo's trials in its simulated factory, and gives the verdict."""
    return read(plant, (own := numbered(plant, number)).sheet, simulated(plant, own))


def numbered(plant: Plant, number: int) -> Experiment:
    if (found := next((one for one in recorded(plant) if one.number == number), None)) is None:
        raise ConfigError(f"There is no trial {number}. `rca trial list` shows them.")
    return found
