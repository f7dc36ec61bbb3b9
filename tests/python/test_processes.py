"""What a script shows while it trains, and that it leaves nothing behind however it ends."""
import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPT = """
import sys, sounder
data = {"click": [0, 1, 1] * 500, "item": ["a", "b", "c"] * 500}
%s
"""
ENDLESS = "sounder.train(data, pservers=1, trainers=2, epochs=10**6, log_steps=1, **%r)"
NOTEBOOK = """
import types
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=1))
"""


def processes_in(folder):
    """The command lines that name the folder, by process id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if bytes(folder) in (line := path.read_bytes()):
                found[int(path.parent.name)] = line
    return found


@contextlib.contextmanager
def started(code, **streams):
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT % code], env={**os.environ, "TERM": "xterm"}, **streams,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, pattern):
    seen = b""
    deadline = time.monotonic() + 60
    while not re.search(pattern, seen):
        left = deadline - time.monotonic()
        assert left > 0 and select.select([descriptor], [], [], left)[0], seen[-2000:].decode()
        piece = os.read(descriptor, 1 << 16)
        assert piece, seen.decode()
        seen += piece
    return seen


@contextlib.contextmanager
def training(**options):
    with started(ENDLESS % options, stderr=subprocess.PIPE) as script:
        read_until(script.stderr.fileno(), rb"step \d+, loss")
        yield script


def test_ctrl_c_stops_the_job_after_a_save(temporary, tmp_path):
    with training(checkpoints=str(tmp_path)) as script:
        assert len(processes_in(temporary)) == 5
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
    assert not processes_in(temporary) and list(tmp_path.glob("checkpoint-*/manifest.json"))


def test_a_second_ctrl_c_kills_a_job_that_cannot_stop(temporary):
    with training() as script:
        for pid, line in processes_in(temporary).items():
            if not line.startswith(b"/bin/sh"):
                os.kill(pid, signal.SIGSTOP)
            if b"\0run\0" in line:
                status = Path(f"/proc/{pid}/status")
        script.send_signal(signal.SIGINT)
        wait_until(lambda: re.search(r"ShdPnd:\s+\w*[4-7c-f]\w{3}\n", status.read_text()))
        script.send_signal(signal.SIGINT)
        script.communicate(timeout=60)
    assert not processes_in(temporary)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_interpreter_takes_the_job_and_its_files_along(temporary):
    with training() as script:
        assert list(temporary.glob("*/train.parquet"))
        script.kill()
    wait_until(lambda: not processes_in(temporary))


@pytest.mark.parametrize("victim, message", [(b"--server-id=0", b"pserver 0 died of SIGKILL"),
                                             (b"\0run\0", b"sounder run died of signal 9")])
def test_a_crash_is_an_exception(temporary, victim, message):
    with training() as script:
        (pid,) = [pid for pid, line in processes_in(temporary).items() if victim in line]
        os.kill(pid, signal.SIGKILL)
        assert re.search(rb"Error: .*" + message, script.communicate(timeout=60)[1], re.DOTALL)
    assert not processes_in(temporary)


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_progress_is_a_bar_that_is_redrawn(temporary, place):
    reader, writer = os.openpty() if place == "terminal" else os.pipe()
    code = "sounder.train(data, epochs=10**6)"
    streams = {"stderr": writer} if place == "terminal" else {"stdout": writer}
    with started(code if place == "terminal" else NOTEBOOK + code, **streams):
        shown = read_until(reader, rb"(\r\[[#-]+\] +\d+%[^\r\n]* loss [^\r\n]*){2}")
    os.close(reader)
    os.close(writer)
    assert b"\033" not in shown
    wait_until(lambda: not processes_in(temporary))


def test_it_needs_only_numpy_and_can_be_quiet():
    code = """
assert not {"sklearn", "pandas", "polars", "pyarrow", "torch"} & set(sys.modules)
sys.modules.update(sklearn=None, pyarrow=None)
import pandas
frame = pandas.DataFrame(data).astype({"item": "category"})
assert sounder.train(frame, progress=False).predict(frame).shape == (1500,)
try:
    sounder.Classifier
except ImportError as error:
    print(error)
"""
    with started(code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as script:
        assert re.fullmatch(rb"sounder.Classifier needs scikit-learn.*\n", script.communicate()[0])
