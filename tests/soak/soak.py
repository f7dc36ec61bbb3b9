"""Runs random jobs under random faults, and checks that each ends as the docs promise.

A job's seed fixes its options, its data and its faults, though not where in its work they land.
"""
import argparse
import itertools
import os
import random
import shutil
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

from faults import FAULTS  # noqa: E402
from harness import BUILD, Workshop  # noqa: E402
from jobs import draw_job  # noqa: E402
from trial import Trial, outcome  # noqa: E402

FAULTS_PER_JOB_MAX = 8
MEAN_GAP_S = 0.3


def run_undisturbed(job, shop):
    """On another cluster, but for the pservers of a job that evicts."""
    shop.train(*job.flags, "--pservers", job.pservers if job.memory_limit_mib else 0)
    undisturbed = outcome(shop)
    for name in "summary.json", "loss.tsv":
        (shop.folder / name).rename(shop.folder / f"undisturbed-{name}")
    return undisturbed


def run_job(shop, seed, counts):
    draw = random.Random(seed)
    job = draw_job(shop, draw)
    counts[f"jobs in {job.mode} mode"] += 1
    trial = Trial(job, shop, counts)
    counts["jobs with --incremental"] += "--incremental" in job.saving_flags
    flags = " ".join(map(str, job.flags + job.saving_flags))
    trial.note(f"{job.pservers} pservers, {job.trainers} trainers: {flags}")
    undisturbed = run_undisturbed(job, shop) if job.mode == "sync" else None
    faults = [fault for fault in FAULTS if fault.applies(job)]
    trial.start_all()
    for fault in draw.choices(faults, [fault.weight for fault in faults],
                              k=draw.randint(2, FAULTS_PER_JOB_MAX)):
        own_draw = random.Random(draw.random())
        trial.wait(own_draw.expovariate(1 / MEAN_GAP_S))
        trial.settle()
        if trial.done:
            break
        trial.note(fault.name)
        counts[f"faults: {fault.name}"] += 1
        fault.inject(trial, own_draw)
    trial.finish()
    trial.check(undisturbed)


def try_job(seed, folder, counts):
    """The folder is left only if the job fails."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shop = Workshop(folder)
    try:
        run_job(shop, seed, counts)
        failure = None
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
        (folder / "failure.txt").write_text(traceback.format_exc())
    finally:
        for control in folder.glob("*.fault"):  # a converter may still hang on it
            control.unlink()
        shop.close()
    if failure:
        counts["jobs that failed a check"] += 1
        print(f"job {seed} FAILED: {failure[:500]}\n  logs: {folder}\n"
              f"  replay: make soak SOAK_FLAGS='--replay {seed}'", flush=True)
    else:
        shutil.rmtree(folder)
        print(f"job {seed} passed", flush=True)


def work(seeds, until, folder):
    counts = Counter()
    while time.monotonic() < until and (entry := next(seeds, None)):
        number, seed = entry
        try_job(seed, folder / f"{seed}.{number}", counts)
    return counts


def print_table(counts):
    print("\n| what | count |\n|---|--:|")
    for prefix in "jobs", "faults", "checked":
        for what in sorted(what for what in counts if what.startswith(prefix)):
            print(f"| {what} | {counts[what]:,} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--seconds", type=float, default=600, help="no job starts after this")
    parser.add_argument("--parallel", type=int, default=len(os.sched_getaffinity(0)),
                        help="jobs at a time")
    parser.add_argument("--replay", metavar="JOB", help="run only this job")
    parser.add_argument("--times", type=int, default=1, help="how often to replay it")
    options = parser.parse_args()
    if options.replay:
        seeds = enumerate([options.replay] * options.times)
    else:
        print(f"seed {options.seed}", flush=True)
        seeds = enumerate(map(f"{options.seed}-{{}}".format, itertools.count()))
    until = time.monotonic() + options.seconds
    counts = Counter({"jobs that failed a check": 0})
    with ThreadPoolExecutor(options.parallel) as pool:
        workers = [pool.submit(work, seeds, until, BUILD / "soak") for _ in range(options.parallel)]
        for worker in workers:
            counts.update(worker.result())
    print_table(counts)
    return 1 if counts["jobs that failed a check"] else 0


if __name__ == "__main__":
    sys.exit(main())
