"""The files in examples/models, and the commands of docs/model-files.md."""
import re
import sys

import numpy
import pytest

from harness import ROOT, Workshop
from manual import run_commands

MODELS = ROOT / "examples/models"
PAGE = (ROOT / "docs/model-files.md").read_text()


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("visits"))
    return shop.start(sys.executable, MODELS / "make_visits.py", 256, 1).expect(0).out


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_learns(shop, visits, path):
    """Each step sees the same examples."""
    assert f"examples/models/{path.name}" in PAGE
    trainer = shop.start("trainer", "--model", path, "--train", visits, "--batch-size", 256,
                         "--epochs", 12, "--lr", 0.01, "--loss-log", "loss.tsv").expect(0)
    losses = shop.losses()
    assert len(losses) == 12 and losses[-1] < 0.8 * losses[0]
    assert "warning" not in trainer.log


@pytest.mark.parametrize("model", [
    "features: {price: {type: number}}\nlayers: {x: {type: linear, input: price, units: 1}}",
    "features: {x: {column: item, dim: 1}}"], ids=["no table", "no dense weights"])
def test_the_smallest_models_are_exported(shop, visits, model):
    path = shop.write("model.yaml", model + "\nheads: {click: {input: x, label: click}}")
    shop.start("trainer", "--model", path, "--train", visits, "--checkpoints", "saved").expect(0)
    shop.start("sounder", "export", "--from", "saved", "--output", "export").expect(0)
    saved, exported = (shop.start("sounder", "predict", "--from", name, "--input", visits)
                       .expect(0).output.split() for name in ("saved", "export"))
    assert saved == exported and len(set(saved)) > 100


@pytest.mark.accuracy
def test_the_pages_commands_run(shop):
    guide = PAGE.split("\n## ")[0]
    shop.write("shop.yaml", re.search(r"```yaml\n(.*?)```", guide, re.S)[1])
    (shop.folder / "examples").symlink_to(ROOT / "examples")
    shell = run_commands(shop, "".join(re.findall(r"```sh\n(.*?)```", guide, re.S)))

    assert "warning" not in shell.log
    clicks, log_seconds = numpy.loadtxt(shop.folder / "scores.tsv", unpack=True)
    assert len(clicks) == 10000 and 0 < min(clicks) < max(clicks) < 1 < log_seconds.mean()
