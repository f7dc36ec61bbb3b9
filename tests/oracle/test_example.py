"""examples/pytorch, against the same model and optimizer in PyTorch alone."""
import importlib
import sys

import pytest
import torch

from harness import BUILD, ROOT, Cluster
from saved import read_export

EXAMPLE = ROOT / "examples/pytorch"
LIBRARY = str(BUILD / "lib/libsounder.so")
SGD = ["--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.5]
STEPS = 30


def train_in_pytorch(example, client, ids, labels):
    model = example.Model()
    client.declare([example.sounder.Table("embedding", example.DIM, 0.01)],
                   [example.sounder.Tensor(name, tuple(each.shape), each.shape[-1] ** -0.5)
                    for name, each in model.named_parameters()])
    distinct, places = torch.from_numpy(ids.view("i8")).unique(return_inverse=True)
    (rows,), dense = client.pull([distinct.numpy()])
    torch.nn.utils.vector_to_parameters(torch.from_numpy(dense), model.parameters())
    table = torch.from_numpy(rows).requires_grad_()
    optimizer = torch.optim.SGD([table, *model.parameters()], lr=0.5)
    losses = []
    for batch in torch.arange(STEPS * 2 * example.BATCH).view(STEPS, -1) % len(ids):
        optimizer.zero_grad()
        loss = example.binary_cross_entropy_with_logits(model(table[places[batch]]), labels[batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, table.detach().numpy()


def test_embeddings_on_pservers_train_as_in_pytorch(shop, monkeypatch):
    shop.start("sounder", "synth", "--examples", 1000, "--output", "clicks").expect(0)
    cluster = Cluster(shop, *SGD, "--checkpoints", "saved")
    for number in range(2):
        cluster.start(f"pserver {number}")
        cluster.members[f"trainer {number}"] = shop.start(
            sys.executable, EXAMPLE / "train.py", "clicks", STEPS, *cluster.flags, "--endpoints",
            ",".join(cluster.endpoints), "--trainer-id", number, env={"LIBSOUNDER": LIBRARY})
    cluster.expect(0)
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)

    monkeypatch.setenv("LIBSOUNDER", LIBRARY)
    monkeypatch.syspath_prepend(EXAMPLE)
    example = importlib.import_module("train")
    with example.sounder.Client([]) as client:
        losses, table = train_in_pytorch(example, client, *example.read(shop.folder / "clicks"))
    assert shop.losses() == pytest.approx(losses, abs=1e-5)
    assert read_export(shop.folder / "model")["embedding.rows"] == pytest.approx(table, abs=1e-5)
    assert float(cluster.members["trainer 0"].output) < losses[0] - 0.05
