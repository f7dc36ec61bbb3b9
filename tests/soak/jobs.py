"""Draws a random job, and says what it must end with."""
import gzip
from dataclasses import dataclass, field

import numpy as np

from saved import read_export, safetensors

PEER_TIMEOUT_S = 6
SPARSE_RATE = 1e-6


@dataclass
class Job:
    mode: str
    pservers: int  # 0 for a trainer that works alone
    trainers: int
    flags: list = field(default_factory=list)
    examples: int = 0  # in one epoch
    epochs: int = 0
    batch_size: int = 0
    memory_limit_mib: int = 0
    elastic: bool = False  # it goes on without a trainer
    counts_examples: bool = False  # its model tells how often each example was applied
    publishes: bool = False
    saving_flags: list = field(default_factory=list)  # which an undisturbed run does without


def synthesize(shop, name, examples, seed):
    shop.start("sounder", "synth", "--examples", examples, "--seed", seed, "--output", name
               ).expect(0)


def add_clicks(job, shop, draw):
    synthesize(shop, "train.tsv", job.examples, draw.randrange(1000))
    lines = (shop.folder / "train.tsv").read_bytes().splitlines(keepends=True)
    cuts = [0, *sorted(draw.sample(range(1, len(lines)), draw.choice([0, 0, 2]))), len(lines)]
    pack = draw.choice([bytes, gzip.compress])
    for part, (begin, end) in enumerate(zip(cuts, cuts[1:])):
        shop.write(f"data/part-{part}", pack(b"".join(lines[begin:end])))
    job.flags += ["--train", "data", "--seed", draw.randrange(1000),
                  "--shuffle-window", draw.choice([256, 4096]),
                  "--precision", draw.choice(["fp32", "fp32", "bf16"])]
    if draw.random() < 0.15:
        job.flags += ["--pipe-command", "cat"]
    if draw.random() < 0.3:
        synthesize(shop, "dev.tsv", 500, 1000)
        job.flags += ["--dev", "dev.tsv", "--test", "dev.tsv"]


def add_small_model(job, shop, draw):
    job.examples, job.batch_size = draw.randrange(2000, 6000), draw.choice([24, 48])
    job.epochs = 1200 * job.batch_size // job.examples
    add_clicks(job, shop, draw)
    job.flags += ["--model", draw.choice(["lr", "fm", "deepfm", "dcn"]), "--dim", 4, "--hidden", 16,
                  "--optimizer", draw.choice(["sgd", "adagrad", "adam"]),
                  "--lr", 0.001,  # at SGD's default, DCN may diverge on batches as small as these
                  "--sparse-optimizer", draw.choice(["sgd", "adagrad", "adam"]),
                  "--save-steps", draw.choice([30, 100, 400])]
    if draw.random() < 0.25:
        job.flags += ["--row-ttl-steps", 40]
    if draw.random() < 0.2 and job.mode != "geo":
        job.flags += ["--admit-count", 2, "--admit-sketch", "64K"]


def add_evicting_model(job, shop, draw):
    """With no limit its embeddings take about 200 MiB."""
    job.examples, job.batch_size, job.epochs = 60000, 240, 1
    job.memory_limit_mib = draw.choice([48, 56])
    add_clicks(job, shop, draw)
    job.flags += ["--model", "fm", "--dim", 32, "--sparse-optimizer", "adam", "--save-steps", 50,
                  "--memory-limit", f"{job.memory_limit_mib}M"]
    if draw.random() < 0.5:
        job.flags += ["--row-ttl-steps", 100]


def add_counting_model(job, shop, draw):
    """Each example has an embedding of its own, which every update moves by the same amount."""
    job.examples, job.batch_size = 3072, 8  # no batch is short, which would weigh more
    job.epochs = 2 * job.trainers
    job.counts_examples = True
    shop.write("data/part-0", "".join(f"\t{n}:1\t1\n" for n in range(job.examples)))
    shop.write("start", safetensors({
        "wide_embedding.ids": np.arange(job.examples),
        "wide_embedding.rows": np.zeros((job.examples, 1), np.float32),
        "head.weight": np.array([[0, 0], [0, 1]], np.float32)}))
    if job.mode == "geo":  # or its first pushes would weigh more than the rest
        job.flags += ["--staleness-control", "none"]
    job.flags += ["--model", "ctr", "--train", "data", "--init-params", "start", "--lr", 0,
                  "--sparse-lr", SPARSE_RATE, "--split", "example",
                  "--save-steps", draw.choice([30, 200])]


def times_applied(job, shop):
    """For each example of a counting model."""
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    share = 1 / job.trainers if job.mode == "geo" else 1
    moved = read_export(shop.folder / "model")["wide_embedding.rows"][:, 0]
    return moved / (share * SPARSE_RATE * 0.5 / job.batch_size)


def add_deltas(job, draw):
    if draw.random() < 0.6:
        job.saving_flags += ["--incremental"]
    job.publishes = draw.random() < 0.6
    if job.publishes:
        job.saving_flags += ["--publish", "served", *draw.choice([
            ["--publish-steps", 20], ["--publish-steps", 70], ["--publish-seconds", 0.3]])]


def draw_job(shop, draw):
    """Writes the job's files in the shop's folder."""
    pservers = draw.choice([0, 1, 1, 2, 2, 3])
    job = Job(draw.choice(["sync", "sync", "sync", "async", "half-async", "geo"]), pservers,
              draw.choice([1, 2, 2, 3]) if pservers else 1)
    models = [add_small_model, add_small_model, add_evicting_model]
    if job.mode == "sync":
        job.flags += ["--slices", draw.choice([3, 6]), "--threads", draw.choice([1, 2]),
                      "--split", draw.choice(["chunk", "example"])]
    else:
        models += [add_counting_model] * 3
        if job.mode == "geo":
            job.flags += ["--geo-steps", draw.choice([5, 20])]
        elif draw.random() < 0.3:
            job.flags += ["--max-staleness", draw.choice([2, 20])]
    draw.choice(models)(job, shop, draw)
    job.elastic = job.trainers > 1 and draw.random() < 0.5
    job.flags += ["--mode", job.mode, "--batch-size", job.batch_size, "--epochs", job.epochs]
    add_deltas(job, draw)
    return job
