"""The pieces of an answer, and their layout in plain text. The workbench lays out the same pieces as a page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rca.report.draw.svg import printable


@dataclass(frozen=True)
class Listing:
    """Rows of cells under a title, and then the lines `below`. One that `is_drawing` is a chart made of letters."""

    title: str
    rows: Sequence[Sequence[str]] = ()
    below: Sequence[str] = ()
    is_drawing: bool = False

    def lines(self) -> Iterator[str]:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        yield from ("", self.title)
        yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows)
        yield from self.below


Piece = str | Listing


def table(title: str, rows: Iterable[Sequence[str]], note: str = "", is_drawing: bool = False) -> list[Listing]:
    """Nothing where there are no rows."""
    return [Listing(title, rows, [f"  {note}"] if note else [], is_drawing)] if (rows := list(rows)) else []


def notes_of(notes: Iterable[str]) -> list[Listing]:
    return table("Notes", ([note] for note in notes))


def laid_out(pieces: Iterable[Piece]) -> str:
    lines = (line for piece in pieces for line in ([piece] if isinstance(piece, str) else piece.lines()))
    return "\n".join(map(printable, lines))
