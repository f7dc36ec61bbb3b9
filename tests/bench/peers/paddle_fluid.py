"""PaddlePaddle 1.8's parameter servers (fleet), 2 x 2, sync or async.

The sync mode of 2.6 and 3.0 crashes (see paddle_async.py), and this one's runs. Its async mode is
no faster than 3.0's, so the benchmark leaves that out.
"""
from __future__ import annotations

import itertools
from argparse import Namespace
from importlib import import_module
from typing import Any

from peers import harness
from peers.data import NUMBERS, ROWS, SLOTS, make_batches

FLEET = "paddle.fluid.incubate.fleet"


def build_loss(fluid: Any, options: Namespace) -> Any:
    layers = fluid.layers
    ids = fluid.data("ids", [-1, 1], "int64")
    numbers = fluid.data("numbers", [-1, NUMBERS], "float32")
    labels = fluid.data("labels", [-1, 1], "float32")
    table = fluid.ParamAttr("rows", fluid.initializer.Uniform(-0.01, 0.01))
    rows = layers.embedding(ids, [ROWS, options.dim], is_sparse=True, param_attr=table)
    rows = layers.reshape(rows, [-1, SLOTS * options.dim])
    x = layers.concat([rows, numbers], 1) if options.hidden else numbers
    for width in options.hidden:
        x = layers.fc(x, width, act="relu")
    x = layers.fc(x, 1)
    logits = x if options.hidden else x + layers.reduce_sum(rows, 1, keep_dim=True)
    return layers.mean(layers.sigmoid_cross_entropy_with_logits(logits, labels))


def make_optimizer(fluid: Any) -> Any:
    """Adam on the dense weights and Adagrad on the rows, as the one optimizer that fleet takes."""
    adam = fluid.optimizer.Adam(1e-3)
    adagrad = fluid.optimizer.Adagrad(0.01, initial_accumulator_value=1e-6)
    apply_adam = adam.apply_gradients
    adam.apply_gradients = lambda pairs: (
        apply_adam([pair for pair in pairs if pair[0].name != "rows"])
        + adagrad.apply_gradients([pair for pair in pairs if pair[0].name == "rows"]))
    return adam


def run(options: Namespace, role: harness.Role) -> None:
    harness.prepare_process()
    fluid = import_module("paddle.fluid")
    roles = import_module(f"{FLEET}.base.role_maker")
    transpiler = import_module(f"{FLEET}.parameter_server.distribute_transpiler")
    fleet = transpiler.fleet
    kind = roles.Role.SERVER if role.is_server else roles.Role.WORKER
    fleet.init(roles.UserDefinedRoleMaker(role.rank, kind, len(role.trainers), role.servers))
    loss = build_loss(fluid, options)
    strategy = transpiler.SyncStrategy() if options.sync else transpiler.AsyncStrategy()
    strategy.get_program_config().wait_port = False  # it looks only every 3 s
    fleet.distributed_optimizer(make_optimizer(fluid), strategy).minimize(loss)
    if role.is_server:
        fleet.init_server()
        fleet.run_server()
        return
    feeds = itertools.cycle([
        {"ids": ids.reshape(-1, 1), "numbers": numbers, "labels": labels[:, None]}
        for ids, numbers, labels in make_batches(options.batch_size, role.rank)])
    harness.wait_for_servers(role)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fleet.startup_program)
    fleet.init_worker()
    harness.train(options, lambda: float(
        executor.run(fleet.main_program, next(feeds), [loss.name], use_program_cache=True)[0]))


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--sync", action="store_true")
    options = parser.parse_args()
    if options.role:
        run(options, options.role)
    else:
        # With CPU_NUM=1 the communicator merges nothing.
        harness.launch(2, 2, options.seconds, {"CPU_NUM": "1", **harness.old_mkl_variables()})


if __name__ == "__main__":
    main()
