"""Hatchling's hook: builds the C code with make, and adds it to the wheel as sounder/_native.

Such a wheel uses the libraries of the system that built it. `make wheel` sets PORTABLE_WHEEL, and
has auditwheel add those. The hook then adds what auditwheel cannot: OpenBLAS, which is loaded with
dlopen(), and every library's licence.
"""
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PROGRAMS = ["sounder", "trainer", "pserver"]
OPENBLAS = "libopenblas.so.0"
CUDA_PLUGIN = "libsounder-cuda.so"  # it needs the user's own cuBLAS, so no portable wheel has it
MANYLINUX_PROVIDES = {"libc6", "libgcc-s1", "libstdc++6", "zlib1g"}


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_packages() -> None:
    if sys.platform != "linux":
        sys.exit("Sounder runs only on Linux.")
    if missing := output_of("sh", ".ci/packages", "missing", "build").strip():
        sys.exit("Sounder is compiled as it is installed, and needs packages that are missing. "
                 f"On Debian or Ubuntu:\n\n    sudo apt-get install {missing}\n\n"
                 "A wheel from `make wheel` needs none of them.")


def compile_with_make() -> None:
    # make fetches Arrow with pip, which pip's isolated environment hides through PYTHONPATH.
    variables = {name: value for name, value in os.environ.items()
                 if name not in ("PYTHONPATH", "PYTHONNOUSERSITE", "MAKEFLAGS", "SANITIZE")}

    def has_pip(python: str) -> bool:
        return os.path.exists(python) and subprocess.run(
            [python, "-c", "import pip"], env=variables, capture_output=True).returncode == 0

    pythons = [sys.executable, os.path.realpath(sys.executable), "/usr/bin/python3"]
    python = next(filter(has_pip, pythons), sys.executable)
    for target in "arrow", "all":
        subprocess.run(["make", target, f"PYTHON={python}"], cwd=ROOT, env=variables, check=True)


def copy_build(native: Path, portable: bool) -> None:
    own = [*(BUILD / "bin" / name for name in PROGRAMS), *BUILD.glob("lib/*.so.[0-9]")]
    plug_ins = [path for path in BUILD.glob("lib/sounder/*")
                if not (portable and path.name == CUDA_PLUGIN)]
    for path in [*own, *plug_ins]:
        copy = native / path.relative_to(BUILD)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        if path in own:
            output_of("strip", "--strip-debug", copy)


def add_openblas(native: Path) -> Path:
    """It keeps its name, which dlopen() looks for along the program's own search path."""
    folder = output_of("pkg-config", "--variable=libdir", "openblas").strip()
    library = Path(folder, OPENBLAS).resolve(strict=True)
    shutil.copy(library, native / "lib" / OPENBLAS)
    for name in PROGRAMS:
        output_of("patchelf", "--set-rpath", "$ORIGIN/../lib", native / "bin" / name)
    return library


def system_libraries(native: Path) -> set[Path]:
    listing = output_of("ldd", *(path for path in native.rglob("*") if path.is_file()))
    found = {Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing)}
    return {path for path in found if native not in path.parents}


def copy_licences(libraries: set[Path], folder: Path) -> None:
    """From Debian's record of each library's package."""
    folder.mkdir()
    index = ["library\tpackage\tDebian source package\tversion"]
    for library in sorted(libraries):
        pattern = f"*/{library.parent.name}/{library.name}"  # dpkg may know it under /lib
        package = output_of("dpkg-query", "--search", pattern).partition(": ")[0]
        name = package.partition(":")[0]
        if name not in MANYLINUX_PROVIDES:
            source = output_of("dpkg-query", "--show", "--showformat",
                               "${source:Package}\t${source:Version}", package)
            index.append(f"{library.name}\t{name}\t{source}")
            shutil.copy(f"/usr/share/doc/{name}/copyright", folder / f"{name}.txt")
    (folder / "libraries.tsv").write_text("\n".join(index) + "\n")
    # Those files refer to these for the licences' full texts.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        check_packages()
        compile_with_make()
        if version == "editable":
            return  # the package finds build/ by itself
        self.stage = tempfile.TemporaryDirectory()
        native = Path(self.stage.name).resolve()
        portable = bool(os.environ.get("PORTABLE_WHEEL"))
        copy_build(native, portable)
        if portable:
            copy_licences({add_openblas(native), *system_libraries(native)}, native / "licenses")
        for arrow in BUILD.glob("arrow-*/licenses"):
            shutil.copytree(arrow, native / "licenses/arrow", dirs_exist_ok=True)
        build_data["force_include"][str(native)] = "sounder/_native"
        build_data["pure_python"] = False
        # ctypes ties the wheel to no release of Python.
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self.stage.cleanup()
