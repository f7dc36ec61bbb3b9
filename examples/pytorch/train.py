"""A PyTorch model whose embeddings and dense weights live on pservers.

    python3 train.py CLICKS STEPS [TRAINER FLAG]...

CLICKS is in the Criteo format, of which this reads the categories. It prints the final log loss.
"""
import sys
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import sounder

SLOTS, DIM, BATCH = 26, 8, 64


class Model(torch.nn.Module):  # type: ignore[misc]
    """The slots attend to each other, which none of Sounder's own models does."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(DIM, 2, batch_first=True)
        self.head = torch.nn.Linear(SLOTS * DIM, 1)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        mixed, _ = self.attention(rows, rows, rows, need_weights=False)
        return self.head((rows + mixed).flatten(1)).squeeze(1)


def read(path: Path) -> tuple[sounder.Ids, torch.Tensor]:
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    ids = [[xxhash.xxh3_64_intdigest(cell, slot) for slot, cell in enumerate(cells[-SLOTS:])]
           for cells in lines]
    return np.array(ids, np.uint64), torch.tensor([float(cells[0]) for cells in lines])


def summed_loss(client: sounder.Client, model: Model, ids: sounder.Ids,
                labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Also gives the rows that it pulled."""
    (pulled,), dense = client.pull([ids])
    vector_to_parameters(torch.from_numpy(dense), model.parameters())
    rows = torch.from_numpy(pulled).requires_grad_()
    return binary_cross_entropy_with_logits(model(rows), labels, reduction="sum"), rows


def train(client: sounder.Client, ids: sounder.Ids, labels: torch.Tensor, steps: int) -> None:
    model = Model()
    place = client.declare(
        [sounder.Table("embedding", DIM, 0.01)],
        [sounder.Tensor(name, tuple(weights.shape), weights.shape[-1] ** -0.5)
         for name, weights in model.named_parameters()])
    for step in range(place.steps, 0 if place.finished else steps):
        for own in range(place.first_slice, place.first_slice + place.own_slices):
            batch = (np.arange(BATCH) + (step * place.slices + own) * BATCH) % len(ids)
            loss, rows = summed_loss(client, model, ids[batch], labels[batch])
            of_rows, *of_dense = torch.autograd.grad(loss, [rows, *model.parameters()])
            client.push(BATCH, loss.item(), [ids[batch]], [of_rows.numpy()],
                        parameters_to_vector(of_dense).numpy())
    client.finish()
    if place.first_slice == 0:
        print(summed_loss(client, model, ids, labels)[0].item() / len(ids))


def main(clicks: str, steps: str, *flags: str) -> None:
    torch.set_num_threads(1)
    ids, labels = read(Path(clicks))
    with sounder.Client(flags) as client:
        while True:
            try:
                return train(client, ids, labels, int(steps))
            except sounder.Error as error:
                if error.status != sounder.START_OVER:
                    raise


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
