"""--dev-share, --grid NAME=A,B and --auto."""
import gzip
import json
import math
import random
import re
import shlex

import pytest

from page import Page

EXAMPLES = 3000


def make_rows(count, seed):
    """Clicks rise with price and then fall, rise with income, and differ from shop to shop."""
    draw = random.Random(seed)
    shops = [random.Random(shop).choice([-1.5, 1.5]) for shop in range(60)]
    for number in range(count):
        price, income, shop = draw.uniform(0, 6), draw.randrange(10**8), draw.randrange(60)
        logit = 2 * math.sin(price) + income / 5e7 - 1 + shops[shop]
        yield {"y": int(draw.random() < 1 / (1 + math.exp(-logit))), "a": seed * count + number,
               "b": f"{draw.getrandbits(60):x}g", "price": round(price, 4), "income": income,
               "shop": shop, "late": "many" if number == count - 1 else round(draw.random(), 2)}


def as_csv(rows):
    rows = list(rows)
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])


@pytest.fixture
def table(shop):
    shop.write("train.csv", as_csv(make_rows(EXAMPLES, 1)))
    shop.write("test.csv", as_csv(make_rows(1000, 2)))
    return ["--train", "train.csv", "--test", "test.csv"]


def choices_in(output):
    return {name.lower(): shlex.split(value)[0]
            for name, value in re.findall(r"^SOUNDER_(\w+)=(.+)", output, re.M)}


# ---- --dev-share ----

def write_table(shop, form, rows):
    if form == "parquet":
        pa = pytest.importorskip("pyarrow")
        pytest.importorskip("pyarrow.parquet").write_table(
            pa.Table.from_pylist(rows), shop.folder / form, row_group_size=700)
    elif form == "jsonl":
        shop.write(form, "".join(json.dumps(row) + "\n" for row in rows))
    else:
        text = ("\ufeff" + as_csv(rows)).encode()
        shop.write(form, gzip.compress(text) if form == "gzip" else text)
    return form


@pytest.mark.parametrize("form", ["plain", "gzip", "parquet"])
def test_each_example_is_trained_on_or_held_out(shop, form):
    """Every example has its own id, so the embeddings tell how many were trained on. Dev examples
    then all score alike, unless one of them was. Plain files are shared out by bytes."""
    draw = random.Random(1)
    rows = [{"y": draw.randrange(2), "id": f"{i:x}g{draw.getrandbits(500):x}"} for i in range(9000)]
    job = ["--train", write_table(shop, form, rows), "--model", "lr", "--dev-share", 0.2,
           "--epochs", 2]
    alone, shared, reseeded = (shop.train(*job, *flags) for flags in
                               [[], ["--pservers", 1, "--trainers", 3], ["--seed", 2]])
    for run in alone, shared, reseeded:
        assert run["rows"] + run["dev"]["examples"] == len(rows)
        assert run["examples"] == 2 * run["rows"] and run["dev"]["auc"] == 0.5
        assert run["dev"]["examples"] == pytest.approx(1800, abs=150)
    assert alone["rows"] == shared["rows"] != reseeded["rows"]


def test_copies_of_an_example_fall_on_both_sides(shop):
    shop.write("train.csv", "y,x\n" + "0,a\n1,b\n" * 500)
    dev = shop.train("--train", "train.csv", "--dev-share", 0.1, "--model", "lr")["dev"]
    assert 70 < dev["examples"] < 130 and dev["auc"] == 1


def test_a_resume_holds_out_the_same_examples(shop, table):
    job = [*table, "--dev-share", 0.3, "--batch-size", 50, "--shuffle-window", 256, "--slices", 2]
    whole = shop.train(*job, "--early-stop", 5)
    job += ["--early-stop", 5, "--checkpoints", "saved"]
    shop.train(*job, "--steps", 17)
    shop.run(*job, "--dev-share", 0.2).expect(2, "--dev-share is")
    resumed = shop.train(*job, "--pservers", 1, "--trainers", 2)
    assert (resumed["model_hash"], resumed["dev"]) == (whole["model_hash"], whole["dev"])


# ---- --grid ----

def test_a_grid_varies_any_option(shop, table):
    shop.write("a/b.csv", as_csv(make_rows(1000, 3)))
    run = shop.run(*table, "--dev-share", 0.2, "--grid", "hidden=[8,4],16", "--grid",
                   "train=train.csv,a/b.csv", "--grid", "learning_rate=0.01,1e-2").expect(0)
    heading, *rows, job_file, _ = [line.split() for line in run.output.splitlines()]
    assert heading[5:7] == ["hidden", "train"]
    assert sorted(row[3:6] for row in rows) == [
        ["0.01", hidden, train] for hidden in ["16", "8,4"] for train in ["a/b.csv", "train.csv"]]
    assert len({row[6] for row in rows}) == 4
    assert (shop.folder / "sounder-grid/bsz512-epoch1-lr0.01-hidden8,4-traintrain.csv").is_dir()
    best = shop.train("--config", job_file[-1])
    assert best["dev"]["auc"] == pytest.approx(float(rows[0][6]), abs=1e-6)


def test_a_grids_report_shows_an_option_that_the_winner_leaves_out(shop, table):
    shop.run(*table, "--dev-share", 0.2, "--model", "lr", "--grid", "features=late,[]", "--grid",
             "l2=0,1e-9", "--report", "page").expect(0)
    ranked, effects = Page(shop.folder / "page").tables[:2]
    assert ranked[0][:4] == ["run", "features", "l2", "dev AUC"]
    assert [row[1] for row in ranked[1:]] == ["", "", "late", "late"]
    assert [row[:3] for row in effects[1:3]] == [["--features", "", "2"], ["", "late", "2"]]


# ---- --auto ----

def test_auto_judges_columns_and_prints_a_job_file(shop, table):
    plain = shop.train(*table)
    run = shop.run(*table, "--auto", "--summary", "auto.json").expect(0, "trial 3")
    chosen, summary = choices_in(run.output), json.loads((shop.folder / "auto.json").read_text())
    assert (chosen["ignore"], chosen["dense"]) == ("a,b", "income,price")
    assert chosen["categorical"] == "shop"
    assert summary["examples"] == EXAMPLES * int(chosen["epochs"])
    assert summary["test"]["auc"] > max(0.84, plain["test"]["auc"])
    assert not {"auto", "summary", "dev_share"} & set(chosen)
    assert shop.train("--config", shop.write("job", run.output))["model_hash"] == \
        summary["model_hash"]

    without_test = choices_in(shop.run(*table[:2], "--auto").expect(0).output)
    assert {**without_test, "test": "test.csv"} == chosen


def test_auto_keeps_what_was_given(shop, table):
    given = {"model": "dcn", "dim": "3", "epochs": "1", "dense": "price:log", "dev_share": "0.25",
             "sparse_optimizer": "adam", "lr": "0.0123", "categorical": "b"}
    flags = [f"--{name}={value}" for name, value in given.items()]
    run = shop.run(*table, "--auto", *flags, "--ignore", "late", "--summary", "summary.json")
    chosen = choices_in(run.expect(0).output)
    assert chosen.items() >= {**given, "ignore": "late,a"}.items() and "ftrl_beta" not in chosen
    assert shop.summary()["examples"] + shop.summary()["dev"]["examples"] == EXAMPLES


@pytest.mark.parametrize("option, models", [
    ("cross-layers", {"dcn"}), ("bottom-hidden", {"dlrm"}),
    ("embedding-scale", {"fm", "wide-deep", "deepfm"})])
def test_auto_tries_only_models_that_a_given_option_applies_to(shop, table, option, models):
    run = shop.run(*table, "--auto", f"--{option}", 1, "--steps", 3).expect(0)
    assert {choices_in(run.output)["model"], *re.findall(r"trial .* \((.+),", run.log)} <= models


def test_auto_keeps_the_defaults_if_they_do_best(shop, table):
    """At these rates the model is far from trained, so a schedule that lowers them only hurts."""
    job = [*table, "--dev-share", 0.2, "--model", "lr", "--lr", 1e-5, "--sparse-lr", 0.03,
           "--sparse-optimizer", "adagrad", "--epochs", 1, "--batch-size", 50,
           "--features", "shop"]
    plain = shop.train(*job)
    run = shop.run(*job, "--auto", "--summary", "summary.json").expect(0)
    assert re.search("the defaults.*kept", run.log)
    assert shop.summary()["model_hash"] == plain["model_hash"]
    assert shop.train("--config", shop.write("job", run.output))["dev"] == plain["dev"]


def test_the_log_folder_has_the_warnings_and_the_trials(shop, table):
    shop.run(*table, "--auto", "--steps", 3, "--geo-steps", 5, "--momentum", 0.5,
             "--log-dir", "logs").expect(0)
    kept = (shop.folder / "logs/sounder.sounder.log").read_text()
    assert re.findall("no effect.*: (--.*)", kept) == ["--geo-steps", "--momentum"]
    assert kept.index("--geo-steps") < kept.index("trial 1") < kept.index("--momentum")


def test_auto_on_a_cluster_chooses_once(shop, table):
    job = [*table, "--auto", "--ignore", "late", "--slices", 2, "--epochs", 2]
    alone = shop.train(*job)
    job += ["--pservers", 1, "--trainers", 2, "--checkpoints", "saved"]
    first = shop.run(*job, "--summary", "summary.json").expect(0, "trial 1")
    assert shop.summary()["model_hash"] == alone["model_hash"]
    more = shop.run(*job, "--epochs", 3).expect(0, "keeps the choices", "resumed from checkpoint")
    assert "trial" not in more.log
    assert choices_in(more.output) == {**choices_in(first.output), "epochs": "3"}
    shop.start("sounder", "checkpoint", "verify", "saved").expect(0)

    shop.train(*table, "--checkpoints", "plain")
    shop.run(*table, "--auto", "--checkpoints", "plain").expect(2, "did not begin with --auto")


def test_auto_leaves_a_model_file_as_it_is(shop, table):
    shop.write("model.yaml", "features: {shop: {dim: 4}}\n"
               "layers: {logit: {type: linear, input: shop, units: 1}}\n"
               "heads: {click: {type: binary, input: logit, label: y}}\n")
    run = shop.run(*table[:2], "--model", "model.yaml", "--auto")
    assert set(choices_in(run.expect(0, "trial 2").output)) == {
        "train", "model", "epochs", "lr", "sparse_lr", "lr_schedule"}


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_auto_judges_typed_columns(shop, form):
    rows = [{**row, "late": "x"} for row in make_rows(480, 1)]
    run = shop.run("--train", write_table(shop, form, rows), "--auto").expect(0, "first guess")
    chosen = choices_in(run.output)
    assert {"a", "b"} <= set(chosen["ignore"].split(",")) and "price" in chosen["dense"]


def test_auto_reads_ids_without_columns(shop):
    shop.write("train", "".join(f"{i % 2} {i % 6}:1 {10 + i % 7}:0.5\n" for i in range(1000)))
    assert shop.train("--train", "train", "--test", "train", "--auto")["test"]["auc"] == 1


def test_auto_reports_why_its_first_trial_failed(shop):
    shop.write("train.csv", "y,x\n" + "0,a\n1,b\n" * 500 + "1,b,c\n")
    shop.run("--train", "train.csv", "--auto").expect(2, "a trial failed: train.csv:1002")


@pytest.mark.parametrize("flags, message", [
    (["--dev-share", 0.1, "--dev", "test.csv"], "choose one"),
    (["--dev-share", 0.1, "--train=", "--train", "-"], "--dev-share cannot be taken"),
    (["--dev-share", 1e-9], "--dev-share holds no examples"),
    (["--auto", "--train=", "--train", "-"], "--auto reads --train for each trial"),
    (["--auto", "--trainer-command", "true"], "neither the data nor the model"),
    (["--auto", "--steps", 0], "--auto trains and evaluates"),
    (["--auto", "--node-ips", "127.0.0.1", "--node-id", 0], "run it on one"),
    (["--auto", "--grid", "dim=2,4"], "two searches"),
    (["--grid", "dim"], "NAME=A,B"),
    (["--grid", "dim="], "lists no value"),
    (["--grid", "dimm=2"], "nearest: dim"),
    (["--grid", "dim=2,x"], '"x" is not a whole number'),
    (["--grid", "hidden=[2,4"], "never closed"),
    (["--grid", "summary=a,b"], "not an option of a single point"),
    (["--grid", "lr=1,2", "--grid-lr", 3], "already varies --lr"),
])
def test_a_bad_search_is_refused(shop, table, flags, message):
    shop.run(*table, *flags).expect(2, message)
    assert not (shop.folder / "sounder-grid").exists()


def test_a_daemon_does_not_ignore_auto(shop, table):
    shop.start("trainer", *table, "--auto").expect(2, "only sounder run does --auto")
