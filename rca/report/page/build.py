"""The report's parts, in order."""

from textwrap import shorten

from rca.model.run import RunResult
from rca.report.cautions import cautions
from rca.report.names import joined
from rca.report.page import overview
from rca.report.page.answer import answer, follow_up, totals
from rca.report.page.blocks import Block, Page, Section, Table, Text, part
from rca.report.page.case import Case, cases
from rca.report.page.cleared import cleared, machine_effects
from rca.report.page.cycle import golden_batches
from rca.report.page.finding import causes, shortlist, suspects
from rca.report.page.lookup import lookup
from rca.report.page.record import record
from rca.report.page.sequence import delays, order_of_events
from rca.report.words import Words, headline, unstable

MOST_IN_SUMMARY = 400
MOST_ANSWERS = 2  # with more outcomes, all but the first get one line each


def build(result: RunResult) -> Page:
    words = Words(result)
    every = cases(words)
    blocks: list[Block]
    doubts = part("Read this with the answer", *map(Text, cautions(result)))
    if len(every) == 1:
        blocks = [answer(every[0], titled=False), *doubts, *follow_up(words), *_outcome(every[0])]
    else:
        found = [case for case in every if case.ranked("cause")]
        quiet = [case for case in every if not case.ranked("cause")]
        ordered = found + quiet
        in_full = len(every) if len(every) <= MOST_ANSWERS else 1
        blocks = [answer(case, titled=True) for case in ordered[:in_full]]
        if rows := [[case.name, _in_brief(case)] for case in ordered[in_full:]]:
            blocks.append(Table(["Outcome", "Answer"], rows))
        blocks += [*doubts, *follow_up(words)]
        blocks += [Section(f"Outcome: {case.name}", _outcome(case), tab=case.name) for case in found]
        blocks += [Section(f"Outcome: {case.name}", _outcome(case), folded=True) for case in quiet]
    subtitle = joined(
        "Root-cause report", words.window(), result.timezone if result.scope.clock == "time" else "", by=" · "
    )
    summary = shorten(headline(result).removeprefix(words.banner), MOST_IN_SUMMARY)
    return Page(words.title, subtitle, words.banner, [*blocks, record(words)], summary)


def _in_brief(case: Case) -> str:
    return joined(*case.words.answer(case.diagnosis), "" if case.ranked("cause") else unstable(case.evidence))


def _outcome(case: Case) -> list[Block]:
    over_time = part(
        joined(case.measure, case.course if case.evidence.chart else ""),
        *totals(case),
        *overview.trend(case),
        *overview.pareto(case),
        tab="Trend",
    )
    return [
        *order_of_events(case),
        *over_time,
        *overview.the_line(case),
        *delays(case),
        *causes(case),
        *suspects(case),
        *shortlist(case),
        *golden_batches(case),
        *cleared(case),
        *lookup(case),
        *machine_effects(case),
        *overview.ishikawa(case),
    ]
