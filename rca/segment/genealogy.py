"""Gives each unit the history of what it was made from: components, and lots that were split or merged."""

import polars as pl

from rca.model.run import caution

DEEP = 20  # links that are always followed; past them, only for units that still lack a step
DEEPEST = 500
MOST_PAIRS = 2_000_000  # each further link then takes a second


def sources(links: pl.DataFrame, route: pl.DataFrame, results: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Pairs of `unit` and a `source` that went into it, at any depth, with the nearest first.

    Systems disagree on which end is the parent (an assembly is its components' parent, a lot its sub-lots'), so
    history flows to the end that was handled last, and where times do not tell, as it does in most links.
    """
    if links.is_empty():
        return pl.DataFrame(schema={"unit": pl.String, "source": pl.String})
    times = pl.concat([route.select("unit", time="end"), results.select("unit", "time")])
    last = times.group_by("unit").agg(pl.col("time").max())
    links = links.select("parent", "child").drop_nulls().unique().filter(pl.col("parent") != pl.col("child"))
    for end in "parent", "child":
        links = links.join(last.rename({"unit": end, "time": f"{end}_time"}), on=end, how="left")
    gap = pl.col("child_time") - pl.col("parent_time")
    by_time = pl.when(gap != 0).then(gap > 0)
    tested = results["unit"].implode()
    by_results = pl.col("child").is_in(tested).sum() >= pl.col("parent").is_in(tested).sum()
    to_child = pl.coalesce(by_time, by_time.mean() >= 0.5, by_results)
    direct = links.select(
        unit=pl.when(to_child).then("child").otherwise("parent"),
        source=pl.when(to_child).then("parent").otherwise("child"),
    ).unique()
    found = direct.sort("unit", "source")
    # What only went into other units needs no history of its own.
    newest = found.filter(pl.col("unit").is_in(tested) | ~pl.col("unit").is_in(found["source"].implode()))
    visited = route.select(source="unit", step="step").unique()
    for depth in range(DEEPEST):
        if depth % DEEP == 0 < depth:
            own = pl.concat([found, found.select("unit", source="unit").unique()]).join(visited, on="source")
            whole = own.group_by("unit").agg(pl.col("step").n_unique()).filter(step=visited["step"].n_unique())
            newest = newest.join(whole, on="unit", how="anti")
        newest = newest.join(direct.rename({"unit": "source", "source": "next"}), on="source")
        newest = newest.select("unit", source="next").unique().filter(pl.col("unit") != pl.col("source"))
        newest = newest.join(found, on=["unit", "source"], how="anti")
        if newest.is_empty():
            return found
        found = pl.concat([found, newest.sort("unit", "source")])
        if depth > DEEP and found.height > MOST_PAIRS:
            break
    units = newest["unit"].n_unique()
    notes.append(
        caution(f"The genealogy of {units:,} units is cut after {depth + 2} links. What lies deeper is not searched.")
    )
    return found


def inherit(visits: pl.DataFrame, made_from: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Adds a source's visit for each step that a unit did not pass itself. A unit keeps one visit a step."""
    inherited = made_from.join(visits.rename({"unit": "source"}), on="source")
    inherited = inherited.join(visits, on=["unit", "step"], how="anti").sort("unit", "step", "start", "source")
    if inherited.is_empty():
        return visits
    notes.append(f"{inherited['unit'].n_unique():,} units carry the history of their components or parent lots.")
    choices = pl.len().over("unit", "step")
    if several := sorted(inherited.filter(choices > 1)["step"].unique()):
        said = f"Where several parts of a unit passed {', '.join(several)}, one of them stands for the unit"
        notes.append(caution(f"{said}, so a fault there looks smaller than it is."))
    # Taking turns keeps every machine in view, even one that only ever makes the second part.
    chosen = pl.int_range(pl.len()).over("unit", "step") == pl.col("unit").rank("dense") % choices
    return pl.concat([visits, inherited.filter(chosen).select(visits.columns)])
