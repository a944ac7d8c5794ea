"""One family of errors. Each message says where, what, and how to mend it."""

from collections.abc import Iterable
from difflib import get_close_matches


class RcaError(Exception):
    """A mistake that the user can mend. The commands print it and exit with 2; flows do not retry it."""


class ConfigError(RcaError):
    """The plant's description is wrong."""


class DataError(RcaError):
    """An export or a data frame cannot be used."""


class StoreError(RcaError):
    """The store cannot be opened or written."""


class NotIdentified(RcaError):
    """The graph, or the data's overlap, does not determine the effect that was asked for."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or else the first few."""
    by_case = {choice.casefold(): choice for choice in valid}
    if nearest := get_close_matches(name.casefold(), by_case, n=1, cutoff=0.5):
        return f"Did you mean '{by_case[nearest[0]]}'?"
    choices = list(by_case.values())
    return f"Choose from: {', '.join(choices[:12])}{', ...' * (len(choices) > 12)}." if choices else "There are none."
