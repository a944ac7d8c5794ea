"""A stored analysis, to look things up in: any candidate's verdict, and where its data is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rca import pipeline
from rca.evidence import scales
from rca.evidence.gather import gather
from rca.evidence.outcome import Results
from rca.model.errors import ConfigError, did_you_mean
from rca.model.names import fold, is_listed
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.result import Candidate, Cleared, Finding
from rca.model.table import Column
from rca.questions.survey import Survey
from rca.report.names import joined, sentence
from rca.report.page.case import Case, cases
from rca.report.page.lookup import verdicts
from rca.report.words import Words
from rca.segment.series import text as as_text
from rca.segment.tags import ambient_tags, step_machines
from rca.store import Store

_MOST_LEVELS = 100  # of one label, in a list to choose from
_BY_WEIGHT = ("cause", "suspect", "undecided", "cleared", "not named", "given", "left out", "outcome")


@dataclass(frozen=True)
class Verdict:
    candidate: Candidate
    mark: str
    reason: str
    outcome: str | None = None
    rank: float = 0  # among those with its mark


@dataclass(frozen=True)
class Browser:
    survey: Survey
    words: Words
    tags: dict[str, dict[str, str]]  # for a signal's node, its tag by machine, with those of its siblings

    @classmethod
    def of(cls, plant: Plant, request: Request, progress: pipeline.Progress) -> "Browser":
        """It leaves the loading of new exports to runs, so as not to hold the store, unless there is none yet."""
        if not plant.store.exists():
            pipeline.ingest(plant, progress)
        survey = Survey(plant, pipeline.analysis_of(plant, request, progress))
        outcomes = tuple(one.diagnosis for one in survey.analysis.explained)
        blank = Words.of(plant).result.model_copy(update={"request": request, "outcomes": outcomes})
        result = gather(blank, plant, survey.analysis)
        spreads = scales.spreads(survey.table, survey.columns.values())
        words = Words(result.model_copy(update={"scope": result.scope.model_copy(update={"spreads": spreads})}))
        return cls(survey, words, _tags(survey))

    def results(self, name: str | None = None) -> Results | None:
        """Of that outcome, or else of the first that has a cause. A historian alone may have none."""
        responses = self.survey.responses
        if name and name not in responses:
            raise ConfigError(f"There is no outcome '{name}'. {did_you_mean(name, responses)}")
        blamed = (one.outcome for one in self.verdicts if one.mark == "cause" and one.outcome in responses)
        name = name or next(blamed, None) or next(iter(responses), None)
        return None if name is None else Results.of(responses[name])

    def case(self, name: str | None) -> Case:
        return next(case for case in cases(self.words) if case.diagnosis.name == name)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        found = [one for case in cases(self.words) for one in self._judged(case)]
        judged = {one.candidate.node for one in found}
        for column in (column for column in self.survey.columns.values() if column.node not in judged):
            found.append(Verdict(column.candidate(), "not named", "The analysis reached no verdict on it."))
        for item in self.survey.table.left_out:
            if item.name not in judged:
                found.append(Verdict(Candidate(step=None, factor=item.name), "left out", sentence(item.reason)))
        for name in self.survey.outcomes:
            answer = " ".join(self.words.answer(self.case(name).diagnosis))
            found.append(Verdict(Candidate(step=None, factor=name), "outcome", answer, name))
        return sorted(found, key=lambda one: (_BY_WEIGHT.index(one.mark), one.rank))

    def _judged(self, case: Case) -> Iterator[Verdict]:
        for place, (who, mark, reason) in enumerate(verdicts(case)):
            if isinstance(who, Finding):
                reason = joined(f"{self.words.claim(who)}.", reason)
            rank = -abs(who.crude_z) if isinstance(who, Cleared) else place
            yield Verdict(who, mark, reason, case.diagnosis.name, rank)

    def about(self, node: str, label: str | None = None) -> list[Verdict]:
        """Those on one machine or level, if it has any of its own, or else those on the node as a whole."""
        own = [one for one in self.verdicts if one.candidate.node == node]
        if label is None:
            return own
        named = [one for one in own if label in (one.candidate.machine, one.candidate.level)]
        return named or [one for one in own if not (one.candidate.machine or one.candidate.level)]

    def search(self, text: str) -> list[Verdict]:
        """Every word must occur in the candidate's name, or in that of one of its machines or levels."""
        wanted = fold(text).replace("_", " ").split()

        def matches(candidate: Candidate) -> bool:
            names = fold(f"{candidate.node} {self.words.subject(candidate)}").replace("_", " ")
            return all(word in names for word in wanted)

        found = [one for one in self.verdicts if matches(one.candidate)]
        for column in self.survey.columns.values() if wanted else ():
            if not any(one.candidate.node == column.node and not one.candidate.level for one in found):
                named = {(one.candidate.level or one.candidate.machine) for one in found}
                levels = (column.candidate(code=k) for k, level in enumerate(column.levels) if level not in named)
                for level in filter(matches, levels):
                    general = self.about(column.node, level.level or level.machine)
                    found += [Verdict(level, one.mark, one.reason, one.outcome) for one in general] or [
                        Verdict(level, "not named", "It was not named, and has no verdict of its own.")
                    ]
        return found

    @cached_property
    def suggestions(self) -> dict[str, list[str] | str]:
        """For each node, its labels or its range."""

        def of(node: str, column: Column) -> list[str] | str:
            known = column.data[np.isfinite(column.data)]
            ends = np.quantile(known, [0.01, 0.99]).tolist() if len(known) else ()
            return list(column.levels[:_MOST_LEVELS]) or " to ".join(self.words.quantity(node, end) for end in ends)

        return {node: of(node, column) for node, column in self.survey.columns.items()}

    @cached_property
    def groups(self) -> dict[str, str]:
        """Selections of units to compare, in words."""
        found = {
            "rest": "All the others",
            "period": "A period (under More)",
            "serials": "Some serials (under More)",
        }
        for outcome in self.survey.plant.outcomes:
            found |= {f"{outcome.name}={label}": f"{outcome.name} {label}" for label in (*outcome.bad, *outcome.good)}
        for node, column in self.survey.columns.items():
            for code, level in enumerate(column.levels[:_MOST_LEVELS]):
                found[f"{node}={level}"] = self.words.subject(column.candidate(code=code))
        return found

    def worst_units(self, most: int = 6) -> list[str]:
        """The newest of them first."""
        if (results := self.results()) is None:
            return []
        rows = np.flatnonzero(results.tested & self.survey.table.in_window)
        worst = rows[np.argsort(results.harm[rows], kind="stable")[::-1][:most]]
        return [self.survey.table.units[row] for row in worst]

    def serials(self, text: str, most: int = 20) -> list[str]:
        wanted = text.strip().casefold()
        found = [unit for unit in self.survey.table.units if wanted in unit.casefold()] if wanted else []
        return sorted(found, key=len)[:most]


def _tags(survey: Survey) -> dict[str, dict[str, str]]:
    plant, known = survey.plant, Store(survey.plant.store).tags()
    ambient, _ = ambient_tags(plant, known)
    found = {node: {node: tag} for node, tag in ambient.items()}
    for step in plant.steps:
        stays = survey.table.stays.get(step.name)
        names = stays.machines if stays and not survey.analysis.panel else step.machines or (None,)
        for machine in step_machines(plant, step, names, known, ambient)[0]:
            for signal, tag in machine.tags.items():
                siblings = found.setdefault(f"{step.name}.{signal}", {})
                siblings[machine.name or signal] = tag
                found[f"{step.name}.{machine.name}.{signal}"] = siblings  # its node, without serial numbers
    return found


def labels_of(plant: Plant, most: int = 200) -> dict[str, list[str]]:
    """The labels of each `given` column, such as the products, for choosing some of the units."""
    store, found = Store(plant.store), dict[str, pl.Series]()
    if names := [name for name in store.columns("units") if is_listed(name, plant.given)]:
        found |= store.units(columns=names).select(names).to_dict()
    if names := [name for name in store.columns("route") if is_listed(name, plant.given)]:
        found |= store.route().select(names).to_dict()
    labels = {name: sorted(as_text(values.drop_nulls().unique())) for name, values in found.items()}
    return {name: own for name, own in labels.items() if len(own) <= most}
