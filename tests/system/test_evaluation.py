"""Evaluation on --dev, the best model, plateaus, weights, groups and sampled negatives."""
import json
import os

import numpy as np
import pytest

from harness import ROOT, Cluster, in_soak, real_data, wait_until
from saved import read_export

CLUSTER = ["--pservers", 2, "--trainers", 2]
MODES = ["sync", "async", "half-async", "geo"]


@pytest.fixture
def job(shop, lines):
    """It overfits within a few epochs. The dev set makes three batches."""
    return ["--train", shop.write("train", "".join(lines[:900])), "--batch-size", 50, "--slices", 2,
            "--dev", shop.write("dev", "".join(lines[900:])), "--epochs", 40, "--metric", "logloss"]


def results(summary):
    return {key: summary.get(key) for key in
            ["model_hash", "examples", "steps", "dev", "test", "evaluations", "stopped_early"]}


def predict(shop, source, data):
    process = shop.start("sounder", "predict", "--from", source, "--input", data).expect(0)
    return np.array(process.output.split(), float)


def auc(scores, labels, weights):
    pairs = weights[labels == 1][:, None] * weights[labels == 0]
    order = np.sign(scores[labels == 1][:, None] - scores[labels == 0]) / 2 + 0.5
    return (pairs * order).sum() / pairs.sum()


def test_evaluations_come_by_steps_and_epochs_and_change_nothing(shop, job):
    job += ["--epochs", 2, "--split", "example"]
    summary = shop.train(*job, "--validation-steps", 12, "--test", "dev")
    assert [e["step"] for e in summary["evaluations"]] == [12, 18, 24, 36]
    assert summary["dev"] == summary["test"]
    assert summary["model_hash"] == shop.train(*job, "--do_val", "False")["model_hash"]


@pytest.mark.parametrize("folder",
                         [[], in_soak(["--checkpoints", "saved", "--keep-checkpoints", 1])])
def test_an_early_stop_keeps_the_best_model_on_any_cluster(shop, job, folder):
    job += ["--validation-steps", 5, "--test", "dev", "--group-by", "C1"]
    alone = shop.train(*job, "--early-stop", 3)
    *_, best, _, _, last = alone["evaluations"]
    assert alone["stopped_early"] and len(shop.losses()) == last["step"]
    assert best["logloss"] == min(e["logloss"] for e in alone["evaluations"])
    assert (alone["steps"], alone["test"]["logloss"]) == (best["step"], best["logloss"])
    assert shop.train(*job, "--steps", best["step"])["model_hash"] == alone["model_hash"]

    job += ["--early-stop", 3, "--pservers", 2, "--trainers", 3, "--save-steps", 2, *folder]
    assert results(shop.train(*job, env={"TMPDIR": str(shop.folder)})) == results(alone)
    assert "is late" not in shop.processes[-1].log and not list(shop.folder.glob("sounder-*"))
    if folder:
        assert results(shop.train(*job)) == results(alone)
        assert shop.train(*job, "--do_train=false", "--do_val=false")["test"] == alone["test"]
        listing = shop.start("sounder", "checkpoint", "list", "saved").expect(0).output
        assert f"step={best['step']} " in listing and listing.count(" best") == 1
        labels = np.array([int(line[0]) for line in (shop.folder / "dev").open()])
        assert auc(predict(shop, "saved", "dev"), labels, np.ones(len(labels))) == pytest.approx(
            best["auc"], abs=1e-6)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("cluster", [["--threads", 2], CLUSTER])
def test_the_other_modes_stop_early_too(shop, job, mode, cluster):
    summary = shop.train(*job, *cluster, "--mode", mode, "--early-stop", 2, "--test", "dev",
                         "--epochs", 100_000, "--batch-norm")
    assert summary["stopped_early"] and summary["dev"] == summary["test"]
    assert summary["test"]["logloss"] == min(e["logloss"] for e in summary["evaluations"])
    assert {e["examples"] for e in summary["evaluations"]} == {2100}


@pytest.mark.parametrize("flags", [[], CLUSTER, ["--mode", "async"], ["--mode", "geo"]])
def test_a_plateau_scales_the_rates(shop, job, flags):
    """With a decay to 0, the model stands still from the first miss on."""
    summary = shop.train(*job, *flags, "--epochs", 12, "--lr-schedule", "plateau",
                         "--lr-decay-rate", 0)
    losses = [e["logloss"] for e in summary["evaluations"]]
    miss = next(i for i in range(1, len(losses)) if losses[i] >= losses[i - 1])
    assert len(losses) == 12 and miss < 8 and set(losses[miss:]) == {losses[miss]}


@pytest.mark.parametrize("victim", ["pserver 0", "trainer 0", "trainer 1"])
@pytest.mark.soak
@pytest.mark.waits
def test_the_state_survives_a_crash(shop, job, victim):
    job += ["--validation-steps", 7, "--early-stop", 40, "--lr-schedule", "plateau",
            "--lr-decay-rate", 0.9, "--test", "dev", "--dropout", 0.2, "--batch-norm"]
    expected, losses = shop.train(*job), shop.losses()
    cluster = Cluster(shop, *job, "--checkpoints", "saved", "--save-steps", 10).start_rest()
    cluster.members["trainer 0"].await_log(r"fall to 0\.6561")
    cluster.members[victim].kill()
    cluster.start(victim)
    cluster.expect(0)
    assert shop.summary()["recoveries"] == 1
    assert results(shop.summary()) == results(expected) and shop.losses() == losses


@pytest.mark.threads
def test_async_evaluation_outlives_any_trainer(shop, job):
    cluster = Cluster(shop, *job, "--mode", "async", "--epochs", 100_000, "--early-stop", 60,
                      "--validation-steps", 3, "--test", "dev",
                      "--checkpoints", "saved").start_rest()
    first = cluster.members["trainer 0"]
    wait_until(lambda: first.log.count("dev at step") >= 8, lambda: first.log)
    cluster.members["trainer 1"].kill()
    first.await_log(r"trainer 1 is late[^$]*dev at step")
    first.kill()
    cluster.start("trainer 1")
    cluster.start("trainer 0")
    cluster.expect(0)
    summary = shop.summary()
    assert f"dev at step {summary['evaluations'][0]['step']}:" in first.log
    assert {e["examples"] for e in summary["evaluations"]} == {2100}
    assert summary["test"]["logloss"] == min(e["logloss"] for e in summary["evaluations"])


def test_a_trainer_0_that_dies_in_the_test_leaves_the_last_weights_alone(shop, job):
    os.mkfifo(shop.folder / "pipe")
    cluster = Cluster(shop, *job, "--mode", "async", "--early-stop", 2, "--checkpoints", "saved")
    first = cluster.start("trainer 0", "--test", "pipe")
    cluster.start_rest()
    first.await_log("going back[^$]*waiting for")
    first.kill()
    saved = sorted((shop.folder / "saved").iterdir())
    cluster.start("trainer 0", "--test", "dev")
    cluster.expect(0)
    assert sorted((shop.folder / "saved").iterdir()) == saved
    assert shop.summary()["test"] == shop.summary()["dev"]


def test_an_undefined_metric_cannot_steer(shop, job, lines):
    shop.write("dev", "".join(line for line in lines if line[0] == "0"))
    shop.run(*job, "--metric", "auc", "--early-stop", 2).expect(2, "--metric is undefined")


@pytest.mark.parametrize("ignored", [[], ["--ignore", "user"]])
def test_weights_and_groups_follow_their_definitions(shop, ignored):
    random = np.random.default_rng(1)
    users, items = random.integers(0, 40, 1500), random.integers(0, 9, 1500)
    labels = (random.random(1500) < items / 10 * (users > 3)).astype(int)
    weights = random.integers(0, 20, 1500) / 8
    shop.write("data", "y,w,user,item\n" + "".join(
        f"{y},{w},{u},{i}\n" for y, w, u, i in zip(labels, weights, users, items)))
    dev = shop.train("--train", "data", "--dev", "data", "--weight", "w", "--group-by", "USER",
                     "--batch-size", 20, "--checkpoints", "saved", *CLUSTER, *ignored)["dev"]
    p = predict(shop, "saved", "data")
    groups = [g for g in (users == u for u in range(40)) if 0 < weights[g] @ labels[g]]
    assert dev == pytest.approx({
        "examples": 1500, "bad_lines": 0, "auc": auc(p, labels, weights),
        "logloss": np.average(-np.log(np.where(labels, p, 1 - p)), weights=weights),
        "accuracy": np.average((p > 0.5) == labels, weights=weights),
        "calibration": weights @ p / (weights @ labels),
        "group_auc": np.average([auc(p[g], labels[g], weights[g]) for g in groups],
                                weights=[weights[g].sum() for g in groups])}, abs=1e-5)


@pytest.mark.parametrize("split", ["chunk", "example"])
def test_sampling_keeps_every_positive_and_a_share_of_the_negatives(shop, lines, split):
    flags = ["--negative-sample-rate", 0.25, "--slices", 2, "--split", split, "--batch-size", 64]
    alone = shop.train("--train", shop.write("data", "".join(lines)), *flags)
    positives = sum(line[0] == "1" for line in lines)
    assert alone["examples"] - positives == pytest.approx((len(lines) - positives) / 4, rel=0.12)
    assert alone["steps"] <= alone["examples"] / 64 + 3
    as_words = shop.write("words",
                          "\n".join(["no", "yes"][int(line[0])] + line[1:] for line in lines))
    assert shop.train("--train", as_words, *flags, *CLUSTER)["model_hash"] == alone["model_hash"]


def test_the_model_records_the_correction(shop, clicks):
    for name, rate in [("plain", 1), ("sampled", 0.2)]:
        shop.train("--train", clicks, "--upstream-sample-rate", rate, "--checkpoints", name)
        shop.start("sounder", "export", "--from", name, "--output", name + ".st").expect(0)
    plain = predict(shop, "plain.st", clicks)
    assert predict(shop, "sampled.st", clicks) == pytest.approx(
        plain / (plain + (1 - plain) / 0.2), abs=1e-6)
    tests = [shop.train("--test", clicks, "--do_train", "false", "--init-params", source)["test"]
             for source in ["sampled", "sampled.st"]]
    labels = sum(int(line[0]) for line in clicks.open())
    assert [test["calibration"] for test in tests] == pytest.approx(
        [predict(shop, "sampled", clicks).sum() / labels] * 2)


@pytest.mark.parametrize("mode, steps", [("sync", 120), ("async", 60)])
def test_a_schedule_spans_the_job(shop, clicks, mode, steps):
    summary = shop.train("--train", clicks, "--lr-schedule", "linear", "--epochs", 2, *CLUSTER,
                         "--batch-size", 50, "--split", "example", "--mode", mode)
    assert summary["steps"] == steps and f"spans {steps} steps" in shop.processes[-1].log


@pytest.mark.parametrize("model", ["fm", in_soak("wide-deep"), "dcn", in_soak("dlrm")])
def test_a_model_has_the_same_bits_anywhere_and_learns_in_every_mode(shop, clicks, model):
    flags = ["--train", clicks, "--test", clicks, "--model", model, "--slices", 4, "--dropout", 0.1,
             "--batch-norm", "--clip-norm", 1, "--weight-decay", 0.01, "--sparse-l2", 1e-4,
             "--l2-rows", "all", "--batch-size", 101, "--epochs", 2]
    assert shop.train(*flags)["model_hash"] == shop.train(*flags, *CLUSTER)["model_hash"]
    for mode in MODES[1:]:
        summary = shop.train(*flags, *CLUSTER, "--mode", mode, "--l2-rows", "touched",
                             "--checkpoints", mode, "--geo-steps", 5)
        assert summary["test"]["auc"] > 0.7
        shop.start("sounder", "export", "--from", mode, "--output", "model").expect(0)
        variance = read_export(shop.folder / "model").get("norm.0.running_var")
        assert model == "fm" or 0 < variance.min() < 0.9


@pytest.mark.accuracy
def test_the_defaults_on_criteo_with_and_without_sampling(shop):
    data = ["--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz")]
    whole = shop.train(*data)["test"]
    assert whole["auc"] >= 0.755
    sampled = shop.train(*data, "--negative-sample-rate", 0.25)["test"]
    assert sampled["calibration"] == pytest.approx(whole["calibration"], abs=0.05)


def test_the_example_recipe(shop, job):
    summary = shop.train("--config", ROOT / "examples/recipe.env",
                         env={"TRAIN": "train", "DEV": "dev", "TEST": "dev"})
    assert summary["stopped_early"] and summary["test"] == summary["dev"]


@pytest.mark.parametrize("flags, message", [
    (["--early-stop", 2], "need --dev"),
    (["--dev", "-"], "cannot be --dev"),
    (["--metric", "group_auc"], "needs --group-by"),
    (["--group-by", "nobody"], 'no column "nobody"'),
    (["--group-by", "I1"], "I1 is the number"),
    (["--mode", "geo", "--sparse-optimizer", "ftrl"], "cannot honour ftrl"),
    (["--weight-decay", 100], "--weight-decay must be below 1"),
])
def test_refusals(shop, clicks, flags, message):
    shop.run("--train", clicks, *flags).expect(2, message)


def test_a_launch_scripts_flags(shop, clicks):
    script = ["--train_set", clicks, "--dev_set", clicks, "--test_set", clicks, "--epoch", 2,
              "--learning_rate", 0.01, "--random_seed", 5, "--skip_steps", 3, "--use_cuda", "false",
              "--init_pretraining_params", "", "--is_distributed", "false", "--verbose", "true",
              "--do_train", "true", "--do_val", "true", "--do_test", "false", *CLUSTER]
    summary = shop.train(*script)
    assert "test" not in summary and summary["bytes_sent"] == 0
    shop.processes[-1].expect(0, "step 9,", "--lr is 0.01")
    ours = shop.train("--train", clicks, "--epochs", 2, "--lr", 0.01, "--seed", 5)
    assert summary["model_hash"] == ours["model_hash"]
    shop.run(*script, "--do_train", "false", "--summary", "idle.json").expect(0)
    idle = json.loads((shop.folder / "idle.json").read_text())
    assert (idle["steps"], idle["dev"]["examples"]) == (0, 3000)
