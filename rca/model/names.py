"""When two spellings are one name."""

import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache


@lru_cache(maxsize=65536)
def fold(name: str) -> str:
    """The name without what people vary: letter case, stray spaces, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def is_listed(name: str, patterns: Iterable[str]) -> bool:
    """Whether one of the config's names or globs means this name."""
    name = fold(name)
    return any(name == pattern or (is_glob(pattern) and fnmatchcase(name, pattern)) for pattern in map(fold, patterns))
