"""sounder compare, and the regression cases that PaddlePaddle's users bring."""
import json
import random
import re

import pytest

from harness import ROOT, real_data

pytestmark = pytest.mark.waits

ASYNC = {"FLAGS_communicator_send_queue_size": "2", "FLAGS_communicator_max_merge_var_num": "2",
         "FLAGS_communicator_max_send_grad_num_before_recv": "2"}
CASES = {
    "sync": ("sync", {}, 1e-2),
    "sync-l2": ("sync", {"USE_L2_DECAY": "1"}, 1e-7),
    "async": ("async", ASYNC, 100),
    "async-decay": ("async", {**ASYNC, "LR_DECAY": "1"}, 100),
    "async-2": ("async", {**ASYNC, "FLAGS_communicator_independent_recv_thread": "0",
                          "FLAGS_communicator_is_sgd_optimizer": "0"}, 100),
}


@pytest.fixture
def made_up(shop):
    """Learnable examples in the ctr format."""
    draw = random.Random(1)

    def line():
        deep = [draw.randrange(300) for _ in range(draw.randint(1, 7))]
        wide = [draw.randrange(40) for _ in range(draw.randint(1, 5))]
        label = draw.random() < (0.6 if wide[0] % 2 else 0.05)
        return f"{' '.join(map(str, deep))}\t{' '.join(f'{n}:1' for n in wide)}\t{label:d}\n"
    shop.write("ctr/data.meta.txt", "dnn_input_dim: 300\nlr_input_dim: 40\n")
    return shop.write("ctr/train.txt", "".join(line() for _ in range(3200)))


@pytest.fixture(params=["made-up", "avazu"])
def data(request, made_up):
    return made_up if request.param == "made-up" else real_data("ctr/train.txt")


def compare(shop, data, *flags, **popen):
    return shop.start("sounder", "compare", "--model", "ctr", "--train", data, *flags, **popen)


def table(process):
    rows = re.findall(r"^ +(\d+) +(\S+) +(\S+) +(\S+)", process.output, re.MULTILINE)
    return [tuple(map(float, row)) for row in rows]


@pytest.mark.parametrize("case", CASES)
def test_the_five_cases(shop, data, case):
    mode, env, delta = CASES[case]
    run = compare(shop, data, "--mode", mode, "--batch-size", 2, "--steps", 5, "--delta", delta,
                  "--job-name", case, "--log-dir", "logs", env=env).expect(0)
    assert len(table(run)) == 5 and run.output.endswith("PASS\n")
    assert "warning" not in run.log
    logs = {str(path.relative_to(shop.folder / "logs")): path.read_text()
            for path in shop.folder.glob("logs/*/*")}
    assert sorted(logs) == [*(f"cluster/{case}.{name}.log" for name in (
        "pserver-0", "pserver-1", "trainer-0", "trainer-1")), f"local/{case}.trainer-0.log"]
    assert f"{mode} mode" in logs[f"cluster/{case}.trainer-1.log"]
    assert "sync mode: 2 examples a step, in 1 slice" in logs[f"local/{case}.trainer-0.log"]


LONG = ["--batch-size", 16, "--steps", 200, "--lr", 0.05]


@pytest.mark.parametrize("case", ["sync", "sync-l2"])
def test_the_sync_cases_hold_tightly(shop, data, case):
    env = CASES[case][1]
    compare(shop, data, "--batch-size", 2, "--steps", 5, "--delta", 1e-7, env=env).expect(0)
    for batch in 2, 16:
        run = compare(shop, data, *LONG, "--batch-size", batch, "--delta", 1e-5, env=env)
        losses = [row[1] for row in table(run.expect(0))]
        assert len(losses) == 200 and sum(losses[-50:]) / 50 < losses[0] - 0.02


def test_a_cluster_that_learns_nothing_is_rejected(shop, made_up):
    job = [*LONG, "--delta", 0.1, "--mode", "async", "--trainers", 1, "--send-queue-size", 1]
    compare(shop, made_up, *job).expect(0)
    run = compare(shop, made_up, *job, env={"FLAGS_communicator_fake_rpc": "1"}).expect(1)
    assert run.output.endswith("FAIL\n") and " *\n" in run.output
    assert table(run)[0][3] < 1e-6


def test_an_async_step_covers_the_examples_of_a_local_one(shop, made_up):
    run = compare(shop, made_up, "--mode", "async", "--threads", 2, "--batch-size", 8, "--steps", 9,
                  "--lr", 0, "--delta", 1e-7).expect(0)
    assert len(table(run)) == 9 and len({row[1] for row in table(run)}) > 3


@pytest.mark.parametrize("case", ["async", "async-decay", "async-2"])
def test_the_async_cases_with_hogwild_threads(shop, made_up, case):
    compare(shop, made_up, "--mode", "async", "--threads", 2, "--batch-size", 4, "--steps", 5,
            "--delta", 1e-3, env=CASES[case][1]).expect(0)


def test_the_schedule_keeps_pace_with_the_local_one(shop, made_up):
    compare(shop, made_up, *LONG, "--mode", "half-async", "--trainers", 1, "--threads", 2,
            "--lr-schedule", "exponential", "--lr-decay-steps", 20, "--lr-decay-rate", 0.5
            ).expect(0)


@pytest.mark.parametrize("threads, steps", [(1, 6), (3, 5)])
def test_async_steps_after_a_short_batch_are_left_out(shop, made_up, threads, steps):
    run = compare(shop, made_up, "--mode", "async", "--threads", threads, "--batch-size", 600,
                  "--epochs", 3, "--lr", 0, "--delta", 1e-6).expect(0)
    assert len(table(run)) == steps and "later steps are left out" in run.output


def test_a_baseline(shop, made_up):
    job = [*LONG, "--steps", 20, "--test", made_up, "--delta", 1e-6]
    compare(shop, made_up, *job, "--save-baseline", "base.json").expect(0)
    saved = (shop.folder / "base.json").read_text()
    shop.write("base.json", saved.replace("\n", "\r\n").encode("utf-8-sig"))
    compare(shop, made_up, *job, "--baseline", "base.json").expect(0)

    def failure(*flags):
        return compare(shop, made_up, *job, "--baseline", "base.json", *flags).expect(1).output
    assert "local against baseline: 19 of 20 steps" in failure("--lr", 0.06, "--save-baseline", "x")
    assert not (shop.folder / "x").exists()
    assert "the runs have 10 and 20 steps" in failure("--steps", 10)
    assert "no test AUC" in failure("--test", "")
    changed = json.loads(saved)
    changed["cluster"]["auc"] += 0.006
    shop.write("base.json", json.dumps(changed))
    assert re.search("cluster against baseline: the test AUC .* not within 0.005", failure())


@pytest.mark.parametrize("flags, reason", [
    (["--baseline", "absent"], "absent: No such file"),
    (["--baseline", "ctr/train.txt"], "ctr/train.txt:1: it is not JSON"),
    (["--baseline", "other.json"], "is not a version 1 baseline"),
    (["--save-baseline", "ctr/train.txt"], "would overwrite"),
    (["--train", "-"], "standard input"),
    (["--steps", 0], "nothing to compare"),
    (["--model", "ctr", "--format", "vw"], "--model ctr reads --format ctr"),
    (["--mode", "geo", "--l2-rows", "all"], "geo cannot honour --l2-rows all"),
    (["--lr", 20, "--l2", 0.1, "--l2-rows", "all"], "--l2-rows all needs --sparse-lr x"),
    (["--lr", "1e30"], "diverged"),
])
def test_what_cannot_be_compared(shop, made_up, flags, reason):
    shop.write("other.json", "{}")
    compare(shop, made_up, *flags).expect(2, reason)


def test_the_jobs_outputs_are_left_alone(shop, made_up):
    shop.write("summary.json", "kept")
    (shop.folder / "tmp").mkdir()
    compare(shop, made_up, "--summary", "summary.json", "--loss-log", "loss.tsv",
            env={"TMPDIR": "tmp"}).expect(0)
    assert (shop.folder / "summary.json").read_text() == "kept"
    assert not (shop.folder / "loss.tsv").exists() and not list(shop.folder.glob("tmp/*"))


def test_the_nightly_example(shop, clicks):
    env = {"TRAIN": clicks, "TEST": clicks}
    for flag in "--save-baseline", "--baseline":
        shop.start("sounder", "compare", "--config", ROOT / "examples/nightly.env", flag,
                   "base.json", env=env).expect(0)


@pytest.mark.parametrize("line, reason", [
    ("1 x\t2:1\t0", 'column deep: "x" is not an id'),
    ("1:1\t2:1\t0", 'column deep: "1:1" is not an id'),
    ("-1\t2:1\t0", 'column deep: "-1" is not an id'),
    ("300\t2:1\t0", "column deep: id 300 is outside dnn_input_dim: 300"),
    ("1\t40:1\t0", "column wide: id 40 is outside lr_input_dim: 40"),
    ("1\t2:\t0", 'column wide: "2:" lacks its value'),
    ("1\t2:nan\t0", 'column wide: "nan" is not a number'),
    ("1\t2:1\t2", 'column label: "2" is not a label'),
    ("1 2:1 0", "column 2: the line has 1 column, and ctr data has 3"),
])
def test_a_bad_ctr_line_is_named(shop, made_up, line, reason):
    made_up.write_text(made_up.read_text() + line)
    shop.run("--model", "ctr", "--train", "ctr").expect(2, f"ctr/train.txt:3201: {reason}")


def test_ctr_lines_as_people_save_them(shop):
    def model(text):
        return shop.train("--model", "ctr", "--train", shop.write("data", text))["model_hash"]
    largest = 2**64 - 1
    clean = model(f"0 {largest}\t3:1 4:0.5\t1\n\t\t0\n5\t3:1\t0\n")
    assert model(f'\ufeff 0  {largest} \t"3:1.0 4:.5"\t1.0\r\n\t\t0\t\r\n\r\n5\t3\tno') == clean
    assert model(f"0 {largest}\t3:1 4:1\t1\n\t\t0\n5\t3:1\t0\n") != clean
