"""Tells measurements from labels, and gives each label one spelling. Both need all files at once."""

import re
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from rca.model.names import fold

_CODES = "id|no|nr|num|number|code|lot|batch|charge|order|recipe|program|version|revision"
_AMOUNTS = r"\b(per|since|in|of|temp|temperature|pressure|force|speed|weight|time|phase)\b"
_THINGS = "operator|shift|tool|mou?ld|cavity|nest|fixture|station|tester|supplier|product|variant"


@lru_cache(maxsize=8192)
def is_naming(column: str, surely: bool = False) -> bool:
    """Whether whole numbers in a column of this name are names, not amounts. `surely`: even numbers with a point."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.replace("#", " no")).strip().lower()
    if (surely and words == "no") or (re.search(_AMOUNTS, words) and not re.search(r"\b(id|code)$", words)):
        return False  # NO is a gas
    return bool(re.search(rf"\b({_CODES if surely else f'{_CODES}|{_THINGS}'})(id|no|nr|number|code)?$", words))


def unified(labels: pl.Series, preferred: Iterable[str] = ()) -> pl.Series:
    """Each label as the config spells it, or else as most rows do."""
    counts = labels.drop_nulls().rename("label").value_counts().sort("count", "label", descending=[True, False])
    spelling = {_key(name): name for name in preferred}
    changes = {label: best for label in counts["label"] if (best := spelling.setdefault(_key(label), label)) != label}
    return labels.replace(changes) if changes else labels


def _key(label: str) -> str:
    return fold(label).removesuffix(".")


def is_measured(numbers: pl.Series, labels: pl.Series) -> bool:
    """Whether these are numbers with a few words for a failed reading, rather than labels that may be digits."""
    numbers, words = numbers.drop_nulls(), labels.drop_nulls().unique()
    if words.is_empty() or numbers.is_empty():
        return words.is_empty()
    if (numbers != numbers.floor()).any():
        return numbers.n_unique() >= len(words) or len(numbers) > 4 * labels.count()
    has_codes = words.str.contains(r"^[\w./-]*\d[\w./-]*$").any()
    return not has_codes and numbers.n_unique() >= len(words)


def as_text(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.strip_suffix(".0")
