"""The modules. A call pulls the embeddings of its distinct ids into a small table, and hands that
to PyTorch's own operation, which so defines the result and the gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .._errors import InvalidError
from ._client import Ids, Table


class TableModule(torch.nn.Module):  # type: ignore[misc]
    """What the two modules share."""

    def __init__(self, name: str, embedding_dim: int, *, scale: float = 0.01,
                 padding_idx: int | None = None) -> None:
        super().__init__()
        if embedding_dim < 1:
            raise InvalidError(f"{name}: embedding_dim is {embedding_dim}, and must be at least 1")
        self.table = Table(name, embedding_dim, scale)
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        # Set while a Trainer has the module. It gives [ids, embedding_dim], with autograd.
        self.pull: Callable[[Table, Ids], torch.Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "pull": None}  # a copy is not connected

    def extra_repr(self) -> str:
        return f"{self.table.name!r}, {self.embedding_dim}"

    def _small_table(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, int | None]:
        """Gives each id's index in the table, the table, and the index of the padding, if any."""
        name = self.table.name
        if self.pull is None:
            raise InvalidError(f"{name} is not connected: use it inside "
                               "`with sounder.torch.Trainer(model)`, as a part of that model")
        values = ids.detach().cpu().numpy()
        if values.dtype.kind not in "iu":
            raise TypeError(f"{name}: ids are integers, not {ids.dtype}")
        distinct, indexes = np.unique(values.astype(np.int64).ravel(), return_inverse=True)
        padding = None
        if self.padding_idx is not None and self.padding_idx in distinct:
            padding = int(np.searchsorted(distinct, self.padding_idx))
            distinct = np.delete(distinct, padding)
        rows = self.pull(self.table, distinct)
        if padding is not None:
            zeros = rows.new_zeros(1, self.embedding_dim)
            rows = torch.cat([rows[:padding], zeros, rows[padding:]])
        indexes_as_ids = torch.from_numpy(indexes).reshape(ids.shape)
        return indexes_as_ids.to(ids.device), rows.to(ids.device), padding


class Embedding(TableModule):
    """Like torch.nn.Embedding, with an embedding for every 64-bit id.

    `name` is the table's, and modules of one name share it. An embedding starts uniform between
    minus and plus `scale`. The id `padding_idx` gives zeros, and is not stored.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        indexes, rows, _ = self._small_table(input)
        return functional.embedding(indexes, rows)


class EmbeddingBag(TableModule):
    """Like torch.nn.EmbeddingBag, with Embedding's table. `mode` is "sum", "mean" or "max"."""

    def __init__(self, name: str, embedding_dim: int, *, mode: str = "mean", scale: float = 0.01,
                 padding_idx: int | None = None, include_last_offset: bool = False) -> None:
        super().__init__(name, embedding_dim, scale=scale, padding_idx=padding_idx)
        if mode not in ("sum", "mean", "max"):
            raise InvalidError(f'{name}: mode is "sum", "mean" or "max", not {mode!r}')
        self.mode = mode
        self.include_last_offset = include_last_offset

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def forward(self, input: torch.Tensor, offsets: torch.Tensor | None = None,
                per_sample_weights: torch.Tensor | None = None) -> torch.Tensor:
        indexes, rows, padding = self._small_table(input)
        return functional.embedding_bag(
            indexes, rows, None if offsets is None else offsets.long(), mode=self.mode,
            per_sample_weights=per_sample_weights, padding_idx=padding,
            include_last_offset=self.include_last_offset and offsets is not None)
