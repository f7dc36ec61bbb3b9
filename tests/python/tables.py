"""Data for the tests, and a way to compare models."""
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sounder

ROOT = Path(__file__).resolve().parents[2]


def clicks(rows, seed=1):
    random = np.random.default_rng(seed)
    item = random.integers(0, 30, rows)
    price = random.gamma(2, 5, rows).round(2)
    logit = 3 * (item % 2) - 1.5 * np.log1p(price) + 2
    frame = pd.DataFrame({
        "click": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
        "item": [f"i{each}" for each in item],
        "city": random.choice(["Lyon", "São Paulo", "a-name-of-more-than-twelve-bytes"], rows),
        "shop": random.integers(0, 9, rows),
        "price": price})
    frame.loc[::17, "price"] = np.nan
    frame.loc[::23, "city"] = None
    return frame


def train(data, **options):
    return sounder.train(data, progress=False, **options)


def weights(model):
    """The export's tensors, without its header, which names the data's format."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        contents = Path(folder, "model").read_bytes()
    return contents[8 + int.from_bytes(contents[:8], "little"):]
