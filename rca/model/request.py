"""What one run is asked to explain."""

from pydantic import AwareDatetime

from rca.model.record import Record


class Request(Record):
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    normal_since: AwareDatetime | None = None  # overrides the plant's `baseline`
    outcomes: tuple[str, ...] = ()  # empty: all
    steps: tuple[str, ...] = ()  # empty: all
    where: dict[str, str] = {}  # keeps the units whose column has this label
