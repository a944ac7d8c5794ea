import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rca.ingest import delimited

VIENNA = {"timezone": "Europe/Vienna"}
AUTUMN, SPRING = datetime(2026, 10, 24, 22, tzinfo=UTC), datetime(2026, 3, 28, 22, tzinfo=UTC)


def local(moment):
    return f"{moment.astimezone(ZoneInfo('Europe/Vienna')):%Y-%m-%d %H:%M:%S}"


ORDERS = {
    "as logged": lambda rows: rows,
    "newest first": lambda rows: rows[::-1],
    "by tag": lambda rows: sorted(rows, key=lambda row: row[1]),
    "by the clock": sorted,
}


@pytest.mark.parametrize(
    ("night", "order", "minutes"),
    [(SPRING, "as logged", 2), (AUTUMN, "as logged", 60), *((AUTUMN, order, 2) for order in ORDERS)],
)
def test_readings_through_a_change_of_clocks(site, monkeypatch, night, order, minutes):
    monkeypatch.setattr(delimited, "BLOCK", 900)
    moments = [night + timedelta(minutes=minute) for minute in range(0, 360, minutes)]
    rows = ORDERS[order]([(local(moment), tag, str(1000 + n)) for n, moment in enumerate(moments) for tag in "ab"])
    found = site.read("readings", "time,tag,value\n" + "\n".join(map(",".join, rows)), plant=VIENNA).readings("ab")
    for series in found.values():
        assert series.time.tolist() == [moment.timestamp() for moment in moments]
        assert series.value.tolist() == list(range(1000, 1000 + len(moments)))


@pytest.mark.parametrize(
    "key", [lambda stay: stay[0], lambda stay: stay[2], lambda stay: stay[3]], ids=["unit", "start", "end"]
)
def test_stays_through_the_repeated_hour(site, key):
    rng, stays = random.Random(1), []
    for unit in range(100):
        end = AUTUMN + timedelta(minutes=3 * unit)
        for step in ("dye", "print"):
            start = end + timedelta(seconds=rng.randint(1, 400))
            end = start + timedelta(seconds=rng.randint(60, 500))
            stays.append((f"U{unit:03}", step, start, end))
    text = "".join(f"{unit},{step},{local(start)},{local(end)}\n" for unit, step, start, end in sorted(stays, key=key))
    assert site.read("route", "unit,step,start,end\n" + text, plant=VIENNA).route().drop("machine").rows() == stays


def test_times_that_cannot_be_placed_are_refused(site):
    rows = ["2026-03-29 02:30:00,1", "2026-10-25 02:30:00,2", *(f"2026-11-0{day} 00:00:00,3" for day in (1, 2, 3))]
    store = site.read("readings", "time,a\n" + "\n".join(rows), plant=VIENNA)
    assert sorted(store.refused()["line"]) == [2, 3]
    assert store.readings("a")["a"].value.tolist() == [3, 3, 3]


def test_a_source_has_its_own_zone_and_offset(site):
    text = "time,a\n2026-03-13 09:00:00,1\n2026-03-13T09:00:00+01:00,2\n"
    store = site.read("readings", text, plant=VIENNA, timezone="Asia/Tokyo", clock_offset="-90s")
    midnight = datetime(2026, 3, 13, tzinfo=UTC).timestamp()
    assert (store.readings("a")["a"].time - midnight).tolist() == [-90, 8 * 3600 - 90]
