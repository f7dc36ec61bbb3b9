import os
import sys
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in ("system", "bench")]

from harness import Workshop  # noqa: E402


@pytest.fixture
def shop(tmp_path):
    """Its folder holds `clicks`, and `expected` is their model_hash after 60 epochs on 2 slices."""
    if os.geteuid() != 0:
        pytest.skip("namespaces need root")
    workshop = Workshop(tmp_path)
    workshop.start("sounder", "synth", "--examples", 3000, "--output", "clicks").expect(0)
    job = {"TRAIN": tmp_path / "clicks", "EPOCHS": 60, "BATCH_SIZE": 100,
           "SUMMARY": tmp_path / "summary.json"}
    workshop.write("job.env", "".join(f"SOUNDER_{key}={value}\n" for key, value in job.items()))
    workshop.expected = workshop.train("--config", "job.env", "--slices", 2)["model_hash"]
    for output in "summary.json", "loss.tsv":
        (tmp_path / output).unlink()
    yield workshop
    workshop.close()
