"""Lets the making of items overlap with their use."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], count: int = 1) -> Iterator[Item]:
    """The same items. Another thread makes the next `count` while the last are in use."""
    with ThreadPoolExecutor(1) as aside:
        coming = aside.submit(list, islice(items, count))
        while some := coming.result():
            coming = aside.submit(list, islice(items, count))
            yield from some
