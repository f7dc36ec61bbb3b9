"""--init-params, and the loss curves that PyTorch computes from the same starting weights."""
import math

import numpy as np
import pytest

from harness import real_data
from saved import safetensors

CLUSTERS = pytest.mark.parametrize("cluster", [[], ["--pservers", 2, "--trainers", 2]],
                                   ids=["alone", "2x2"])
SGD = ["--batch-size", 16, "--steps", 200, "--lr", 0.05]
CURVES = {
    "default": ("head", ["--batch-size", 2, "--steps", 5, "--lr", 1e-4]),
    "sgd": ("random", SGD),
    "l2": ("random", [*SGD, "--l2", 0.1, "--l2-rows", "all"]),
    "decay": ("random", [*SGD, "--lr-schedule", "exponential", "--lr-decay-steps", 20,
                         "--lr-decay-rate", 0.5]),
}


@CLUSTERS
@pytest.mark.parametrize("curve", CURVES)
def test_the_reference_curves(shop, curve, cluster):
    start, flags = CURVES[curve]
    shop.train("--model", "ctr", "--train", real_data("ctr/train.txt"), "--shuffle", "false",
               "--split", "example", "--init-params", real_data(f"ctr/{start}.safetensors"),
               *flags, *cluster)
    expected = np.loadtxt(real_data(f"ctr/losses-{curve}.tsv"))[:, 1]
    assert shop.losses() == pytest.approx(list(expected), abs=1e-5)


def floats(values):
    return np.array(values, dtype=np.float32)


@CLUSTERS
@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_every_loaded_row_lands_on_its_id(shop, cluster, mode):
    """The head is set so that an example's logit is its wide id's weight."""
    draw = np.random.default_rng(1)
    ids = np.concatenate([draw.permutation(300_000), [-1, -2**63]])
    weights = floats(draw.uniform(-3, 3, len(ids)))
    shop.write("start", safetensors({
        "wide_embedding.ids": ids, "wide_embedding.rows": weights[:, None],
        "head.weight": floats([[0, 0], [0, 1]])}))
    picked = [0, 1, 140_000, 299_999, 300_000, 300_001]
    data = shop.write("data", "".join(f"\t{int(ids[i]) % 2**64}:1\t0\n" for i in picked))
    summary = shop.train("--model", "ctr", "--train", data, "--init-params", "start", "--lr", 0,
                         "--mode", mode, *cluster)
    assert shop.losses() == pytest.approx([np.mean(np.log1p(np.exp(weights[picked])))])
    assert summary["rows"] == len(ids)
    assert "start as usual: deep_embedding, deep.0.weight" in shop.processes[-1].log


def test_a_tensor_that_spans_pservers(shop, clicks):
    weight = floats(np.random.default_rng(2).uniform(-0.1, 0.1, (700, 26 * 8 + 13)))
    job = ["--train", clicks, "--hidden", 700, "--slices", 2, "--steps", 1]
    start = ["--init-params", shop.write("start", safetensors({"deep.0.weight": weight}))]
    hashes = [shop.train(*job, *flags)["model_hash"]
              for flags in (start, [*start, "--pservers", 3, "--trainers", 2], [])]
    assert hashes[0] == hashes[1] != hashes[2]


BIAS = safetensors({"head.bias": floats([1, 2])})
TWO_IDS = {"wide_embedding.ids": np.array([4, 4])}


@pytest.mark.parametrize("content, reason", [
    (None, "No such file"),
    (b"", "it is not a safetensors file"),
    (b"PK\x03\x04" + bytes(100), "it is not a safetensors file"),
    (b"\xff" * 8 + b"{", "its header is damaged, or past the limit"),
    (BIAS[:20], "it is cut short"),
    (BIAS[:-1], "it is cut short, within head.bias"),
    (BIAS.replace(b'"shape":', b'"shape" '), "its header is damaged"),
    (BIAS.replace(b"[2]", b"[3]"), "the header's entry for head.bias is damaged"),
    (safetensors({}), "it holds no tensors"),
    (safetensors({"tail.bias": floats([1])}), "the model has no tail.bias; it could take"),
    (safetensors({"head.bias": floats([[1, 2]])}),
     "head.bias has the shape [1, 2], and the model needs [2]"),
    (safetensors({"head.bias": np.array([1.0, 2.0])}), "head.bias is F64, and must be F32"),
    (safetensors({"head.bias": floats([1, math.nan])}), "head.bias holds a value that is not"),
    (safetensors(TWO_IDS), "wide_embedding needs both .ids and .rows"),
    (safetensors({**TWO_IDS, "wide_embedding.rows": floats([[1, 2], [3, 4]])}),
     "wide_embedding.rows has the shape [2, 2], and the model needs [2, 1]"),
    (safetensors({**TWO_IDS, "wide_embedding.rows": floats([[1], [3]])}),
     "its 2 ids make 1 embeddings; is an id listed twice?"),
], ids=range(16))
def test_a_wrong_start_is_refused(shop, content, reason):
    if content is not None:
        shop.write("start", content)
    shop.run("--model", "ctr", "--steps", 0, "--init-params", "start", "--pservers", 1
             ).expect(2, f"start: {reason}")
