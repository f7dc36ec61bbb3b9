"""examples/pytorch on a cluster, and the example that release 0.1.0 had in its place."""
import os
import runpy
import shlex
import signal
import sys
from types import SimpleNamespace

import pytest
import torch

import sounder.torch
from harness import BUILD, ROOT, is_alive, wait_until
from release import FIXTURES, thaw
from saved import read_export

EXAMPLE = ROOT / "examples/pytorch/train.py"
SGD = ["--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.5]
example = SimpleNamespace(**runpy.run_path(str(EXAMPLE)))


@pytest.fixture(autouse=True)
def clicks(shop):
    shop.start("sounder", "synth", "--examples", 1000, "--output", "clicks").expect(0)


def start(shop, batches, *flags, script=EXAMPLE, trainers=2, **popen):
    command = shlex.join(map(str, [sys.executable, script, "clicks", batches]))
    return shop.run("--pservers", 2, "--trainers", trainers, "--trainer-command", command,
                    "--loss-log", "loss.tsv", *flags, **popen)


def final_loss_here(shop, capsys, batches, *flags):
    example.main(str(shop.folder / "clicks"), batches, *map(str, flags))
    return capsys.readouterr().out


def train_in_pytorch(batches, ids, labels):
    torch.manual_seed(1)
    model = example.Model()
    distinct, places = ids.unique(return_inverse=True)
    with sounder.torch.Trainer(model), torch.no_grad():
        initial = model.embedding(distinct)
    model.embedding = torch.nn.Embedding.from_pretrained(initial, freeze=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for batch in (torch.arange(batches * example.BATCH) % len(ids)).split(2 * example.BATCH):
        optimizer.zero_grad()
        loss = example.binary_cross_entropy_with_logits(model(places[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, model


def test_two_trainers_train_as_pytorch_does_and_as_one_process_does(shop, capsys):
    batches = 61  # so the last step has only trainer 0's
    run = start(shop, batches, *SGD, "--checkpoints", "saved").expect(0)
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    saved = read_export(shop.folder / "model")
    losses, model = train_in_pytorch(batches, *example.read(shop.folder / "clicks"))
    assert shop.losses() == pytest.approx(losses, abs=1e-5)
    for name, module in ("embedding.rows", model.embedding), ("head.weight", model.head):
        assert saved[name] == pytest.approx(module.weight.detach().numpy(), abs=1e-5)
    assert float(run.output) < losses[0] - 0.05
    assert run.output == final_loss_here(shop, capsys, batches, *SGD, "--slices", 2)


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_the_other_modes_apply_every_batch(shop, mode):
    run = start(shop, 61, "--mode", mode, "--checkpoints", "saved").expect(0)
    assert float(run.output) < 0.6
    listed = shop.start("sounder", "checkpoint", "list", "saved").expect(0).output
    assert f"examples={61 * example.BATCH}" in listed


def await_checkpoint(shop, run):
    wait_until(lambda: list(shop.folder.glob("saved/checkpoint-*[0-9]")), lambda: run.log)


@pytest.mark.parametrize("victim", [1, 3], ids=["pserver", "trainer"])
def test_a_crash_changes_no_bit(shop, capsys, victim):
    run = start(shop, 480, "--checkpoints", "saved", "--save-steps", 10)
    await_checkpoint(shop, run)
    os.kill(run.children()[victim], signal.SIGKILL)
    run.expect(0, "starting it again")
    assert run.output == final_loss_here(shop, capsys, 480, "--slices", 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_sounder_run(shop, number):
    run = start(shop, 10**9, "--checkpoints", "saved", "--save-steps", 10, trainers=1)
    await_checkpoint(shop, run)
    children = run.children()
    run.signal(number)
    run.expect(-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not any(map(is_alive, children)), lambda: run.log)


def test_a_program_that_fails_or_is_missing_fails_the_job(shop):
    shop.run("--pservers", 1, "--trainer-command", "sh -c 'exit 5'").expect(5)
    shop.run("--pservers", 1, "--trainer-command", "no-such-program").expect(127, "no-such-program")


def test_the_released_example_runs_beside_the_package(shop):
    """Its own sounder.py comes first in its path, and is given the package's library."""
    thaw(shop, FIXTURES / "release-0.1.0", "sounder.py")
    script = thaw(shop, FIXTURES / "release-0.1.0", "train.py")
    library = {"LIBSOUNDER": str(BUILD / "lib/libsounder.so.1")}
    run = start(shop, 30, *SGD, script=script, env=library).expect(0)
    assert len(shop.losses()) == 30 and float(run.output) < shop.losses()[0] - 0.05
    alone = shop.start(sys.executable, script, "clicks", 30, *SGD, "--slices", 2, env=library)
    assert alone.expect(0).output == run.output
