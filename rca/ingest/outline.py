"""Works out a plant's steps, machines, signals and likely outcomes from its loaded data."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rca.ingest.names import splitter
from rca.ingest.profile import hinted
from rca.model.errors import DataError
from rca.model.names import fold
from rca.model.plant import Plant, Step
from rca.store import Store

_GOOD = {"ok", "pass", "passed", "good", "p", "io", "i.o.", "gut", "accept", "accepted", "conform"}
_BAD = {"nok", "ng", "fail", "failed", "bad", "f", "nio", "n.i.o.", "scrap", "reject", "rejected", "defect"}
_RESULT = "result outcome verdict ergebnis defect fail scrap reject pass status quality ok"
_GIVEN = "product variant model sku article artikel style family recipe type size"
_AFTERMATH = "defect fail failure reason comment note remark disposition error fehler bemerkung kommentar"


@dataclass
class Outline:
    steps: list[tuple[dict[str, Any], dict[str, str]]] = field(default_factory=list)  # keys, and doubts by key
    tag: str | None = None
    ambient: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    outcomes: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    unused: dict[str, list[str]] = field(default_factory=dict)

    def add_step(self, name: str, doubts: dict[str, str], **keys: Any) -> None:
        self.steps.append(({"name": name, "machines": [], "signals": [], "factors": []} | keys, doubts))


def outline(plant: Plant, store: Store) -> Outline:
    found = Outline()
    if plant.kind == "traced":
        _route(store.route(), found)
    if plant.kind != "continuous":
        _units(store, found)
        # A batch is only allowed for. One that may be a lot of some material must be open to blame as well.
        batches = [name for source in plant.sources for name in source.named("batch")]
        known = [name for step, _ in found.steps for name in step["factors"]] + hinted("order auftrag", batches)
        _add_unplaced([name for name in batches if name not in known], found)
    if tags := store.tags()["tag"].to_list():
        _tags(plant, tags, found)
    return found


def step_pairs(route: pl.DataFrame) -> pl.DataFrame:
    """step, later, units: how many units first reached `step` before `later`."""
    firsts = route.group_by("unit", "step").agg(time=pl.coalesce("start", "end").min())
    some = firsts["unit"].unique().sort()
    firsts = firsts.filter(pl.col("unit").is_in(some.gather_every(len(some) // 5000 + 1).implode()))
    pairs = firsts.join(firsts, on="unit").filter(pl.col("time") < pl.col("time_right"))
    return pairs.group_by("step", later="step_right").len("units").sort("step", "later")


def _route(route: pl.DataFrame, found: Outline) -> None:
    passed = {(step, later): units for step, later, units in step_pairs(route).iter_rows()}
    visits = {str(name): rows for (name,), rows in route.partition_by("step", as_dict=True).items()}
    earlier = {b: sum(passed.get((a, b), 0) > passed.get((b, a), 0) for a in visits) for b in visits}
    order = sorted(visits, key=lambda name: (earlier[name], name))
    others = [name for name in route.columns[5:] if route[name].count()]
    found.given = [name for name in hinted(_GIVEN, others) if route[name].n_unique() <= 200]
    aftermath = hinted(f"{_AFTERMATH} result status", others)
    found.unused["route columns left out, as they may follow from a defect"] = aftermath
    others = [name for name in others if name not in found.given + aftermath]
    # A value that a unit carries through every step is a factor of the first alone.
    carried = {
        name
        for name in others
        if route.select("unit", name).drop_nulls()["unit"].is_duplicated().any()
        and route.select("unit", name).drop_nulls().unique()["unit"].is_unique().all()
    }
    taken: set[str] = set()
    for index, name in enumerate(order):
        factors = [other for other in others if visits[name][other].drop_nulls().n_unique() > 1 and other not in taken]
        taken |= carried & set(factors)
        doubts = {}
        if index and passed.get((order[index - 1], name), 0) <= 9 * passed.get((name, order[index - 1]), 0):
            doubts["name"] = f"units do not clearly come here from {order[index - 1]}; see `after`"
        found.add_step(name, doubts, machines=sorted(visits[name]["machine"].drop_nulls().unique()), factors=factors)


def _units(store: Store, found: Outline) -> None:
    names = list(store.columns("units"))
    if not names:
        raise DataError("no file has a column of results. Add the inspection's export.")
    numbers: list[str] = []
    labels: list[str] = []
    two_valued, counts_of_defects = {}, set()
    for offset in range(0, len(names), 50):
        for column in store.units(columns=names[offset : offset + 50]).drop("unit", "time", "batch"):
            values = column.drop_nulls().cast(pl.String).str.strip_suffix(".0").alias("value")
            counts = values.value_counts().sort("count", "value", descending=True)
            words = {fold(word) for word in counts["value"].head(30)}
            if words & _GOOD and (len(words) > 1 or column.name in hinted(_RESULT, names)):
                bad = [word for word in counts["value"] if fold(word) not in _GOOD]
                good = [word for word in counts["value"] if fold(word) in _GOOD]
                keys = {"bad": bad} if bad and set(map(fold, bad)) <= _BAD else {"good": good}
                found.outcomes.append(({"name": column.name} | keys, "confirm that this is the result to explain"))
            elif len(counts) > 1 and (column.dtype.is_numeric() or len(counts) < max(len(values) / 2, 10)):
                (numbers if column.dtype.is_numeric() else labels).append(column.name)
                if "0" in words and values.str.contains(r"^\d+$").all() and hinted(_AFTERMATH, [column.name]):
                    counts_of_defects.add(column.name)
                if len(counts) == 2:
                    two_valued[column.name] = counts["value"][1]
    if not found.outcomes:
        choices = (
            hinted(_RESULT, list(two_valued)) or hinted(_RESULT, numbers) or numbers[-1:] or list(two_valued) or names
        )
        name = choices[0]
        scale: dict[str, Any] = {"count": True} if name in counts_of_defects else {"worse": "higher"}
        keys = {"bad": [two_valued[name]]} if name in two_valued else scale
        found.outcomes.append(({"name": name} | keys, "a guess: name the result, and say what is bad"))
    outcomes = [outcome["name"] for outcome, _ in found.outcomes]
    labels, numbers = ([name for name in group if name not in outcomes] for group in (labels, numbers))
    found.given = list(dict.fromkeys(found.given + hinted(_GIVEN, labels)))
    aftermath = hinted(_AFTERMATH, labels + numbers) + (numbers if found.steps else [])
    found.unused["units columns left out; add each to `outcomes`, or to a step's `factors`"] = list(
        dict.fromkeys(aftermath)
    )
    factors = [name for name in names if name in {*labels, *numbers} - {*found.given, *aftermath}]
    if found.steps:
        _add_unplaced(factors, found)
    else:
        _table_steps(factors, labels, found)


def _table_steps(factors: list[str], labels: list[str], found: Outline) -> None:
    """Columns that share the start of their name are taken to come from one step."""
    groups = defaultdict(list)
    for name in factors:
        groups[re.split(r"[_. ]", name)[0]].append(name)
    machines = hinted("machine equipment maschine", [name for name in factors if name in labels])
    steps = {start: names for start, names in sorted(groups.items()) if len(names) > 1 or names[0] in machines}
    steps = steps if len(steps) > 1 else {}
    doubts = {"name": "put the steps in process order" if steps else "split this into steps, in process order"}
    rest = [name for name in factors if not any(name in names for names in steps.values())]
    for name, columns in (steps or {"process": rest}).items():
        machine = next((column for column in columns if column in machines), None)
        found.add_step(name, dict(doubts), machine=machine, factors=[c for c in columns if c != machine])
    if steps:
        _add_unplaced(rest, found)


def _add_unplaced(factors: list[str], found: Outline) -> None:
    last, doubts = found.steps[-1]
    if factors:
        last["factors"] = list(dict.fromkeys(last["factors"] + factors))
        doubts["factors"] = f"move {', '.join(factors[:8])}{', ...' * (len(factors) > 8)} to the step where each acts"


def _tags(plant: Plant, tags: list[str], found: Outline) -> None:
    if plant.kind == "continuous":
        _steps_from_tags(tags, found)
    machines = [machine for step, _ in found.steps for machine in step["machines"]]
    if not machines:
        if not found.steps:
            found.add_step("process", {"name": "split this into steps, in process order"})
        found.steps[0][0]["signals"] = ["*"]
        found.steps[0][1]["signals"] = "no tag names a machine; give each step its own tags"
        return
    split = splitter(plant.model_copy(update={"steps": (Step(name="all", machines=tuple(machines)),)}))
    usual = next(source.tag for source in plant.sources if source.kind == "readings")
    patterns = [usual, *_patterns(tags, machines)]
    best = max(patterns, key=lambda pattern: sum(split(tag, pattern)[1] is not None for tag in tags))
    found.tag = None if best == usual else best
    parts = [split(tag, best) for tag in tags]
    for step, _ in found.steps:
        step["signals"] = sorted({signal for _, machine, signal in parts if machine in step["machines"]})
    rest = [tag for tag, machine, _ in parts if machine is None]
    found.ambient = rest if len(rest) <= 10 else hinted("hall ambient room outside outdoor weather humidity", rest)
    found.unused["tags of no machine, left out"] = [tag for tag in rest if tag not in found.ambient]


def _patterns(tags: list[str], machines: list[str]) -> list[str]:
    names = "|".join(map(re.escape, sorted(machines, key=len, reverse=True)))
    seen: Counter[str] = Counter()
    for tag in tags:
        if match := re.fullmatch(rf"(|.*?[\W_])(?:{names})([\W_]+)\w.*", tag, re.IGNORECASE):
            seen.update(f"{start}{{machine}}{match[2]}{{signal}}" for start in (re.sub("[{}*]", "", match[1]), "*"))
        elif match := re.fullmatch(rf".*?\w([\W_]+?)(?:{names})", tag, re.IGNORECASE):
            seen[f"{{signal}}{match[1]}{{machine}}"] += 1
    return [pattern for pattern, _ in seen.most_common(10)]


def _steps_from_tags(tags: list[str], found: Outline) -> None:
    """Without a route, `oven-1.heat` and `oven-2.heat` are taken for two machines of one step."""
    steps = defaultdict(set)
    for tag in tags:
        if match := re.fullmatch(r"(?:.*[./])?((\w*?[^\W\d_])[-_ ]?\d+)[./].+", tag):
            steps[match[2]].add(match[1])
    for name, machines in sorted(steps.items()):
        found.add_step(name, {"name": "put the steps in process order"}, machines=sorted(machines))
