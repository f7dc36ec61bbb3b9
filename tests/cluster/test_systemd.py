"""The installed units, under a real systemd in namespaces of its own."""
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from tools import call

UNITS = ["pserver@0", "pserver@1", "trainer@0", "trainer@1"]


class Host:
    def __init__(self, shop, root, cgroup):
        self.root = root
        self.boot = shop.start(shutil.which("sh"), "-c",
                               f'echo $$ > {cgroup}/cgroup.procs; exec "$@"',
                               "sh", "unshare", "-pfmCnui", "--kill-child",
                               ROOT / "tests/cluster/boot.sh", root)
        self.pid = wait_until(self.boot.children, lambda: self.boot.log)[0]
        wait_until(Path(f"/proc/{self.pid}/root/run/systemd/journal/stdout").exists,
                   lambda: self.boot.log)

    def call(self, *words, **run):
        return call("nsenter", "--all", "--target", self.pid, *words, **run)

    def show(self, key, *units):
        return self.call("systemctl", "show", "--value", "-p", key, *units).split()

    def journal(self, *flags):
        return self.call("journalctl", "-o", "cat", *flags)

    def await_journal(self, text):
        wait_until(lambda: text in self.journal(), self.journal)


def lay_out(shop, root):
    call("make", "-C", ROOT, "install", "PREFIX=/opt", f"DESTDIR={root}")
    shop.write("root/etc/passwd", "root:x:0:0::/:/bin/sh\n")
    shop.write("root/etc/group", "root:x:0:\n")
    shop.write("root/etc/machine-id", "")
    shop.write("root/etc/hosts", "127.0.0.1 ps0.example\n127.0.1.1 ps1.example\n")
    call("systemd-sysusers", "--root", root, root / "opt/lib/sysusers.d/sounder.conf")
    units = root / "etc/systemd/system"
    shop.write(units / "sysinit.target", "[Unit]\nWants=systemd-journald.service\n")
    shop.write(units / "basic.target", "[Unit]\nWants=sysinit.target\n")
    for name in "systemd-journald.service", "systemd-journald.socket":
        shutil.copy(f"/lib/systemd/system/{name}", units)
    example = (root / "opt/share/doc/sounder/examples/cluster.env").read_text()
    shop.write("root/etc/sounder/job.env", example.replace("ps1.example:7164", "ps1.example:7165")
               + "SOUNDER_EPOCHS=1000000\nSOUNDER_BATCH_SIZE=100\nSOUNDER_SAVE_STEPS=100\n")
    shop.write("root/etc/sounder/token", "0123456789abcdef").chmod(0o640)
    for name in "train", "test":
        shop.write(f"root/srv/sounder/{name}", (shop.folder / "clicks").read_bytes())


@pytest.fixture
def host(shop):
    mounts = re.findall(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    if not mounts:
        pytest.skip("systemd needs a writable cgroup2 file system")
    own = re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    cgroup = Path(mounts[0] + own, f"sounder-{os.getpid()}")
    lay_out(shop, shop.folder / "root")
    cgroup.mkdir()
    try:
        booted = Host(shop, shop.folder / "root", cgroup)
        booted.call("chown", "-R", "sounder:", "/srv/sounder", "/etc/sounder/token")
        booted.call("systemctl", "enable", *UNITS)
        yield booted
    finally:
        shop.close()
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), lambda: cgroup)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


def test_the_units_survive_a_kill_and_a_stop_and_end_with_the_undisturbed_hash(shop, host):
    host.call("systemctl", "start", "sounder.target")
    host.await_journal("saved step")
    host.call("systemctl", "kill", "--signal", int(signal.SIGKILL), "pserver@1")
    host.await_journal("resumed from checkpoint")
    assert "starts over" in host.journal("-p", "warning")
    assert "resumed from" not in host.journal("-p", "warning")
    wait_until(lambda: "examples/s," in host.show("StatusText", "pserver@0"), host.journal)
    host.call("systemctl", "restart", "trainer@1")
    wait_until(lambda: host.journal().count("resumed from") == 2, host.journal)
    wait_until(lambda: "step" in host.show("StatusText", "trainer@1"), host.journal)
    host.call("systemctl", "stop", "sounder.target")
    wait_until(lambda: host.show("ActiveState", *UNITS) == ["inactive"] * 4, host.journal)
    assert "without a checkpoint" not in host.journal()

    steps = int(re.findall(r"saved step (\d+)", host.journal())[-1]) + 50
    with (host.root / "etc/sounder/job.env").open("a") as job:
        job.write(f"SOUNDER_STEPS={steps}\n")
    host.call("systemctl", "start", "sounder.target")
    host.await_journal("test: examples=3000")
    wait_until(lambda: host.show("ActiveState", *UNITS) == ["inactive"] * 4, host.journal)
    assert host.show("Result", *UNITS) == ["success"] * 4
    summary = host.root / "srv/sounder/summary.json"
    assert json.loads(summary.read_text())["model_hash"] == shop.train(
        "--config", "job.env", "--slices", 2, "--epochs", 1000000, "--steps", steps)["model_hash"]
    assert summary.stat().st_uid != 0


def test_the_server_starts_before_the_job_and_follows_it(shop, host):
    shop.write("root/etc/sounder/serve.env", "SOUNDER_FROM=/srv/sounder/published\n")
    with (host.root / "etc/sounder/job.env").open("a") as job:
        job.write("SOUNDER_PUBLISH=/srv/sounder/published\nSOUNDER_STEPS=20\n")
    host.call("systemctl", "start", "sounder-serve")
    assert "waiting" in host.show("StatusText", "sounder-serve")
    host.call("systemctl", "start", "sounder.target")
    wait_until(lambda: host.show("StatusText", "sounder-serve")[-2:] == ["step", "20"],
               host.journal)
    host.call("systemctl", "stop", "sounder-serve")
    assert host.show("Result", "sounder-serve") + host.show("ExecMainStatus", "sounder-serve") == [
        "success", "0"]


def test_status_2_is_not_restarted_and_the_units_are_sandboxed(shop, host):
    (host.root / "srv/sounder/train").unlink()
    host.call("systemctl", "start", "trainer@0", check=False)
    assert host.show("SubState", "trainer@0") + host.show("ExecMainStatus", "trainer@0") == [
        "failed", "2"]
    wait_until(lambda: "/srv/sounder/train" in host.journal("-p", "err"), host.journal)
    for name in "pserver@", "trainer@", "sounder-serve":
        unit = f"/opt/lib/systemd/system/{name}.service"
        assert host.call("systemd-analyze", "verify",
                         "--recursive-errors=no", "--man=no", unit) == ""
        report = host.call("systemd-analyze", "security", "--offline=true", unit)
        assert float(re.search(r"exposure level .*: ([\d.]+)", report)[1]) <= 2.5
