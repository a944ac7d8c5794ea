"""`report.html`: one file that needs no network."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from rca.report.draw.svg import safe
from rca.report.page.blocks import (
    FULL,
    HALF,
    PHONE,
    Block,
    Cell,
    Columns,
    Facts,
    Figure,
    Link,
    Page,
    Section,
    Table,
    Text,
)

MOMENT = re.compile(r"\w{3} \d+ \w{3} \d\d:\d\d")


def asset(name: str) -> str:
    return (files("rca.report") / "assets" / name).read_text(encoding="utf-8")


def html(page: Page, framed: bool = False) -> str:
    """`framed` keeps the menu's links inside a notebook's frame."""
    script = asset("page.js")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    tabs = "".join(
        f'<a href="#part-{index}">{safe(block.tab)}</a>'
        for index, block in enumerate(page.blocks)
        if isinstance(block, Section) and block.tab
    )
    body = "\n".join(f'<div id="part-{i}">{_block(block, 2, FULL)}</div>' for i, block in enumerate(page.blocks))
    banner = f'<p class="banner" role="alert">{safe(page.banner)}</p>' if page.banner else ""
    base = '<base href="about:srcdoc">' if framed else ""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">{base}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,"><title>{safe(page.title)}</title>
<style>{asset("page.css")}</style></head>
<body>{banner}<header><h1>{safe(page.title)}</h1><p class="note">{safe(page.subtitle)}</p><nav>{tabs}</nav></header>
<main>{body}</main>
<script>{script}</script></body></html>
"""


def _block(block: Block, level: int, width: int) -> str:
    match block:
        case Text(style="answer"):
            unbroken = MOMENT.sub(r'<span class="moment">\g<0></span>', safe(block.text))
            return f'<p class="answer">{unbroken}</p>'
        case Text():
            return f'<p class="{block.style}">{safe(block.text)}</p>'
        case Link():
            return f"<p>{_link(block)}</p>"
        case Facts():
            items = "".join(f"<div><dt>{safe(name)}</dt><dd>{safe(text)}</dd></div>" for name, text in block.items)
            return f'<dl class="{"tiles" if block.tiles else "facts"}">{items}</dl>'
        case Table():
            return _table(block)
        case Figure():
            # Drawn twice, because a chart that is only shrunk cannot be read on a phone.
            sizes = f'<div class="desk">{block.draw(width)}</div><div class="phone">{block.draw(PHONE)}</div>'
            return f'<div class="figure" role="img" aria-label="{safe(block.alt)}">{sizes}</div>'
        case Columns():
            return f'<div class="columns">{"".join(_block(each, level, HALF) for each in block.blocks)}</div>'
        case Section():
            rank = min(level, 6)
            title = f"<h{rank}>{safe(block.title)}</h{rank}>" if block.title else ""
            body = "\n".join(_block(each, level + 1, width) for each in block.blocks)
            classes = block.style + " screen" * (not block.on_paper)
            if block.folded:
                return f'<details class="{classes}"><summary>{title}</summary>{body}</details>'
            return f'<section class="{classes}">{title}{body}</section>'


def _table(table: Table) -> str:
    sortable = table.sortable and len(table.rows) > 1
    heads = "".join(
        f'<th scope="col"{" class=n" * numeric}>{f"<button>{safe(head)}</button>" if sortable else safe(head)}</th>'
        for head, numeric in zip(table.heads, table.numeric, strict=True)
    )
    rows = "".join(
        f"<tr{' class=marked' * (index in table.marked)}>{''.join(map(_cell, row))}</tr>"
        for index, row in enumerate(table.rows)
    )
    return f'<div class="scroll"><table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody></table></div>'


def _link(link: Link) -> str:
    return f'<a href="{safe(link.href)}">{safe(link.text)}</a>'


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"<td>{safe(cell)}</td>"
    if isinstance(cell, Link):
        return f"<td>{_link(cell)}</td>"
    text, value = cell
    return f'<td class=n data-value="{"" if value is None else f"{value:.12g}"}">{safe(text)}</td>'
