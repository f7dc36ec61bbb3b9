"""Tests of the Python package. `make test-python` gives them the package and its companions."""
import tempfile

import pytest

import sounder
from tables import clicks


@pytest.fixture(scope="session")
def frame():
    return clicks(2000)


@pytest.fixture(scope="session")
def model(frame):
    return sounder.train(frame, label="click", batch_size=32, lr=0.01, progress=False)


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """Each test's own TMPDIR, which it must leave without files of Sounder's."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert [path for path in folder.iterdir() if "sklearn" not in path.name] == []
