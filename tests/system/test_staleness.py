"""Many trainers must still learn, and a job whose model is useless must say so."""
import random

import pytest
import sounder_pb2 as pb

from harness import ENDLESS, Cluster, Workshop, real_data
from wire import Stream, declaration, push

MANY = ["--pservers", 2, "--trainers", 16]
USELESS = "the model looks useless"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    workshop = Workshop(tmp_path_factory.mktemp("staleness"))
    for name, seed, examples in ("train", 1, 60_000), ("test", 2, 10_000):
        workshop.start("sounder", "synth", "--examples", examples, "--seed", seed, "--output", name
                       ).expect(0)
    return ["--train", workshop.folder / "train", "--test", workshop.folder / "test"]


@pytest.mark.accuracy
@pytest.mark.parametrize("control, status", [("auto", 0), ("none", 1)])
def test_many_async_trainers_against_one_process(shop, data, control, status):
    run = shop.start("sounder", "compare", *data, *MANY, "--mode", "async", "--staleness-control",
                     control, "--cluster-auc-delta", 0.015).expect(status)
    assert ("not within 0.015" in run.output) == (status == 1)
    assert "steps differ" not in run.output


def test_comparing_aucs_needs_test_data(shop, clicks):
    shop.start("sounder", "compare", "--train", clicks, "--cluster-auc-delta", 0.01
               ).expect(2, "--cluster-auc-delta needs --test")


def test_a_given_delta_still_holds_the_losses(shop, clicks):
    run = shop.start("sounder", "compare", "--train", clicks, "--test", clicks, "--mode", "async",
                     "--batch-size", 100, "--cluster-auc-delta", 1, "--delta", 1e-9).expect(1)
    assert "steps differ by more than 1e-09" in run.output and "is within 1" in run.output


@pytest.mark.accuracy
@pytest.mark.parametrize("mode", ["async", "half-async"])
@pytest.mark.soak
def test_32_trainers_on_the_criteo_sample(shop, mode):
    summary = shop.train("--train", real_data("criteo/train.tsv.gz"), "--test",
                         real_data("criteo/test.tsv.gz"), "--pservers", 2, "--trainers", 32,
                         "--mode", mode)
    assert summary["test"]["auc"] >= 0.748


@pytest.mark.parametrize("optimizer, damped, step", [
    ("momentum", True, 2 / 8), ("momentum", False, 1), ("sgd", True, 1)])
def test_staleness_is_counted_and_shortens_the_dense_step(shop, optimizer, damped, step):
    cluster = Cluster(shop, pservers=1, trainers=1).start_rest(but="trainer 0")
    rule = pb.UpdateRule(optimizer=optimizer, lr=0.5)
    scaling = pb.Scaling(factor=1, means=1, batches=1, damped=damped)
    with Stream(cluster.endpoints[0]) as stream:
        stream.ask(declaration(slices=0, sender=1, dense_rule=rule))
        version = stream.ask(pb.Request(pull_dense=True)).version
        for number in range(9):
            gradient = push(slices=0, scaling=scaling, version=version, dense=[number == 8, 0, 0])
            reply = stream.ask(pb.Request(round=number, push=gradient, pull_dense=True,
                                          digest=True))
    assert reply.dense[0] == 1 - 0.5 * step
    assert (reply.digest.gradient_staleness_median, reply.digest.gradient_staleness_max) == (4, 8)


@pytest.mark.waits
def test_status_shows_the_staleness(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, "--mode", "async").start_rest()
    cluster.await_training()
    status = cluster.await_status(lambda status: status["gradient_staleness_max"])
    assert 0 <= status["gradient_staleness_median"] <= status["gradient_staleness_max"]


def relabel(shop, path, label):
    lines = path.read_text().splitlines(keepends=True)
    return shop.write(f"relabelled-{path.name}",
                      "".join(f"{label(int(line[0])):d}{line[1:]}" for line in lines))


@pytest.mark.accuracy
def test_a_good_model_draws_no_warning(shop, data):
    assert "warning" not in shop.run(*data, "--hidden", 16).expect(0).log


@pytest.mark.accuracy
@pytest.mark.parametrize("flags, symptom, cause", [
    (["--model", "lr", "--lr", 1e-9, "--sparse-lr", 1e-9],
     "times as many positives", "too little training"),
    (["--model", "lr", "--lr", 10], "no better than the base rate's", "too high a learning rate"),
    (["--model", "lr", "--lr", 10, "--test="], "training loss ends at", "too high a learning rate"),
    (["--epochs", 4, "--hidden", 32],
     "no better than the base rate's", "overfitting"),
    (["--mode", "async", "--trainers", 32, "--pservers", 1, "--staleness-control", "none"],
     "on --test", "--staleness-control auto"),
    (["--model", "lr", "--lr", 10, "--mode", "async", *MANY, "--batch-size", 64],
     "no better than the base rate's", "Likely cause: too high a learning rate"),
    (["--model", "lr", "--lr", 10, "--mode", "geo", "--pservers", 1, "--trainers", 2],
     "no better than the base rate's", "Likely cause: too high a learning rate"),
], ids=["low-rate", "high-rate", "no-test", "overfitting", "stale", "high-rate-async",
        "high-rate-geo"])
def test_a_useless_model_is_named_with_its_cause(shop, data, flags, symptom, cause):
    shop.run(*data, *flags).expect(0, USELESS, symptom, cause)


@pytest.mark.accuracy
def test_labels_that_are_noise_or_reversed(shop, data):
    draw = random.Random(1)
    noise = [relabel(shop, path, lambda _: draw.random() < 0.3) for path in data[1::2]]
    shop.run("--train", noise[0], "--test", noise[1], "--model", "lr"
             ).expect(0, USELESS, "where guessing gives 0.5", "features that say little")
    shop.run(*data[:3], relabel(shop, data[3], lambda label: 1 - label), "--model", "lr"
             ).expect(0, USELESS, "labels that differ")


def test_a_new_options_bare_name_in_a_job_file_only_warns(shop, clicks):
    job = shop.write("job.env", "STALENESS_CONTROL=ours\nCLUSTER_AUC_DELTA=1\n")
    shop.run("--config", job, "--train", clicks, "--model", "lr"
             ).expect(0, "the option's key is SOUNDER_STALENESS_CONTROL")
