"""TensorFlow: 2 parameter servers x 2 workers, async, or the same graph in one process."""
import itertools
import time
from argparse import Namespace
from typing import Any

import numpy as np

from peers import harness
from peers.data import NUMBERS, ROWS, SLOTS, make_batches


def dense_weights(tf: Any, widths: list[int]) -> tuple[Any, list[Any]]:
    """One flat variable, which takes the fewest calls, and each matrix and bias within it."""
    random = np.random.default_rng(0)
    initial = []
    for inputs, outputs in zip(widths, widths[1:]):
        bound = inputs ** -0.5
        initial += [random.uniform(-bound, bound, (inputs, outputs)), np.zeros(outputs)]
    flat = np.concatenate([array.ravel() for array in initial]).astype(np.float32)
    variable = tf.get_variable("dense", initializer=flat)
    parts = tf.split(variable, [array.size for array in initial])
    return variable, [tf.reshape(part, array.shape) for part, array in zip(parts, initial)]


class Table:
    """Shard s owns the ids with id % shards == s. A distinct id crosses the wire once each way."""

    def __init__(self, tf: Any, shards: int, dim: int, ids: Any) -> None:
        self.tf = tf
        uniform = tf.random_uniform_initializer(-0.01, 0.01)
        self.shards = [tf.get_variable(f"rows{s}", [-(-ROWS // shards), dim], initializer=uniform)
                       for s in range(shards)]
        unique, self.inverse = tf.unique(ids)
        self.count = tf.size(unique)
        self.indices = [unique]
        if shards > 1:
            owners = unique % shards
            self.indices = tf.dynamic_partition(unique // shards, owners, shards)
            order = tf.concat(tf.dynamic_partition(tf.range(self.count), owners, shards), 0)
            self.inverse = tf.gather(tf.invert_permutation(order), self.inverse)

    def pull(self) -> Any:
        tf, pulled = self.tf, []
        for shard, indices in zip(self.shards, self.indices):
            with tf.colocate_with(shard):
                pulled.append(tf.gather(shard, indices))
        return tf.gather(tf.concat(pulled, 0), self.inverse)

    def push(self, gradient: Any) -> list[Any]:
        tf, updates = self.tf, []
        sums = tf.unsorted_segment_sum(gradient, self.inverse, self.count)
        parts = tf.split(sums, tf.stack([tf.size(i) for i in self.indices]), num=len(self.shards))
        for shard, indices, part in zip(self.shards, self.indices, parts):
            with tf.colocate_with(shard):
                squares = tf.Variable(tf.fill(shard.shape, 1e-6), trainable=False)
                updates.append(tf.raw_ops.SparseApplyAdagrad(var=shard, accum=squares, lr=0.01,
                                                             grad=part, indices=indices))
        return updates


def build_graph(tf: Any, options: Namespace) -> tuple[list[Any], Any, Any]:
    """Returns the inputs, the loss and the update."""
    ids = tf.placeholder(tf.int32, [options.batch_size * SLOTS])
    numbers = tf.placeholder(tf.float32, [options.batch_size, NUMBERS])
    labels = tf.placeholder(tf.float32, [options.batch_size])
    table = Table(tf, max(len(options.role.servers), 1), options.dim, ids)
    pulled = table.pull()
    rows = tf.reshape(pulled, [options.batch_size, SLOTS * options.dim])
    x = tf.concat([rows, numbers], 1) if options.hidden else numbers
    variable, weights = dense_weights(tf, [int(x.shape[1]), *options.hidden, 1])
    for i in range(0, len(weights), 2):
        x = tf.nn.bias_add(tf.matmul(tf.nn.relu(x) if i else x, weights[i]), weights[i + 1])
    logits = x[:, 0] if options.hidden else x[:, 0] + tf.reduce_sum(rows, 1)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits))
    rows_gradient, dense_gradient = tf.gradients(loss, [pulled, variable])
    adam = tf.train.AdamOptimizer(1e-3).apply_gradients([(dense_gradient, variable)])
    return [ids, numbers, labels], loss, tf.group([adam, *table.push(rows_gradient)])


def run(options: Namespace, role: harness.Role) -> None:
    harness.prepare_process()
    import tensorflow.compat.v1 as tf  # type: ignore
    tf.disable_v2_behavior()
    config = tf.ConfigProto(intra_op_parallelism_threads=1 if role.servers else 2,
                            inter_op_parallelism_threads=2)
    target, placement = "", None
    if role.servers:
        job = "ps" if role.is_server else "worker"
        device = f"/job:{job}/task:{role.rank}"
        config.device_filters.extend(["/job:ps", device])
        server = tf.distribute.Server({"ps": role.servers, "worker": role.trainers}, job_name=job,
                                      task_index=role.rank, config=config)
        if role.is_server:
            server.join()
        target = server.target
        placement = tf.train.replica_device_setter(len(role.servers), worker_device=device)
    with tf.device(placement):
        inputs, loss, update = build_graph(tf, options)
        missing = tf.report_uninitialized_variables(tf.global_variables()) if role.rank else None
    feeds = itertools.cycle([
        dict(zip(inputs, (ids.astype(np.int32).ravel(), numbers, labels)))
        for ids, numbers, labels in make_batches(options.batch_size, role.rank)])
    session = tf.Session(target, config=config)
    if role.rank == 0:
        session.run(tf.global_variables_initializer())
    else:
        while session.run(missing).size:
            time.sleep(0.05)
    harness.train(options, lambda: float(session.run([loss, update], next(feeds))[0]))


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--one-process", action="store_true")
    options = parser.parse_args()
    if options.role:
        run(options, options.role)
    else:
        servers, trainers = (0, 1) if options.one_process else (2, 2)
        harness.launch(servers, trainers, options.seconds, {
            "TF_ENABLE_ONEDNN_OPTS": "0",
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "NO_GCE_CHECK": "true",  # or it asks the network whether it runs in a cloud
        })


if __name__ == "__main__":
    main()
