"""PaddlePaddle 3.0's parameter servers (fleet), 2 x 2, async.

3.0.0 is the last release on PyPI with this mode: 3.1.0 lacks its operators, and 3.1.1 its runtime.
Its sync mode, like 2.6's, crashes at the first step, because send_barrier calls a communicator
that is never made. paddle_fluid.py uses an older release for that.

Feeding from memory is about as fast as train_from_dataset, and can be timed step by step.
"""
import itertools
import os
from argparse import Namespace
from typing import Any

from peers import harness
from peers.data import NUMBERS, ROWS, SLOTS, make_batches

# One update a batch, sent soon. The defaults merge 12 batches, and look every 10 ms.
CLIENT_FLAGS = [
    "-pserver_push_dense_merge_limit=0",
    "-pserver_push_sparse_merge_limit=0",
    "-pserver_async_push_dense_interval_ms=1",
    "-pserver_async_push_sparse_interval_ms=1",
    "-bthread_concurrency=4",
    "-max_body_size=314217728",
    "-socket_max_unwritten_bytes=2048000000",
]


def describe_cluster(role: harness.Role) -> None:
    host, port = (role.servers if role.is_server else role.trainers)[role.rank].split(":")
    os.environ.update(
        TRAINING_ROLE="PSERVER" if role.is_server else "TRAINER", POD_IP=host, PADDLE_PORT=port,
        PADDLE_PSERVERS_IP_PORT_LIST=",".join(role.servers), PADDLE_TRAINER_ID=str(role.rank),
        PADDLE_TRAINER_ENDPOINTS=",".join(role.trainers),
        PADDLE_TRAINERS_NUM=str(len(role.trainers)))


def build_loss(paddle: Any, options: Namespace) -> Any:
    ids = paddle.static.data("ids", [-1, 1], "int64", lod_level=1)
    numbers = paddle.static.data("numbers", [-1, NUMBERS], "float32")
    labels = paddle.static.data("labels", [-1, 1], "float32")
    rows = paddle.static.nn.sparse_embedding(ids, [ROWS + 1, options.dim], param_attr="rows")
    rows = paddle.reshape(rows, [-1, SLOTS * options.dim])
    x = paddle.concat([rows, numbers], 1) if options.hidden else numbers
    for width in options.hidden:
        x = paddle.static.nn.fc(x, width, activation="relu")
    x = paddle.static.nn.fc(x, 1)
    logits = x if options.hidden else x + paddle.sum(rows, 1, keepdim=True)
    return paddle.nn.functional.binary_cross_entropy_with_logits(logits, labels)


def make_strategy(fleet: Any, servers: int) -> Any:
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.a_sync_configs = {"launch_barrier": False}  # it looks only every 3 s
    table = strategy.strategy.downpour_table_param.add(
        table_name="rows", table_class="MemorySparseTable", shard_num=servers)
    for rule in (table.accessor.embed_sgd_param, table.accessor.embedx_sgd_param):
        rule.name = "StdAdaGradSGDRule"
        rule.adagrad.initial_range = 0.01
    return strategy


def make_feeds(paddle: Any, options: Namespace) -> list[dict[str, Any]]:
    """Id 0 is Paddle's padding, so every id is raised by one."""
    lengths, place = [[SLOTS] * options.batch_size], paddle.CPUPlace()
    return [{"ids": paddle.base.create_lod_tensor(ids.reshape(-1, 1) + 1, lengths, place),
             "numbers": numbers, "labels": labels[:, None]}
            for ids, numbers, labels in make_batches(options.batch_size, options.role.rank)]


def run(options: Namespace, role: harness.Role) -> None:
    harness.prepare_process()
    describe_cluster(role)
    import paddle
    fleet = paddle.distributed.fleet
    paddle.enable_static()
    fleet.init()
    loss = build_loss(paddle, options)
    strategy = make_strategy(fleet, len(role.servers))
    fleet.distributed_optimizer(paddle.optimizer.Adam(1e-3), strategy).minimize(loss)
    runtime = fleet.fleet._runtime_handle
    runtime.ps_desc_builder.ps_desc.init_gflags = " ".join(CLIENT_FLAGS)
    if role.is_server:
        fleet.init_server()
        fleet.run_server()
        return
    feeds = itertools.cycle(make_feeds(paddle, options))
    harness.wait_for_servers(role)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    dense_tables = paddle.distributed.ps.utils.public.get_the_one_recv_context(runtime.context)

    def step() -> float:
        value, = executor.run(loss.block.program, next(feeds), [loss], use_program_cache=True)
        # Only train_from_dataset pulls the dense weights by itself.
        for table, names in dense_tables.items():
            runtime._worker.pull_dense_params(paddle.static.global_scope(), table, names)
        return float(value)

    harness.train(options, step)


def main() -> None:
    options = harness.make_parser(__doc__).parse_args()
    if options.role:
        run(options, options.role)
    else:
        harness.launch(2, 2, options.seconds,
                       {"FLAGS_enable_pir_api": "0", **harness.old_mkl_variables()})


if __name__ == "__main__":
    main()
