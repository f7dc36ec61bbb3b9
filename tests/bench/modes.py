"""Measures each mode's test AUC, speed and traffic on 2 pservers x 2 trainers x 2 threads.

Prints a Markdown table. The modes take turns, with one seed for each round.
"""
import argparse
import statistics
from pathlib import Path
from typing import Any

from bench import summary_of

MODES = ["sync", "async", "half-async", "geo --geo-steps 10", "geo"]


def row(mode: str, runs: list[Any], sync_runs: list[Any]) -> str:
    aucs = [run["test"]["auc"] for run in runs]
    worst = min(auc - sync["test"]["auc"] for auc, sync in zip(aucs, sync_runs))
    speed = statistics.median(run["examples_per_s"] for run in runs)
    traffic = statistics.median((run["bytes_sent"] + run["bytes_received"]) / run["examples"]
                                for run in runs)
    examples = "/".join(f"{count:,}" for count in {run["examples"] for run in runs})
    return (f"| `{mode}` | {examples} | {statistics.median(aucs):.4f} | {worst:+.4f} "
            f"| {speed:,.0f} | {traffic:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--train", required=True)
    parser.add_argument("--test", required=True)
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    if not arguments.train or not arguments.test:
        parser.error("give the data: make bench-modes TRAIN=PATH TEST=PATH")
    runs: dict[str, list[Any]] = {mode: [] for mode in MODES}
    for seed in range(1, arguments.runs + 1):
        for mode in MODES:
            runs[mode].append(summary_of(
                arguments.build, "--pservers=2", "--trainers=2", "--threads=2", f"--seed={seed}",
                f"--train={arguments.train}", f"--test={arguments.test}", "--mode", *mode.split()))
    print("| mode | examples | AUC | worst run against sync | examples/s | bytes an example |")
    print("|---|--:|--:|--:|--:|--:|")
    for mode in MODES:
        print(row(mode, runs[mode], runs["sync"]))


if __name__ == "__main__":
    main()
