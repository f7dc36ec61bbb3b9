"""Measures sounder serve on a large default model: its speed beside libsounder-score's, how soon a
delta is served, and what deltas do to the latency.

Everything runs on two cores. The job publishes beforehand, and its versions are then moved into the
server's folder on a schedule, so that training takes none of the server's time.
"""
import argparse
import fcntl
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import CORES, pin_cores

CANDIDATES = 512
BATCH, DELTA_STEPS = 2000, 25
ROUNDS, DELTAS_IN_A_ROUND, DELTAS_AT_FULL_LOAD = 3, 5, 3
SPEED_SECONDS = 3


@dataclass
class Load:
    examples: int
    seconds: float
    failures: int
    p50_ms: float
    p99_ms: float
    first_seen: dict[str, float]
    delays: list[float]  # from each version's arrival to its first reply


class Bench:
    def __init__(self, build: Path, folder: Path):
        self.build, self.folder = build.resolve(), folder.resolve()
        self.waiting: list[Path] = []

    def sounder(self, *words: object) -> None:
        done = subprocess.run([self.build / "bin/sounder", *map(str, words)], cwd=self.folder,
                              capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)

    def prepare(self, examples: int) -> None:
        deltas = ROUNDS * DELTAS_IN_A_ROUND + DELTAS_AT_FULL_LOAD
        sizes = {"past": examples, "news": (deltas + 1) * DELTA_STEPS * BATCH, "lines": 100_000}
        for seed, (name, count) in enumerate(sizes.items(), 1):
            self.sounder("synth", "--examples", count, "--seed", seed, "--output", name)
        job = ["run", "--batch-size", BATCH, "--threads", CORES]
        self.sounder(*job, "--train", "past", "--export", "model", "--summary", "summary.json")
        (self.folder / "past").unlink()
        job += ["--train", "news", "--publish", "published", "--publish-steps", DELTA_STEPS]
        self.sounder(*job, "--steps", 0)
        with open(self.folder / "published/version-000001/manifest.json") as pin:
            fcntl.flock(pin, fcntl.LOCK_SH)  # so that nothing is pruned
            self.sounder(*job, "--init-params", "model")
        self.waiting = sorted(self.folder.glob("published/version-*"))[1:]
        rows = json.loads((self.folder / "summary.json").read_text())["rows"]
        delta = statistics.median((path / "shard-0.delta").stat().st_size
                                  for path in self.waiting[1:])
        print(f"a model of {rows / 1e6:.1f} million embeddings, whose export has "
              f"{(self.folder / 'model').stat().st_size / 2**20:.0f} MiB; a delta of "
              f"{DELTA_STEPS * BATCH:,} examples has {delta / 2**20:.1f} MiB", flush=True)
        (self.folder / "served").mkdir()
        self.publish()
        os.sync()

    def publish(self) -> int:
        version = self.waiting.pop(0)
        version.rename(self.folder / "served" / version.name)
        return int(version.name.partition("-")[2])

    @contextmanager
    def server(self, source: str) -> Iterator[tuple[str, int]]:
        """Gives its address and its process id."""
        with socket.socket() as grpc, socket.socket() as http:
            for held in grpc, http:
                held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                held.bind(("127.0.0.1", 0))
            address, other = (f"127.0.0.1:{held.getsockname()[1]}" for held in (grpc, http))
            log = self.folder / f"{source}.log"
            with log.open("w") as file, subprocess.Popen(
                    [self.build / "bin/sounder", "serve", "--from", source, "--listen", address,
                     "--http-listen", other], cwd=self.folder, stderr=file) as process:
                try:
                    while not all(word in log.read_text() for word in ("loaded in", address)):
                        if process.poll() is not None:
                            raise SystemExit(log.read_text())
                        time.sleep(0.05)
                    yield address, process.pid
                finally:
                    process.terminate()

    def load(self, address: str, seconds: float, rate: float = 0, deltas: int = 0,
             gap: float = 1) -> Load:
        """A delta comes every `gap` seconds from the start. Without a rate, it is full load."""
        with subprocess.Popen([self.build / "tests/bench/serving_load", address, "lines",
                               str(seconds), str(rate)], cwd=self.folder, text=True,
                              stdout=subprocess.PIPE) as generator:
            assert generator.stdout and generator.stdout.readline() == "ready\n"
            start, arrivals = time.monotonic(), {}
            for n in range(deltas):
                time.sleep(max(0, start + n * gap - time.monotonic()))
                arrivals[self.publish()] = time.monotonic()
            load = Load(**json.loads(generator.stdout.read()), delays=[])
        for version, arrived in arrivals.items():
            seen = [at for number, at in load.first_seen.items() if int(number) >= version]
            load.delays.append(min(seen, default=float("inf")) - arrived)
        return load

    def library_speed(self) -> float:
        """With a process on each core."""
        scorers = [subprocess.Popen([self.build / "tests/bench/scoring", "model", "lines",
                                     str(SPEED_SECONDS)], cwd=self.folder, stdout=subprocess.PIPE)
                   for _ in range(CORES)]
        return sum(float(scorer.communicate()[0]) for scorer in scorers)


def memory_mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def measure_speed(bench: Bench, addresses: dict[str, str]) -> dict[str, float]:
    """The contenders take turns, and each figure is the median of the rounds."""
    library: list[float] = []
    loads: dict[str, list[Load]] = {name: [] for name in addresses}
    for _ in range(ROUNDS):
        library.append(bench.library_speed())
        for name, address in addresses.items():
            loads[name].append(bench.load(address, SPEED_SECONDS))
    print(f"libsounder-score: {statistics.median(library):,.0f} examples/s")
    medians = {}
    for name, own in loads.items():
        speeds = [load.examples / load.seconds for load in own]
        shares = [speed / base for speed, base in zip(speeds, library)]
        medians[name] = statistics.median(speeds)
        print(f"serving {name}: {medians[name]:,.0f} examples/s, {statistics.median(shares):.0%} "
              f"of the library's ({min(shares):.0%} to {max(shares):.0%}; the target is 70%), "
              f"{sum(load.failures for load in own)} failed", flush=True)
    return medians


def describe_delays(loads: list[Load]) -> str:
    delays = [delay for load in loads for delay in load.delays]
    return (f"a delta is served after {statistics.median(delays):.2f} s (at most "
            f"{max(delays):.2f} s of {len(delays)}; the target is 2 s), "
            f"{sum(load.failures for load in loads)} failed")


def measure_updates(bench: Bench, address: str, full_speed: float) -> None:
    rate = full_speed / CANDIDATES / 2
    resting, updating = [], []
    for _ in range(ROUNDS):
        resting.append(bench.load(address, DELTAS_IN_A_ROUND, rate))
        updating.append(bench.load(address, DELTAS_IN_A_ROUND + 0.5, rate, DELTAS_IN_A_ROUND))
    print(f"at half load, {rate:.0f} requests/s:")
    for name, loads in ("at rest", resting), ("with a delta a second", updating):
        print(f"  {name}: p50 {statistics.median(load.p50_ms for load in loads):.2f} ms, "
              f"p99 {statistics.median(load.p99_ms for load in loads):.2f} ms")
    ratios = [busy.p99_ms / calm.p99_ms for busy, calm in zip(updating, resting)]
    print(f"  p99 is {statistics.median(ratios):.2f} times that at rest ({min(ratios):.2f} to "
          f"{max(ratios):.2f}; the target is 2)\n  {describe_delays(resting + updating)}")
    full = bench.load(address, 3 * DELTAS_AT_FULL_LOAD, deltas=DELTAS_AT_FULL_LOAD, gap=3)
    print(f"at full load, {describe_delays([full])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--examples", type=int, default=2_000_000, help="that make the model")
    options = parser.parse_args()
    pin_cores()
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        bench = Bench(options.build, Path(folder))
        bench.prepare(options.examples)
        with bench.server("served") as (address, pid):
            with bench.server("model") as (other, _):
                speeds = measure_speed(bench, {"an export": other, "a --publish folder": address})
            before = memory_mib(pid, "VmRSS")
            measure_updates(bench, address, speeds["a --publish folder"])
            print(f"memory: {before:.0f} MiB before the deltas, {memory_mib(pid, 'VmRSS'):.0f} MiB "
                  f"after, {memory_mib(pid, 'VmHWM'):.0f} MiB at most")


if __name__ == "__main__":
    main()
