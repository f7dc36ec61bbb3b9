"""Runs the commands of a page in docs/ as a reader would, in one shell."""
import contextlib
import os
import signal
import sys

from harness import BUILD


def run_commands(shop, script, ports=()):
    """Each of `ports` is replaced by a free one. The shell stops at a command that fails, and
    nothing that it started outlives it."""
    for port in ports:
        script = script.replace(f":{port}", f":{shop.free_port()}")
    path = f"{BUILD / 'bin'}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    shell = shop.start("/bin/bash", "-ec", script, start_new_session=True,
                       env={"PATH": path, "TMPDIR": str(shop.folder), "no_proxy": "*"})
    try:
        return shell.expect(0)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.popen.pid, signal.SIGKILL)
