"""From the route to one visit for each unit and step: the first, and only if it came before the result."""

import polars as pl

from rca.model.plant import Plant
from rca.model.run import caution
from rca.segment.series import seconds
from rca.store.records import may_repeat

PREVIOUS_END = "_previous_end"
_STAY = ["unit", "step", "end"]


def timed(route: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The route in seconds and in order, with both ends of each stay."""
    route = route.with_columns(start=seconds("start"), end=seconds("end"))
    route = route.sort("unit", pl.coalesce("start", "end"), "end", "step", nulls_last=True, maintain_order=True)
    route = route.with_columns(
        pl.when(pl.col("unit") == pl.col("unit").shift()).then(pl.col("end").shift()).alias(PREVIOUS_END)
    )
    open_ended = pl.col("start").is_null() != pl.col("end").is_null()
    if not route.select(open_ended.any()).item():
        return route
    exit_only = route.group_by("step").agg(pl.col("start").is_null().mean()).filter(pl.col("start") > 0.5)
    if steps := ", ".join(sorted(exit_only["step"])):
        notes.append(
            f"The route has only exit times for {steps}. A stay is taken to start when the unit left its previous "
            "step or the machine released its previous unit, and to last no longer than is usual there."
        )
    exits = route.select("step", "machine", "end").drop_nulls("end").unique().sort("end")
    exits = exits.with_columns(_freed=pl.col("end").shift().over("step", "machine"))
    route = route.join(exits, on=["step", "machine", "end"], how="left", nulls_equal=True, maintain_order="left")
    earliest = pl.max_horizontal("_freed", PREVIOUS_END).clip(upper_bound="end")
    route = route.with_columns(_earliest=earliest)
    logged, implied = ((pl.col("end") - pl.col(start)).median().over("step") for start in ("start", "_earliest"))
    return route.with_columns(
        start=pl.coalesce("start", pl.col("end") - logged, pl.max_horizontal("_earliest", pl.col("end") - implied)),
        end=pl.coalesce("end", pl.col("start") + logged.fill_null(0)),
    ).drop("_freed", "_earliest")


def first_pass(plant: Plant, route: pl.DataFrame, results: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Drops repeated visits, and visits that began after the unit's first result."""
    visits = _firsts(route)
    if len(visits) < len(route) and (tied := route.filter(pl.struct(_STAY).is_duplicated())).height:
        said = f"{tied['unit'].n_unique():,} units have several rows for one stay in the route."
        notes.append(caution(f"{said} Each column's first value is used.") if _disagree(tied) else said)
        route = route.group_by(_STAY, maintain_order=True).agg(pl.all().first(ignore_nulls=True)).select(route.columns)
        visits = _firsts(route)
    if len(visits) < len(route):
        repeats = route.filter(pl.struct("unit", "step").is_duplicated())["unit"].n_unique()
        notes.append(f"{repeats:,} units passed a step more than once. Only the first pass is used.")
    visits = visits.join(results.select("unit", _result="time"), on="unit", how="left", maintain_order="left")
    visits = visits.with_columns(_late=pl.col("start") > pl.col("_result")).drop("_result")
    late = visits.filter("_late")
    if late.is_empty():
        return visits.drop("_late")
    if (
        visits.group_by("unit").agg(pl.col("_late").drop_nulls().first())["_late"].drop_nulls().to_numpy()
    ).mean() > 0.2:
        said = (
            "Many results are dated before the unit entered the line, so their times were not used to tell rework "
            "from the first pass. Check the time zone and clock offset of the units source."
        )
        notes.append(caution(said))
        return visits.drop("_late")
    steps = ", ".join(step.name for step in plant.steps if step.name in set(late["step"].unique()))
    if steps:
        notes.append(f"{len(late):,} visits ({steps}) began after the unit's first result, and cannot have caused it.")
    return visits.filter(~pl.col("_late").fill_null(False)).drop("_late")


def _firsts(route: pl.DataFrame) -> pl.DataFrame:
    keys = ["unit", "step"]
    return route.unique(keys, keep="first", maintain_order=True) if may_repeat(route, keys) else route


def _disagree(tied: pl.DataFrame) -> bool:
    counts = tied.group_by(_STAY).agg(pl.exclude(PREVIOUS_END, "start").drop_nulls().n_unique()).drop(_STAY)
    return bool((counts.to_numpy() > 1).any())
