import importlib
import sys

import pytest

pytest.register_assert_rewrite("harness", "counting")

from harness import BUILD, ROOT, SANITIZED, Workshop  # noqa: E402

sys.path.insert(0, str(BUILD / "generated"))
sys.path.append(str(ROOT / "build/python"))
sys.path.append(str(ROOT / "build/python/triton"))


@pytest.fixture
def shop(tmp_path):
    workshop = Workshop(tmp_path)
    yield workshop
    workshop.close()


@pytest.fixture
def sounder(monkeypatch):
    """libsounder's ctypes wrapper."""
    if SANITIZED:
        pytest.skip("a sanitizer must be the first library")
    monkeypatch.setenv("LIBSOUNDER", str(BUILD / "lib/libsounder.so"))
    monkeypatch.syspath_prepend(ROOT / "examples/pytorch")
    return importlib.import_module("sounder")


@pytest.fixture(scope="session")
def clicks(tmp_path_factory):
    """3,000 synthetic examples."""
    workshop = Workshop(tmp_path_factory.mktemp("clicks"))
    workshop.start("sounder", "synth", "--examples", 3000, "--output", "clicks.tsv").expect(0)
    return workshop.folder / "clicks.tsv"


@pytest.fixture(scope="session")
def lines(clicks):
    return clicks.read_text().splitlines(keepends=True)
