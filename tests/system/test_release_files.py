"""The checkpoints and exports that a release wrote open, whole, in today's build.

What takes no rounding of its own is held exactly: the weights as they are loaded and exported, the
initial weights, and all counts. Scores and further training pass through the C library's exp and
log, and training through OpenBLAS, whose last bits differ between systems. They are held within a
tolerance here; `make compare-release` holds training to the bit, with both builds on one machine.
"""
import json
import shutil

import numpy as np
import pytest

from release import (FIXTURES, compile_example, copy_in, counts, each_case, each_release, factorise,
                     initial_hash, recorded, scores, times_trained, tool, train_on)
from saved import export_metadata, read_export

SCORING, TRAINING = 1e-6, 1e-5


def open_case(shop, case):
    copy_in(shop, case.parents[1] / "data", case)
    return recorded(case)


def assert_exports_as_released(shop):
    """The checkpoint is whole, and gives the tensors and metadata of the release's export."""
    assert "is whole" in tool(shop, "checkpoint", "verify", "saved")
    tool(shop, "export", "--from", "saved", "--output", "today.safetensors")
    paths = shop.folder / "today.safetensors", shop.folder / "model.safetensors"
    today, released = map(read_export, paths)
    assert today.keys() == released.keys()
    for name in released:
        np.testing.assert_array_equal(today[name], released[name], name)
    today, released = map(export_metadata, paths)
    assert json.loads(today.pop("options")).items() >= json.loads(released.pop("options")).items()
    assert today.items() >= released.items()


@each_case("models")
def test_a_saved_model_scores_the_same(shop, case):
    """Half of the examples have unseen ids, whose rows follow from their keys."""
    expected = open_case(shop, case)
    assert_exports_as_released(shop)
    for model in "saved", "model.safetensors":
        assert scores(shop, model, expected["input"]) == pytest.approx(expected["scores"],
                                                                       abs=SCORING)


@each_case("models")
def test_a_saved_model_loads_and_trains_on(shop, case):
    expected = open_case(shop, case)
    assert initial_hash(shop) == expected["initial_hash"]
    loaded = shop.train("--config", "job.env")
    assert "resumed from checkpoint" in shop.processes[-1].log
    assert (loaded["model_hash"], counts(loaded)) == (expected["model_hash"], expected["counts"])

    trained = train_on(shop, expected["input"], "--epochs", 4)
    assert trained["counts"] == expected["after 4 epochs"]["counts"]
    assert trained["scores"] == pytest.approx(expected["after 4 epochs"]["scores"], abs=TRAINING)


@each_release
def test_a_half_done_sync_job_ends_as_the_whole_one_did(shop, release):
    expected = open_case(shop, release / "half-done/sync")
    trained = train_on(shop, "score-small.csv")
    assert trained["counts"] == expected["counts"]
    assert trained["scores"] == pytest.approx(expected["scores"], abs=TRAINING)
    whole = np.loadtxt(shop.folder / "whole-loss.tsv")[:, 1]
    assert shop.losses() == pytest.approx(whole, abs=TRAINING)


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
@each_release
def test_a_half_done_job_trains_on_each_example_once_an_epoch(shop, release, mode):
    """Each example has a row of its own, which moves by one step whenever it is trained on."""
    expected = open_case(shop, release / "half-done" / mode)
    summary = shop.train("--config", "job.env")
    assert "resumed from checkpoint" in shop.processes[-1].log
    assert counts(summary) == expected["counts"]
    assert times_trained(shop, expected["step"]) == {expected["epochs"]: summary["rows"]}


@each_release
def test_a_programs_own_model_opens_and_trains_on(shop, release):
    copy_in(shop, release / "data", release / "library")
    expected = recorded(release)
    assert_exports_as_released(shop)
    program = compile_example(shop, release, "factorise", "libsounder.so.1")
    assert factorise(shop, program, 0, "--init-params", "model.safetensors") == pytest.approx(
        expected["factorise 20"], rel=SCORING)
    assert factorise(shop, program, 40, "--checkpoints", "saved") == pytest.approx(
        expected["factorise 40"], rel=TRAINING)
    assert "resumed from checkpoint 1 at step 20" in shop.processes[-1].log


def test_the_earliest_files_of_format_1_open(shop):
    """Their manifest lacks the columns, and some options, that a release writes."""
    shutil.copytree(FIXTURES / "format-1", shop.folder, dirs_exist_ok=True)
    expected = np.loadtxt(shop.folder / "predictions.txt")
    for model in "saved", "model.safetensors":
        assert scores(shop, model, "clicks.tsv") == pytest.approx(expected, abs=SCORING)
    assert shop.train("--config", "job.env", "--epochs", 3)["examples"] == 12
    shop.processes[-1].expect(0, "resumed from checkpoint 1 at step 2")
