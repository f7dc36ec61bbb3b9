"""Times three workloads on two cores, each beside its matrix products alone.

The runs of a workload are interleaved, and a share is the median of the ratios of neighbouring
runs, because a shared machine's speed drifts.
"""
import argparse
import collections
import json
import operator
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
    Workload("criteo-dnn", "dnn", 9, (400, 400, 400), 1000, 250),
    Workload("criteo-small", "dnn", 8, (64, 32), 512, 1500),
    Workload("criteo-lr", "lr", 1, (), 512, 1500),
]
EXAMPLES = 2_000_000

ASYNC = ["--pservers=2", "--trainers=2", "--mode=async"]
# Each setup's flags, how many slices make one --batch-size, and what its speed is a share of.
SETUPS = {
    "2x2 async": (ASYNC, 1, "fp32 products"),
    "2x2 async, bf16": ([*ASYNC, "--precision=bf16"], 1, "bf16 products"),
    "2x2 sync": (["--pservers=2", "--trainers=2"], CORES, "2x2 async"),
    "one process, 2 threads": (["--threads=2"], CORES, "fp32 products"),
}


def output_of(*command: object) -> str:
    # These two would hold OpenBLAS to the kernels of an older CPU.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def time_products(build: Path, workload: Workload, kernel: str) -> float:
    """Without AVX2 every kernel is OpenBLAS's."""
    program = build / "tests/bench/matmul"
    output = output_of(program, kernel, CORES, 1, workload.slice_size, *workload.widths())
    return float(output.split()[0])


def summary_of(build: Path, *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(folder, "summary.json")
        output_of(build / "bin/sounder", "run", *flags, f"--summary={summary}")
        return json.loads(summary.read_text())


def run_workload(build: Path, workload: Workload, setup: str, data: Path) -> Any:
    """Returns the job's summary."""
    flags, slices, _ = SETUPS[setup]
    return summary_of(build, *workload.flags(), *flags, f"--steps={workload.steps}",
                      f"--batch-size={slices * workload.slice_size}", f"--train={data}")


def time_training(build: Path, workload: Workload, setup: str, data: Path) -> float:
    return float(run_workload(build, workload, setup, data)["examples_per_s"])


def report(build: Path, workload: Workload, data: Path, runs: int) -> None:
    speeds: dict[str, list[float]] = collections.defaultdict(list)
    for _ in range(runs):
        for kernel in "openblas", "fp32", "bf16":
            speeds[f"{kernel} products"].append(time_products(build, workload, kernel))
        for setup in SETUPS:
            speeds[setup].append(time_training(build, workload, setup, data))
    print(workload.name)
    for name, values in speeds.items():
        bases = [SETUPS[name][2]] if name in SETUPS else []
        bases += ["openblas products"] if bases == ["fp32 products"] else []
        shares = [f"{statistics.median(map(operator.truediv, values, speeds[base])):.0%} of {base}"
                  for base in bases]
        print(f"  {name:24}{statistics.median(values):14,.0f} examples/s  {', '.join(shares)}",
              flush=True)


def synthetic_data(build: Path, examples: int) -> Path:
    data = build / f"bench-{examples}.tsv"
    if not data.exists():
        partial = data.with_suffix(".partial")
        output_of(build / "bin/sounder", "synth", f"--examples={examples}", f"--output={partial}")
        partial.rename(data)
    return data


def pin_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=[workload.name for workload in WORKLOADS])
    arguments = parser.parse_args()
    pin_cores()
    data = synthetic_data(arguments.build, EXAMPLES)
    for workload in WORKLOADS:
        if arguments.only in (None, workload.name):
            report(arguments.build, workload, data, arguments.runs)


if __name__ == "__main__":
    main()
