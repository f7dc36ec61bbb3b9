"""Measures saves of a large model: the pause, the speed meanwhile, deltas and restores.

Pauses and speeds come from the times at which the job logs its steps, not from what it says of
itself. The default DeepFM trains on 2 pservers and 2 trainers.
"""
import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import pin_cores

BATCH = 2048
CUT_STEP = 250


@dataclass
class Run:
    lines: list[tuple[float, str]]

    def find(self, pattern: str) -> list[tuple[float, re.Match[str]]]:
        return [(at, match) for at, line in self.lines if (match := re.search(pattern, line))]

    def last(self, pattern: str) -> float:
        return float(self.find(pattern)[-1][1][1])


class Bench:
    def __init__(self, build: Path, folder: Path):
        self.sounder = build.resolve() / "bin/sounder"
        self.folder = folder

    def data(self, examples: int, seed: int) -> str:
        name = f"{examples}-{seed}.tsv"
        if not (self.folder / name).exists():
            subprocess.run([self.sounder, "synth", f"--examples={examples}", f"--seed={seed}",
                            f"--output={name}"], cwd=self.folder, check=True)
        return name

    def train(self, data: str, saved: str, *flags: str) -> Run:
        shutil.rmtree(self.folder / saved, ignore_errors=True)
        return self.run(f"--train={data}", f"--checkpoints={saved}", *flags)

    def run(self, *flags: str) -> Run:
        with subprocess.Popen([self.sounder, "run", "--pservers=2", "--trainers=2",
                               f"--batch-size={BATCH}", *flags], cwd=self.folder, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
            assert job.stdout
            run = Run([(time.monotonic(), line) for line in job.stdout])
        if job.returncode != 0:
            raise SystemExit("".join(line for _, line in run.lines[-20:]))
        return run


def one_save(bench: Bench, data: str, mode: str) -> tuple[float, float, float]:
    """The longest time between steps during a save, their speed over that before, and its time.

    The job goes over the data that made the model, so every update is to an embedding that exists.
    """
    run = bench.train(data, "again", "--continue-from=large", f"--mode={mode}", "--log-steps=1",
                      f"--save-steps={CUT_STEP}", f"--steps={2 * CUT_STEP - 1}")
    steps = [at for at, _ in run.find(r": step \d+, loss")]
    saved = run.find("saved step")[0][0]
    before = steps[CUT_STEP // 5:CUT_STEP - 5]
    during = [at for at in steps[CUT_STEP - 5:] if at <= saved]
    longest = max(later - earlier for earlier, later in zip(during, during[1:]))
    speeds = [(len(times) - 1) / (times[-1] - times[0]) for times in (before, during)]
    return longest, speeds[1] / speeds[0], saved - during[0]


def measure_background(bench: Bench, examples: int, runs: int) -> None:
    data = bench.data(examples, 1)
    run = bench.train(data, "large")
    rows, size = run.last(r"rows=(\d+)"), run.last(r"saved step \d+: ([\d.]+) MiB")
    print(f"a model of {rows / 1e6:.1f} million embeddings, {size:.0f} MiB")
    for mode in "sync", "async":
        gaps, shares, seconds = zip(*(one_save(bench, data, mode) for _ in range(runs)))
        print(f"{mode}: the longest step during a save takes {1000 * statistics.median(gaps):.0f} "
              f"ms (at most {1000 * max(gaps):.0f}), training keeps "
              f"{statistics.median(shares):.0%} of its speed (at least {min(shares):.0%}), and the "
              f"save takes {statistics.median(seconds):.1f} s", flush=True)


def restore_seconds(bench: Bench, saved: str) -> float:
    """With the check of every byte that comes first."""
    run = bench.run(f"--train={bench.data(10_000, 2)}", f"--continue-from={saved}", "--steps=1")
    return run.find("continuing")[0][0] - run.find("listening")[-1][0]


def measure_deltas(bench: Bench, runs: int) -> None:
    size = r"saved step \d+: ([\d.]+) MiB"
    whole = bench.train(bench.data(1_000_000, 1), "day-0").last(size)
    day = bench.train(bench.data(10_000, 2), "day-1", "--continue-from=day-0", "--incremental")
    print(f"a day of 10,000 examples after a million writes {day.last(size):.1f} MiB, "
          f"{day.last(size) / whole:.1%} of a full save")

    run = bench.train(bench.data(1_000_000, 1), "chain", "--continue-from=day-0", "--incremental",
                      "--save-steps=10", "--steps=320", "--keep-checkpoints=100")
    are_deltas = ["of changes" in match.string for _, match in run.find(size)]
    deltas = are_deltas.index(False)
    longest = f"chain/checkpoint-{deltas:06}"
    times = [(restore_seconds(bench, longest), restore_seconds(bench, "day-0"))
             for _ in range(runs)]
    print(f"the longest chain, of {deltas} deltas, restores in "
          f"{statistics.median(chain for chain, _ in times):.2f} s, "
          f"{statistics.median(chain / full for chain, full in times):.2f} times a full save")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--examples", type=int, default=4_900_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=["background", "deltas"])
    options = parser.parse_args()
    pin_cores()
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        bench = Bench(options.build, Path(folder))
        if options.only != "deltas":
            measure_background(bench, options.examples, options.runs)
        if options.only != "background":
            measure_deltas(bench, options.runs)


if __name__ == "__main__":
    main()
