"""The top findings, for the terminal."""

import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

from rca.model.run import RunResult
from rca.report.words import Words, causes, listed

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(result: RunResult, out: Path) -> None:
    console, words = Console(soft_wrap=True), Words(result)

    def say(text: str = "", style: str = "") -> None:
        console.print(Text(CONTROLS.sub(" ", text), style))

    for diagnosis in result.outcomes:
        say()
        if len(result.outcomes) > 1:
            say(diagnosis.name or "", "underline")
        if not (found := causes(diagnosis)):
            verdict, size = words.answer(diagnosis)
            say(verdict, "bold")
            say(size)
        for rank, finding in enumerate(found, 1):
            say(f"{rank}. Likely cause: {words.claim(finding)}.", "bold")
            if loss := words.loss(diagnosis, finding):
                say(f"   {loss}")
        if suspects := [words.subject(f) for f in diagnosis.findings if f.verdict == "suspect"]:
            say(f"Not proven: {listed(suspects, 4)}.", "dim")
    say()
    say(f"Report: {out / 'report.html'}")
