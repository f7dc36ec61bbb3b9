"""These tests use the package that Python finds, an installed one too, with its own programs."""
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or each trainer's threads spin against the others'

import pytest  # noqa: E402
import torch  # noqa: E402

from sounder import _native  # noqa: E402

os.environ["BUILD_DIR"] = str(_native.root())
sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
torch.set_num_threads(1)

from harness import Workshop  # noqa: E402


@pytest.fixture
def shop(tmp_path):
    torch.manual_seed(0)
    workshop = Workshop(tmp_path)
    yield workshop
    workshop.close()
