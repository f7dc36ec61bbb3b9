"""PyTorch in one process, with a hand-written Adagrad that is faster than its sparse one."""
import itertools
from argparse import Namespace
from typing import Any

from peers import harness
from peers.data import NUMBERS, ROWS, SLOTS, make_batches


def run(options: Namespace) -> None:
    harness.prepare_process()
    import torch
    torch.set_num_threads(2)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    dim = options.dim
    batches = itertools.cycle([tuple(map(torch.from_numpy, batch))
                               for batch in make_batches(options.batch_size, 0)])
    table = torch.empty(ROWS, dim).uniform_(-0.01, 0.01)
    squares = torch.full_like(table, 1e-6)
    widths = [SLOTS * dim + NUMBERS if options.hidden else NUMBERS, *options.hidden, 1]
    layers = [torch.nn.Linear(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
    adam = torch.optim.Adam(torch.nn.ModuleList(layers).parameters(), lr=1e-3, fused=True)

    def logits_of(rows: Any, numbers: Any) -> Any:
        if not options.hidden:
            return rows.sum(1) + layers[0](numbers).squeeze(1)
        x = torch.cat([rows, numbers], 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bf16):
            for layer in layers[:-1]:
                x = layer(x).relu_()
            return layers[-1](x).squeeze(1).float()

    def update_rows(ids: Any, gradient: Any) -> None:
        cells = (ids[:, None] * dim + torch.arange(dim)).view(-1)
        squares.view(-1).scatter_add_(0, cells, gradient * gradient)
        scale = squares.index_select(0, ids).view(-1).rsqrt_().mul_(-0.01)
        table.view(-1).scatter_add_(0, cells, gradient.mul_(scale))

    def step() -> float:
        ids, numbers, labels = next(batches)
        rows = table.index_select(0, ids.view(-1)).requires_grad_()
        logits = logits_of(rows.view(options.batch_size, -1), numbers)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
        loss.backward()
        adam.step()
        adam.zero_grad()
        update_rows(ids.view(-1), rows.grad.view(-1))
        return float(loss.item())

    harness.train(options, step)


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--bf16", action="store_true", help="autocast the dense layers")
    options = parser.parse_args()
    if options.role:
        run(options)
    else:
        harness.launch(0, 1, options.seconds, {})


if __name__ == "__main__":
    main()
