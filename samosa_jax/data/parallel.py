"""Decodes a stream of images on all cores, in order and in bounded memory."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from samosa_jax.data.source import Example

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def images_per_batch(side: int) -> int:
    """Enough to hide the cost of handling a batch, and at most about a million pixels."""
    return min(128, 1 + 2**20 // side**2)


def decode_all(
    decode: Callable[[T, int], np.ndarray], items: Iterable[tuple[T, int]], side: int
) -> Iterator[Example]:
    """Turns each `(item, label)` into `(decode(item, side), label)`."""

    def decode_batch(batch: list[tuple[T, int]]) -> list[Example]:
        return [(decode(item, side), label) for item, label in batch]

    workers = os.cpu_count() or 1
    pending: collections.deque[Future[list[Example]]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for batch in batches(items, images_per_batch(side)):
            pending.append(pool.submit(decode_batch, batch))
            if len(pending) > workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
