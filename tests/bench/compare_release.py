"""Compares today's build with a release's: the model hashes, the speed on 2 pservers x 2 trainers,
and that of predict. It exits 1 if a prediction differs, or a hash at the portable CPU level, whose
arithmetic stays as released.

The runs of the two builds are interleaved, and each goes first in turn. A ratio is today's speed
over the release's in neighbouring runs, because a shared machine's speed drifts.
"""
import argparse
import dataclasses
import random
import re
import statistics
import tempfile
from pathlib import Path

from bench import (EXAMPLES, WORKLOADS, Workload, output_of, pin_cores, run_workload, summary_of,
                   synthetic_data)
from compare_predict import compare_predict

SYNC, ASYNC = "2x2 sync", "2x2 async"
SMALL_JOB_EXAMPLES = 5000
COMPARED = [*WORKLOADS, Workload("default", "deepfm", 8, (64, 32), 512, 800)]


def models_of(build: Path) -> list[str]:
    listed = re.search(r"--model (\S+\|\S+)", output_of(build / "bin/trainer", "--help"))
    if not listed:
        raise SystemExit(f"{build}/bin/trainer --help lists no models")
    return listed[1].split("|")


def write_ctr_data(path: Path) -> None:
    """The ctr model reads only Paddle's test format: deep ids, wide id:value items, the label."""
    draw = random.Random(1).randrange
    path.write_text("".join(f"{draw(500)} {draw(500)}\t{draw(500)}:1 {draw(500)}:0.5\t{draw(2)}\n"
                            for _ in range(SMALL_JOB_EXAMPLES)))


def agree(today: set[str], release: set[str]) -> tuple[bool, str]:
    """Whether all runs of both builds gave one hash, and that in words."""
    if len(today | release) == 1:
        return True, f"same hash, {min(today)}"
    return False, (f"HASHES DIFFER: {', '.join(sorted(today))} today, "
                   f"{', '.join(sorted(release))} in the release")


def compare_models(today: Path, release: Path) -> bool:
    print(f"{SMALL_JOB_EXAMPLES:,} examples, {SYNC}, portable kernels")
    all_same = True
    with tempfile.TemporaryDirectory() as folder:
        ctr_data = Path(folder, "ctr.txt")
        write_ctr_data(ctr_data)
        for model in models_of(release):
            data = ctr_data if model == "ctr" else synthetic_data(release, SMALL_JOB_EXAMPLES)
            flags = ["--pservers=2", "--trainers=2", f"--model={model}", f"--train={data}",
                     "--cpu-level=portable"]
            same, verdict = agree({summary_of(today, *flags)["model_hash"]},
                                  {summary_of(release, *flags)["model_hash"]})
            print(f"  {model:12}{verdict}", flush=True)
            all_same &= same
    return all_same


def compare_workload(today: Path, release: Path, workload: Workload, setup: str, data: Path,
                     runs: int) -> bool:
    new, old = [], []
    for run in range(runs):
        if run % 2 == 0:
            old.append(run_workload(release, workload, setup, data))
        new.append(run_workload(today, workload, setup, data))
        if run % 2 == 1:
            old.append(run_workload(release, workload, setup, data))

    ratios = [ours["examples_per_s"] / theirs["examples_per_s"] for ours, theirs in zip(new, old)]
    speed = statistics.median(summary["examples_per_s"] for summary in new)
    same, verdict = True, ""  # An async model differs from run to run.
    if setup == SYNC:
        same = len({summary["model_hash"] for summary in new}) == 1
        verdict = "" if same else "TODAY'S RUNS GAVE SEVERAL HASHES"
    print(f"  {setup:12}{speed:9,.0f} examples/s, {statistics.median(ratios):.2f} of the release's "
          f"({min(ratios):.2f} to {max(ratios):.2f})  {verdict}".rstrip(), flush=True)
    return same


def with_odd_sizes(workload: Workload) -> Workload:
    return dataclasses.replace(workload, dim=workload.dim + 3 if workload.hidden else 1,
                               hidden=tuple(width - 3 for width in workload.hidden),
                               slice_size=workload.slice_size - 13)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("release", type=Path, help="the release's build folder")
    parser.add_argument("--runs", type=int, default=5,
                        help="of each build on each workload; 0 compares only the small jobs")
    parser.add_argument("--only", choices=[*(workload.name for workload in COMPARED), "predict"])
    parser.add_argument("--mode", choices=["sync", "async"], help="only this one")
    parser.add_argument("--steps", type=int, help="in place of each workload's own")
    parser.add_argument("--train", type=Path, help="Criteo rows, in place of synthetic ones")
    parser.add_argument("--odd", action="store_true", help="use odd widths and batch sizes")
    arguments = parser.parse_args()
    pin_cores()
    all_same = compare_models(arguments.build, arguments.release)
    for workload in COMPARED:
        if arguments.runs > 0 and arguments.only in (None, workload.name):
            print(workload.name)
            workload = dataclasses.replace(workload, steps=arguments.steps or workload.steps)
            workload = with_odd_sizes(workload) if arguments.odd else workload
            data = arguments.train or synthetic_data(arguments.release, EXAMPLES)
            for setup in [f"2x2 {arguments.mode}"] if arguments.mode else [SYNC, ASYNC]:
                all_same &= compare_workload(arguments.build, arguments.release, workload, setup,
                                             data, arguments.runs)
    if arguments.runs > 0 and arguments.only in (None, "predict"):
        print("predict")
        data = arguments.train or synthetic_data(arguments.release, EXAMPLES)
        if not compare_predict(arguments.build, arguments.release, data, arguments.runs):
            raise SystemExit("Today's build does not give the release's predictions.")
    if not all_same:
        raise SystemExit("Today's build does not train the release's models.")


if __name__ == "__main__":
    main()
