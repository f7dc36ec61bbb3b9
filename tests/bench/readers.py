"""Measures how a job's CPU time grows with its trainers, for data in several forms.

Each job is one async epoch on 2 pservers, by default of criteo-lr, which computes least. The time
is that of all its processes, start-up included. Prints a Markdown table of the medians.
"""
import argparse
import resource
import statistics
import tempfile
from pathlib import Path

from bench import WORKLOADS, Workload, output_of, pin_cores, summary_of

FEWEST_TRAINERS = 2
# The files of each form, and how many trainers to compare with the fewest.
FORMS = {
    "3 gzip files": (["a.gz", "b.gz", "c.gz"], 12),
    "one gzip file": (["a.gz"], 16),
    "one plain file": (["a.tsv"], 16),
}


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_us_an_example(build: Path, workload: Workload, folder: str, trainers: int) -> float:
    before_s = children_cpu_s()
    summary = summary_of(build, *workload.flags(), f"--batch-size={workload.slice_size}",
                         "--mode=async", "--pservers=2", f"--trainers={trainers}",
                         f"--train={folder}")
    return 1e6 * (children_cpu_s() - before_s) / int(summary["examples"])


def cell(build: Path, workload: Workload, folder: str, trainers: int, runs: int) -> str:
    pairs = [(cpu_us_an_example(build, workload, folder, FEWEST_TRAINERS),
              cpu_us_an_example(build, workload, folder, trainers)) for _ in range(runs)]
    few, many = map(statistics.median, zip(*pairs))
    return f"{few:.1f} → {many:.1f} ({statistics.median(b / a for a, b in pairs):.2f}×)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs="+", help="each gets a column")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--examples", type=int, default=1_200_000)
    parser.add_argument("--only", choices=FORMS)
    workloads = {workload.name: workload for workload in WORKLOADS}
    parser.add_argument("--workload", choices=workloads, default="criteo-lr")
    arguments = parser.parse_args()
    pin_cores()
    print(f"| CPU µs an example | trainers | {' | '.join(map(str, arguments.builds))} |")
    print("|---|---|" + "--:|" * len(arguments.builds))
    for form, (names, trainers) in FORMS.items():
        if arguments.only not in (None, form):
            continue
        with tempfile.TemporaryDirectory() as folder:
            for seed, name in enumerate(names, 1):
                output_of(arguments.builds[0] / "bin/sounder", "synth", f"--seed={seed}",
                          f"--examples={arguments.examples // len(names)}",
                          f"--output={folder}/{name}")
            cells = [cell(build, workloads[arguments.workload], folder, trainers, arguments.runs)
                     for build in arguments.builds]
        print(f"| {form} | {FEWEST_TRAINERS} → {trainers} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
