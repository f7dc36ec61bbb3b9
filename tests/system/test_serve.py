"""sounder serve over gRPC: the protocol, access, limits, metrics and stopping."""
import random

import pytest

from harness import Workshop
from serving import Server

ROWS = 40


class Model:
    """A small export, its first examples, and what predict says of them."""

    def __init__(self, shop):
        draw = random.Random(1)
        rows = [(draw.randrange(2), draw.randrange(50), f"item{draw.randrange(30)}",
                 draw.randrange(100)) for _ in range(600)]
        self.data = shop.write("clicks.csv", "click,user,item,price\n" + "".join(
            ",".join(map(str, row)) + "\n" for row in rows))
        self.job = ["--train", self.data, "--label", "click", "--dense", "price"]
        self.path = shop.folder / "model.safetensors"
        shop.train(*self.job, "--export", self.path)
        printed = shop.start("sounder", "predict", "--from", self.path, "--input", self.data)
        self.scores = [float(line) for line in printed.expect(0).output.split()[:ROWS]]
        _, users, items, prices = zip(*rows[:ROWS])
        self.columns = {"user": users, "item": items, "price": prices}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model(Workshop(tmp_path_factory.mktemp("model")))


@pytest.fixture
def server(shop, model):
    return Server(shop, model.path).await_ready()


def close_to(scores):
    return pytest.approx(scores, rel=1e-8)  # predict prints nine digits


def test_the_stock_client_gets_predicts_scores(server, model):
    result = server.infer(model.columns, request_id="first")
    assert list(result.as_numpy("probability")) == close_to(model.scores)
    server.process.signal(15)
    server.process.expect(0)
