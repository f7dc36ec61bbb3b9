"""The synthetic examples that Sounder and every peer train on."""
from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SLOTS, NUMBERS, ROWS = 26, 13, 1_000_001
RANKS, ZIPF_EXPONENT = 1_000_000, 1.1
FILE_EXAMPLES, CHUNK_EXAMPLES, MEMORY_EXAMPLES = 1_000_000, 100_000, 128_000


class Examples(NamedTuple):
    ids: NDArray[Any]  # int64 [n, SLOTS]
    numbers: NDArray[Any]  # float32 [n, NUMBERS]
    labels: NDArray[Any]  # float32 [n]


def make_examples(count: int, seed: int) -> Examples:
    """Each slot draws a rank from Zipf's law, and (slot, rank) is hashed into one table.

    The labels follow a planted logistic model, so a falling loss shows that a peer is learning.
    """
    random = np.random.default_rng(seed)
    cdf = np.cumsum(np.arange(1, RANKS + 1, dtype=np.float64) ** -ZIPF_EXPONENT)
    ranks = np.searchsorted(cdf / cdf[-1], random.random((count, SLOTS))).astype(np.uint64)
    keys = ranks * np.uint64(SLOTS) + np.arange(SLOTS, dtype=np.uint64)
    hashes = (keys * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    ids = (hashes % np.uint64(ROWS)).astype(np.int64)
    numbers = random.random((count, NUMBERS), dtype=np.float32)
    truth = np.random.default_rng(12345)
    logits = (truth.normal(0, 0.3, ROWS)[ids].sum(1)
              + (numbers - 0.5) @ truth.normal(0, 0.5, NUMBERS) - 1.2)
    labels = (random.random(count) < 1 / (1 + np.exp(-logits))).astype(np.float32)
    return Examples(ids, numbers, labels)


def make_batches(size: int, seed: int) -> list[Examples]:
    """What one trainer keeps in memory and goes round."""
    examples = make_examples(MEMORY_EXAMPLES, seed)
    return [Examples(*(column[start:start + size] for column in examples))
            for start in range(0, MEMORY_EXAMPLES - size + 1, size)]


def criteo_lines(examples: Examples) -> Iterator[str]:
    line = "%d" + "\t%d" * NUMBERS + "\t%08x" * SLOTS + "\n"
    counts = (examples.numbers * 100).astype(int)
    for ids, numbers, label in zip(examples.ids.tolist(), counts.tolist(), examples.labels):
        yield line % (label, *numbers, *ids)


def vowpal_lines(examples: Examples) -> Iterator[str]:
    line = "%d |d" + "".join(f" {i}:%.3f" for i in range(NUMBERS)) + " |c" + " %d" * SLOTS + "\n"
    for ids, numbers, label in zip(*(column.tolist() for column in examples)):
        yield line % (2 * label - 1, *numbers, *ids)


def write_if_missing(path: Path, lines_of: Callable[[Examples], Iterator[str]]) -> None:
    if path.exists():
        return
    partial = path.with_name(path.name + ".partial")
    with partial.open("w") as file:
        for seed in range(FILE_EXAMPLES // CHUNK_EXAMPLES):
            file.writelines(lines_of(make_examples(CHUNK_EXAMPLES, seed)))
    partial.rename(path)
