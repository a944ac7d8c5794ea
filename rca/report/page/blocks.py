"""The parts of a page. All their strings are plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

FULL, HALF, PHONE = 920, 444, 350  # the widths at which charts are drawn


@dataclass(frozen=True)
class Link:
    text: str
    href: str


Cell: TypeAlias = str | Link | tuple[str, float | None]  # the tuple is a number's text and its value


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "note", "answer", "lead"] = "plain"


@dataclass(frozen=True)
class Facts:
    """Labelled values. As `tiles`, each value is set large."""

    items: Sequence[tuple[str, str]]
    tiles: bool = False


@dataclass(frozen=True)
class Table:
    heads: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: Sequence[int] = ()
    sortable: bool = True
    search: str = ""  # the prompt of a box that filters its rows

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[column], tuple) for row in self.rows) for column in range(len(self.heads))]


@dataclass(frozen=True)
class Serials:
    """A list to copy or save, of `(serial, status, what it failed for)`. `noun` is what its serials are."""

    rows: Sequence[tuple[str, str, str]]
    statuses: dict[str, int]
    noun: str
    file: str


@dataclass(frozen=True)
class Figure:
    """`draw` takes a width and gives SVG. `alt` says what it shows to a reader who cannot see it."""

    draw: Callable[[int], str]
    alt: str


@dataclass(frozen=True)
class Columns:
    """Side by side, where there is room."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Section:
    """A `folded` section opens on a click. `tab` is its name in the page's menu."""

    title: str
    blocks: Sequence["Block"]
    style: Literal["plain", "cause", "clear", "unsure"] = "plain"
    folded: bool = False
    on_paper: bool = True
    tab: str = ""


Block: TypeAlias = Text | Link | Facts | Table | Serials | Figure | Columns | Section


@dataclass(frozen=True)
class Page:
    """`summary` is what a list of pages says of this one. `links` lead to other pages."""

    title: str
    subtitle: str
    banner: str
    blocks: Sequence[Block]
    summary: str = ""
    links: Sequence[Link] = ()


def part(title: str, *blocks: Block | None, folded: bool = False, tab: str = "", on_paper: bool = True) -> list[Block]:
    """A section of those blocks that have something to show, or nothing if the first has not."""
    shown = [block for block in blocks if not _empty(block) and block]
    return [] if not blocks or _empty(blocks[0]) else [Section(title, shown, folded=folded, tab=tab, on_paper=on_paper)]


def facts(items: Iterable[tuple[str, str]]) -> Facts:
    """Those that have something to say."""
    return Facts([(label, text) for label, text in items if text])


def beside(*parts: list[Block]) -> list[Block]:
    blocks = [block for each in parts for block in each]
    return [Columns(blocks)] if len(blocks) > 1 else blocks


def _empty(block: Block | None) -> bool:
    match block:
        case Table(rows=content) | Facts(items=content) | Text(text=content):
            return not content
    return block is None
