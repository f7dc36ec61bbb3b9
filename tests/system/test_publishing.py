"""--publish: a follower always holds a model that the job really had, and at last the final one."""
import fcntl
import shutil
import signal
import sys

import pytest

from chains import (CLUSTER, EVERY, IDS, STEPS, cycling_job, depths, digest, export, flip,
                    manifests, stages, tool, write_visits)
from disk import Disk
from follower import Follower, exported_model
from harness import BUILD, ENDLESS, ROOT, Cluster, Workshop, in_soak, wait_until

PUBLISHING = ["--publish", "served", "--publish-steps", EVERY]
SAVING = ["--checkpoints", "saved", "--incremental", "--save-steps", 12]
DELTA, COMPACTION = 3, 7  # versions of the cycling job


@pytest.fixture
def job(shop):
    return cycling_job(shop)


@pytest.fixture
def follower(shop):
    return Follower(shop.folder / "served")


@pytest.fixture
def pinned(shop, job, follower):
    """Publishes the job's start, and pins it, so that no version is pruned."""
    shop.train(*job, *PUBLISHING, "--steps", 0)
    with open(follower.path(1) / "manifest.json") as manifest:
        fcntl.flock(manifest, fcntl.LOCK_SH)
        yield manifest


def model_in(shop, source):
    export(shop, source)
    return exported_model(shop.folder / "model")


def true_history(shop, *job):
    """The model at each step that is published, by way of full checkpoints."""
    shop.train(*job, "--checkpoints", "full", "--save-steps", EVERY, "--keep-checkpoints", 1000)
    return {manifest["steps"]: model_in(shop, f"full/checkpoint-{manifest['number']:06}")
            for manifest in manifests(shop, "full")}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("history"))
    return true_history(shop, *cycling_job(shop))


def check_versions(follower, history):
    """Returns the steps that were new to the follower."""
    steps = []
    for step, model in follower.follow():
        assert step == 0 or model == history[step], f"step {step}"
        steps.append(step)
    return steps


def check_final(shop, follower):
    """The job had --export final."""
    assert follower.catch_up() == exported_model(shop.folder / "final")
    assert export(shop, "served") == digest(shop, "final")
    tool(shop, "checkpoint", "verify", "served")


@pytest.mark.parametrize("rules", [[], ["--row-ttl-steps", 18],
                                   ["--admit-count", 2, "--admit-sketch", "64K"]],
                         ids=["plain", "expiry", "admission"])
def test_each_version_is_the_model_of_its_step(shop, job, follower, pinned, rules):
    history = true_history(shop, *job, *rules)
    shop.train(*job, *rules, *PUBLISHING, *CLUSTER)
    assert check_versions(follower, history) == [0, *history]
    assert (follower.starts, follower.deltas) == (2, len(history) - 1)
    if "--row-ttl-steps" in rules:
        assert len(follower.model.tables[0][0]) < IDS


def test_old_versions_are_pruned_but_for_two_chains_and_a_pin(shop, job, follower, pinned, history):
    shop.train(*job, *PUBLISHING)
    assert len(manifests(shop, "served")) == 1 + len(history)
    pinned.close()
    shop.train(*job, *PUBLISHING, *SAVING)
    chain = depths(shop, "served")
    assert chain[0] == 0 and chain.count(0) == 2
    assert check_versions(follower, history)[-1] == STEPS


def test_a_version_has_weights_only(shop, job):
    """Adam keeps two more values for each."""
    shop.train(*job, "--publish", "served", "--checkpoints", "saved")
    assert manifests(shop, "served")[0]["bytes"] < 0.45 * manifests(shop, "saved")[0]["bytes"]


def test_evicted_rows_vanish(shop, job, follower, pinned):
    data = shop.write("many", "".join(
        f"{n % 2} " + " ".join(f"{100 * n + i}:0.01" for i in range(100)) + "\n"
        for n in range(3000)))
    summary = shop.train("--train", data, "--model", "lr", "--batch-size", 100,
                         "--memory-limit", "5M", *PUBLISHING, "--export", "final")
    check_final(shop, follower)
    assert summary["evicted_rows"] > 0 and follower.starts == 2


@pytest.mark.parametrize("number, shard", [
    (DELTA, "shard-0.delta"), in_soak(COMPACTION, "shard-0"),
    in_soak(COMPACTION, "shard-0.delta")],
    ids=["delta", "base", "delta beside a base"])
@pytest.mark.parametrize("effect", ["kill", "full-once"])
def test_a_fault_at_any_stage_shows_no_false_model(shop, job, history, number, shard, effect):
    last = (number + 1) * EVERY
    job = [*job, "--steps", last]
    for stage, fault in stages("served", "version", number, shard).items():
        if "pruning" in stage or (number, shard) == (COMPACTION, "shard-0.delta") and (
                shard not in fault):
            continue
        print(stage)
        disk, follower = Disk(shop, fault=f"{effect} {fault}"), Follower(shop.folder / "served")
        trainer = shop.start("trainer", *job, *PUBLISHING, *SAVING, env=disk.env)
        if effect == "kill":
            trainer.expect(-signal.SIGKILL)
            assert check_versions(follower, history)[-1] // EVERY in (number - 1, number)
            shop.start("trainer", *job, *PUBLISHING, *SAVING).expect(0)
        else:
            trainer.expect(0, f"the publication of step {number * EVERY} failed")
        assert disk.has_struck() and check_versions(follower, history)[-1] == last
        assert model_in(shop, "saved") == history[last]
        assert not list(shop.folder.glob("*/partial-*"))
        for folder in "saved", "served":
            shutil.rmtree(shop.folder / folder)


@pytest.mark.parametrize("stage", ["pruning", "mid-pruning"])
@pytest.mark.parametrize("effect", ["kill", "full-once"])
def test_a_fault_in_pruning_leaves_only_whole_versions(shop, job, follower, history, effect, stage):
    for _ in range(2):
        shop.train(*job, *PUBLISHING, "--steps", 3 * EVERY)
    assert depths(shop, "served") == [0, 1, 2] * 2
    call = "rename" if stage == "pruning" else "unlink"
    disk = Disk(shop, fault=f"{effect} {call} *served/partial-00000000* 1")
    shop.start("trainer", *job, *PUBLISHING, "--steps", EVERY, env=disk.env).expect(
        -signal.SIGKILL if effect == "kill" else 0)
    tool(shop, "checkpoint", "verify", "served")
    assert disk.has_struck() and check_versions(follower, history)
    shop.train(*job, *PUBLISHING)
    assert check_versions(follower, history)[-1] == STEPS
    assert depths(shop, "served").count(0) == 2 and not list(shop.folder.glob("served/partial-*"))


def test_a_final_model_that_cannot_be_published_fails_the_job_until_it_can(shop, job, follower):
    job = [*job, *PUBLISHING, *SAVING, "--export", "final"]
    shop.run(*job, env=Disk(shop, fault="full write *served/partial-*").env).expect(
        1, "the final model could not be published", "No space left on device")
    assert follower.catch_up() is None
    shop.train(*job)
    check_final(shop, follower)


def test_a_rollback_mixes_no_histories(shop, job, follower, pinned, history):
    """The follower has rows at step 20 that the job, back at step 12, has yet to make again."""
    fault = stages("served", "version", 7, "shard-1.delta")["mid-write"]
    disk = Disk(shop, fault=f"kill {fault}")
    shop.train(*job, *PUBLISHING, *CLUSTER, *SAVING, env=disk.env)
    steps = check_versions(follower, history)
    assert disk.has_struck() and steps[-1] == STEPS and follower.starts == 3


def test_another_job_takes_over_the_folder(shop, job, follower):
    shop.train(*job, *PUBLISHING)
    follower.catch_up()
    shop.train(*job, *PUBLISHING, "--dim", 3, "--steps", 9, "--pservers", 3, "--export", "final")
    check_final(shop, follower)


@pytest.mark.parametrize("victims", [[2], [1, 2, 3]], ids=["a version", "all of them"])
def test_versions_that_are_deleted_are_not_built_on(shop, job, follower, victims):
    disk = Disk(shop, fault="hang mkdir *served/partial-* 0 served/version-000003")
    run = shop.run(*job, *PUBLISHING, "--steps", 5 * EVERY, "--export", "final", env=disk.env)
    run.await_log(f"published step {3 * EVERY}")
    for number in victims:
        shutil.rmtree(follower.path(number))
    disk.mend()
    run.expect(0)
    assert export(shop, "served") == digest(shop, "final")


def test_a_gate_lets_only_a_good_final_model_through(shop, job, follower):
    job = [*job, *PUBLISHING, "--test", "visits", "--export", "final"]
    shop.run(*job, "--min-auc", 0.01).expect(0, "publishes only its final model")
    assert [manifest["steps"] for manifest in manifests(shop, "served")] == [STEPS]
    for flags in [], [*CLUSTER, "--mode", "async"]:
        shop.run(*job, *flags, "--publish-seconds", 0.001, "--min-calibration", 50).expect(
            2, "the model is rejected")
    assert len(manifests(shop, "served")) == 1
    check_final(shop, follower)


@pytest.mark.parametrize("flags", [[], [*SAVING, *CLUSTER], [*SAVING, "--mode", "async"]],
                         ids=["alone", "cluster", "async"])
def test_an_early_stop_publishes_the_best_model(shop, clicks, lines, follower, flags):
    summary = shop.train("--train", shop.write("train", "".join(lines[:1000])), "--model", "fm",
                         "--dim", 2, "--dev", shop.write("dev", "".join(lines[1000:1500])),
                         "--batch-size", 100, *ENDLESS, "--early-stop", 2, *PUBLISHING, *flags,
                         "--export", "final")
    assert "going back to the best model" in shop.processes[-1].log
    check_final(shop, follower)
    assert follower.manifest["steps"] == summary["steps"]


@pytest.mark.threads
@pytest.mark.parametrize("mode", ["sync", "async", "half-async", "geo"])
@pytest.mark.parametrize("spread", [["--threads", 2], CLUSTER], ids=["alone", "cluster"])
def test_every_mode_publishes(shop, job, follower, pinned, mode, spread):
    shop.train(*job, *PUBLISHING, *SAVING, *spread, "--mode", mode, "--geo-steps", 2,
               "--batch-size", 40, "--export", "final")
    check_final(shop, follower)
    assert follower.starts == 2 and follower.deltas > 2


def test_lazy_decay_reaches_rows_that_no_delta_has(shop, job):
    shop.train(*job, *PUBLISHING, "--sparse-optimizer", "sgd", "--sparse-l2", 0.1,
               "--l2-rows", "all", "--steps", 6 * EVERY, "--export", "final")
    assert depths(shop, "served")[-1] > 0
    assert export(shop, "served") == digest(shop, "final")


@pytest.mark.threads
@pytest.mark.parametrize("flags", [[], [*SAVING, *CLUSTER], [*CLUSTER, "--mode", "async"]],
                         ids=["alone", "saving", "async"])
def test_the_clock_publishes_and_sigterm_leaves_whole_versions(shop, job, follower, flags):
    run = shop.run(*job, *ENDLESS, "--publish", "served", "--publish-seconds", 0.01, *flags)
    run.await_log(r"(?s)(published step.*){3}")
    run.signal(signal.SIGTERM)
    run.expect(128 + signal.SIGTERM)
    assert "error" not in run.log
    assert follower.catch_up() == model_in(shop, "served")


@pytest.mark.threads
@pytest.mark.waits
@pytest.mark.parametrize("mode, lost", [in_soak("sync", 0), in_soak("sync", 1), ("async", 0)])
def test_publishing_outlives_a_lost_trainer(shop, job, follower, mode, lost):
    cluster = Cluster(shop, *job, *PUBLISHING, *SAVING, "--epochs", 20, "--mode", mode,
                      "--min-trainers", 1, "--rejoin-seconds", 1, "--export", "final").start_rest()
    cluster.members["trainer 0"].await_log("published step.*of changes")
    cluster.members.pop(f"trainer {lost}").kill()
    survivor = cluster.members[f"trainer {1 - lost}"]
    wait_until(lambda: follower.catch_up() and survivor.popen.poll() is not None,
               lambda: survivor.log)
    cluster.expect(0)
    assert f"lost: trainer {lost}" in survivor.log
    check_final(shop, follower)
    assert export(shop, "saved") == digest(shop, "final")


def test_a_program_with_its_own_model_publishes(shop, follower):
    ratings = shop.write("ratings", "".join(f"{n % 400} {n % 397} {n % 5}\n" for n in range(2000)))
    shop.start(BUILD / "examples/factorisation/factorise", ratings, 30, *PUBLISHING, *SAVING
               ).expect(0, f"published step {EVERY}", "published step 30")
    assert follower.catch_up() == model_in(shop, "saved") and follower.deltas > 0


def test_a_model_file_is_published(shop, follower):
    models = ROOT / "examples/models"
    visits = shop.start(sys.executable, models / "make_visits.py", 256, 1).expect(0).out
    shop.train("--model", models / "din.yaml", "--train", visits, "--batch-size", 16, *PUBLISHING,
               *SAVING, "--export", "final")
    check_final(shop, follower)
    assert len({tool(shop, "predict", "--from", source, "--input", visits)
                for source in ("served", "saved", "final")}) == 1


def test_every_reader_takes_a_version_and_finds_its_damage(shop, job, follower):
    expected = shop.train(*job, *PUBLISHING, *CLUSTER, "--export", "final")["model_hash"]
    for command in ["predict", "--input", "visits"], ["lookup", "--column", "id", "i0", "i1999"]:
        assert tool(shop, *command, "--from", "served") == tool(shop, *command, "--from", "final")
    assert shop.train(*job, "--init-params", "served", "--steps", 0)["model_hash"] == expected
    shop.run(*job, "--continue-from", "served").expect(2, "has no optimizer state")
    for name in "shard-1.delta", "shard-0":
        flip(follower.path(COMPACTION) / name)
        shop.start("sounder", "checkpoint", "verify", "served").expect(1, f"{name} is damaged")


@pytest.mark.threads
def test_readers_race_a_quick_publisher(shop, job):
    """Each step changes every row, so each version is a base, and is soon pruned."""
    few = write_visits(shop, "few", range(100))
    run = shop.run(*job, "--train", "", "--train", few, *ENDLESS, *PUBLISHING, "--publish-steps", 1)
    run.await_log("published step")
    for _ in range(8):
        assert len(tool(shop, "predict", "--from", "served", "--input", few).split()) == 100
        export(shop, "served")
        assert "is whole" in tool(shop, "checkpoint", "verify", "served")
        assert "step=" in tool(shop, "checkpoint", "list", "served")
    assert not any("warning" in process.log for process in shop.processes[1:])


@pytest.mark.parametrize("flags, phrase", [
    (["--publish", "both", "--checkpoints", "both"], "each need a folder of their own"),
    (["--publish", "./both/", "--checkpoints", "both"], "each need a folder of their own"),
    (["--publish", "./saved", "--checkpoints", "saved"], "each need a folder of their own"),
    (["--publish", "visits"], "visits"),
    (["--publish", "saved"], "saved holds checkpoints"),
    (["--checkpoints", "served"], "served holds published models"),
    (["--publish", "served/version-000001"], "give the folder above it"),
    (["--publish", "served", "--publish-steps", 0], "--publish-steps"),
])
def test_a_bad_folder_is_refused_before_training(shop, job, flags, phrase):
    shop.train(*job, "--steps", 1, "--publish", "served", "--checkpoints", "saved")
    for spread in [], ["--pservers", 1]:
        assert "step 1," not in shop.run(*job, *flags, *spread).expect(2, phrase).log


@pytest.mark.parametrize("folder, phrase", [("elsewhere", "--publish must be one shared folder"),
                                            ("", "--publish, and so every pserver needs it too")])
def test_every_pserver_must_see_the_folder(shop, job, folder, phrase):
    cluster = Cluster(shop, *job, *PUBLISHING)
    cluster.start("pserver 1", "--publish", folder)
    cluster.start_rest().expect(2, "pserver 1", phrase)


def test_two_jobs_cannot_publish_in_one_folder(shop, job):
    shop.run(*job, *ENDLESS, "--publish", "served").await_log("step 1,")
    shop.run(*job, *PUBLISHING).expect(2, "another job is using served")
