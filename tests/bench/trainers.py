"""Measures each mode's test AUC as trainers are added, with and without staleness control.

Prints a Markdown table of the median over the seeds and, in brackets, the worst.
"""
import argparse
import statistics
from pathlib import Path

from bench import summary_of

TRAINERS = [2, 4, 8, 16, 32]
JOBS = ["sync", "async", "async --threads 4", "half-async", "geo", "geo --geo-steps 10",
        *(f"{mode} --staleness-control none" for mode in ("async", "half-async", "geo"))]


def cell(arguments: argparse.Namespace, job: str, trainers: int) -> str:
    aucs = [summary_of(arguments.build, "--pservers=2", f"--trainers={trainers}", f"--seed={seed}",
                       f"--train={arguments.train}", f"--test={arguments.test}", "--mode",
                       *job.split())["test"]["auc"] for seed in range(1, arguments.runs + 1)]
    return f"{statistics.median(aucs):.3f} ({min(aucs):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--train", required=True)
    parser.add_argument("--test", required=True)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if not arguments.train or not arguments.test:
        parser.error("give the data: make bench-trainers TRAIN=PATH TEST=PATH")
    print(f"| `--mode` | {' | '.join(map(str, TRAINERS))} |")
    print("|---|" + "--:|" * len(TRAINERS))
    for job in JOBS:
        cells = [cell(arguments, job, trainers) for trainers in TRAINERS]
        print(f"| `{job}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
