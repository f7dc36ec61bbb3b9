"""The checkpoint folder, what happens when it is damaged, and the models that come out of it."""
import os
import random
import resource
import shutil

import numpy as np
import pytest

from harness import BUILD, ENDLESS, Cluster, real_data
from saved import read_export

SAVING = ["--checkpoints", "saved"]


@pytest.fixture
def job(clicks):
    return ["--train", clicks, "--batch-size", 100, "--dim", 3, "--hidden", 5, "--slices", 2]


def tool(shop, *words):
    return shop.start("sounder", *words)


def names(shop):
    return sorted(path.name for path in shop.folder.glob("saved/*"))


def test_old_checkpoints_are_pruned_and_the_rest_listed(shop, job):
    shop.write("saved/partial-0123456789abcdef/shard-0", "left by a crash")
    shop.write("saved/partial-data/shard-0", "a user's own")
    shop.train(*job, *SAVING, "--save-steps", 7, "--keep-checkpoints", 2, "--pservers", 2)
    assert names(shop) == ["checkpoint-000004", "checkpoint-000005", "lock", "lock-owner",
                           "partial-data"]
    listing = tool(shop, "checkpoint", "list", "saved").expect(0).output.splitlines()
    assert [line.split()[1:3] for line in listing] == [["step=28", "examples=2800"],
                                                       ["step=31", "examples=3000"]]
    assert tool(shop, "checkpoint", "verify", "saved").expect(0).output.count("is whole") == 2


def test_pruning_a_linked_checkpoint_spares_the_original(shop, job):
    shop.train(*job, "--checkpoints", "best", "--steps", 2, "--save-steps", 1)
    (shop.folder / "saved").mkdir()
    (shop.folder / "saved/checkpoint-000001").symlink_to("../best/checkpoint-000001")
    shop.train(*job, *SAVING, "--keep-checkpoints", 1)
    assert names(shop) == ["checkpoint-000002", "lock", "lock-owner"]
    tool(shop, "checkpoint", "verify", "best").expect(0)


def test_saving_by_the_clock(shop, job):
    shop.run(*job, *ENDLESS, *SAVING, "--save-seconds", 0.05).await_log(r"(?s)(saved step.*){2}")


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at % len(data)] ^= 1
    path.write_bytes(data)


def test_verify_finds_any_flipped_bit(shop, job):
    shop.train(*job, *SAVING, "--steps", 1, "--batch-size", 2, "--pservers", 2)
    draw = random.Random(1)
    for path in (shop.folder / "saved/checkpoint-000001").iterdir():
        for at in [0, 8, -1, -9, -30, *(draw.randrange(10**6) for _ in range(8))]:
            flip(path, at)
            tool(shop, "checkpoint", "verify", "saved").expect(1, path.name)
            flip(path, at)
    tool(shop, "checkpoint", "verify", "saved").expect(0)


DAMAGES = {
    "flipped": lambda folder: flip(folder / "shard-1", 5000),
    "cut": lambda folder: (folder / "shard-0").write_bytes((folder / "shard-0").read_bytes()[:-32]),
    "missing": lambda folder: (folder / "shard-1").unlink(),
    "swapped": lambda folder: shutil.copy(folder / "shard-0", folder / "shard-1"),
    "manifest": lambda folder: (folder / "manifest.json").write_text(""),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_is_passed_over_loudly(shop, job, damage):
    expected = shop.train(*job)["model_hash"]
    job = [*job, *SAVING, "--pservers", 2, "--keep-checkpoints", 2]
    shop.train(*job, "--save-steps", 10, "--steps", 20)
    DAMAGES[damage](shop.folder / "saved/checkpoint-000002")
    assert shop.train(*job)["model_hash"] == expected
    shop.processes[-1].expect(0, "damaged checkpoint: saved/checkpoint-000002/", "at step 10")
    assert len(shop.losses()) == 31
    for number in 1, 3:
        DAMAGES[damage](shop.folder / f"saved/checkpoint-00000{number}")
    shop.run(*job).expect(2, "no checkpoint in saved is whole")


@pytest.mark.parametrize("flags, phrase", [
    (["--dim", 4], '--dim is "3" there, and "4" here'),
    (["--slices", 3], '--slices is "2" there'),
    (["--mode", "async"], '--mode is "sync" there'),
    (["--train", "", "--train", "other"], "--train is"),
    (["--checkpoints", "saved/checkpoint-000001"], "give the folder above it"),
])
def test_another_job_is_refused(shop, job, lines, flags, phrase):
    shop.write("other", "".join(lines[1:]))
    shop.train(*job, *SAVING, "--steps", 3)
    shop.run(*job, *SAVING, *flags).expect(2, phrase)


def test_other_data_is_refused_with_split_none_too(shop, job, lines):
    shop.train(*job, *SAVING, "--split", "none", "--steps", 3)
    shop.run(*job, *SAVING, "--split", "none", "--train", shop.write("more", lines[0])
             ).expect(2, "--train is")


def test_two_jobs_cannot_share_a_folder(shop, job):
    shop.run(*job, *SAVING, *ENDLESS).await_log("step 1,")
    shop.run(*job, *SAVING, "--pservers", 1).expect(2, "another job is using saved")


@pytest.mark.parametrize("folder, phrase", [("elsewhere", "must be one shared folder"),
                                            ("", "every pserver needs it too")])
def test_every_pserver_must_see_the_folder(shop, job, folder, phrase):
    cluster = Cluster(shop, *job, *SAVING)
    cluster.start("pserver 1", "--checkpoints", folder)
    cluster.start_rest().expect(2, "pserver 1", phrase)


def test_a_full_disk_fails_the_save_and_keeps_the_job_and_the_older_checkpoints(shop, job):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    trainer = shop.start("trainer", *job, *SAVING, "--save-steps", 2, "--keep-checkpoints", 1,
                         preexec_fn=limit_files)
    trainer.expect(1, "saved step 2", "the checkpoint of step 28 failed", "trained on 3000",
                   "the last checkpoint could not be saved")
    assert len(names(shop)) == 3  # with the lock and its owner
    assert shop.train(*job, *SAVING)["model_hash"] == shop.train(*job)["model_hash"]


def test_a_push_a_save_and_a_pull_beyond_2_gib(shop):
    if not os.environ.get("LARGE"):
        pytest.skip("set LARGE=1; it needs 12 GiB of memory and 3 GiB of disk")
    cluster = Cluster(shop, *SAVING, pservers=1, trainers=1)
    cluster.start("pserver 0")
    shop.start(BUILD / "tests/system/large_exchange", "--endpoints", *cluster.endpoints).expect(0)
    assert (shop.folder / "saved/checkpoint-000001/shard-0").stat().st_size > 2**31
    tool(shop, "checkpoint", "verify", "saved").expect(0)
    shutil.rmtree(shop.folder / "saved")


def test_divergence_leaves_a_good_checkpoint(shop, job):
    """A weight overflows in the second update, while every loss is still finite."""
    shop.run(*job, *SAVING, "--save-steps", 1, "--keep-checkpoints", 1, "--model", "lr",
             "--optimizer", "sgd", "--lr", 1e20, "--l2", 1e10).expect(2, "step 2 failed")
    tool(shop, "export", "--from", "saved", "--output", "model").expect(0)
    assert all(np.isfinite(tensor).all() for tensor in read_export(shop.folder / "model").values())


def predictions(shop, model, data):
    output = tool(shop, "predict", "--from", model, "--input", data).expect(0).output
    return np.array(output.split(), dtype=float)


@pytest.mark.parametrize("flags", [
    [], ["--mode", "async"], ["--mode", "geo"],
    ["--sparse-optimizer", "sgd", "--l2", 0.5, "--l2-rows", "all"],
], ids=["sync", "async", "geo", "l2"])
def test_export_and_predict_reproduce_the_test_auc(shop, job, lines, flags):
    job = [*job, *flags, "--train", "", "--train", shop.write("train", "".join(lines[:2000]))]
    test = shop.write("test", "".join(lines[1500:]))
    summary = shop.train(*job, *SAVING, "--test", test, "--pservers", 3, "--trainers", 2)
    tool(shop, "export", "--from", "saved", "--output", "model").expect(0)
    tensors = read_export(shop.folder / "model")
    assert tensors["deep.0.weight"].shape == (5, 26 * 3 + 13)
    assert len(tensors["embedding.ids"]) == len(tensors["embedding.rows"]) == summary["rows"] / 2
    assert (tensors["embedding.ids"][1:] > tensors["embedding.ids"][:-1]).all()

    scores = predictions(shop, "saved", test)
    unlabelled = shop.write("unlabelled", "".join(line[2:] for line in lines[1500:]))
    assert (predictions(shop, "model", unlabelled) == scores).all()
    clicked = np.array([line[0] == "1" for line in lines[1500:]])
    auc = (1 + np.sign(scores[clicked, None] - scores[~clicked]).mean()) / 2
    assert auc == pytest.approx(summary["test"]["auc"], abs=1e-5)

    for start in "model", "saved", "saved/checkpoint-000001":
        started = shop.train(*job, "--init-params", start, "--steps", 0, "--pservers", 2)
        assert started["model_hash"] == summary["model_hash"]
    assert f'auc={summary["test"]["auc"]:.4f} ' in tool(
        shop, "checkpoint", "list", "saved").expect(0).output
    again = shop.train(*job, *SAVING, "--pservers", 1, "--trainers", 2)
    assert (again["model_hash"], again["examples"]) == (summary["model_hash"], 2000)


def test_the_safetensors_package_reads_an_export_and_writes_a_start(shop, job):
    package = pytest.importorskip("safetensors.numpy", reason="`make deps` installs safetensors")
    expected = shop.train(*job, *SAVING)["model_hash"]
    tool(shop, "export", "--from", "saved", "--output", "model").expect(0)
    package.save_file(package.load_file(shop.folder / "model"), shop.folder / "theirs")
    assert shop.train(*job, "--init-params", "theirs", "--steps", 0)["model_hash"] == expected


def test_a_checkpoint_starts_a_larger_model_as_its_export_does(shop, job):
    job = [*job, "--hidden", 200]
    shop.train(*job, *SAVING, "--model", "dnn", "--pservers", 2)
    tool(shop, "export", "--from", "saved", "--output", "model").expect(0)
    hashes = {shop.train(*job, "--init-params", start, "--steps", 2, "--pservers", 3)["model_hash"]
              for start in ("model", "saved")}
    assert len(hashes) == 1
    shop.processes[-1].expect(0, "it lacks these")
    shop.run(*job, "--init-params", "saved", "--dim", 4).expect(2, "embedding.rows has the shape")
    shop.run(*job, "--init-params", ".").expect(2, "holds no checkpoint")


def test_a_misnamed_checkpoint_is_not_taken_for_none(shop, job):
    shop.train(*job, *SAVING, "--steps", 1)
    (shop.folder / "saved/checkpoint-000001").rename(shop.folder / "saved/checkpoint-1")
    shop.run(*job, *SAVING).expect(2, "saved/checkpoint-1 must be named checkpoint-000001")


def test_ctr_ids_come_out_as_they_went_in(shop):
    shop.train("--model", "ctr", "--train", shop.write("data", "7 3 900\t5:1\t1\n"), *SAVING)
    tool(shop, "export", "--from", "saved/checkpoint-000001", "--output", "model").expect(0)
    assert list(read_export(shop.folder / "model")["deep_embedding.ids"]) == [3, 7, 900]
    assert len(predictions(shop, "model", shop.write("new", "7 8\t1:1\n3\t\n"))) == 2


def test_real_unlabelled_rows(shop, job):
    data = real_data("formats/criteo_unlabelled.tsv")
    shop.train(*job, *SAVING)
    assert len(predictions(shop, "saved", data)) == len(data.read_text().splitlines())


@pytest.mark.parametrize("command, status, phrase", [
    ("predict --input x", 2, "--from is needed"),
    ("predict --from absent --input x", 2, "absent: No such file"),
    ("predict --from . --input x", 2, "holds no checkpoint"),
    ("predict --from saved", 2, "--input is needed"),
    ("predict --from saved/lock --input x", 2, "not a safetensors file"),
    ("export --from saved", 2, "--output must name"),
    ("export --from saved --output absent/model", 2, "cannot write absent/model"),
    ("export --from saved --output saved/checkpoint-000001/shard-0", 2, "inside a checkpoint"),
    ("checkpoint verify .", 1, "holds no checkpoint"),
    ("checkpoint mend saved", 2, "Usage"),
])
def test_a_bad_command(shop, command, status, phrase):
    shop.train("--steps", 0, *SAVING)
    tool(shop, *command.split()).expect(status, phrase)
