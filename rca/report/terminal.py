"""The top findings, for the terminal."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from rca.model.run import CAUTION, RunResult
from rca.report.cautions import cautions
from rca.report.draw.svg import printable
from rca.report.names import joined, listed
from rca.report.words import Words, causes, unstable


def show(result: RunResult, out: Path) -> None:
    console, words = Console(soft_wrap=True), Words(result)

    def say(text: str = "", style: str = "") -> None:
        console.print(Text(printable(text), style))

    if words.banner:
        say(words.banner, "bold yellow")
    say(joined(words.title, words.window(), by=", "), "dim")
    for diagnosis, evidence in result.explained():
        say()
        if len(result.outcomes) > 1:
            say(diagnosis.name or "", "underline")
        if not (found := causes(diagnosis)):
            verdict, size = words.answer(diagnosis)
            say(verdict, "bold")
            say(size)
            if warning := unstable(evidence):
                say(warning, "yellow")
            if tied := words.tied(diagnosis):
                say(f"Cannot be told apart: {tied}.", "yellow")
        for rank, finding in enumerate(found, 1):
            say(f"{rank}. {words.title_of(diagnosis, finding)}: {words.claim_once(finding)}.", "bold")
            failed = words.failed_check(finding)
            trial = words.tried(words.evidence(diagnosis, finding)[1].tried)
            for text in filter(None, [words.size(diagnosis, finding), words.twins(finding), failed, trial]):
                say(f"   {text}")
            if standing := words.standing(diagnosis, rank - 1):
                say(f"   Finding {standing}")
        if found and words.confined:
            say(words.confined, "yellow")
        if suspects := words.suspects(diagnosis):
            say(f"Not proven: {suspects}.", "dim")
        if leads := words.shortlist(diagnosis):
            say(f"Worth a look: {leads}")
    for fix in words.history.fixes:
        say(f"Fix #{fix.id}: {fix.text}")
    say()
    if absent := [item.name for item in result.left_out if item.kind == "no_data"]:
        say(f"Not searched, for lack of data: {listed(absent, 4)}. `rca check` says more.", "yellow")
    for text in cautions(result):
        say(f"{CAUTION}{text}", "yellow")
    say(f"Report: {out / 'report.html'}")
