"""Measures each head's test figure for some model files, on 2 pservers x 2 trainers.

Prints a Markdown table, with the lowest and the highest over the seeds. A retrieval head is also
ranked against the whole catalogue: Recall@20 over every item of the training data but the user's
own there, averaged over the test's users. For that its towers must read one column each.
"""
import argparse
import csv
import io
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bench import summary_of

K = 20
Pairs = list[tuple[str, str]]


def read_pairs(path: str, user: str, item: str) -> Pairs:
    text = subprocess.check_output(["zstd", "-dcfq", path], text=True)
    return [(row[user], row[item]) for row in csv.DictReader(io.StringIO(text))]


def vectors(build: Path, model: Path, column: str, layer: str, ids: list[str]) -> Any:
    table = io.StringIO()
    csv.writer(table).writerows([value] for value in [column, *ids])
    text = subprocess.check_output(
        [build / "bin/sounder", "predict", f"--from={model}", "--input=-", f"--outputs={layer}"],
        input=table.getvalue(), text=True)
    return np.loadtxt(io.StringIO(text), ndmin=2)


def catalogue_recall(arguments: argparse.Namespace, model: Path) -> float:
    """Users that training never saw count as one, and so do such items, which are never found."""
    (user, query), (item, candidate) = (
        tower.split(":") for tower in (arguments.user, arguments.item))
    train, test = (read_pairs(path, user, item) for path in (arguments.train, arguments.test))
    users, items = ({name: place for place, name in enumerate(dict.fromkeys(names))}
                    for names in zip(*train))
    stranger = next((name for name, _ in test if name not in users), "")
    scores = (vectors(arguments.build, model, user, query, [*users, stranger or "NA"])
              @ vectors(arguments.build, model, item, candidate, list(items)).T)
    for name, seen in train:
        scores[users[name], items[seen]] = -np.inf
    best = np.argpartition(-scores, K, axis=1)[:, :K]
    wanted: dict[int, set[int]] = defaultdict(set)
    for name, met in test:
        wanted[users.get(name, len(users))].add(items.get(met, -1))
    return float(np.mean([len(own.intersection(best[place])) / len(own)
                          for place, own in wanted.items()]))


def measure(arguments: argparse.Namespace, case: str, seed: int) -> dict[str, float]:
    path, *flags = case.split()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.safetensors"
        heads = summary_of(
            arguments.build, "--pservers=2", "--trainers=2", f"--seed={seed}", f"--model={path}",
            f"--train={arguments.train}", f"--test={arguments.test}", f"--export={model}",
            *flags)["test"]["heads"]
        figures = {f"{name} {key}": head[key] for name, head in heads.items()
                   for key in ("auc", "rmse", "recall") if key in head}
        if arguments.user and any("recall" in head for head in heads.values()):
            figures[f"Recall@{K} over all items"] = catalogue_recall(arguments, model)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("models", nargs="+", metavar="'FILE.yaml [OPTION]...'")
    parser.add_argument("--train", required=True, help="a CSV file, plain, gzip or zstd")
    parser.add_argument("--test", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--user", metavar="COLUMN:LAYER", help="a retrieval head's query tower")
    parser.add_argument("--item", metavar="COLUMN:LAYER", help="its item tower")
    arguments = parser.parse_args()
    if bool(arguments.user) != bool(arguments.item):
        parser.error("--user and --item go together")
    print("| model | figure | lowest | highest |\n|---|---|--:|--:|")
    for case in arguments.models:
        runs = [measure(arguments, case, seed) for seed in range(1, arguments.seeds + 1)]
        for name in runs[0]:
            figures = [run[name] for run in runs]
            print(f"| `{Path(case.split()[0]).name}` | {name} | {min(figures):.4f} "
                  f"| {max(figures):.4f} |", flush=True)


if __name__ == "__main__":
    main()
