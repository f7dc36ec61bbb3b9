"""A PyTorch model whose embeddings and dense weights live on pservers.

    python3 train.py CLICKS BATCHES [OPTION]...
    sounder run --pservers 2 --trainers 2 --trainer-command 'python3 train.py CLICKS BATCHES'

CLICKS is in the Criteo format, of which this reads the categories. It prints the final log loss.
"""
import hashlib
import sys
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import sounder.torch

SLOTS, DIM, BATCH = 26, 8, 64


class Model(torch.nn.Module):  # type: ignore[misc]
    """The slots attend to each other."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = sounder.torch.Embedding("embedding", DIM)
        self.attention = torch.nn.MultiheadAttention(DIM, 2, batch_first=True)
        self.head = torch.nn.Linear(SLOTS * DIM, 1)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        slots = self.embedding(ids)  # [examples, SLOTS, DIM]
        mixed, _ = self.attention(slots, slots, slots, need_weights=False)
        return self.head((slots + mixed).flatten(1)).squeeze(1)


def id_of(slot: int, category: str) -> int:
    """Python's hash() would differ between the trainers."""
    digest = hashlib.blake2b(f"{slot} {category}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def read(path: Path) -> tuple[torch.Tensor, torch.Tensor]:
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    ids = [[id_of(slot, cell) for slot, cell in enumerate(cells[-SLOTS:])] for cells in lines]
    return torch.tensor(ids), torch.tensor([float(cells[0]) for cells in lines])


def main(clicks: str, batches: str, *flags: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(1)
    ids, labels = read(Path(clicks))
    model = Model()
    with sounder.torch.Trainer(model, flags) as trainer:
        for number in trainer.batches(int(batches)):
            batch = (torch.arange(BATCH) + number * BATCH) % len(ids)
            loss = binary_cross_entropy_with_logits(model(ids[batch]), labels[batch])
            loss.backward()
            trainer.step(loss, BATCH)
        if trainer.is_chief:
            with torch.no_grad():
                print(binary_cross_entropy_with_logits(model.eval()(ids), labels).item())


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
