"""Jobs that go on from other jobs, and their gates."""
import os
import shutil
import signal

import pytest

from harness import BUILD, ROOT

ORDERED = ["--shuffle", "false", "--split", "example", "--batch-size", 50, "--slices", 2]
CLUSTER = ["--pservers", 2, "--trainers", 2]
MODELS = ["lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dlrm"]


@pytest.fixture
def days(shop, lines):
    shop.write("both", "".join(lines[:2000]))
    return shop.write("monday", "".join(lines[:1000])), shop.write("tuesday",
                                                                   "".join(lines[1000:2000]))


def contents(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in folder.rglob("*")}


def predictions(shop, source, data):
    output = shop.start("sounder", "predict", "--from", source, "--input", data).expect(0).output
    return [float(word) for word in output.split()]


@pytest.mark.parametrize("flags", [
    [],
    ["--batch-norm", "--optimizer", "momentum", "--sparse-optimizer", "adam"],
    ["--sparse-optimizer", "sgd", "--sparse-l2", 0.1, "--l2-rows", "all"],
    ["--admit-count", 2, "--row-ttl-steps", 7],
])
def test_two_days_are_one_run_on_any_number_of_pservers(shop, days, flags):
    job = [*ORDERED, *flags]
    whole = shop.train(*job, "--train", "both")
    shop.train(*job, *CLUSTER, "--train", days[0], "--checkpoints", "first")
    before = contents(shop.folder / "first")
    for spread in [[], ["--pservers", 3, "--trainers", 2]]:
        second = shop.train(*job, *spread, "--train", days[1], "--continue-from", "first")
        assert (second["model_hash"], second["rows"]) == (whole["model_hash"], whole["rows"])
        assert (second["steps"], second["lifetime_steps"], second["lifetime_examples"]) == (20, 40,
                                                                                            2000)
    assert contents(shop.folder / "first") == before


def test_a_continued_job_resumes_from_its_own_checkpoint(shop, days):
    shop.train(*ORDERED, "--train", days[0], "--checkpoints", "first")
    job = [*ORDERED, *CLUSTER, "--train", days[1], "--continue-from", "first"]
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, "--checkpoints", "second", "--steps", 7)
    assert shop.train(*job, "--checkpoints", "second")["model_hash"] == expected
    shop.train(*ORDERED, "--train", "both", "--checkpoints", "other")
    shop.run(*job, "--checkpoints", "second", "--continue-from", "other"
             ).expect(2, "did not start from other")
    shop.train(*ORDERED, "--train", days[0], "--checkpoints", "first", "--epochs", 2)
    assert shop.train(*job, "--checkpoints", "second")["model_hash"] == expected


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_every_mode_goes_on(shop, days, mode):
    job = [*CLUSTER, "--mode", mode, "--batch-size", 50]
    first = shop.train(*job, "--train", days[0], "--checkpoints", "first")
    idle = shop.train(*job, "--train", days[1], "--continue-from", "first", "--steps", 0)
    assert idle["model_hash"] == first["model_hash"]
    second = shop.train(*job, "--train", days[1], "--continue-from", "first")
    assert second["rows"] > first["rows"] and second["lifetime_examples"] == 2000


@pytest.mark.parametrize("flags, message", [
    (["--continue-from", "nowhere"], "nowhere"),
    (["--dim", 3], '--dim is "'),
    (["--sparse-optimizer", "sgd"], "--sparse-optimizer"),
    (["--ignore", "C3"], "--change-columns"),
    (["--checkpoints", "first"], "starts a new job"),
    (["--init-params", "first"], "cannot both"),
    (["--test", "monday", "--min-calibration", 2, "--max-calibration", 1], "is above"),
])
def test_what_cannot_go_on_is_refused(shop, days, flags, message):
    shop.train("--train", days[0], "--checkpoints", "first")
    for spread in [[], CLUSTER]:
        shop.run(*spread, "--train", days[1], "--continue-from", "first", *flags).expect(2, message)


def test_a_final_checkpoint_is_never_pruned(shop, days):
    job = [*ORDERED, "--train", days[0], "--checkpoints", "saved", "--keep-checkpoints", 1,
           "--save-steps", 3]
    first = shop.train(*job)["model_hash"]
    final, = (shop.folder / "saved").glob("checkpoint-*")
    shop.train(*job, "--epochs", 2)
    assert len(list((shop.folder / "saved").glob("checkpoint-*"))) == 2
    assert shop.train("--train", days[1], "--continue-from", final,
                      "--steps", 0)["model_hash"] == first


@pytest.mark.parametrize("model", MODELS)
def test_an_added_column_changes_no_prediction_until_it_is_trained(shop, days, model):
    job = ["--model", model, "--batch-size", 50]
    shop.train(*job, "--train", days[0], "--ignore", "C2,I3", "--checkpoints", "first")
    before = predictions(shop, "first", days[1])
    job += ["--train", days[1], "--continue-from", "first", "--change-columns", "--pservers", 2]
    shop.run(*job, "--steps", 0, "--checkpoints", "added").expect(0, "adding the column C2")
    shop.start("sounder", "export", "--from", "added", "--output", "added.st").expect(0)
    for source in ["added", "added.st"]:
        assert predictions(shop, source, days[1]) == pytest.approx(before, abs=1e-6)
    shop.train(*job, "--checkpoints", "trained")
    trained = predictions(shop, "trained", days[1])
    for column in [3, 15]:
        rows = [line.split("\t") for line in days[1].read_text().splitlines(keepends=True)]
        blanked = "".join("\t".join([*row[:column], "", *row[column + 1:]]) for row in rows)
        assert predictions(shop, "trained", shop.write("blanked", blanked)) != trained


def test_an_added_column_keeps_its_initial_rows_under_init_params(shop, days):
    shop.train("--train", days[0], "--ignore", "C2", "--checkpoints", "first")
    shop.train("--train", days[1], "--continue-from", "first", "--change-columns",
               "--checkpoints", "added")
    shop.start("sounder", "export", "--from", "added", "--output", "added.st").expect(0)
    for source, flag in [("added", "--seed"), ("added.st", "--embedding-scale")]:
        job = ["--train", days[1], "--init-params", source]
        shop.run(*job).expect(0)
        shop.run(*job, flag, 2).expect(2, f'{flag} is "')


def test_changes_of_meaning_draw_warnings(shop):
    shop.write("t.csv", "a,b,c\n" + "".join(f"{n % 2},{n % 3 % 2},x{n % 5}\n" for n in range(90)))
    shop.train("--train", "t.csv", "--label", "a", "--admit-count", 2, "--checkpoints", "first")
    shop.run("--train", "t.csv", "--continue-from", "first", "--change-columns", "--label", "b",
             "--positive", 0, "--negative-sample-rate", 0.5).expect(
        0, "the label is now b", "--positive was", "miscalibrated", '--admit-count is "2" there')


def test_a_dropped_column_is_no_longer_needed(shop):
    rows = [(n % 2, n % 2, n % 7, n % 5) for n in range(600)]
    shop.write("wide.csv", "label,good,noise,size\n" + "".join("%d,g%d,n%d,%d\n" % r for r in rows))
    shop.write("narrow.csv", "good,label\n" + "".join(f"g{r[1]},{r[0]}\n" for r in rows))
    shop.train("--train", "wide.csv", "--dense", "size", "--batch-size", 20, "--epochs", 5,
               "--checkpoints", "first")
    job = ["--train", "narrow.csv", "--test", "narrow.csv", "--continue-from", "first",
           "--steps", 0]
    shop.run(*job).expect(2, "--change-columns")
    assert shop.train(*job, "--change-columns")["test"]["logloss"] < 0.3


@pytest.mark.parametrize("gate, message", [
    (["--min-auc", 0.999], "--min-auc is 0.999"),
    (["--min-calibration", 3], "--min-calibration is 3"),
    (["--max-calibration", 0.3], "--max-calibration is 0.3"),
])
def test_a_gate_rejects_the_model(shop, days, gate, message):
    job = [*CLUSTER, "--train", days[0], "--min-auc", 0.4, "--min-calibration", 0.2,
           "--max-calibration", 4]
    shop.run(*job).expect(2, "--test")
    shop.run(*job, "--test", days[1]).expect(0)
    shop.run(*job, "--test", days[1], *gate).expect(2, message)


def test_a_job_waits_for_its_marker(shop, days):
    job = ["--train", "late", "--wait-for", "late/_SUCCESS"]
    shop.run(*job, "--wait-seconds", 0.1).expect(1, "waiting for late/_SUCCESS")
    waiting, stopped = shop.run(*job, *CLUSTER), shop.run(*job)
    for process in [waiting, stopped]:
        process.await_log("waiting for late/_SUCCESS")
    stopped.signal(signal.SIGTERM)
    assert stopped.popen.wait() in (-signal.SIGTERM, 128 + signal.SIGTERM)
    shop.write("late/part-0", days[0].read_text())
    shop.write("late/_SUCCESS", "")
    waiting.expect(0, "1000 examples")


@pytest.mark.soak
def test_the_daily_example_does_not_publish_a_poisoned_day(shop):
    def deliver(day, seed, poisoned=False):
        folder = shop.folder / "data" / day
        folder.mkdir(parents=True)
        for name, examples, own in [("train", 12000, seed), ("test", 2000, 100 + seed)]:
            shop.start("sounder", "synth", "--examples", examples, "--seed", own,
                       "--output", folder / name).expect(0)
        if poisoned:
            rows = (folder / "train").read_text().splitlines(keepends=True)
            (folder / "train").write_text("".join(str(1 - int(row[0])) + row[1:] for row in rows))
        (folder / "_SUCCESS").touch()

    def run(day):
        return shop.start(ROOT / "examples/daily/daily.sh", day, env={
            "DAILY_ROOT": str(shop.folder), "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"})

    current = shop.folder / "current"
    for seed, day in enumerate(["2030-01-07", "2030-01-08", "2030-01-09"]):
        deliver(day, seed, poisoned=seed == 1)
    run("2030-01-07").expect(0)
    run("2030-01-08").expect(2, "the model is rejected")
    assert os.readlink(current) == "days/2030-01-07"
    assert not (shop.folder / "days/2030-01-08/model.safetensors").exists()
    run("2030-01-09").expect(0, "days/2030-01-07/saved")
    assert os.readlink(current) == "days/2030-01-09"
    assert len(predictions(shop, current / "model.safetensors", "data/2030-01-09/test")) == 2000

    before = contents(shop.folder / "days")
    for day, status in [("2030-01-07", 0), ("2030-01-08", 2), ("2030-01-09", 0)]:
        run(day).expect(status)
    assert contents(shop.folder / "days") == before
    assert os.readlink(current) == "days/2030-01-09"
    shutil.rmtree(current.resolve())
    run("2030-01-09").expect(2, "which is gone")
