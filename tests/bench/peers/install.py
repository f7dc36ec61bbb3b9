"""Installs each peer in an environment of its own, outside the checkout."""
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Environment:
    markers: tuple[str, ...]  # globs that all match once it is installed
    conda: tuple[str, ...] = ()  # without any, it is a venv
    pip: tuple[str, ...] = ()


SITE = "lib/python3*/site-packages"
ENVIRONMENTS = {
    "tf": Environment(
        markers=("conda-meta/tensorflow-cpu-2.19.1-*",),
        conda=("python=3.11", "tensorflow-cpu=2.19.1")),
    # On an AMD CPU, OpenBLAS's fp32 is twice as fast as MKL's.
    "torch": Environment(
        markers=("conda-meta/pytorch-*-cpu_generic*", "conda-meta/vowpalwabbit-9.10.0-*"),
        conda=("python=3.11", "pytorch=*=cpu_generic*", "libblas=*=*openblas", "numpy",
               "vowpalwabbit=9.10.0", "setuptools<81")),
    # Both Paddles allow a newer protobuf than they work with.
    "paddle": Environment(
        markers=(f"{SITE}/paddlepaddle-3.0.0.*", f"{SITE}/protobuf-4.25.8.*"),
        pip=("paddlepaddle==3.0.0", "protobuf==4.25.8", "setuptools")),
    "paddle-1.8": Environment(
        markers=(f"{SITE}/paddlepaddle-1.8.5.*", f"{SITE}/protobuf-3.20.3.*"),
        conda=("python=3.7", "pip"),
        pip=("paddlepaddle==1.8.5", "protobuf==3.20.3")),
}


def folder_of(name: str) -> Path:
    root = Path(os.environ.get("PEERS_DIR") or "~/.cache/sounder-peers")
    return root.expanduser().resolve() / name


def python_of(name: str) -> Path:
    return folder_of(name) / "bin/python"


def run(*command: object) -> None:
    words = list(map(str, command))
    if subprocess.run(words).returncode != 0:
        raise SystemExit(f"Could not install a peer (--peers leaves some out): {' '.join(words)}")


def install_if_missing(name: str) -> None:
    environment, folder = ENVIRONMENTS[name], folder_of(name)
    if all(any(folder.glob(marker)) for marker in environment.markers):
        return
    if environment.conda and not shutil.which("micromamba"):
        raise SystemExit(f"{folder} is missing, and installing it from conda-forge needs "
                         "micromamba, which is not on PATH.")
    print(f"Installing {folder}", flush=True)
    if environment.conda:
        run("micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--override-channels",
            "--channel", "conda-forge", *environment.conda)
    elif not (folder / "bin/pip").exists():
        run(sys.executable, "-m", "venv", folder)
    if environment.pip:
        run(python_of(name), "-m", "pip", "install", "--quiet", *environment.pip)
