"""`report.xlsx`, and `containment.csv` where the serials are too many for it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from io import BytesIO
from typing import TYPE_CHECKING, Any

import polars as pl

from rca.model.result import Limit
from rca.model.run import RunResult
from rca.report.cautions import cautions
from rca.report.names import joined
from rca.report.page.case import cases
from rca.report.page.lookup import candidates
from rca.report.page.record import reproduction
from rca.report.words import Words, headline

if TYPE_CHECKING:
    from xlsxwriter import Workbook

MOST_SERIALS = 100_000  # Excel's limit is ten times this, but writing so many would take a minute
Rows = Iterable[Sequence[Any]]

FINDINGS = {
    **{"Outcome": 14, "Rank": 7, "Verdict": 9, "Finding": 60, "Step": 12, "Machine": 12, "Factor": 16, "Level": 12},
    **{"Avoidable": 12, "Low": 9, "High": 9, "Loss in": 9, "Cost": 10, "Onset": 19, "Earliest onset": 19},
    **{"Latest onset": 19, "Ended": 19, "Safe from": 11, "Safe to": 10, "p-value": 10, "Path": 40, "Twins": 30},
    **{"State": 20, "Unit of the safe range": 22, "Why not proven": 60},
}
EFFECTS = {
    **{"Outcome": 14, "Step": 12, "Machine": 12, "Factor": 18, "For a rise of": 14, "Crude": 12, "Adjusted": 12},
    **{"Low": 12, "High": 12, "Adjusted for": 50, "Why not adjusted": 30},
}
SERIALS = {"Outcome": 14, "Cause": 28, "Serial": 20, "Status": 11, "Exposed at": 19, "Failed for": 24}
STRETCHES = {"Outcome": 14, "Cause": 28, "From": 19, "To": 19}
CANDIDATES = {"Outcome": 14, "Candidate": 36, "Kind": 14, "Verdict": 11, "Reason": 80, "Effect": 70}


def workbook(result: RunResult) -> dict[str, bytes]:
    """The files, by name."""
    from xlsxwriter import Workbook  # slow to import, and questions write none

    words, buffer = Words(result), BytesIO()
    serials = _serials(words)
    cut = serials.height > MOST_SERIALS
    overflow = f"These are the first {MOST_SERIALS:,} of {serials.height:,} serials. containment.csv has them all."
    with Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        _sheet(book, "Findings", FINDINGS, _findings(words), words.banner, words.confined)
        _sheet(book, "Effects", EFFECTS, _effects(result))
        _sheet(book, "Containment", SERIALS, serials.head(MOST_SERIALS).iter_rows(), overflow if cut else "")
        if held := list(_stretches(words)):
            _sheet(book, "Stretches to hold", STRETCHES, held)
        judged = ((case.name, *row) for case in cases(words) for row in candidates(case))
        _sheet(book, "Candidates", CANDIDATES, judged)
        _sheet(book, "Left out", {"Name": 30, "Reason": 70}, ((item.name, item.reason) for item in result.left_out))
        about = [
            *(("Answer", line) for line in headline(result).splitlines()),
            *(("Caution", text) for text in cautions(result)),
            ("Plant", words.title),
            ("Window", words.window()),
            *reproduction(words),
        ]
        _sheet(book, "Run", {"Item": 14, "Value": 120}, about)
    files = {"report.xlsx": buffer.getvalue()}
    if cut:
        # A CSV cannot mark a cell as text, so what a spreadsheet would run as a formula gets an apostrophe.
        inert = serials.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))
        files["containment.csv"] = inert.write_csv(include_bom=False, datetime_format="%Y-%m-%d %H:%M:%S").encode(
            "utf-8-sig"
        )
    return files


def _sheet(book: "Workbook", name: str, widths: dict[str, int], rows: Rows, *notices: str) -> None:
    sheet = book.add_worksheet(name)
    bold, time = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    for column, width in enumerate(widths.values()):
        sheet.set_column(column, column, width)
    above = [[notice] for notice in notices if notice]
    line = top = len(above)
    for line, row in enumerate([*above, list(widths), *rows]):
        for column, value in enumerate(row):
            if isinstance(value, str):
                if value.startswith("<r>") and value.endswith("</r>"):  # xlsxwriter would take it for its own markup
                    sheet.write_rich_string(line, column, value[0], value[1], value[2:])
                elif value:
                    sheet.write_string(line, column, value, bold if line <= top else None)
            elif isinstance(value, datetime):
                sheet.write_datetime(line, column, value, time)
            elif value is not None:
                sheet.write_number(line, column, value)
    sheet.freeze_panes(top + 1, 0)
    sheet.autofilter(top, 0, line, len(widths) - 1)


def _findings(words: Words) -> Iterator[Sequence[Any]]:
    for diagnosis, evidence in words.result.explained():
        for index, (f, more) in enumerate(zip(diagnosis.findings, evidence.findings, strict=True)):
            times = (f.onset, f.onset_low, f.onset_high, f.ended)
            yield (
                *(diagnosis.name, index + 1, f.verdict, words.claim(f), f.step, f.machine, f.factor, f.level),
                *((f.avoidable.estimate, f.avoidable.low, f.avoidable.high) if f.avoidable else [None] * 3),
                *(f.loss_unit or diagnosis.loss_unit, more.cost.estimate if more.cost else None),
                *(time and _moment(words, time) for time in times),
                *((f.limit.low, f.limit.high) if f.limit else [None] * 2),
                *(f.p_value, " → ".join(f.path), "; ".join(map(words.subject, f.twins))),
                words.standing(diagnosis, index),
                f.limit and _limit_unit(words, f.limit),
                words.objections(f),
            )


def _limit_unit(words: Words, limit: Limit) -> str | None:
    if words.is_duration(limit.node) or (limit.part and limit.part.kind == "length"):
        return "s"
    unit = words.display(limit.node).unit
    return joined(unit or "", "from the normal curve") if limit.part else unit


def _moment(words: Words, time: datetime) -> datetime | str:
    return time.astimezone(words.zone).replace(tzinfo=None, microsecond=0) if words.timed else words.time(time)


def _stretches(words: Words) -> Iterator[Sequence[Any]]:
    for diagnosis, evidence in words.result.explained():
        for finding, more in zip(diagnosis.findings, evidence.findings, strict=True):
            for one in more.stretches:
                yield diagnosis.name, words.named(finding), _moment(words, one.start), _moment(words, one.end)


def _effects(result: RunResult) -> Iterator[Sequence[Any]]:
    for diagnosis in result.outcomes:
        for e in diagnosis.effects:
            figures = (e.change, e.crude, e.adjusted, e.low, e.high)
            yield diagnosis.name, e.step, e.machine, e.factor, *figures, ", ".join(e.adjusted_for), e.reason


def _serials(words: Words) -> pl.DataFrame:
    """One row for each serial, with all the causes that reached it."""
    types = {"unit": pl.String, "status": pl.String, "entered": pl.Float64, "failed_for": pl.String}
    frames = [
        pl.DataFrame(dict(more.containment.serials), schema=types).with_columns(
            outcome=pl.lit(diagnosis.name, pl.String), cause=pl.lit(words.subject(finding))
        )
        for diagnosis, evidence in words.result.explained()
        for finding, more in zip(diagnosis.findings, evidence.findings, strict=True)
        if more.containment
    ]
    if not frames:
        return pl.DataFrame()
    surest = {"failed": 0, "untested": 1, "passed": 2, "measured": 3}
    units = (
        pl.concat(frames)
        .group_by("unit", maintain_order=True)
        .agg(
            pl.col("outcome", "cause").unique(maintain_order=True),
            pl.col("status").sort_by(pl.col("status").replace_strict(surest, return_dtype=pl.Int8)).first(),
            pl.col("entered").fill_nan(None).min(),
            pl.col("failed_for").first(),
        )
    )
    entered = (pl.col("entered").floor() * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    entered = entered.dt.convert_time_zone(words.result.timezone).dt.replace_time_zone(None)
    columns = [
        *(pl.col(name).list.join("; ") for name in ("outcome", "cause")),
        *(pl.col("unit"), pl.col("status"), pl.when(words.timed).then(entered), pl.col("failed_for")),
    ]
    return units.select(column.alias(head) for column, head in zip(columns, SERIALS, strict=True))
