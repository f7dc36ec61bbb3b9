"""A thousand tables, through libsounder; and tables with rules of their own, on the wire."""
import json

import grpc
import numpy as np
import pytest
import sounder_pb2 as pb

from harness import Cluster, peak_mib
from saved import export_metadata, read_export
from wire import Stream, declaration, push

TABLES = 1000
WIDTHS = [1 + t % 7 for t in range(TABLES)]
IDS = [np.arange(t, t + 12) for t in range(TABLES)]


def train(sounder, shop, steps, *flags, pservers=0, ids=IDS):
    """Takes the weights towards 0. Returns the rows, and the pservers' largest resident memory."""
    cluster = Cluster(shop, *flags, pservers=pservers, trainers=1).start_rest(but="trainer 0")
    endpoints = ["--endpoints", ",".join(cluster.endpoints)] if pservers else []
    with sounder.Client([*endpoints, *map(str, flags)]) as client:
        place = client.declare(
            [sounder.Table(f"table{t}", width, 1) for t, width in enumerate(WIDTHS)],
            [sounder.Tensor(f"tensor{i}", (2,), 1) for i in range(300)])
        for step in range(place.steps, steps):
            batch = [each[step % 2::step % 3 + 1] for each in ids]
            client.push(1, 1, batch, *client.pull(batch))
            client.wait()
        client.finish()
        rows, _ = client.pull(ids)
        peak = max(map(peak_mib, cluster.members.values()), default=0)
    cluster.expect(0)
    return np.concatenate([each.ravel() for each in rows]), peak


def export_and_tell_formats(shop):
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    manifest = json.loads(next(shop.folder.glob("saved/*/manifest.json")).read_text())
    return manifest["format"], export_metadata(shop.folder / "model")["sounder_export"]


def test_a_thousand_tables_are_trained_saved_resumed_and_exported(sounder, shop):
    saved = ["--checkpoints", shop.folder / "saved"]
    expected, _ = train(sounder, shop, 4)
    train(sounder, shop, 2, *saved, pservers=2)
    resumed, _ = train(sounder, shop, 4, *saved, "--memory-limit", "4G", pservers=3)
    assert (resumed == expected).all()

    assert export_and_tell_formats(shop) == (2, "2")
    tensors = read_export(shop.folder / "model")
    assert tensors["table999.ids"].tolist() == IDS[999].tolist()
    assert (np.concatenate([tensors[f"table{t}.rows"].ravel() for t in range(TABLES)])
            == expected).all()
    for source in "model", "saved":
        assert (train(sounder, shop, 0, "--init-params", shop.folder / source)[0] == expected).all()


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_a_thousand_tables_learn_in_the_other_modes(sounder, shop, mode):
    expected, _ = train(sounder, shop, 3)
    actual, _ = train(sounder, shop, 3, "--mode", mode, pservers=1)
    assert np.abs(actual - expected).max() < 1e-6


def test_small_tables_take_little_memory(sounder, shop):
    """With a chunk of full size for each partition that has a row, they would take over 1 GiB."""
    _, peak = train(sounder, shop, 1, pservers=1, ids=[np.arange(100)] * TABLES)
    assert peak < 128


def test_a_small_model_is_saved_in_the_first_format(shop, clicks):
    shop.train("--train", clicks, "--steps", 1, "--checkpoints", "saved")
    assert export_and_tell_formats(shop) == (1, "1")


def serve(shop, *flags):
    cluster = Cluster(shop, *flags, pservers=1)
    cluster.start("pserver 0").await_log("listening")
    return cluster.endpoints[0]


@pytest.mark.parametrize("flags", [[], ["--memory-limit", "64M"]])
def test_each_table_follows_its_rule_and_a_frozen_one_none(shop, flags):
    address = serve(shop, *flags)
    declare = declaration(ttl_steps=1, tables=[
        pb.Table(name="usual", width=2, center=1),
        pb.Table(name="own", width=2, center=1, rule=pb.UpdateRule(optimizer="adagrad", lr=0.25)),
        pb.Table(name="fixed", width=2, center=1, frozen=True)])
    rows = [pb.Rows(table=table, keys=[5], values=[2, 4]) for table in range(3)]
    pulls = [pb.Pull(table=table, keys=[5]) for table in range(3)]
    with Stream(address) as stream:
        stream.ask(declare)
        stream.ask(pb.Request(load=pb.Load(rows=rows[2])))
        with pytest.raises(grpc.RpcError, match="fixed is frozen") as refusal:
            stream.ask(pb.Request(push=push(rows=rows)))
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    with Stream(address) as stream:
        stream.ask(declare)
        reply = stream.ask(pb.Request(push=push(rows=rows[:2]), pulls=pulls))
        assert reply.rows == [0.5, 0, 0.75, 0.75, 2, 4]
        reply = stream.ask(pb.Request(round=1, push=push(rows=[]), pulls=pulls))
        assert reply.rows == [1, 1, 1, 1, 2, 4]


def test_a_declaration_may_reach_the_limits_and_not_pass_them(shop):
    address = serve(shop)
    rule = pb.UpdateRule(optimizer="rowwise-adagrad", lr=0.1)
    tables = [pb.Table(name=f"{t:063}", width=1, rule=rule) for t in range(1025)]
    tensors = [pb.Tensor(name=f"t{i:062}", rows=1) for i in range(4097)]
    for lists, limit in [((tables, tensors[1:]), "1024 tables"),
                         ((tables[1:], tensors), "4096 tensors")]:
        with Stream(address) as stream, pytest.raises(grpc.RpcError, match=limit):
            stream.ask(declaration(tables=lists[0], tensors=lists[1]))
    with Stream(address) as stream:
        stream.ask(declaration(tables=tables[1:], tensors=tensors[1:]))
        reply = stream.ask(pb.Request(pulls=[pb.Pull(table=1023, keys=[1])], pull_dense=True))
    assert (len(reply.rows), len(reply.dense)) == (1, 4096)
