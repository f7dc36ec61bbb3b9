"""Saves in the background, and --incremental: each is its cut, whatever happens meanwhile."""
import re
import shutil
import signal
import tempfile

import pytest

from chains import (CLUSTER, EVERY, IDS, STEPS, cycling_job, depths, digest, export, flip,
                    manifests, stages, tool, write_visits)
from disk import Disk
from follower import exported_model
from harness import ENDLESS, ROOT, SANITIZED, Cluster, peak_mib, wait_until
from saved import logged_steps, outcome, undisturbed

SAVING = ["--checkpoints", "saved", "--incremental"]
OFTEN = [*SAVING, "--save-steps", EVERY]
KEEP_ALL = ["--keep-checkpoints", 1000]
DELTA, COMPACTION = 7, 8  # checkpoints of the cycling job


@pytest.fixture
def job(shop):
    return cycling_job(shop)


@pytest.fixture
def wide_job(shop):
    """8,192 examples with 26 ids each, none of which comes again: 100 MiB of embeddings."""
    path = shop.write("new_ids", "".join(
        "\t".join([str(n % 2), *["1"] * 13, *[f"{n:08x}"] * 26]) + "\n" for n in range(8192)))
    return ["--train", path, "--model", "fm", "--dim", 128, "--sparse-optimizer", "sgd",
            "--batch-size", 512, "--shuffle", "false"]


def state(shop, job, source, *flags):
    """The hash after more training, which the optimizer's state bears on too."""
    summary = shop.train(*job, "--continue-from", source, *flags)
    return summary["model_hash"], summary["rows"]


def test_chains_are_compacted_and_each_link_is_its_cut(shop, job):
    shop.train(*job, *OFTEN, *KEEP_ALL, *CLUSTER)
    shop.train(*job, "--checkpoints", "full", "--save-steps", EVERY, *KEEP_ALL, *CLUSTER)
    chain = depths(shop, "saved")
    assert chain[DELTA - 1] > 1 and chain[COMPACTION - 1] == 0 and not any(depths(shop, "full"))
    for own, full in zip(manifests(shop, "saved"), manifests(shop, "full"), strict=True):
        name = f"checkpoint-{own['number']:06}"
        assert export(shop, f"saved/{name}") == export(shop, f"full/{name}")
        held = sum(path.stat().st_size for path in (shop.folder / "saved" / name).glob("shard-*"))
        assert held < 2 * full["bytes"]


@pytest.mark.soak
@pytest.mark.parametrize("number", [DELTA, COMPACTION], ids=["delta", "compaction"])
@pytest.mark.parametrize("effect", ["kill", "full-once"])
def test_a_fault_at_any_stage_changes_nothing(shop, job, number, effect):
    """Each run starts from the checkpoint before, which a first kill has left."""
    job = [*job, "--steps", (number + 1) * EVERY]
    expected = undisturbed(shop, *job, "--export", "expected")
    flags = [*job, *OFTEN, "--keep-checkpoints", 1, "--summary", "summary.json",
             "--loss-log", "loss.tsv"]
    faults = stages("saved", "checkpoint", number, "shard-0")
    shop.start("trainer", *flags, env=Disk(shop, fault=f"kill {faults['folder']}").env
               ).expect(-signal.SIGKILL)
    before = (shop.folder / "saved").rename(shop.folder / "before")
    if number == DELTA:
        inherited = f"*/shard-0.* 1 saved/checkpoint-{number - 1:06}"
        faults.update({"linking": f"link {inherited}", "copying": f"write {inherited}",
                       "sync of a copy": f"sync {inherited}"})
    for stage, fault in faults.items():
        print(stage)
        disk = Disk(shop, fault=f"{effect} {fault}", links="copy" not in stage)
        shutil.copytree(before, shop.folder / "saved")
        trainer = shop.start("trainer", *flags, env=disk.env)
        if effect == "kill":
            trainer.expect(-signal.SIGKILL)
            assert manifests(shop, "saved")[-1]["number"] in (number - 1, number)
            tool(shop, "checkpoint", "verify", "saved")
            shop.start("trainer", *flags).expect(0, "resumed from checkpoint")
        else:
            trainer.expect(0, "cannot remove" if "pruning" in stage else
                           "copied" if stage == "linking" else
                           f"of step {number * EVERY} failed, and the older ones are kept")
        assert disk.has_struck() and outcome(shop) == expected
        assert export(shop, "saved") == digest(shop, "expected")
        assert not list(shop.folder.glob("saved/partial-*"))
        shutil.rmtree(shop.folder / "saved")


@pytest.mark.parametrize("effect, stage, shard", [
    ("kill", "mid-write", 1), ("kill", "rename", 0), ("full-once", "mid-write", 1),
    ("full-once", "sync", 0)])
def test_a_fault_of_one_pserver_changes_nothing(shop, job, effect, stage, shard):
    expected = undisturbed(shop, *job, *CLUSTER, "--export", "expected")
    fault = stages("saved", "checkpoint", DELTA, f"shard-{shard}")[stage]
    disk = Disk(shop, fault=f"{effect} {fault}")
    shop.train(*job, *OFTEN, *CLUSTER, env=disk.env)
    assert disk.has_struck() and outcome(shop) == expected
    assert export(shop, "saved") == digest(shop, "expected")


def test_a_disk_that_stays_full_loses_nothing(shop, job):
    expected = undisturbed(shop, *job)
    disk = Disk(shop, fault=f"full {stages('saved', 'checkpoint', DELTA, 'shard-0')['sync']}")
    shop.run(*job, *OFTEN, "--loss-log", "loss.tsv", env=disk.env).expect(
        1, "the last checkpoint could not be saved", "No space left on device")
    shop.train(*job, *OFTEN)
    assert f"resumed from checkpoint {DELTA - 1} " in shop.processes[-1].log
    assert outcome(shop) == expected


@pytest.mark.parametrize("spread", [[], CLUSTER], ids=["alone", "cluster"])
def test_training_goes_on_beside_a_save_which_is_still_its_cut(shop, job, spread):
    disk = Disk(shop, fault="hang write *partial-*/shard-*")
    run = shop.run(*job, *spread, *SAVING, "--save-steps", 25, "--log-steps", 1, env=disk.env)
    run.await_log(f"step {STEPS},")
    assert not manifests(shop, "saved")
    disk.mend()
    run.expect(0)
    shop.train(*job, "--checkpoints", "stopped", "--steps", 25)
    assert state(shop, job, "saved/checkpoint-000001") == state(shop, job, "stopped")


def test_at_the_bound_training_waits_and_says_so(shop, wide_job):
    job = [*wide_job, "--memory-limit", "64M", "--batch-size", 256]
    disk = Disk(shop, fault="hang write *partial-*/shard-0")
    run = shop.run(*job, *SAVING, "--save-steps", 16, "--steps", 31, "--export", "last",
                   env=disk.env)
    run.await_log("training waits for the disk")
    assert "trained on" not in run.log
    disk.mend()
    run.expect(0, "where training waited")
    shop.train(*job, "--steps", 16, "--export", "expected")
    export(shop, "saved/checkpoint-000001")
    assert exported_model(shop.folder / "model") == exported_model(shop.folder / "expected")
    assert export(shop, "saved") == digest(shop, "last")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_saves_and_publications_stay_within_the_allowance_and_change_no_eviction(shop, wide_job):
    """docs/daily.md allows 64 MiB beyond the limit."""
    job = [*wide_job, "--memory-limit", "64M"]
    expected = shop.train(*job, "--pservers", 1)
    cluster = Cluster(shop, *job, *SAVING, "--save-steps", 5, "--publish", "served",
                      "--publish-steps", 5, pservers=1, trainers=1)
    pserver = cluster.start("pserver 0", "--keep-serving",
                            env=Disk(shop, fault="hang write *partial-*/shard-0").env)
    cluster.start_rest()
    pserver.await_log("training waits for the disk")
    Disk(shop).mend()
    cluster.expect(0, but="pserver 0")
    assert peak_mib(pserver) < 64 + 64
    assert expected["evicted_rows"] > 0
    for key in "model_hash", "evicted_rows":
        assert shop.summary()[key] == expected[key]


@pytest.mark.parametrize("rules", [
    [], ["--row-ttl-steps", 18], ["--admit-count", 2, "--admit-sketch", "64K"],
    ["--sparse-optimizer", "sgd", "--sparse-l2", 0.1, "--l2-rows", "all"],
], ids=["adam", "expiry", "admission", "lazy-l2"])
def test_layers_from_any_clusters_open_on_any_as_a_full_save_does(shop, job, rules):
    job = [*job, *rules, "--epochs", 3]
    for pservers, steps in (2, 40), (0, 41), (3, 42):
        shop.train(*job, *SAVING, "--pservers", pservers, "--steps", steps)
    assert depths(shop, "saved") == [0, 1, 2]
    shop.train(*job, "--checkpoints", "full", "--steps", 42)
    assert export(shop, "saved") == export(shop, "full")
    expected = state(shop, job, "full")
    for pservers in 0, 4:
        assert state(shop, job, "saved", "--pservers", pservers) == expected


def test_every_reader_takes_a_chain(shop, job):
    expected = shop.train(*job, *OFTEN, *CLUSTER, "--export", "expected")["model_hash"]
    assert depths(shop, "saved")[-1] > 0 and "layers=" in tool(shop, "checkpoint", "list", "saved")
    for command in ["predict", "--input", "visits"], ["lookup", "--column", "id", "i0", "i1999"]:
        assert tool(shop, *command, "--from", "saved") == tool(shop, *command, "--from", "expected")
    assert shop.train(*job, "--init-params", "saved", "--steps", 0)["model_hash"] == expected


def test_the_fuzzers_seed_still_opens(shop):
    fixture = ROOT / "tests/fixtures/incremental"
    assert depths(shop, fixture) == [1]
    tool(shop, "checkpoint", "verify", fixture)
    export(shop, fixture)


@pytest.mark.parametrize("damage", [flip, lambda path: path.unlink()], ids=["flipped", "missing"])
def test_damage_in_an_inherited_layer_is_found_and_passed_over(shop, job, damage):
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *OFTEN, *KEEP_ALL, "--steps", (COMPACTION + 1) * EVERY)
    newest = f"saved/checkpoint-{COMPACTION + 1:06}"
    layer, = (shop.folder / newest).glob("shard-0.*")
    damage(layer)
    shop.start("sounder", "checkpoint", "verify", newest).expect(1, layer.name)
    shop.start("sounder", "export", "--from", newest, "--output", "model").expect(2, layer.name)
    assert shop.train(*job, *OFTEN)["model_hash"] == expected
    shop.processes[-1].expect(0, f"passing over a damaged checkpoint: {newest}/{layer.name}")
    assert state(shop, job, "saved", "--steps", 0)[0] == expected


@pytest.fixture
def tuesday(shop, job):
    """The flags of a short day after a long one, which is saved in `monday`."""
    shop.train(*job, "--checkpoints", "monday", "--pservers", 2)
    day = write_visits(shop, "short", range(IDS - 50, IDS + 50))
    return [*job, "--train", "", "--train", day, "--continue-from", "monday", "--batch-size", 50]


@pytest.fixture
def other_file_system(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        link = tmp_path / "elsewhere"
        link.symlink_to(folder)
        if link.stat().st_dev == tmp_path.stat().st_dev:
            pytest.skip("/dev/shm is on the same file system")
        yield link


@pytest.mark.parametrize("way", ["links", "no links", "another file system"])
def test_a_day_writes_its_changes_and_outlives_the_day_before(shop, tuesday, way, request):
    saved = request.getfixturevalue("other_file_system") if "file" in way else "saved"
    shop.train(*tuesday, "--export", "expected")
    shop.train(*tuesday, "--checkpoints", saved, "--incremental",
               env=Disk(shop, links=False).env if way == "no links" else None)
    assert ("were copied" in shop.processes[-1].log) == (way != "links")
    assert manifests(shop, saved)[0]["bytes"] < manifests(shop, "monday")[0]["bytes"] / 10
    links = [path.stat().st_nlink for path in (shop.folder / saved).glob("*/shard-?.*")]
    assert links == [2 if way == "links" else 1] * 2
    shutil.rmtree(shop.folder / "monday")
    assert export(shop, saved) == digest(shop, "expected")


@pytest.mark.parametrize("flags", [[], ["--save-steps", 1]], ids=["last save", "first save"])
def test_the_day_before_may_go_while_a_day_is_saved(shop, tuesday, flags):
    shop.train(*tuesday, "--export", "expected")
    disk = Disk(shop, fault="hang sync *partial-*/shard-0")
    run = shop.run(*tuesday, *SAVING, *flags, env=disk.env)
    wait_until(lambda: list(shop.folder.glob("saved/partial-*")), lambda: run.log)
    shutil.rmtree(shop.folder / "monday")
    disk.mend()
    run.expect(0, "the save before it")
    assert export(shop, "saved") == digest(shop, "expected")


TTL, LIMIT = "--row-ttl-steps", "--memory-limit"


@pytest.mark.parametrize("days", [
    [[], [TTL, 2], []], [[TTL, 19], [TTL, 17], [TTL, 100]], [[TTL, 19], [], [TTL, 3]],
    [["--admit-count", 2, "--admit-sketch", "64K"], [],
     ["--admit-count", 3, "--admit-sketch", "32K"]],
], ids=["ttl for a day", "other ttls", "no ttl for a day", "admission"])
def test_the_days_may_differ_in_what_they_keep(shop, job, days):
    short = write_visits(shop, "short", range(IDS - 50, IDS + 50))
    for name, flags in ("full", []), ("chain", ["--incremental"]):
        shop.train(*job, *days[0], "--checkpoints", f"{name}0")
        for day in 1, 2:
            shop.train(*job, "--train", "", "--train", short, *days[day], *flags,
                       "--continue-from", f"{name}{day - 1}", "--checkpoints", f"{name}{day}")
    for day in 1, 2:
        assert export(shop, f"chain{day}") == export(shop, f"full{day}")
    assert state(shop, [*job, TTL, 5], "chain2") == state(shop, [*job, TTL, 5], "full2")


def test_evicted_rows_stay_gone_also_under_a_lower_limit(shop, wide_job):
    job = [*wide_job, "--dim", 16, "--batch-size", 128]
    first = shop.train(*job, LIMIT, "16M", *SAVING, "--save-steps", 62, "--export", "expected")
    assert first["evicted_rows"] > 0 and depths(shop, "saved") == [0, 1]
    assert export(shop, "saved") == digest(shop, "expected")
    second = shop.train(*job, LIMIT, "14M", "--continue-from", "saved", "--steps", 1,
                        "--checkpoints", "next", "--incremental", "--export", "expected")
    assert second["rows"] < first["rows"] and depths(shop, "next") == [2]
    assert export(shop, "next") == digest(shop, "expected")


@pytest.mark.parametrize("before, after", [("C2,I3", "C9"), ("C9", "C2,I3,C9")],
                         ids=["added and dropped", "dropped"])
def test_columns_may_change(shop, clicks, before, after):
    job = ["--train", clicks, "--dim", 4, "--hidden", 5, "--batch-size", 100]
    shop.train(*job, "--ignore", before, "--checkpoints", "monday")
    shop.train(*job, "--ignore", after, "--continue-from", "monday", "--change-columns", *SAVING,
               "--steps", 1, "--pservers", 2, "--export", "expected")
    assert depths(shop, "saved") == [1]
    assert export(shop, "saved") == digest(shop, "expected")


@pytest.mark.threads
@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_the_other_modes_save_deltas_too(shop, job, mode):
    job = [*job, *CLUSTER, "--mode", mode, "--geo-steps", 2, "--batch-size", 20]
    summary = shop.train(*job, *OFTEN, *KEEP_ALL, "--export", "expected")
    assert any(depths(shop, "saved"))
    assert export(shop, "saved") == digest(shop, "expected")
    assert state(shop, job, "saved", "--steps", 0)[0] == summary["model_hash"]


@pytest.mark.threads
def test_sigterm_saves_a_chain_that_resumes(shop, job):
    run = shop.run(*job, *ENDLESS, *OFTEN, *CLUSTER, "--loss-log", "loss.tsv")
    run.await_log("of changes")
    run.signal(signal.SIGTERM)
    run.expect(128 + signal.SIGTERM)
    step = int(re.findall(r"saved step (\d+)", run.log)[-1])
    assert logged_steps(shop) == step
    job = [*job, *ENDLESS, "--steps", step + 5]
    shop.train(*job, *OFTEN)
    assert outcome(shop) == undisturbed(shop, *job)


def test_an_early_stop_goes_back_to_a_best_model_that_is_a_chain(shop, job):
    """The dev set agrees with the training set on its first ids only."""
    dev = shop.write("dev", "label,id\n" + "".join(
        f"{(n % 3 % 2) ^ (n >= 400)},i{n}\n" for n in range(0, 1200, 2)))
    job = [*job, "--dev", dev, "--validation-steps", 2, "--early-stop", 3, "--metric", "auc"]
    expected = shop.train(*job, "--export", "expected")
    summary = shop.train(*job, *SAVING, "--keep-checkpoints", 1)
    best, = [each for each in manifests(shop, "saved") if each["steps"] == summary["steps"]]
    assert summary["stopped_early"] and best["layers"]
    assert summary["model_hash"] == expected["model_hash"]
    assert export(shop, "saved") == digest(shop, "expected")
