"""A pserver, as a client in another language meets it."""
import math
import signal
import struct

import grpc
import pytest
import sounder_pb2 as pb

from harness import Cluster
from wire import Stream, declaration, push

pytestmark = pytest.mark.threads

INVALID = grpc.StatusCode.INVALID_ARGUMENT
TOO_LARGE = grpc.StatusCode.RESOURCE_EXHAUSTED
REFUSED = grpc.StatusCode.FAILED_PRECONDITION


def serve(shop, pservers=1):
    cluster = Cluster(shop, pservers=pservers)
    server = cluster.start("pserver 0")
    server.await_log("listening")
    return server, cluster.endpoints[0]


def test_a_round_applies_the_mean_once(shop):
    _, address = serve(shop)
    pulls = dict(pulls=[pb.Pull(keys=[5, 2**64 - 1, 9])], pull_dense=True)
    requests = [pb.Request(push=push(first_slice=0), **pulls),
                pb.Request(push=push([5, 2**64 - 1], [6, 4, 8, 16], first_slice=1), **pulls)]
    with Stream(address) as first, Stream(address) as second:
        for stream in first, second:
            stream.ask(declaration(slices=2))
        first.send(requests[0])
        replies = [second.ask(requests[1]), first.receive(), first.ask(requests[0])]
        assert first.ask(pb.Request(round=1, digest=True)).digest.rows == 2
    for reply in replies:
        assert reply.rows == [0, 0, 0, -1, 1, 1]
        assert reply.dense == [0, -1, -2]
        assert (reply.result.examples, reply.result.loss) == (4, 2)


def test_a_request_in_pieces_equals_a_whole_one(shop):
    _, address = serve(shop)
    with Stream(address) as stream:
        stream.ask(declaration())
        reply = stream.ask(pb.Request(more=True, push=push(dense=[4])),
                           pb.Request(more=True, push=push([6], dense=[8, 12])),
                           pb.Request(pulls=[pb.Pull(keys=range(5, 400_005))], pull_dense=True))
    assert reply.dense == [0, -1, -2]
    assert reply.rows[:6] == [0.5, 0, 0.5, 0, 1, 1] and len(reply.rows) == 800_000


def pushing(*arguments, **changes):
    return pb.Request(push=push(*arguments, **changes))


def lean_push(values=(4, 8, 12, 2, 4), **rows):
    """The default push, with its values in the request."""
    rows = pb.Rows(**{"count": 1, **rows})
    return pb.Request(push=pb.Push(slices=1, examples=2, loss=1, dense_count=3, rows=[rows]),
                      values=struct.pack(f"<{len(values)}f", *values))


def test_a_push_may_name_a_kept_pull_in_place_of_its_keys(shop):
    _, address = serve(shop)
    with Stream(address) as stream, Stream(address) as other:
        stream.ask(declaration())
        assert stream.ask(pb.Request(pulls=[pb.Pull(keys=[5])], keep_pull=1)).kept
        assert stream.ask(pb.Request(pulls=[pb.Pull(keys=[9])], keep_pull=2)).kept
        for number, (kept, rows) in enumerate([(1, [0.5, 0, 1, 1]), (2, [0.5, 0, 0.5, 0]),
                                               (1, [0, -1, 0.5, 0])]):
            request = lean_push(kept_pull=kept)
            request.MergeFrom(pb.Request(round=number, pulls=[pb.Pull(keys=[5, 9])]))
            assert stream.ask(request).rows == rows
        other.ask(declaration())
        with pytest.raises(grpc.RpcError, match="this stream has no such keys"):
            other.ask(lean_push(kept_pull=1))


WIDE = pb.Table(name="wide", width=4096)
GOOD_START = pb.Request(more=True, push=push())
BAD_REQUESTS = [
    ([b"\xff\xff\xff"], INVALID, "not a sounder.Request"),
    ([b"\x2a\x00" * 1_000_000], TOO_LARGE, "too many fields"),
    ([pb.Request(pulls=[pb.Pull(keys=range(600_000))])], TOO_LARGE, "larger than max"),
    ([pb.Request(pulls=[pb.Pull(table=1, keys=range(300_000))])], TOO_LARGE, "4 GiB"),
    ([pushing(values=[1, math.nan])], INVALID, "rows is not finite"),
    ([pushing(dense=[1, 2, math.inf])], INVALID, "dense weights is not finite"),
    ([pushing(loss=math.nan)], INVALID, "loss is not finite"),
    ([pushing(values=[1])], INVALID, "not 2 each"),
    ([pushing(dense=[1, 2])], INVALID, "2 dense values"),
    ([pushing(dense=[1, 2, 3, 4])], INVALID, "4 dense values"),
    ([pushing([6, 5], [1] * 4)], INVALID, "not strictly ascending"),
    ([pushing([2**63])], INVALID, "belongs to another pserver"),
    ([lean_push([1, 2, 3, 4], keys=[5])], INVALID, "lacks values of rows"),
    ([lean_push([1] * 6, keys=[5])], INVALID, "more than the push counts"),
    ([lean_push([1, 2, 3, 4, math.nan], keys=[5])], INVALID, "rows is not finite"),
    ([lean_push(keys=[5, 6])], INVALID, "not 2 each"),
    ([lean_push(kept_pull=1)], INVALID, "no such keys"),
    ([lean_push(kept_pull=3)], INVALID, "no such keys"),
    ([pb.Request(keep_pull=3)], INVALID, "keep_pull is above 2"),
    ([pushing(dense_count=3)], INVALID, "both forms"),
    ([pushing(table=2)], INVALID, "no table 2"),
    ([pushing(examples=0)], INVALID, "no examples"),
    ([pushing(first_slice=2)], INVALID, "not a node"),
    ([pushing(slices=0)], INVALID, "not a node"),
    ([pb.Request(push=push(), round=9)], grpc.StatusCode.ABORTED, "round 9"),
    ([GOOD_START, pushing(dense=[])], INVALID, "not strictly ascending"),
    ([GOOD_START, pb.Request(pulls=[pb.Pull(table=7)])], INVALID, "no table 7"),
    ([GOOD_START, None], INVALID, "in the middle of a request"),
    ([pb.Request(more=True, push=push(dense=[3e38] * 3)), pushing(first_slice=1, dense=[3e38] * 3)],
     INVALID, "sum of the gradients is not finite"),
    ([pb.Request(load=pb.Load(first_dense=2, dense=[1, 1]))], INVALID, "goes past"),
    ([pb.Request(load=pb.Load(dense=[7], rows=pb.Rows(keys=[1], values=[1, math.nan])))], INVALID,
     "rows is not finite"),
    ([pb.Request(load=pb.Load(dense=[7]), digest=True)], INVALID, "a request of its own"),
    ([declaration(servers=2, seed=1)], REFUSED, "seed"),
    ([declaration(servers=2, server_id=1)], REFUSED, "this is pserver 0"),
    ([declaration(servers=2, protocol=99)], REFUSED, "protocol"),
    ([declaration(servers=2, tables=[pb.Table(name="a")])], INVALID, "width of a"),
    ([declaration(servers=2, tensors=[pb.Tensor(name="t", rows=2**32 - 1, columns=2**32 - 1)])],
     TOO_LARGE, "limit"),
    ([declaration(servers=2, dense_rule=pb.UpdateRule(optimizer="\x1b[2J"))], INVALID, '"?[2J"'),
]


def test_a_bad_request_gets_an_error_and_changes_nothing(shop):
    server, address = serve(shop, pservers=2)
    declare = declaration(servers=2, slices=2, tables=[*declaration().declaration.tables, WIDE])

    def digest():
        with Stream(address) as reader:
            return reader.ask(pb.Request(digest=True)).digest

    with Stream(address) as stream:
        stream.ask(declare)
    before = digest()
    for pieces, code, phrase in BAD_REQUESTS:
        with Stream(address) as stream, pytest.raises(grpc.RpcError) as failure:
            stream.ask(declare)
            stream.ask(*pieces)
        assert (failure.value.code(), phrase in failure.value.details()) == (code, True), phrase
        assert digest() == before, phrase

    with Stream(address) as stream:
        stream.ask(declare)
        assert stream.ask(pushing(slices=2)).result.examples == 2
        with pytest.raises(grpc.RpcError, match="only before the first update"):
            stream.ask(pb.Request(load=pb.Load(dense=[7])))
    assert digest().rows == 1
    server.signal(signal.SIGTERM)
    server.expect(128 + signal.SIGTERM)


def test_a_stream_must_declare_before_it_pushes(shop):
    _, address = serve(shop)
    for request in pushing(), pb.Request(digest=True):
        with Stream(address) as stream, pytest.raises(grpc.RpcError) as failure:
            stream.ask(request)
        assert failure.value.code() == REFUSED
