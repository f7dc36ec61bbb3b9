"""A pserver's Exchange stream, spoken from proto/sounder.proto alone."""
import queue

import grpc
import sounder_pb2 as pb

from harness import DEADLINE_S


def declaration(**changes):
    """One table of width 2 and three dense weights, all starting at 1, under SGD at 0.5."""
    rule = pb.UpdateRule(optimizer="sgd", lr=0.5)
    fields = dict(protocol=pb.PROTOCOL_VERSION, job_name="sounder", servers=1, slices=1,
                  dense_rule=rule, sparse_rule=rule, batches_per_step=1,
                  tables=[pb.Table(name="rows", width=2, center=1)],
                  tensors=[pb.Tensor(name="bias", rows=3, center=1)])
    return pb.Request(declaration=pb.Declaration(**{**fields, **changes}))


def push(keys=(5,), values=(2, 4), table=0, **changes):
    fields = dict(slices=1, examples=2, loss=1, dense=[4, 8, 12],
                  rows=[pb.Rows(table=table, keys=keys, values=values)])
    return pb.Push(**{**fields, **changes})


class Stream:
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.outbox = queue.Queue()
        method = self.channel.stream_stream("/sounder.Parameters/Exchange",
                                            response_deserializer=pb.Reply.FromString)
        self.replies = method(iter(self.outbox.get, None), timeout=DEADLINE_S, wait_for_ready=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.outbox.put(None)
        self.channel.close()

    def send(self, *pieces):
        """A piece is a message, raw bytes, or None to end the stream."""
        for piece in pieces:
            self.outbox.put(piece.SerializeToString() if isinstance(piece, pb.Request) else piece)

    def receive(self):
        whole = pb.Reply()
        for piece in self.replies:
            whole.MergeFrom(piece)
            if not piece.more:
                return whole

    def ask(self, *pieces):
        self.send(*pieces)
        return self.receive()
