"""One job under faults. The trial starts its daemons again as an operator would, and checks that
the job fails only when a fault gave it cause, that it always ends, and that it ends right."""
import re
import time
from pathlib import Path

from disk import Disk
from follower import Follower, exported_model
from harness import Cluster
from jobs import PEER_TIMEOUT_S, times_applied

ALLOWANCE_MIB = 64  # beyond --memory-limit, as docs/daily.md states
JOB_DEADLINE_S = 300
# From one member's exit to the last. One that has only just started waits its own timeout.
ENDING_S = 2 * PEER_TIMEOUT_S + 10
ELASTIC = ["--min-trainers", 1, "--rejoin-seconds", 1]


class Trial:
    def __init__(self, job, shop, counts):
        self.job, self.shop, self.counts = job, shop, counts
        self.cluster = Cluster(shop, *job.flags, *job.saving_flags, "--checkpoints", "saved",
                               "--export", "final", "--log-steps", 50,
                               "--peer-timeout", PEER_TIMEOUT_S, *(ELASTIC if job.elastic else []),
                               pservers=job.pservers, trainers=job.trainers)
        self.members = self.cluster.members
        self.disks = {name: Disk(shop, name.replace(" ", "-")) for name in self.cluster.names}
        # An exit status that faults have made right for this start of the job, and patterns of
        # which some log must then match one.
        self.excuses = {}
        self.may_repeat = False  # a trainer was lost with batches in flight
        self.done = False
        self.peak_mib = 0
        self.follower = Follower(shop.folder / "served")

    def note(self, text):
        with open(self.shop.folder / "trial.log", "a") as log:
            print(time.strftime("%H:%M:%S"), text, file=log)

    def start(self, name):
        member = self.cluster.start(name, env=self.disks[name].env)
        self.note(f"started {name}, which logs to {member.err.name}")

    def start_all(self):
        self.excuses = {}
        for name in self.cluster.names:
            self.start(name)

    def lose(self, name):
        """Kills the member, and no longer waits for it."""
        self.members.pop(name).kill()
        self.may_repeat |= name.startswith("trainer")

    def excuse(self, status, pattern=""):
        self.excuses.setdefault(status, []).append(pattern)

    def statuses(self):
        return {name: member.popen.poll() for name, member in self.members.items()}

    def trainers(self):
        return [name for name in self.members if name.startswith("trainer")]

    def absent(self):
        return [name for name in self.cluster.names if name not in self.members]

    def is_ending(self):
        return any(status is not None for status in self.statuses().values())

    def measure_memory(self):
        for name, member in self.members.items():
            if name.startswith("pserver") and member.popen.poll() is None:
                status = Path(f"/proc/{member.popen.pid}/status").read_text()
                if peak := re.search(r"VmHWM:\s+(\d+)", status):
                    self.peak_mib = max(self.peak_mib, int(peak[1]) / 1024)

    def watch(self, seconds, until):
        deadline = time.monotonic() + seconds
        while not (happened := until()) and time.monotonic() < deadline:
            self.measure_memory()
            time.sleep(0.02)
        return happened

    def wait(self, seconds):
        """Lets the job run so long, or until a member exits."""
        self.watch(seconds, self.is_ending)

    def await_ending(self):
        assert self.watch(JOB_DEADLINE_S, self.is_ending), "the job hangs"

    def await_all_exits(self):
        ended = self.watch(ENDING_S, lambda: None not in self.statuses().values())
        assert ended, f"some members have not exited: {self.statuses()}"

    def settle(self):
        """If the job is ending, sees it out. It is then either done, or started again."""
        self.follower.catch_up()
        if not self.is_ending():
            return
        self.await_all_exits()
        statuses = self.statuses()
        self.note(f"the job ended with {statuses}")
        logs = "".join(member.log for member in self.members.values())
        self.done = any(statuses[name] == 0 for name in self.trainers())
        self.may_repeat |= "lost: trainer" in logs
        for name, status in statuses.items():
            excused = any(re.search(pattern, logs) for pattern in self.excuses.get(status, []))
            # A member that a fault kept from hearing of the end waits for the others in vain.
            assert status == 0 or excused or (self.done and status == 1), (
                f"{name} exited with {status} for no reason that it was given")
        if not self.done:
            self.counts["jobs that ended as told, and were started again"] += 1
            self.start_all()

    def finish(self):
        while not self.done:
            self.await_ending()
            self.settle()

    def check(self, undisturbed):
        """`undisturbed` is what outcome() gave for a sync job with no faults."""
        job = self.job
        assert self.shop.summary()["examples"] == job.examples * job.epochs, "the count is wrong"
        self.counts["checked: the example count"] += 1
        if undisturbed:
            assert outcome(self.shop) == undisturbed, "the hash or the losses have changed"
            self.counts["checked: an undisturbed run's hash and losses"] += 1
        if job.counts_examples:
            times = times_applied(job, self.shop)
            assert times.min() > job.epochs - 0.5, "an example was lost"
            assert self.may_repeat or times.max() < job.epochs + 0.5, "an example was repeated"
            self.counts["checked: every example applied in every epoch"] += 1
        if job.memory_limit_mib and job.pservers:
            assert self.peak_mib <= job.memory_limit_mib + ALLOWANCE_MIB, (
                f"a pserver took {self.peak_mib:.0f} MiB")
            self.counts["checked: the memory bound"] += 1
        self.check_outputs()

    def check_outputs(self):
        final = self.shop.folder / "final"
        for folder in ["saved", "served"] if self.job.publishes else ["saved"]:
            self.shop.start("sounder", "checkpoint", "verify", folder).expect(0)
            self.shop.start("sounder", "export", "--from", folder, "--output", "model").expect(0)
            assert (self.shop.folder / "model").read_bytes() == final.read_bytes(), (
                f"{folder} does not hold the final model")
        self.counts["checked: the last checkpoint against the final model"] += 1
        if self.job.publishes:
            assert self.follower.catch_up() == exported_model(final), "the follower has gone astray"
            self.counts["checked: a follower against the final model"] += 1
            self.counts["checked: deltas that followers applied"] += self.follower.deltas


def outcome(shop):
    return shop.summary()["model_hash"], shop.losses()
