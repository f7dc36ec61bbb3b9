"""Starts a peer's processes on loopback, and times its trainers over one window.

A peer's module is both the launcher and, started again with --role, each of its processes. A
trainer says when it has taken its first step, is told when the window opens, and reports when the
window has closed. It trains on until it is killed, so that the others' load does not change.
"""
from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

WARM_UP_SHARE = 0.2
SILENCE_S = 120.0
LOSS_STEPS = 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, PR_SET_PDEATHSIG, SIGKILL = -1, -3, 1, 9


class Role(NamedTuple):
    is_server: bool
    rank: int
    servers: list[str]
    trainers: list[str]
    report_fd: int = -1


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dim", type=int, required=True)
    parser.add_argument("--hidden", type=int, nargs="*", default=[], help="none: a linear model")
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--role", type=lambda text: Role(*json.loads(text)), help=argparse.SUPPRESS)
    return parser


def prepare_process() -> None:
    """Dies with the launcher, and stops glibc giving each step's buffers back to the kernel."""
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_PDEATHSIG, SIGKILL)
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)


def old_mkl_variables() -> dict[str, str]:
    """Paddle's MKL takes its slowest kernels on an AMD CPU, unless it is told which to use."""
    cpu = Path("/proc/cpuinfo").read_text().split()
    variables = {"OMP_NUM_THREADS": "1"}
    if "AuthenticAMD" in cpu and "avx2" in cpu:
        variables["MKL_DEBUG_CPU_TYPE"] = "7" if "avx512vl" in cpu else "5"
    return variables


def wait_for_servers(role: Role) -> None:
    """The launcher holds the deadline."""
    for address in role.servers:
        host, port = address.split(":")
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((host, int(port))) == 0:
                    break
            time.sleep(0.05)


def train(options: argparse.Namespace, step: Callable[[], float]) -> NoReturn:
    """Times `step`, which trains on one batch and returns its loss."""
    step()
    os.write(options.role.report_fd, b"{}")
    opens_at = float(sys.stdin.readline())
    while time.monotonic() < opens_at:
        step()
    start, losses = time.monotonic(), [step()]
    while time.monotonic() < opens_at + options.seconds * (1 - WARM_UP_SHARE):
        losses.append(step())
    speed = len(losses) * options.batch_size / (time.monotonic() - start)
    report = {"examples_per_s": speed, "last_loss": statistics.mean(losses[-LOSS_STEPS:])}
    os.write(options.role.report_fd, json.dumps(report).encode())
    while True:
        step()


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in held:
            each.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in held]
    return [f"127.0.0.1:{port}" for port in ports]


def build_shim(folder: str) -> str:
    shim, source = f"{folder}/loopback_only.so", Path(__file__).with_name("loopback_only.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", shim, source], check=True)
    return shim


class Process:
    def __init__(self, role: Role, environment: dict[str, str], folder: str) -> None:
        self.name = f"{'server' if role.is_server else 'trainer'}-{role.rank}"
        self.log = Path(folder, f"{self.name}.log")
        self.report_fd, child_fd = os.pipe()
        command = [sys.executable, *sys.argv, "--role",
                   json.dumps(role._replace(report_fd=child_fd))]
        with self.log.open("w") as log:
            self.child = subprocess.Popen(command, env=environment, pass_fds=[child_fd], bufsize=0,
                                          stdin=subprocess.PIPE, stdout=log, stderr=log)
        os.close(child_fd)

    def fileno(self) -> int:
        return self.report_fd

    def tell(self, value: float) -> None:
        assert self.child.stdin
        self.child.stdin.write(f"{value}\n".encode())

    def fail(self, what: str) -> NoReturn:
        raise SystemExit(f"{self.log.read_text(errors='replace')}\n{self.name} {what}")

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
        os.close(self.report_fd)


def collect(processes: list[Process], trainers: list[Process], timeout_s: float) -> list[Any]:
    """One report from each trainer. Fails as soon as any process ends."""
    reports: dict[Process, Any] = {}
    while len(reports) < len(trainers):
        ready, _, _ = select.select(processes, [], [], timeout_s)
        if not ready:
            silent = next(trainer for trainer in trainers if trainer not in reports)
            silent.fail(f"said nothing for {timeout_s:.0f} s")
        for process in ready:
            message = os.read(process.report_fd, select.PIPE_BUF)
            if not message:
                process.fail(f"ended with status {process.child.wait()}")
            reports[process] = json.loads(message)
    return list(reports.values())


def launch(servers: int, trainers: int, seconds: float, variables: dict[str, str]) -> None:
    """Runs the job with these environment variables, and prints its figures."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {key: value for key, value in os.environ.items()
                       if not key.lower().endswith("_proxy")}
        environment.update(variables, LD_PRELOAD=build_shim(folder))
        addresses = free_addresses(servers + trainers)
        processes = []
        for is_server, count in ((True, servers), (False, trainers)):
            for rank in range(count):
                role = Role(is_server, rank, addresses[:servers], addresses[servers:])
                processes.append(Process(role, environment, folder))
                stack.callback(processes[-1].close)
        collect(processes, processes[servers:], SILENCE_S)
        opens_at = time.monotonic() + seconds * WARM_UP_SHARE
        for trainer in processes[servers:]:
            trainer.tell(opens_at)
        reports = collect(processes, processes[servers:], seconds + SILENCE_S)
        print(json.dumps({
            "examples_per_s": sum(report["examples_per_s"] for report in reports),
            "last_loss": statistics.mean(report["last_loss"] for report in reports),
        }))
