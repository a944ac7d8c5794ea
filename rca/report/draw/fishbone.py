"""The Ishikawa diagram. Each mark has a shape of its own, so it reads without colour."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

from rca.model.evidence import Mark
from rca.report.draw import svg
from rca.report.draw.plot import legend

Bone = tuple[str, Sequence[tuple[Mark, str]]]
LINE = 21


def symbol(mark: Mark, x: float, y: float) -> str:
    if mark == "cause":
        return svg.dot(x, y, svg.RED, 5.5)
    if mark == "suspect":
        return svg.area([(x - 6, y + 5), (x + 6, y + 5), (x, y - 6)], svg.ORANGE)
    if mark == "cleared":
        return svg.line([(x - 5, y), (x - 1.5, y + 4), (x + 5, y - 5)], svg.GREEN, 2)
    if mark == "undecided":
        return svg.line([(x - 5, y), (x, y - 5), (x + 5, y), (x, y + 5), (x - 5, y)], svg.ORANGE, 1.5)
    if mark == "never varied":
        return svg.line([(x - 5, y), (x + 5, y)], svg.BLUE, 3)
    return svg.dot(x, y, svg.MUTED, 4.5, hollow=True)


def fishbone(bones: Sequence[Bone], head: str, width: int) -> str:
    parts, top = legend([(mark.capitalize(), partial(symbol, mark)) for mark in get_args(Mark)], width)
    drawn, bottom = (_lying if width > 600 else _upright)(bones, head, width, top + 12)
    return svg.picture(width, bottom, parts + drawn)


def _lines(twigs: Sequence[tuple[Mark, str]], room: float) -> list[tuple[Mark, str, bool]]:
    """Each line of the twigs' names, and whether it is a name's first."""
    return [
        (mark, line, not row)
        for mark, text in twigs
        for row, line in enumerate(svg.wrapped(text, room, mark == "cause"))
    ]


def _text(x: float, y: float, mark: Mark, text: str, anchor: str) -> str:
    colour = svg.RED if mark == "cause" else svg.INK if mark == "suspect" else svg.MUTED
    return svg.label(x, y, text, anchor, colour, mark == "cause")


def _head(x: float, y: float, width: float, text: str) -> str:
    more = svg.LEADING * (len(svg.wrapped(text, width - 10, bold=True)) - 1)
    name, _ = svg.paragraph(x + width / 2, y - more / 2, text, width - 10, "middle", "#fff", True)
    return svg.box(x, y - 17 - more / 2, width, 34 + more, svg.INK, corner=5) + name


def _lying(bones: Sequence[Bone], head: str, width: int, top: float) -> tuple[list[str], float]:
    half, head_width = (len(bones) + 1) // 2, min(svg.width_of(head) * 1.06 + 24, 170)
    pitch = (width - min(head_width, 90) - 14) / half
    joints = [min(pitch * (index % half + 1), width - head_width - 8) for index in range(len(bones))]
    lines = [_lines(twigs, joints[index] - 52 - pitch * (index % half)) for index, (_, twigs) in enumerate(bones)]
    above, below = (LINE * max(map(len, side)) + 40 for side in (lines[:half], lines[half:]))
    spine = top + above
    parts = [svg.line([(10, spine), (width - head_width, spine)], svg.INK, 3)]
    for index, ((name, _), twigs, joint) in enumerate(zip(bones, lines, joints, strict=True)):
        tip, way = (top + 20, 1) if index < half else (spine + below - 20, -1)
        parts.append(svg.line([(joint - 26, tip), (joint, spine)], svg.INK, 1.5))
        parts.append(svg.label(joint - 26, tip - 10 * way, name, "middle", bold=True))
        for row, (mark, text, is_first) in enumerate(twigs):
            y = (tip + 12 if way > 0 else tip - 12 - LINE * (len(twigs) - 1)) + LINE * row
            x = joint - 26 * (spine - y) / (spine - tip)
            parts += [symbol(mark, x - 13, y) if is_first else "", _text(x - 25, y, mark, text, "end")]
    return [*parts, _head(width - head_width, spine, head_width, head)], spine + below + 2


def _upright(bones: Sequence[Bone], head: str, width: int, top: float) -> tuple[list[str], float]:
    parts, y = [], top + 8
    for name, twigs in bones:
        parts += [svg.line([(8, y + 14), (26, y)], svg.INK, 1.5), svg.label(31, y, name, bold=True)]
        for mark, text, is_first in _lines(twigs, width - 52):
            y += LINE
            parts += [symbol(mark, 38, y) if is_first else "", _text(51, y, mark, text, "start")]
        y += LINE + 8
    head_width = min(svg.width_of(head) * 1.06 + 40, width)
    more = svg.paragraph(0, 0, head, head_width - 10, bold=True)[1]
    parts += [svg.line([(8, top), (8, y)], svg.INK, 3), _head(0, y + 8 + more / 2, head_width, head)]
    return parts, y + 28 + more
