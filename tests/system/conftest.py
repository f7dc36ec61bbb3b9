import runpy
import shutil
import sys
from types import SimpleNamespace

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
def sounder(monkeypatch, tmp_path):
    """Release 0.1.0's ctypes wrapper of libsounder. Scripts in the test's folder can import it."""
    if SANITIZED:
        pytest.skip("a sanitizer must be the first library")
    monkeypatch.setenv("LIBSOUNDER", str(BUILD / "lib/libsounder.so"))
    frozen = ROOT / "tests/fixtures/release-0.1.0/sources/sounder.py.frozen"
    return SimpleNamespace(**runpy.run_path(shutil.copy(frozen, tmp_path / "sounder.py")))


@pytest.fixture(scope="session")
def clicks(tmp_path_factory):
    """3,000 synthetic examples."""
    workshop = Workshop(tmp_path_factory.mktemp("clicks"))
    workshop.start("sounder", "synth", "--examples", 3000, "--output", "clicks.tsv").expect(0)
    return workshop.folder / "clicks.tsv"


@pytest.fixture(scope="session")
def lines(clicks):
    return clicks.read_text().splitlines(keepends=True)
