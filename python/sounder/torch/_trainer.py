"""Makes a PyTorch model one trainer of a job.

The pservers hold all weights and run the optimizers. A module's forward pass pulls its embeddings,
and the backward pass leaves their gradients here. step() pushes those with the dense gradients, and
copies the new dense weights into the model.

When a member of the job is restarted, the pservers go back to the last checkpoint, and any call may
learn of it. Inside batches(), that call joins the job again, the batch under way is dropped, and
the numbering goes back too. Elsewhere we cannot move the program's data back, so the call fails.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from .._errors import InvalidError
from ._client import Client, Floats, Ids, StartOverError, Table
from ._modules import TableModule

Result = TypeVar("Result")


def _flag(name: str, value: object) -> str:
    items = value if isinstance(value, (list, tuple)) else [value]
    texts = [os.fspath(item) if isinstance(item, os.PathLike)
             else str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    return f"--{name.replace('_', '-')}={','.join(texts)}"


def _tables_of(modules: Sequence[TableModule]) -> list[Table]:
    if not modules:
        raise InvalidError("the model has no sounder.torch.Embedding or EmbeddingBag")
    tables: dict[str, Table] = {}
    for module in modules:
        name = module.table.name
        if module.pull is not None:
            raise InvalidError(f"{name} belongs to another Trainer, which is still open")
        if tables.setdefault(name, module.table) != module.table:
            raise InvalidError(f"two modules share the table {name}, but differ in "
                               "embedding_dim or scale")
    return list(tables.values())


def _end_to_end(tensors: Sequence[torch.Tensor]) -> Floats:
    parts = [tensor.detach().to("cpu", torch.float32).reshape(-1) for tensor in tensors]
    values: Floats = torch.cat([torch.zeros(0, dtype=torch.float32), *parts]).numpy()
    return values


def _gradient_of(parameter: torch.Tensor) -> torch.Tensor:
    if parameter.grad is None:
        return torch.zeros_like(parameter)
    return parameter.grad.to_dense() if parameter.grad.is_sparse else parameter.grad


class Trainer:
    """Connects `model` to a job, and takes the place of a torch.optim optimizer.

    Keyword arguments are Sounder's options, with underscores. They override `flags`, such as
    ["--lr=0.1"], and the variables that `sounder run --trainer-command` sets. With no endpoints,
    the tables are in this process. A new job starts from the chief's parameters as they are now.

    Use it in a `with` block. Leaving that by an exception ends the job as failed.
    """

    def __init__(self, model: torch.nn.Module, flags: Sequence[str] = (),
                 **options: object) -> None:
        self._modules = [each for each in model.modules() if isinstance(each, TableModule)]
        trained = {name: parameter for name, parameter in model.named_parameters()
                   if parameter.requires_grad and parameter.numel() > 0}
        self._parameters = list(trained.values())
        self._initial_dense = _end_to_end(self._parameters)
        self._row_gradients: dict[Table, list[tuple[Ids, torch.Tensor]]] = {}
        self._in_batches = False
        self._started_over = False  # since batches() gave its last number
        self._finished = False
        given = [_flag(name, value) for name, value in options.items() if value is not None]
        self._client = Client([*flags, *given], _tables_of(self._modules),
                              {name: tuple(each.shape) for name, each in trained.items()})
        try:
            self._join()
        except BaseException:
            self._client.close()
            raise
        for module in self._modules:
            module.pull = self._pull_rows

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        self._in_batches = False
        try:
            if exception_type is None:
                self.finish()
        finally:
            self.close()

    @property
    def is_chief(self) -> bool:
        """Whether this is trainer 0, which saves, and may use the model after finish()."""
        return self.own_slices.start == 0

    @property
    def slices(self) -> int:
        """Among how many slices the job shares its batches: by default, one for each trainer."""
        return int(self._place.slices)

    @property
    def own_slices(self) -> range:
        """The slices of this trainer. In sync mode, a step takes one batch for each, in turn."""
        return range(self._place.first_slice, self._place.first_slice + self._place.own_slices)

    @property
    def first_step(self) -> int:
        """How many steps had been done when this trainer joined the job."""
        return int(self._place.steps)

    def batches(self, count: int) -> Iterator[int]:
        """Yields this trainer's share of the numbers below `count`, and then calls finish().

        Call step() once for each. In a resumed job, and after a member's restart, the numbers go
        on from the last checkpoint.
        """
        self._in_batches = True
        try:
            while True:
                self._started_over = False
                for number in self._own_batches(count):
                    yield number
                    if self._started_over:
                        break
                else:
                    self.finish()
                    if not self._started_over:
                        return
        finally:
            self._in_batches = False

    def step(self, loss: torch.Tensor | float, examples: int) -> None:
        """Applies and clears the gradients that backward() has left.

        `loss` is the mean over `examples` examples. In sync mode, the update is on the mean over
        all slices' examples.
        """
        if examples < 0:
            raise InvalidError(f"a batch cannot have {examples} examples")
        if self._started_over and self._in_batches:
            self.zero_grad()
            return
        has_gradient = self._row_gradients or any(p.grad is not None for p in self._parameters)
        if examples > 0 and not has_gradient:
            raise InvalidError("there is no gradient; call loss.backward() before step()")
        rows = {table: (np.concatenate([ids for ids, _ in uses]),
                        (torch.cat([values for _, values in uses]) * examples).numpy())
                for table, uses in self._row_gradients.items()}
        dense = _end_to_end([_gradient_of(each) for each in self._parameters])
        dense *= examples
        total = float(loss.item() if isinstance(loss, torch.Tensor) else loss) * examples
        self.zero_grad()

        def exchange() -> None:
            self._client.push(examples, total, rows, dense)
            self._pull_dense()
        self._recovering(exchange)

    def zero_grad(self) -> None:
        """Drops the gradients, of the embeddings too, without applying them."""
        self._row_gradients.clear()
        for parameter in self._parameters:
            parameter.grad = None

    def wait(self) -> None:
        """Outside sync mode, waits until this trainer's steps have been applied."""
        def drain() -> None:
            self._client.call("wait")
            self._pull_dense()
        self._recovering(drain)

    def save(self) -> None:
        """On the chief, saves a checkpoint into the `checkpoints` folder now."""
        self._recovering(lambda: self._client.call("save"))

    def finish(self) -> None:
        """Waits until all trainers are done. The chief then saves, and has the final weights."""
        def await_all() -> None:
            self._client.call("finish")
            if self.is_chief:
                self._pull_dense()
            self._finished = True
        if not self._finished:
            self._recovering(await_all)

    def close(self) -> None:
        """Disconnects. Before finish(), that ends the job as failed."""
        for module in self._modules:
            module.pull = None
        self._modules = []
        self._client.close()

    def _own_batches(self, count: int) -> Iterator[int]:
        if not self._place.finished:
            for first in range(self.first_step * self.slices, count, self.slices):
                yield from (first + own for own in self.own_slices if first + own < count)

    def _join(self) -> None:
        self._finished = False
        while True:
            try:
                self._place = self._client.declare(self._initial_dense)
                if self.is_chief or not self._place.finished:
                    self._pull_dense()
                return
            except StartOverError:
                continue

    def _recovering(self, call: Callable[[], Result]) -> Result | None:
        """Gives None if the job has started over instead."""
        try:
            return call()
        except StartOverError:
            if not self._in_batches:
                raise
        self._started_over = True
        self._join()
        return None

    def _pull_dense(self) -> None:
        if self._parameters:
            dense = torch.from_numpy(self._client.pull_dense())
            parts = dense.split([each.numel() for each in self._parameters])
            for parameter, values in zip(self._parameters, parts):
                # Through .data, since a recovery may come between a forward and a backward pass.
                parameter.data.copy_(values.view(parameter.shape))

    def _pull_rows(self, table: Table, ids: Ids) -> torch.Tensor:
        values = None
        while values is None:
            values = self._recovering(lambda: self._client.pull_rows(table, ids))
        rows = torch.from_numpy(values)
        if torch.is_grad_enabled():
            rows.requires_grad_().register_hook(functools.partial(self._keep_gradient, table, ids))
        return rows

    def _keep_gradient(self, table: Table, ids: Ids, gradient: torch.Tensor) -> None:
        self._row_gradients.setdefault(table, []).append((ids, gradient.detach().clone()))
