"""Measures pservers under a memory limit: a stream of new ids, and a soak with restarts."""
import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

LIMIT_MIB = 256
BATCH = 512
SLOTS = 26


def write_fresh_ids(stream: IO[bytes], ids: int) -> None:
    """Criteo-format examples in which no id comes twice."""
    rows = 20_000
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    lines = np.tile(np.frombuffer(b"0" + b"\t1" * 13 + b"\t00000000" * SLOTS + b"\n", np.uint8),
                    (rows, 1))
    lines[::4, 0] = ord("1")
    for first in range(0, ids // SLOTS + 1, rows):
        number = digits[np.arange(first, first + rows)[:, None] >> np.arange(28, -1, -4) & 15]
        for slot in range(SLOTS):
            lines[:, 28 + 9 * slot:36 + 9 * slot] = number
        stream.write(lines.tobytes())
    stream.flush()


def status_mib(process: subprocess.Popen[bytes], key: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(key + ":")[1].split()[0]) / 1024


class Cluster:
    def __init__(self, build: Path, folder: Path, stack: contextlib.ExitStack, *flags: str):
        self.build, self.folder, self.stack = build, folder, stack
        holders = [stack.enter_context(socket.socket()) for _ in range(2)]
        for holder in holders:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        endpoints = ",".join(f"127.0.0.1:{holder.getsockname()[1]}" for holder in holders)
        self.flags = [f"--endpoints={endpoints}", f"--memory-limit={LIMIT_MIB}M", "--keep-serving",
                      f"--checkpoints={folder}/saved", "--keep-checkpoints=1", *flags]
        self.log = stack.enter_context((folder / "log").open("a"))
        self.servers = [self.start("pserver", f"--server-id={i}") for i in range(2)]

    def start(self, program: str, *flags: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen([self.build / "bin" / program, *self.flags, *flags],
                                   stdin=subprocess.PIPE, stdout=self.log, stderr=self.log)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def count(self, words: str) -> int:
        return (self.folder / "log").read_text().count(words)


@contextlib.contextmanager
def cluster_of(build: Path, *flags: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        yield Cluster(build, Path(folder), stack, *flags)


def stream(build: Path, ids: int) -> None:
    with cluster_of(build, "--train=-", "--format=criteo", f"--batch-size={BATCH}",
                    "--save-steps=1500") as cluster:
        curves = cluster.folder / "curves"
        trainer = cluster.start("trainer", f"--curves={curves}")
        assert trainer.stdin
        write_fresh_ids(trainer.stdin, ids)
        trainer.stdin.close()
        if trainer.wait() != 0:
            raise SystemExit((cluster.folder / "log").read_text())
        results = json.loads(curves.read_text())
        speeds = [speed for _, speed in results["curves"]["examples_per_s"]]
        tenths = [statistics.median(speeds[len(speeds) * i // 10:len(speeds) * (i + 1) // 10])
                  for i in range(10)]
        print(f"{results['examples'] * SLOTS:,} ids: {results['rows']:,} rows kept, "
              f"{results['evicted_rows']:,} evicted, {cluster.count('saved step')} saves")
        print("peak MiB of each pserver:", [round(status_mib(s, "VmHWM")) for s in cluster.servers])
        print("median thousands of examples/s in each tenth:", [round(t / 1000) for t in tenths])


def soak(build: Path, minutes: float) -> None:
    """Trainer 1 is killed and started again every 20 s."""
    with tempfile.NamedTemporaryFile() as data:
        write_fresh_ids(data.file, 12_000_000)
        with cluster_of(build, f"--train={data.name}", "--mode=async", "--trainers=2",
                        "--epochs=1000000", "--save-seconds=30") as cluster:
            watched = [*cluster.servers, cluster.start("trainer", "--trainer-id=0")]
            print("minute: MiB and descriptors of pserver 0, pserver 1 and trainer 0")
            for turn in range(1, int(3 * minutes) + 1):
                victim = cluster.start("trainer", "--trainer-id=1")
                time.sleep(20)
                if turn % 3 == 0:
                    print(f"{turn // 3:6}:", *(
                        f"{status_mib(p, 'VmRSS'):5.0f} {len(os.listdir(f'/proc/{p.pid}/fd')):3}"
                        for p in watched), flush=True)
                victim.kill()
                victim.wait()
            print(cluster.count("saved step"), "saves,", cluster.count("taking over"), "restarts,",
                  cluster.count("error"), "errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--ids", type=int, default=50_000_000)
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    if arguments.ids:
        stream(arguments.build, arguments.ids)
    if arguments.minutes:
        soak(arguments.build, arguments.minutes)


if __name__ == "__main__":
    main()
