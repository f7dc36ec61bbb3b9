"""Starts real Sounder processes on loopback, and waits on what they do."""
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD_DIR", "build")
SANITIZED = bool(os.environ.get("SANITIZE"))
REAL_DATA = Path(os.environ.get("REAL_DATA", ROOT.parent / "shared" / "data"))
DEADLINE_S = int(os.environ.get("DEADLINE_S", 120))
ENDLESS = ["--epochs", 1_000_000]


def in_soak(*values):
    """A case of a costly test that `make soak` runs, where `make test` has the others."""
    return pytest.param(*values, marks=pytest.mark.soak)


def real_data(name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"set REAL_DATA to a folder that holds {name}")
    return REAL_DATA / name


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what()}"
        time.sleep(0.01)
    return result


def peak_mib(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Process:
    def __init__(self, folder, name, arguments, env=None, **popen):
        self.out, self.err = folder / f"{name}.out", folder / f"{name}.err"
        program, *rest = map(str, arguments)
        inherited = {key: value for key, value in os.environ.items()
                     if not key.startswith(("SOUNDER_", "FLAGS_", "USE_L2_DECAY", "LR_DECAY",
                                            "PADDLE_", "SLURM_", "CPU_NUM", "JOURNAL_STREAM"))}
        with self.out.open("wb") as out, self.err.open("wb") as err:
            self.popen = subprocess.Popen(
                [BUILD / "bin" / program, *rest], cwd=folder, env={**inherited, **(env or {})},
                **{"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **popen})

    @property
    def log(self):
        return self.err.read_text()

    @property
    def output(self):
        return self.out.read_text()

    def await_log(self, pattern):
        def found():
            running = self.popen.poll() is None
            match = re.search(pattern, self.log)
            assert match or running, f"exited without logging {pattern!r}:\n{self.log}"
            return match
        return wait_until(found, lambda: f"{pattern!r} in:\n{self.log}")

    def expect(self, status, *phrases):
        """Waits for the exit, and checks the status and the log."""
        wait_until(lambda: self.popen.poll() is not None, lambda: f"an exit:\n{self.log}")
        assert "Sanitizer" not in self.log and "runtime error" not in self.log, self.log
        assert self.popen.returncode == status, self.log
        for phrase in phrases:
            assert phrase in self.log
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def children(self):
        pid = self.popen.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Workshop:
    """One test's folder, ports and processes."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.sockets = []

    def close(self):
        for process in self.processes:
            process.kill()
        for held in self.sockets:
            held.close()

    def start(self, *arguments, **popen):
        name = f"{len(self.processes)}-{Path(arguments[0]).name}"
        self.processes.append(Process(self.folder, name, arguments, **popen))
        return self.processes[-1]

    def run(self, *flags, **popen):
        return self.start("sounder", "run", *flags, **popen)

    def train(self, *flags, **popen):
        """Runs a job to its end, and returns its summary."""
        self.run(*flags, "--summary", "summary.json", "--loss-log", "loss.tsv", **popen).expect(0)
        return self.summary()

    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def losses(self):
        rows = [line.split("\t") for line in (self.folder / "loss.tsv").read_text().splitlines()]
        assert [int(step) for step, _ in rows] == list(range(1, len(rows) + 1))
        return [float(loss) for _, loss in rows]

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def free_port(self):
        """The port stays bound here, so nobody else is given it; a pserver can still listen."""
        held = socket.socket()
        self.sockets.append(held)
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


class Cluster:
    """Daemons started by hand, all with one list of flags."""

    def __init__(self, shop, *flags, pservers=2, trainers=2, host="127.0.0.1"):
        self.shop = shop
        self.endpoints = [f"{host}:{shop.free_port()}" for _ in range(pservers)]
        self.names = [f"pserver {i}" for i in range(pservers)]
        self.names += [f"trainer {i}" for i in range(trainers)]
        self.flags = ["--trainers", trainers, "--summary", "summary.json",
                      "--loss-log", "loss.tsv", *flags]
        self.members = {}

    def spawn(self, name, *flags, **popen):
        program, number = name.split()
        id_flag = "--server-id" if program == "pserver" else "--trainer-id"
        return self.shop.start(program, "--endpoints", ",".join(self.endpoints), *self.flags,
                               id_flag, number, *flags, **popen)

    def start(self, name, *flags, **popen):
        self.members[name] = self.spawn(name, *flags, **popen)
        return self.members[name]

    def start_rest(self, but=None):
        for name in self.names:
            if name not in self.members and name != but:
                self.start(name)
        return self

    def await_training(self):
        self.members["trainer 0"].await_log("step 1,")
        return self

    def await_status(self, condition):
        def look():
            asked = self.shop.start("sounder", "status", "--endpoints", ",".join(self.endpoints),
                                    "--json")
            seen = json.loads(asked.expect(0).output)
            return condition(seen) and seen
        return wait_until(look, lambda: self.shop.processes[-1].output)

    def expect(self, status, *phrases, but=None):
        for name, member in self.members.items():
            if name != but:
                member.expect(status, *phrases)
