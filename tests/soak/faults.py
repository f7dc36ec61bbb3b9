"""What can happen to a job. To add a fault, write a function under @fault.

It gets the trial and a random generator, and returns once the fault is over. If the job may fail
because of it, it says how with trial.excuse(); any other failure is a finding.
"""
import signal
from collections import namedtuple

from jobs import PEER_TIMEOUT_S

Fault = namedtuple("Fault", "name inject weight applies")
FAULTS = []
BRIEF_S = PEER_TIMEOUT_S / 3


def fault(name, weight, applies=lambda job: True):
    def register(inject):
        FAULTS.append(Fault(name, inject, weight, applies))
        return inject
    return register


def pick_member(trial, draw, role=""):
    name = draw.choice([name for name in trial.members if name.startswith(role)])
    trial.note(f"  of {name}")
    return name


def pick_saver(trial, draw):
    return pick_member(trial, draw, "pserver" if trial.job.pservers else "trainer")


def pick_folder(trial, draw):
    return draw.choice(["saved", "served"]) if trial.job.publishes else "saved"


def pick_file(trial, draw):
    """A member, a pattern for slow_disk.c, and how a message names that file."""
    kind = draw.choice(["data", "checkpoints", "checkpoints", "loss log", "standard error"])
    if kind == "data":
        name = pick_member(trial, draw, "trainer")
        return name, "read */data/part-*", "data/part-|access to data"
    if kind == "checkpoints":
        calls = draw.choice(["any", "write", "sync"])
        folder = pick_folder(trial, draw)
        return pick_saver(trial, draw), f"{calls} *{folder}/*", folder
    if kind == "loss log":
        return "trainer 0", "any *loss.tsv", "loss.tsv"
    return pick_member(trial, draw), "write *.err", "standard error"


def spoil(trial, name, effect):
    trial.note(f"  {name}: {effect}")
    trial.disks[name].spoil(effect)


def spoil_for(trial, name, effect, seconds):
    spoil(trial, name, effect)
    trial.wait(seconds)
    trial.disks[name].mend()


@fault("a member is killed and started again", weight=12)
def kill(trial, draw):
    name = pick_member(trial, draw)
    trial.lose(name)
    trial.wait(draw.choice([0, 0, draw.uniform(0, 1)]))
    trial.start(name)


@fault("a member is killed at some stage of a save or a publication", weight=8)
def kill_in_save(trial, draw):
    stage = draw.choice(["write {}/shard-* 0", "write {}/shard-* 200", "sync {}/shard-*",
                         "link {}/shard-*", "rename {}/manifest.json", "rename *{folder}/[cv]*",
                         "sync */{folder}", "rename *{folder}/partial-0000*", "unlink {}/*"])
    folder = "saved" if stage.startswith("link") else pick_folder(trial, draw)
    name = pick_saver(trial, draw)
    if trial.job.pservers and not stage.startswith(("write", "sync {}")):
        name = "pserver 0"  # which alone commits
    spoil_for(trial, name, "kill " + stage.format(f"*{folder}/partial-*", folder=folder), BRIEF_S)
    trial.wait(0.1)  # it may have read of the fault just before that was mended
    if trial.members[name].popen.poll() == -signal.SIGKILL:
        trial.counts["faults: of those, kills that met their stage"] += 1
        trial.lose(name)
        trial.start(name)


@fault("a trainer is lost for good", weight=3, applies=lambda job: job.trainers > 1)
def lose_trainer(trial, draw):
    name = pick_member(trial, draw, "trainer")
    trial.lose(name)
    if not (trial.job.elastic and trial.trainers()):
        trial.excuse(1, f"gave up .*({'|'.join(trial.absent())})")
        trial.await_ending()


@fault("a member freezes briefly", weight=3)
def freeze(trial, draw):
    member = trial.members[pick_member(trial, draw)]
    member.signal(signal.SIGSTOP)
    trial.wait(draw.uniform(0, BRIEF_S))
    member.signal(signal.SIGCONT)


@fault("a member freezes for good", weight=1, applies=lambda job: job.pservers)
def freeze_for_good(trial, draw):
    name = pick_member(trial, draw)
    trial.members[name].signal(signal.SIGSTOP)
    trial.excuse(1, f"gave up .*({'|'.join([name, *trial.absent()])})")
    trial.await_ending()
    trial.lose(name)


@fault("a file stalls briefly", weight=3)
def stall(trial, draw):
    name, pattern, _ = pick_file(trial, draw)
    spoil_for(trial, name, f"hang {pattern}", draw.uniform(0, BRIEF_S))


@fault("a file stalls for good", weight=2)
def stall_for_good(trial, draw):
    """Every member must exit, the stalled one too, and some log must name the file."""
    name, pattern, words = pick_file(trial, draw)
    spoil(trial, name, f"hang {pattern}")
    is_mute = words == "standard error" and not trial.job.pservers
    trial.excuse(1, "" if is_mute else f"(gave up|exiting without) .*({words})")
    if words == "standard error" and name.startswith("trainer"):
        # A converter has its trainer's standard error, and flushes it on the way out.
        trial.excuse(1, "gave up .*--pipe-command to exit")
    trial.await_ending()
    trial.await_all_exits()
    trial.disks[name].mend()
    trial.may_repeat |= name.startswith("trainer")


@fault("a file is slow for longer than the timeout", weight=2)
def crawl(trial, draw):
    name, pattern, _ = pick_file(trial, draw)
    spoil_for(trial, name, f"{draw.choice([20, 300])} {pattern}", 1.5 * PEER_TIMEOUT_S)


@fault("a disk is full for a while", weight=3)
def fill_disk(trial, draw):
    if draw.random() < 0.2:
        name, pattern = "trainer 0", "write *loss.tsv"
    else:
        name, calls = pick_saver(trial, draw), draw.choice(["write", "sync", "link", "rename"])
        pattern = f"{calls} *{pick_folder(trial, draw)}/*"
    trial.excuse(1, "No space left on device")
    spoil_for(trial, name, f"full {pattern}", draw.uniform(0.2, BRIEF_S))


@fault("every member gets SIGTERM", weight=1)
def stop(trial, draw):
    trial.excuse(128 + signal.SIGTERM)
    trial.excuse(-signal.SIGTERM)  # one that was only just starting
    for member in trial.members.values():
        member.signal(signal.SIGTERM)
    trial.await_ending()
    trial.may_repeat |= trial.job.trainers > 1  # the chief saves without such a one
