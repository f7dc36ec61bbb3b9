"""A job whose model tells how often each example has been trained on.

Each example has an id of its own in the ctr model's wide table, and starting weights keep its logit
near 0. So under SGD its row moves by the same small amount each time that it is applied, and an
export tells how often that was.
"""
import re

import numpy as np
import pytest

from saved import read_export, safetensors

# Under staleness control geo's first pushes weigh more than the rest, so they cannot be counted.
MODES = [["--mode", "async"], ["--mode", "half-async"],
         ["--mode", "geo", "--geo-steps", 5, "--staleness-control", "none"]]
each_mode = pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode[1])
EXAMPLES, BATCH, RATE = 2048, 8, 1e-6


def counting_job(shop):
    shop.write("data", "".join(f"\t{n}:1\t1\n" for n in range(EXAMPLES)))
    shop.write("start", safetensors({
        "wide_embedding.ids": np.arange(EXAMPLES),
        "wide_embedding.rows": np.zeros((EXAMPLES, 1), np.float32),
        "head.weight": np.array([[0, 0], [0, 1]], np.float32)}))
    return ["--model", "ctr", "--train", "data", "--init-params", "start", "--lr", 0,
            "--sparse-lr", RATE, "--batch-size", BATCH, "--checkpoints", "saved"]


def times_applied(shop, share=1):
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    times = read_export(shop.folder / "model")["wide_embedding.rows"][:, 0] / (
        share * RATE * 0.5 / BATCH)
    assert times == pytest.approx(times.round(), abs=0.1)
    return times.round().astype(int)


def share_of(mode, trainers=2):
    """Geo divides a trainer's changes by the number of trainers."""
    return 1 / trainers if "geo" in mode else 1


def uncounted(mode):
    """The batches in a dying trainer's last pushes, which may have reached pserver 1 alone."""
    return 5 if "geo" in mode else 2


def saved_examples(shop):
    listing = shop.start("sounder", "checkpoint", "list", "saved").expect(0).output
    return int(re.findall(r"examples=(\d+)", listing)[-1])


def finish(shop, job, *flags, pservers=1, trainers=2):
    """Resumes an endless job up to the end of an epoch that no slice has reached."""
    epochs = int(times_applied(shop, share_of(flags, trainers)).max()) + 1
    summary = shop.train(*job, *flags, "--pservers", pservers, "--trainers", trainers,
                         "--epochs", epochs)
    assert summary["examples"] == epochs * EXAMPLES
    assert len(shop.losses()) == summary["steps"]
    repeats = times_applied(shop, share_of(flags, trainers)) - epochs
    assert repeats.min() >= 0
    return summary, repeats.sum()
