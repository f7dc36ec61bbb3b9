"""Times three workloads on two cores, each beside its matrix products alone.

The runs of a workload are interleaved, and a share of the limit is the median of the ratios of
neighbouring runs, because a shared machine's speed drifts.
"""
import argparse
import json
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CORES = 2
SLOTS, NUMBERS = 26, 13


@dataclass(frozen=True)
class Workload:
    name: str
    model: str
    dim: int
    hidden: tuple[int, ...]
    slice_size: int
    steps: int

    def widths(self) -> list[int]:
        return [SLOTS * self.dim + NUMBERS if self.hidden else NUMBERS, *self.hidden, 1]

    def flags(self) -> list[str]:
        hidden = ",".join(map(str, self.hidden))
        return [f"--model={self.model}", f"--dim={self.dim}", f"--hidden={hidden}"]


WORKLOADS = [
    Workload("criteo-dnn", "dnn", 9, (400, 400, 400), 1000, 150),
    Workload("criteo-small", "dnn", 8, (64, 32), 512, 1500),
    Workload("criteo-lr", "lr", 1, (), 512, 1500),
]
EXAMPLES = 2_000_000

# Each setup's flags, and how many slices make one --batch-size.
SETUPS = {
    "2x2 sync": (["--pservers=2", "--trainers=2"], CORES),
    "2x2 async": (["--pservers=2", "--trainers=2", "--mode=async"], 1),
    "one process, 2 threads": (["--threads=2"], CORES),
}


def output_of(*command: object) -> str:
    # These two would hold OpenBLAS to the kernels of an older CPU.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def time_products(build: Path, workload: Workload) -> tuple[float, str]:
    program = build / "tests/bench/matmul"
    speed, kernels = output_of(program, CORES, 1, workload.slice_size, *workload.widths()).split()
    return float(speed), kernels


def summary_of(build: Path, *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(folder, "summary.json")
        output_of(build / "bin/sounder", "run", *flags, f"--summary={summary}")
        return json.loads(summary.read_text())


def time_training(build: Path, workload: Workload, setup: str, data: Path) -> float:
    flags, slices = SETUPS[setup]
    summary = summary_of(build, *workload.flags(), *flags, f"--steps={workload.steps}",
                         f"--batch-size={slices * workload.slice_size}", f"--train={data}")
    return float(summary["examples_per_s"])


def report(build: Path, workload: Workload, data: Path, runs: int) -> None:
    limits: list[float] = []
    speeds: dict[str, list[float]] = {setup: [] for setup in SETUPS}
    for _ in range(runs):
        limit, kernels = time_products(build, workload)
        limits.append(limit)
        for setup in SETUPS:
            speeds[setup].append(time_training(build, workload, setup, data))
    print(f"{workload.name} (OpenBLAS {kernels})")
    print(f"  {'matrix products alone':26}{statistics.median(limits):14,.0f} examples/s")
    for setup, values in speeds.items():
        share = statistics.median(speed / limit for speed, limit in zip(values, limits))
        print(f"  {setup:26}{statistics.median(values):14,.0f} examples/s {share:7.1%} of that",
              flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=[workload.name for workload in WORKLOADS])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    data = arguments.build / "bench.tsv"
    if not data.exists():
        partial = data.with_suffix(".partial")
        output_of(arguments.build / "bin/sounder", "synth", f"--examples={EXAMPLES}",
                  f"--output={partial}")
        partial.rename(data)
    for workload in WORKLOADS:
        if arguments.only in (None, workload.name):
            report(arguments.build, workload, data, arguments.runs)


if __name__ == "__main__":
    main()
