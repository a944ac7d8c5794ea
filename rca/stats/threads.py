"""Work on many long columns, on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LONG = 50_000  # rows; on fewer, the time goes to Python and not to numpy, so threads only wait for each other
_MOST_THREADS = 4  # each holds a few columns


def mapped(work: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    if rows < _LONG:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(work, items))
