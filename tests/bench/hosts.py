"""Runs a job with each process in a network namespace of its own. It needs root and iproute2."""
import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import output_of


@dataclass(frozen=True)
class Outcome:
    summary: Any
    server_cpu_s: float  # of all of them together
    trainer_cpu_s: float


def address(host: int) -> str:
    return f"10.7.0.{host + 1}"


@contextlib.contextmanager
def network(hosts: int, rate: str | None) -> Iterator[list[str]]:
    """Hosts on one switch, each link limited to `rate` in both directions. Gives their names."""
    names = [f"sounder-{os.getpid()}-{host}" for host in range(hosts)]
    switch = f"sounder-{os.getpid()}-switch"
    with contextlib.ExitStack() as stack:
        for name in switch, *names:
            output_of("ip", "netns", "add", name)
            stack.callback(output_of, "ip", "netns", "delete", name)
        output_of("ip", "-n", switch, "link", "add", "hub", "up", "type", "bridge")
        for host, name in enumerate(names):
            port = f"port{host}"
            output_of("ip", "-n", switch, "link", "add", port, "up", "master", "hub",
                      "type", "veth", "peer", "eth0", "netns", name)
            output_of("ip", "-n", name, "address", "add", f"{address(host)}/24", "dev", "eth0")
            for device in "lo", "eth0":
                output_of("ip", "-n", name, "link", "set", device, "up")
            for space, device in [(switch, port), (name, "eth0")] if rate else []:
                output_of("tc", "-n", space, "qdisc", "add", "dev", device, "root", "tbf",
                          "rate", rate, "burst", "256kb", "latency", "50ms")
        yield names


def run_job(build: Path, names: list[str], servers: int, *flags: str) -> Outcome:
    """The first hosts run the pservers, and the rest the trainers."""
    endpoints = ",".join(f"{address(host)}:7164" for host in range(servers))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        summary, log = Path(folder, "summary.json"), Path(folder, "log")
        job = [f"--endpoints={endpoints}", f"--trainers={len(names) - servers}", "--insecure",
               f"--summary={summary}", *flags]
        sink = stack.enter_context(log.open("a"))
        processes = []
        for host, name in enumerate(names):
            role = ([f"{build}/bin/pserver", f"--server-id={host}"] if host < servers
                    else [f"{build}/bin/trainer", f"--trainer-id={host - servers}"])
            processes.append(subprocess.Popen(["ip", "netns", "exec", name, *role, *job],
                                              stdout=sink, stderr=sink))
            stack.callback(processes[-1].kill)
        cpu_s = []
        for process in processes:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode != 0:
                raise SystemExit(log.read_text())
            cpu_s.append(usage.ru_utime + usage.ru_stime)
        results = json.loads(summary.read_text())
    return Outcome(results, sum(cpu_s[:servers]), sum(cpu_s[servers:]))
