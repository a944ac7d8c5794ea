"""The questions of the command line, as forms. One more question is one more row of `QUESTIONS`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from starlette.responses import Response

from rca.app.answer_charts import charts_of
from rca.app.plants import NotFound
from rca.app.rendering import plain
from rca.app.visit import Visit, typed_number
from rca.model.errors import RcaError
from rca.questions import capability, compare, effect, knowledge, optimize, unit
from rca.questions.layout import Listing, Piece
from rca.questions.survey import Survey
from rca.questions.text import Answer, pieces
from rca.report.draw.svg import printable
from rca.report.page.blocks import Block, Section, Table, Text

Given = Mapping[str, str]


@dataclass(frozen=True)
class Field:
    """A `result` is an outcome or any other number. A `group` is some of the units."""

    name: str
    label: str
    kind: Literal["node", "label", "outcome", "measurement", "result", "group", "time", "text"] = "text"
    is_needed: bool = False
    values_of: str = ""  # the field that names the node whose labels, or range, are suggested
    is_rare: bool = False


@dataclass(frozen=True)
class Question:
    title: str
    help: str
    fields: tuple[Field, ...]
    ask: Callable[[Survey, Given], Answer]


def _setting(number: int) -> tuple[Field, Field]:
    first, name = number == 1, f"set{number}"
    node = Field(name, "What if this" if first else "and this", "node", first, is_rare=not first)
    return node, Field(f"to{number}", "were held at", is_needed=first, values_of=name, is_rare=not first)


def _group(name: str) -> tuple[Field, ...]:
    return (
        Field(f"{name}_from", f"Period {name.upper()} from", "time", is_rare=True),
        Field(f"{name}_to", "until", "time", is_rare=True),
        Field(f"{name}_serials", f"Serials {name.upper()}, with commas between them", is_rare=True),
    )


def _selection(given: Given, name: str) -> str | list[str]:
    """Never `@FILE`, which would have the workbench open a file."""
    if given[name] == "serials":
        return re.findall(r"[^,;\s]+", given.get(f"{name}_serials", ""))
    ends = [given.get(f"{name}_{end}", "") for end in ("from", "to")]
    selection = "..".join(ends) if given[name] == "period" else given[name]
    if selection == ".." or selection.startswith("@"):
        raise RcaError(f"Choose group {name.upper()}, and for a period give its start or its end under More.")
    return selection


def _numbers(given: Given, *names: str) -> dict[str, float]:
    return {name: typed_number(given[name]) for name in names if name in given}


def _effect(survey: Survey, given: Given) -> Answer:
    def pair(name: str, value: str) -> str | None:
        return f"{given[name]}={given[value]}" if name in given else None

    if ("noisy" in given) != ("sigma" in given):
        raise RcaError("To correct for a gauge, give both the measurement and the standard deviation of its noise.")
    of, on, by, through, treated, control = map(given.get, ("of", "on", "by", "through", "treated", "control"))
    return effect.effect(
        *(survey, of, on, by, through, None, "all", treated, control, given.get("held_at")),
        change=given.get("change"),
        threshold=pair("running", "limit"),
        gauge={given["noisy"]: typed_number(given["sigma"])} if "noisy" in given else None,
        to=pair("site", "there"),
        proxies=[given[name] for name in ("proxy1", "proxy2") if name in given],
    )


_ON = Field("on", "Result", "result")
_CAUSE = (
    Field("of", "The effect of", "node", is_needed=True),
    Field("on", "on", "result"),
    Field("treated", "at this value (optional)", values_of="of"),
    Field("control", "instead of this one (optional)", values_of="of"),
)
QUESTIONS = {
    "effect": Question(
        "What does it do?",
        "The effect of a signal, lot or machine, among units that are otherwise alike.",
        (
            *_CAUSE,
            Field("by", "Separately for each", "node", is_rare=True),
            Field("through", "How much passes through", "node", is_rare=True),
            Field("held_at", "with that held at", values_of="through", is_rare=True),
            Field("noisy", "Correct for the gauge of", "measurement", is_rare=True),
            Field("sigma", "whose noise has this standard deviation", is_rare=True),
            Field("proxy1", "A hidden cause shows in", "measurement", is_rare=True),
            Field("proxy2", "and in", "measurement", is_rare=True),
        ),
        _effect,
    ),
    "change": Question(
        "Did the change help?",
        "The jump of the result at a change. If only one machine was changed, it is set against its siblings.",
        (
            Field("change", "Changed at", "time", is_needed=True),
            _ON,
            Field("of", "Only on this machine or label (optional)", "label"),
            Field("treated", "namely", values_of="of"),
        ),
        _effect,
    ),
    "threshold": Question(
        "Does the rule help?",
        "For something that is done from a limit on, such as rework: the units just above it against those just below.",
        (
            Field("running", "It depends on", "measurement", is_needed=True),
            Field("limit", "reaching", is_needed=True, values_of="running"),
            _ON,
            Field("of", "The column that says whether it was done", "node", is_rare=True),
            Field("treated", "Its value if so", values_of="of", is_rare=True),
        ),
        _effect,
    ),
    "transport": Question(
        "Will it hold there?",
        "An effect that is learnt from the other units, for the mix of one line or machine.",
        (
            *_CAUSE,
            Field("site", "For the units whose", "label", is_needed=True),
            Field("there", "is", is_needed=True, values_of="site"),
        ),
        _effect,
    ),
    "what-if": Question(
        "What if?",
        "The result, had every unit been made with other settings.",
        (*_setting(1), _ON, *_setting(2), *_setting(3)),
        lambda survey, given: effect.what_if(
            survey,
            {given[f"set{k}"]: given.get(f"to{k}", "") for k in (1, 2, 3) if f"set{k}" in given},
            given.get("on"),
        ),
    ),
    "unit": Question(
        "Why did this unit fail?",
        "One serial through the line: its machines, its readings, and the causes that touched it.",
        (Field("serial", "Serial number", is_needed=True),),
        lambda survey, given: unit.explain(survey, given["serial"]),
    ),
    "compare": Question(
        "What is different?",
        "Between two groups of units: what differs by itself, what only follows, and what it does to the outcome.",
        (
            Field("a", "Group A", "group", is_needed=True),
            Field("b", "Group B", "group", is_needed=True),
            Field("on", "Outcome", "outcome"),
            *_group("a"),
            *_group("b"),
        ),
        lambda survey, given: compare.compare(survey, _selection(given, "a"), _selection(given, "b"), given.get("on")),
    ),
    "capability": Question(
        "Is it capable?",
        "Cp, Cpk, Pp and Ppk of a measurement, and where its variance comes from.",
        (
            Field("on", "Measurement", "measurement", is_needed=True),
            Field("low", "Lower limit (if not in the set-up)"),
            Field("high", "Upper limit (if not in the set-up)"),
            Field("gauge", "Standard deviation of the gauge", is_rare=True),
        ),
        lambda survey, given: capability.capability(survey, given["on"], **_numbers(given, "low", "high", "gauge")),
    ),
    "optimize": Question(
        "Best settings?",
        "The best values, and the operating window, of what is ticked as “People can set it” under Set up.",
        (Field("on", "For", "outcome"), Field("vary", "Vary only", "node")),
        lambda survey, given: optimize.optimize(survey, *([given[k]] if k in given else [] for k in ("on", "vary"))),
    ),
    "knowledge": Question(
        "Is my picture right?",
        "Tests the links that were confirmed or forbidden under Causal graph against the data.",
        (),
        lambda survey, _: knowledge.graph(survey),
    ),
}


def ask(visit: Visit) -> Response:
    key, survey = visit.path.get("question", "effect"), visit.browser.survey
    if (question := QUESTIONS.get(key)) is None:
        raise NotFound("There is no such question. The Ask page lists them.")
    given = {field.name: value for field in question.fields if (value := visit.query.get(field.name, "").strip())}
    if any(field.kind == "result" for field in question.fields) and (results := visit.browser.results()):
        given.setdefault("on", results.response.name)
    shown, figures, problem = list[Block](), [], ""
    if all(field.name in given for field in question.fields if field.is_needed):
        try:
            answer = visit.answer((key, *given.items()), lambda _: question.ask(survey, given))
            shown, figures = blocks(pieces(survey, answer), visit.browser.words.fitted), charts_of(visit, answer)
        except RcaError as error:
            problem = str(error)
    return visit.page(
        "ask",
        questions=QUESTIONS,
        key=key,
        given=given,
        answer=shown,
        charts=figures,
        problem=problem,
        suggestions=visit.browser.suggestions if any(field.values_of for field in question.fields) else {},
        worst=visit.browser.worst_units(),
    )


def blocks(answer: Iterable[Piece], named: Callable[[str], str] = str) -> list[Block]:
    """An answer as a page. What a terminal draws in letters is left to `charts_of`."""

    def shown(text: str) -> str:
        return named(plain(printable(text))).strip()

    def section(listing: Listing) -> Section:
        columns = [list(map(shown, column)) for column in zip(*listing.rows, strict=True) if any(column)]
        table = [Table([""] * len(columns), list(zip(*columns, strict=True)), sortable=False)] if columns else []
        notes = [Text(shown(line), "note") for line in listing.below]
        return Section(shown(listing.title), [*table, *notes], folded=listing.title == "How this was found")

    answer = list(answer)
    first, *rest = (shown(piece) for piece in answer if isinstance(piece, str))
    listings = (piece for piece in answer if isinstance(piece, Listing) and not piece.is_drawing)
    return [Section("", [Text(first, "answer"), *map(Text, rest)], "clear"), *map(section, listings)]
