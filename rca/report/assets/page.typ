#let report = json(bytes(sys.inputs.page))
#let (ink, muted, rule) = (rgb("#1b2430"), rgb("#5b6573"), rgb("#d9dde3"))
#let tints = (
  cause: (rgb("#c24e00"), rgb("#fdf3ec")),
  clear: (rgb("#007a5a"), rgb("#eef8f4")),
  unsure: (rgb("#e69f00"), rgb("#fff9e8")),
)

#set document(title: report.title)
#set page(paper: "a4", margin: (x: 15mm, top: 15mm, bottom: 18mm), footer: context text(7.5pt, muted)[
  #report.title #h(1fr) #counter(page).display("1 / 1", both: true)
])
#set text(9pt, ink, font: ("Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"), ligatures: false)
#set par(spacing: 0.9em)
#show heading: set text(9.5pt)
#show heading.where(level: 1): it => block(
  width: 100%, above: 18pt, below: 8pt, inset: (top: 7pt), stroke: (top: 1pt + ink), sticky: true, text(12.5pt, it.body),
)
#show heading.where(level: 2): set block(above: 13pt, below: 7pt)

#let panel(style, body) = block(
  width: 100%, inset: 10pt, breakable: false, fill: tints.at(style).at(1), stroke: (left: 3pt + tints.at(style).at(0)), body,
)

#let paragraph(it) = if it.style == "answer" {
  par(text(14pt, weight: "bold", it.text))
} else if it.style == "lead" {
  par(text(10.5pt, it.text))
} else if it.style == "note" {
  par(text(7.5pt, muted, it.text))
} else {
  par(it.text)
}

#let tabulate(it) = {
  set text(8pt)
  block(breakable: it.rows.len() > 8, table(
    columns: it.shares.map(share => if share == 0 { auto } else { share * 1fr }),
    align: it.numeric.map(numeric => if numeric { right } else { left }),
    inset: (x: 4pt, y: 3.5pt),
    stroke: (_, row) => (bottom: 0.5pt + if row == 0 { muted } else { rule }),
    fill: (_, row) => if row - 1 in it.marked { tints.cause.at(1) },
    table.header(..it.heads.map(head => text(muted, weight: "bold", head))),
    ..it.rows.flatten(),
  ))
}

#let render(it, level) = if it.kind == "text" {
  paragraph(it)
} else if it.kind == "facts" {
  grid(columns: (26mm, 1fr), row-gutter: 7pt, column-gutter: 6pt, ..it.items.map(((name, value)) => (text(muted, name), value)).flatten())
} else if it.kind == "tiles" {
  par(it.items.map(((name, value)) => box(stack(spacing: 5pt, text(7.5pt, muted, name), text(12pt, weight: "bold", value)))).join(h(20pt, weak: true)))
} else if it.kind == "table" {
  tabulate(it)
} else if it.kind == "figure" {
  // A tall map is scaled down to the page.
  layout(room => {
    let picture(..size) = image(bytes(it.svg), format: "svg", alt: it.alt, ..size)
    if measure(picture(width: room.width)).height > 235mm { picture(height: 235mm) } else { picture(width: room.width) }
  })
} else if it.kind == "columns" {
  block(above: 13pt, breakable: false, grid(columns: (1fr, 1fr), gutter: 6mm, ..it.blocks.map(each => render(each, level))))
} else {
  let body = it.blocks.map(each => render(each, level + 1)).join()
  if it.style == "plain" {
    if it.title != "" { heading(level: level, it.title) }
    body
  } else {
    panel(it.style, { if it.title != "" { par(strong(it.title)) }; body })
  }
}

#if report.banner != "" { panel("unsure", strong(report.banner)) }
#par(text(14pt, weight: "bold", report.title))
#par(text(muted, report.subtitle))
#for each in report.blocks { render(each, 1) }
