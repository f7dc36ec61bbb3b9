"""Runs programs that are not Sounder's."""
import os
import shutil
import subprocess

from harness import BUILD, DEADLINE_S

PATH = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}


def call(*words, check=True, **run):
    done = subprocess.run(list(map(str, words)), text=True, capture_output=True,
                          **{"timeout": DEADLINE_S, **run})
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def start_on(shop, space, *words, name=None, hosts=None, **popen):
    """Starts a program in a network namespace, with that host name and file of hosts. All that it
    starts dies with it."""
    prepare = f"hostname {name or 'here'}" + (f" && mount --bind {hosts} /etc/hosts"
                                              if hosts else "")
    return shop.start(shutil.which("ip"), "netns", "exec", space, "unshare", "--uts", "--pid",
                      "--mount-proc", "--kill-child", "sh", "-c", prepare + ' && "$@"; exit $?',
                      "sh",
                      *words, **{**popen, "env": {**PATH, **popen.get("env", {})}})
