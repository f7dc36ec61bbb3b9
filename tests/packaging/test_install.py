"""The ways to install the Python package, each into a new environment outside the checkout."""
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow.parquet
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))

from harness import ROOT, Workshop, is_alive, wait_until  # noqa: E402

VERSION = re.search(r'SOUNDER_VERSION "(.*)"', (ROOT / "common/base/version.h").read_text())[1]
PYTHON = Path(sys.executable).resolve()
VARIABLES = {name: value for name, value in os.environ.items()
             if name not in ("PYTHONPATH", "LD_LIBRARY_PATH", "SOUNDER_BUILD")}

# It needs gRPC, OpenBLAS, Arrow, and both libraries.
SESSION = """
    sounder --version
    sounder synth --examples 2000 --output clicks
    sounder run --pservers 2 --trainers 2 --train clicks --test clicks --cpu-level portable
    trainer --train table.parquet
    python -c 'import sounder._native as native; native.library("sounder")'
    python -c 'import sounder; print("scored", len(sounder.train("clicks").predict("clicks")))'
"""


def call(*words, **run):
    done = subprocess.run(list(map(str, words)), text=True, capture_output=True,
                          **{"env": VARIABLES, "timeout": 1200, **run})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(environment, what):
    call(PYTHON, "-m", "venv", "--without-pip", environment)
    return [PYTHON, "-m", "pip", "--python", environment / "bin/python", "install", what]


def write_parquet(folder):
    table = pyarrow.table({"click": [0, 1] * 50, "city": list("abcd") * 25})
    pyarrow.parquet.write_table(table, folder / "table.parquet")


def check_session(printed):
    assert f"sounder {VERSION}\n" in printed and "auc=" in printed and "scored 2000" in printed


@pytest.fixture(scope="module")
def wheel():
    path, = ROOT.glob("build/wheels/*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    environment = tmp_path_factory.mktemp("installed") / "the environment"
    call(*pip_install(environment, wheel), "--no-compile")
    return environment


def make_root_with_only_python(root):
    """Python, its standard library, and the libraries that the manylinux tags presume."""
    standard = call(PYTHON, "-c", "import os; print(os.path.dirname(os.__file__))").strip()
    shutil.copytree(standard, root / standard[1:],
                    ignore=shutil.ignore_patterns("*-packages", "test"))
    linked = call("ldd", PYTHON, "/bin/sh", *Path(standard).glob("lib-dynload/_ctypes.*"))
    files = {PYTHON, Path("/bin/sh"), *map(Path, re.findall(r"(/\S+) \(0x", linked))}
    libc, = (path for path in files if path.name == "libc.so.6")
    files |= {libc.with_name(name) for name in (
        "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libm.so.6", "libpthread.so.0",
        "libdl.so.2", "librt.so.1")}
    for path in files:
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    for folder in "proc", "dev", "tmp":
        (root / folder).mkdir()


def test_the_wheel_runs_in_a_root_that_has_only_python(installed, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("chroot needs root")
    root = tmp_path / "root"
    make_root_with_only_python(root)
    shutil.copytree(installed, root / installed.relative_to("/"), symlinks=True)
    write_parquet(root)
    for device in "null", "urandom":
        (root / "dev" / device).touch()
    enter = """mount -t proc proc proc
               for device in null urandom; do mount --bind /dev/$device dev/$device; done
               exec chroot . /bin/sh -ec "PATH='$1/bin'; $2" """
    check_session(call("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", enter,
                       "sh", installed, SESSION, cwd=root))


def test_the_wheel_has_its_version_its_tag_and_a_licence_for_each_library(wheel):
    assert re.fullmatch(rf"sounder-{VERSION}-py3-none-manylinux_2_\d+_\w+.*\.whl", wheel.name)
    archive, licences = zipfile.ZipFile(wheel), "sounder/_native/licenses"
    rows = [line.split("\t") for line in
            archive.read(f"{licences}/libraries.tsv").decode().splitlines()[1:]]
    carried = {re.sub(r"-[0-9a-f]{8}\.", ".", Path(name).name) for name in archive.namelist()
               if name.startswith("sounder.libs/lib")}
    listed = {library for library, *_ in rows}
    assert carried and carried == {name for name in listed if "openblas" not in name} != listed
    for name in [f"{package}.txt" for _, package, *_ in rows] + ["arrow/LICENSE.txt"]:
        assert archive.read(f"{licences}/{name}")
    assert "sounder/py.typed" in archive.namelist()


def test_a_command_is_the_real_program_and_gets_its_signals(installed, tmp_path):
    shop, sounder = Workshop(tmp_path), installed / "bin/sounder"
    shop.write("sounder.py", "raise SystemExit('not the package')")
    try:
        shop.start(sounder, "synth", "--examples", 500, "--output", "clicks",
                   env={"PYTHONPATH": str(tmp_path)}).expect(0)
        run = shop.start(sounder, "run", "--pservers", 1, "--train", "clicks", "--epochs", 10**6)
        run.await_log("step 1,")
        processes = [run.popen.pid, *run.children()]
        programs = [Path(f"/proc/{pid}/exe").resolve() for pid in processes]
        assert [path.name for path in programs] == ["sounder", "pserver", "trainer"]
        assert all(installed in path.parents for path in programs)
        run.signal(signal.SIGTERM)
        run.expect(128 + signal.SIGTERM)
        wait_until(lambda: not any(map(is_alive, processes)), lambda: run.log)
    finally:
        shop.close()


def test_a_command_suggests_commands_as_it_was_called(installed, tmp_path):
    printed = call("sh", "-ec", "sounder synth --examples 500 --output clicks\n"
                   "sounder run --train clicks --export model 2>&1", cwd=tmp_path,
                   env={**VARIABLES, "PATH": f"{installed / 'bin'}:{VARIABLES['PATH']}"})
    assert "to serve it: sounder serve --from model" in printed


def test_only_sounder_torch_needs_pytorch(installed, tmp_path):
    script = "import sounder\ntry: import sounder.torch\nexcept ImportError as e: print(e.name)"
    assert call(installed / "bin/python", "-c", script, cwd=tmp_path) == "torch\n"


def test_a_git_url_installs(tmp_path):
    """It installs the last commit. It compiles without optimisation, to save time."""
    environment = tmp_path / "environment"
    call(*pip_install(environment, f"git+file://{ROOT}"), "--no-compile",
         env={"CFLAGS": "-O0", "NVCC": "", **VARIABLES})
    write_parquet(tmp_path)
    check_session(call("/bin/sh", "-ec", SESSION, cwd=tmp_path,
                       env={**VARIABLES, "PATH": str(environment / "bin")}))


def test_a_source_install_says_what_is_missing_before_it_compiles(tmp_path):
    call("git", "clone", ROOT, tmp_path / "clone")
    (tmp_path / "pc").mkdir()
    for folder in call("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for path in Path(folder).glob("*.pc"):
            if path.stem not in ("libuv", "jansson"):
                shutil.copy(path, tmp_path / "pc")
    done = subprocess.run(pip_install(tmp_path / "environment", tmp_path / "clone"), text=True,
                          env={**VARIABLES, "PKG_CONFIG_LIBDIR": str(tmp_path / "pc")},
                          capture_output=True)
    assert done.returncode != 0
    assert "sudo apt-get install libuv1-dev libjansson-dev\n" in done.stderr
    assert not (tmp_path / "clone/build").exists()
