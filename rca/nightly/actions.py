"""What an engineer records about a finding."""

from datetime import datetime
from typing import Literal

from rca.model.errors import RcaError
from rca.model.memory import Action, Memory, Tracked
from rca.model.plant import Plant
from rca.nightly import index
from rca.store import Store, runs


def remembered(plant: Plant) -> Memory:
    return runs.recall(Store(plant.store)) if plant.store.exists() else Memory()


def record(plant: Plant, number: int, kind: Literal["fix", "dismiss", "undo"], at: datetime, note: str = "") -> Tracked:
    memory = remembered(plant)
    tracked = next((tracked for tracked in memory.tracked if tracked.id == number), None)
    if tracked is None:
        advice = "`rca history` lists them." if memory.tracked else "Only nightly runs keep findings, and none has."
        raise RcaError(f"There is no finding {number}. {advice}")
    if kind == "dismiss" and not note.strip():
        raise RcaError("Give the reason for dismissing it, with --reason.")
    if kind == "fix" and (onset := tracked.finding.onset_low or tracked.finding.onset) and at < onset:
        raise RcaError(
            f"Finding {number} began at {onset:%Y-%m-%d %H:%M %Z} at the earliest, after that. Check --date."
        )
    if kind == "fix" and (span := Store(plant.store).span()) and at.timestamp() < span[0]:
        raise RcaError(f"{at:%Y-%m-%d} is before all of the plant's data. Check --date.")
    runs.keep_action(Store(plant.store), Action(finding=number, opened=tracked.opened, kind=kind, at=at, note=note))
    index.write(plant, remembered(plant))
    return tracked
