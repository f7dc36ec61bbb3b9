"""sounder grid, --report and --tensorboard."""
import json
import signal

import pytest

from harness import ENDLESS, SANITIZED, wait_until
from page import MARKUP, Page


@pytest.fixture
def data(shop, lines):
    return ["--train", shop.write("train", "".join(lines[:2000])),
            "--dev", shop.write("dev", "".join(lines[2000:]))]


def test_a_grid_ranks_its_points_past_a_failure(shop, data):
    grid = ["sounder", "grid", *data, "--grid_bsz", "50, 200,5e1", "--grid_lr", "1e30,0.01",
            "--grid_epoch", "1,2", "--optimizer", "sgd", "--summary", "mine", "--report", "page"]
    first = shop.start(*grid).expect(0, "point 2 of 8: bsz50-epoch1-lr0.01", "failed with status 2")
    *rows, job_file, _ = [line.split() for line in first.output.splitlines()[1:]]
    scores = [float(row[4]) for row in rows[:4]]
    assert scores == sorted(set(scores), reverse=True)
    assert [row[4] for row in rows[4:]] == ["failed"] * 4
    assert "diverged" in (shop.folder / rows[-1][-1]).read_text()
    assert not (shop.folder / "mine").exists()
    assert Page(shop.folder / "page").texts.count("bsz200-epoch2-lr1e+30 (failed)") == 1
    ranked, effects = Page(shop.folder / "page").tables[:2]
    assert ranked[0][:5] == ["run", "batch-size", "epochs", "lr", "dev AUC"]
    assert ranked[-1][:5] == ["8", "200", "2", "1e30", ""]
    assert [float(row[4]) for row in ranked[1:5]] == pytest.approx(scores, abs=6e-5)
    assert effects[-2][:3] == ["--lr", "0.01", "4"]
    assert effects[-1] == ["", "1e30", "0", "", ""]
    assert [float(cell) for cell in effects[-2][3:]] == pytest.approx(
        [scores[0], sum(scores) / 4], abs=6e-5)

    again = shop.start(*grid).expect(0)
    assert again.output == first.output and again.log.count("done already") == 4
    assert shop.train("--config", job_file[-1])["dev"]["auc"] == pytest.approx(scores[0], abs=1e-6)
    shop.start(*grid, "--dim", 4).expect(2, "was run with another --dim")
    shop.start(*grid, "--ignore", "C1").expect(2, "was run with another --ignore")


@pytest.mark.soak
def test_an_interrupted_grid_goes_on_within_its_point(shop, data):
    epochs = 15 if SANITIZED else 60
    grid = ["sounder", "grid", *data, "--grid-epoch", f"1,{epochs}", "--batch-size", 20]
    first = shop.start(*grid)
    first.await_log("point 2 of 2")
    log = shop.folder / f"sounder-grid/bsz20-epoch{epochs}-lr0.001/log"
    wait_until(lambda: log.exists() and "dev at" in log.read_text(), lambda: first.log)
    first.signal(signal.SIGTERM)
    first.expect(143)
    shop.start(*grid).expect(0, "epoch1-lr0.001, done already")
    assert "resumed from checkpoint" in log.read_text()
    resumed = json.loads((log.parent / "summary.json").read_text())
    assert resumed["model_hash"] == shop.train("--config", log.parent / "job.env")["model_hash"]


@pytest.mark.parametrize("flags, message", [
    (["--grid-lr", "0.1,fast"], '--grid-lr: "fast" is not a number'),
    (["--dev", ""], "--dev is needed"),
    (["--grid-bsz", "1," * 40, "--grid-epoch", "1," * 40], "the limit is 1000"),
])
def test_a_bad_grid_runs_nothing(shop, data, flags, message):
    shop.start("sounder", "grid", *data, *flags).expect(2, message)
    assert not (shop.folder / "sounder-grid").exists()


@pytest.mark.parametrize("command", ["run", "compare", "grid"])
def test_a_report_stands_alone_and_keeps_names_as_text(shop, command):
    rows = "".join(f"{i % 2},{i % 6},{i}\n" for i in range(400))
    shop.write(MARKUP, f"y,x,{MARKUP[:-2]}\n{rows}")
    shop.start("sounder", command, "--train", MARKUP, "--dev", MARKUP, "--ignore", MARKUP[:-2],
               "--job-name", MARKUP, "--batch-size", 20, "--report", "page").expect(0)
    page = Page(shop.folder / "page")
    assert page.tags.count("figure") == 6 and MARKUP in page.texts and MARKUP[:-2] in page.texts
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes


def test_the_curves_agree_with_the_figures_across_a_resume(shop, data):
    job = [*data, "--batch-size", 4, "--curves", "curves", "--checkpoints", "saved"]
    shop.train(*job, "--steps", 250)
    summary = shop.train(*job)
    curves = json.loads((shop.folder / "curves").read_text())["curves"]
    losses = shop.losses()
    assert curves["loss"] == [[step, pytest.approx(sum(losses[step - 4:step]) / 4)]
                              for step in range(4, 501, 4)]
    area = sum((x - x0) * (y + y0) / 2
               for (x0, y0), (x, y) in zip(curves["roc"], curves["roc"][1:]))
    assert area == pytest.approx(summary["dev"]["auc"], abs=0.002)
    predicted, observed = map(sum, zip(*curves["calibration"]))
    assert predicted / observed == pytest.approx(summary["dev"]["calibration"], abs=0.01)


def test_tensorboard_reads_the_events_and_drops_replayed_steps(shop, data):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    job = [*data, "--batch-size", 100, "--tensorboard", "board", "--checkpoints", "saved"]
    shop.train(*job, "--steps", 5)
    first = shop.start("trainer", *job, *ENDLESS)
    first.await_log("dev at step 40")
    first.kill()
    summary = shop.train(*job, "--test", "dev")
    board = events.EventAccumulator(str(shop.folder / "board")).Reload()
    assert [e.value for e in board.Scalars("train/loss")] == pytest.approx(shop.losses())
    assert [(e.step, pytest.approx(e.value)) for e in board.Scalars("dev/auc")] == [
        (e["step"], e["auc"]) for e in summary["evaluations"]]
    assert board.Scalars("test/logloss")[0].value == pytest.approx(summary["test"]["logloss"])
