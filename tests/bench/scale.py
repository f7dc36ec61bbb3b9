"""Measures how Sounder scales: with rows, with data, with trainers and on slow links."""
import argparse
import contextlib
import re
import statistics
import subprocess
import time
from pathlib import Path

from bench import ASYNC, EXAMPLES, WORKLOADS, output_of, pin_cores, synthetic_data
from hosts import network, run_job

DNN, SMALL, LR = WORKLOADS


def peak_mib(pid: str) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def watch_run(build: Path, *flags: str) -> tuple[list[float], str]:
    """Gives the peak memory of each child of `sounder run`, pservers first, and what it printed."""
    run = subprocess.Popen([f"{build}/bin/sounder", "run", *flags], text=True,
                           stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    peaks: dict[str, float] = {}
    while run.poll() is None:
        with contextlib.suppress(OSError):
            for pid in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
                peaks[pid] = max(peaks.get(pid, 0), peak_mib(pid))
        time.sleep(0.02)
    output = run.communicate()[0]
    if run.returncode != 0:
        raise SystemExit(output)
    return list(peaks.values()), output


def figure(pattern: str, output: str) -> float:
    return float(re.findall(pattern, output)[-1])


def rows(build: Path) -> None:
    print(output_of(build / "tests/bench/table", 8, 10_000_000, 100_000_000), end="")


def start(build: Path) -> None:
    job = [*ASYNC, *DNN.flags(), f"--batch-size={DNN.slice_size}",
           f"--train={synthetic_data(build, EXAMPLES)}"]
    times = []
    for _ in range(11):
        start_s = time.monotonic()
        with subprocess.Popen([f"{build}/bin/sounder", "run", *job, "--steps=3"], text=True,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            times += [time.monotonic() - start_s for line in run.stderr or [] if "step 1," in line]
    print(f"first step after {statistics.median(times):.2f} s, at worst {max(times):.2f} s")
    for steps in 100, 250, 500:
        peaks, output = watch_run(build, *job, f"--steps={steps}")
        stored = figure(r"rows=(\d+)", output)
        print(f"{2 * steps * DNN.slice_size:,} examples, {stored:,.0f} rows: {sum(peaks):.0f} MiB")


def data(build: Path) -> None:
    for examples in 3 * [EXAMPLES // 2, 5 * EXAMPLES]:
        peaks, output = watch_run(build, *ASYNC, *SMALL.flags(),
                                  f"--train={synthetic_data(build, examples)}")
        seconds = figure(r"examples in (\S+) s", output)
        print(f"{examples:,} examples: {seconds:.2f} s, {max(peaks[2:]):.1f} MiB in a trainer")


def report_job(build: Path, names: list[str], servers: int, title: str, *flags: str) -> None:
    outcome = run_job(build, names, servers, f"--train={synthetic_data(build, EXAMPLES)}", *flags)
    summary = outcome.summary
    examples = summary["examples"]
    print(f"{title:36}{summary['examples_per_s']:9,.0f} examples/s; for each, bytes up"
          f" {summary['bytes_sent'] / examples:.0f} and down"
          f" {summary['bytes_received'] / examples:.0f}, CPU us in pservers"
          f" {outcome.server_cpu_s / examples * 1e6:.1f} and trainers"
          f" {outcome.trainer_cpu_s / examples * 1e6:.1f}", flush=True)


def many(build: Path) -> None:
    with network(4 + 32, None) as names:
        for workload, steps in (DNN, 60), (SMALL, 120), (LR, 120):
            job = [*workload.flags(), f"--steps={steps}"]
            report_job(build, names, 4, f"{workload.name} async", *job, "--mode=async",
                       f"--batch-size={workload.slice_size}")
            report_job(build, names, 4, f"{workload.name} sync", *job,
                       f"--batch-size={32 * workload.slice_size}")


def links(build: Path) -> None:
    merged = ["--mode=async", "--max-merge-var-num=4", "--send-queue-size=8",
              "--min-send-grad-num-before-recv=4"]
    setups = {"async": ["--mode=async"], "bf16": ["--mode=async", "--precision=bf16"],
              "merging 4": merged, "merging 4, bf16": [*merged, "--precision=bf16"],
              "geo 10": ["--mode=geo", "--geo-steps=10"], "geo 100": ["--mode=geo"]}
    with network(2 + 2, "1gbit") as names:
        for workload, steps in (DNN, 200), (SMALL, 600):
            for title, flags in setups.items():
                report_job(build, names, 2, f"{workload.name} {title}", *workload.flags(), *flags,
                           f"--steps={steps}", f"--batch-size={workload.slice_size}")


PARTS = {part.__name__: part for part in (start, rows, data, many, links)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    pin_cores()
    for name, part in PARTS.items():
        if arguments.only in (None, name):
            print(f"---- {name}", flush=True)
            part(arguments.build)


if __name__ == "__main__":
    main()
