"""One job that uses the large features at once, from its data to its server."""
import json
import signal
import sys

import numpy as np
import pytest

from chains import export, manifests, tool
from harness import BUILD, ENDLESS, ROOT, Cluster
from serving import Server

pa_csv = pytest.importorskip("pyarrow.csv", reason="`make deps` installs pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.skipif(not (BUILD / "lib/sounder/libsounder-parquet.so").exists(),
                                reason="`make deps` fetches Arrow")

MODEL = """
features:
  time: {dim: 8}
  item: {dim: 4}
  category: {dim: 4}
  price: {type: number, transform: log}
  seen_categories: {type: sequence, separator: ^, length: 20, table: category}
layers:
  interest: {type: attention, query: category, keys: seen_categories, hidden: [8]}
  top: {type: mlp, input: [time, item, category, price, interest], hidden: [16]}
  logit: {type: linear, input: top, units: 1}
heads:
  click: {type: binary, input: logit, label: click}
"""
VERSION = "sounder_serve_model_version"


@pytest.mark.waits
@pytest.mark.soak
def test_a_server_follows_an_async_job_on_parquet_that_loses_a_trainer(shop):
    """Each example has a time of its own, so today's change few of yesterday's embeddings."""
    maker = shop.start(sys.executable, ROOT / "examples/models/make_visits.py", 12500, 1)
    visits = pa_csv.read_csv(maker.expect(0).out)
    test = visits[12000:]
    for name, table in [("yesterday", visits[:10000]), ("today", visits[10000:12000]),
                        ("test", test)]:
        pq.write_table(table, shop.folder / f"{name}.parquet", row_group_size=200)
    job = ["--model", shop.write("model.yaml", MODEL), "--batch-size", 32]
    shop.train(*job, "--train", "yesterday.parquet", "--checkpoints", "base")
    cluster = Cluster(shop, *job, "--train", "today.parquet", "--continue-from", "base", *ENDLESS,
                      "--mode", "async", "--min-trainers", 15, "--rejoin-seconds", 1,
                      "--checkpoints", "saved", "--incremental", "--save-steps", 20,
                      "--publish", "served", "--publish-steps", 20, trainers=16).start_rest()
    chief = cluster.members["trainer 0"]
    chief.await_log("published step")
    server = Server(shop, "served").await_ready()
    cluster.members.pop("trainer 5").kill()
    chief.await_log("lost: trainer 5")
    for done in "saved", "published":
        chief.await_log(f"(?s)lost: trainer 5.*{done} step[^\n]*of changes")
    at_the_loss = server.metrics()[VERSION]
    server.await_metric(VERSION, lambda served: served > at_the_loss)
    chief.signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)
    assert export(shop, "saved") != export(shop, "base")

    server.await_version(manifests(shop, "served")[-1]["number"])
    columns = {name: list(map(str, test[name].to_pylist()))
               for name in ("time", "item", "category", "seen_categories")}
    scores = server.score({**columns, "price": test["price"].to_numpy()}, "click").ravel()
    tool(shop, "evaluate", "--from", "served", "--test", "test.parquet", "--summary", "judged")
    clicked = test["click"].to_numpy() == 1
    auc = (1 + np.sign(scores[clicked, None] - scores[~clicked]).mean()) / 2
    judged = json.loads((shop.folder / "judged").read_text())["test"]
    assert judged["auc"] == pytest.approx(auc, abs=1e-3)
