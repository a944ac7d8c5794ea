"""Numbers as a reader wants them."""

import math

from rca.model.result import Interval


def number(value: float | None, digits: int = 3, signed: bool = False) -> str:
    """Rounded to `digits` significant figures, but never coarser than a whole number."""
    if value is None or not math.isfinite(value):
        return "–"
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:{sign}.{digits}g}".replace("-", "−")
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{sign},.{places}f}"
    return (text.rstrip("0").rstrip(".") if places else text).replace("-", "−")


def whole(value: float | None) -> str:
    return "–" if value is None or not math.isfinite(value) else number(round(value), 1)


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return f"{share:.1%}".replace("-", "−") if abs(share) >= 0.01 else f"{number(100 * share, 2)}%"


def time_unit(seconds: float) -> tuple[str, int]:
    """The unit in which this long a time reads best, and its length."""
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next(((unit, size) for unit, size in units if abs(seconds) >= 2 * size), ("s", 1))


def duration(seconds: float) -> str:
    unit, size = time_unit(seconds)
    return f"{number(seconds / size, 2)} {unit}"


def counted(count: float, noun: str) -> str:
    return f"{whole(count)} {noun}{'s' * (round(count) != 1)}"


def change(by: Interval, is_rate: bool, digits: int = 3) -> str:
    """With its sign and its interval. That of a rate is in percentage points."""
    estimate, low, high = (number(value, digits, signed=True) for _, value in by * (100 if is_rate else 1))
    return f"{estimate}{' points' * is_rate} ({low} to {high})"
