"""One set of readings, written in each historian's layout, comes back the same."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from rca.model.errors import DataError

START = datetime(2026, 3, 2, 8, 0, 0, 250_000, tzinfo=UTC)
SERIES = {"dye-1.flow": [1.5, 1234.25, None, 2.0], "dye-2.flow": [0.125, None, 7.0]}  # None: bad quality
ROWS = [(tag, START + timedelta(seconds=10 * n), value) for tag in SERIES for n, value in enumerate(SERIES[tag])]


def local(time):
    return time.astimezone(ZoneInfo("Europe/Vienna")).replace(tzinfo=None)


def pi():
    yield "TAG, TIME, Value, Status, Flags"
    for tag, time, value in ROWS:
        yield f"{tag}, {local(time):%d-%b-%y %H:%M:%S}.25, " + (f"{value}, 0, " if value else "Arc Off-line, -254, ")


def pi_datalink():
    yield ",".join(f"{tag}," for tag in SERIES)
    for n in range(4):
        time = local(START + timedelta(seconds=10 * n))
        yield ",".join(f"{time},{values[n] or 'Shutdown'}" if n < len(values) else "," for values in SERIES.values())


def ignition():
    yield "tagid,intvalue,floatvalue,stringvalue,datevalue,dataintegrity,t_stamp"
    for n, (tag, time, value) in enumerate(ROWS):
        cells = f"{value:.0f},NULL" if value and value % 1 == 0 else f"NULL,{value or 0}"
        yield f"{tag[4]}{n % 2},{cells},NULL,NULL,{192 if value else 0},{time.timestamp() * 1000:.0f}"


def wonderware():
    yield "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality"
    for n, (tag, time, value) in enumerate(ROWS):
        quality = (0 if n else 133) if value else (1, 16)[n % 2]
        yield f"{local(time)}0,{tag},{value or 0},{value or 0},{quality},192,192"


def wincc():
    yield '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"'
    for tag, time, value in ROWS[3:] + ROWS[:3]:
        days = (local(time) - datetime(1899, 12, 30)) / timedelta(days=1)
        yield f'"{tag}";"{local(time):%m/%d/%Y %X}";{value or 0};{int(bool(value))};{days * 1e6:.4f}'.replace(
            ".", ","
        ).replace(",flow", ".flow")
    yield '"$RT_COUNT$";8;'


def kepware():
    yield "id,_NAME,_NUMERICID,_VALUE,_TIMESTAMP,_QUALITY"
    for n, (tag, time, value) in enumerate(ROWS):
        yield f'{n},Channel1.{tag},0,"{value or 0}",{local(time)},{(192, 216)[n % 2] if value else 24}'


def influx():
    for table, (name, keys) in enumerate(zip(SERIES, ("machine", "machine,site"), strict=True)):
        yield from ("#group,false,false,true", "#datatype,string,long,dateTime:RFC3339", "#default,_result,,")
        yield f",result,table,_start,_stop,_time,_value,_field,_measurement,{keys}"
        for tag, time, value in ROWS:
            if tag == name:
                yield f",,{table},,,{time:%Y-%m-%dT%H:%M:%S.%f}Z,{value or ''},flow,line,{tag[:5]}{',north' * table}"
        yield ""


@pytest.mark.parametrize("layout", [pi, pi_datalink, ignition, wonderware, wincc, kepware, influx])
def test_each_layout(site, layout):
    site.write("names.csv", "id,tagpath\n10,dye-1.flow\n11,dye-1.flow\n20,dye-2.flow\n21,dye-2.flow\n")
    extra = {"tag_names": {"files": "names.csv"}} if layout is ignition else {}
    preset = layout.__name__.replace("_", "-")
    store = site.read("readings", "\r\n".join(layout()), plant={"timezone": "Europe/Vienna"}, preset=preset, **extra)
    tags = {f"{machine}.{signal}": tag for tag, machine, signal in store.tags().rows()}
    assert tags.keys() == SERIES.keys()
    for name, values in SERIES.items():
        found = store.readings([tags[name]])[tags[name]]
        np.testing.assert_array_equal(found.value, np.array(values, float))
        np.testing.assert_array_equal(found.time, START.timestamp() + 10 * np.arange(len(values)))
    assert store.refused().is_empty()


def test_a_shutdown_starts_a_gap_in_every_tag(site):
    text = "VarName;VarValue;Validity;Time_ms\na;1;1;46083000000\nb;2;1;46083000000\n$RT_OFF$;0;2;46083500000\n"
    found = site.read("readings", text, preset="wincc").readings("ab")
    np.testing.assert_array_equal([series.value for series in found.values()], [[1, np.nan], [2, np.nan]])


def test_unknown_quality_codes_are_not_guessed(site):
    with pytest.raises(DataError, match="good_quality"):
        site.read("readings", "time,tag,value,quality\n2026-03-02,a,1,0\n2026-03-03,a,1,1\n")


HEAD = "K0100 2\nK1001 shaft\nK2002/1 bore\nK2110/1 9,9\nK2002/2 length\n"
PACKED = (
    "10,01\x140\x1402.03.2026/14:05:09\x14\x14#L7\x0f50,5\x140\nK0014/0 0071\n"
    "0\x14255\x1402.03.2026/14:06:09\x0f50,25\nK0014/0 0072\n"
)
KEYED = (
    "K0001/1 10.01\nK0004/1 02.03.2026/14:05:09\nK0006/1 L7\nK0055/1 0071\nK0001/2 50.5\n"
    "K0001/1 0\nK0002/1 255\nK0004/1 02.03.2026/14:06:09\nK0055/1 0072\nK0001/2 50.25\n"
)


@pytest.mark.parametrize("values", [PACKED, KEYED])
def test_qdas(site, values):
    plant = {"outcomes": [{"name": "bore", "worse": "higher"}]}
    assert site.read("units", HEAD + values, plant=plant, preset="qdas").units().rows() == [
        ("0071", datetime(2026, 3, 2, 14, 5, 9, tzinfo=UTC), "L7", 10.01, 50.5),
        ("0072", datetime(2026, 3, 2, 14, 6, 9, tzinfo=UTC), "L7", None, 50.25),
    ]
