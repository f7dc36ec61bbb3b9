"""Each rule of .ci/check-structure, which `make lint` runs, refuses a tree that breaks it."""
import subprocess

import pytest

from harness import ROOT


def includes(header):
    """The compiler passes over the line, so the header need not exist."""
    return f'#if 0\n#include "{header}"\n#endif\n'


def calls(caller, callee):
    return f"void {callee}(void);\nvoid {caller}(void) {{ {callee}(); }}\n"


def check(folder, files):
    files = {"cli/main.c": calls("start", "elsewhere"), **files}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    objects = {name: f"objects/{name[:-2]}.o" for name in files if name.endswith(".c")}
    for name, target in objects.items():
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-c", name, "-o", target], cwd=folder, check=True)
    return subprocess.run([ROOT / ".ci/check-structure", *objects.values()], cwd=folder,
                          capture_output=True, text=True)


def test_a_tree_that_points_one_way_passes(tmp_path):
    result = check(tmp_path, {"trainer/a.c": includes("common/rpc/b.h") + calls("a", "b"),
                              "common/rpc/b.h": includes("grpc/grpc.h"),
                              "common/rpc/b.c": calls("b", "c")})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("folder, header", [
    ("common/", "trainer/x.h"), ("common/", "cli/x.h"), ("common/data/", "common/options/x.h"),
    ("common/data/", "common/rpc/x.h"), ("common/model/", "common/cluster/x.h"),
    ("pserver/", "common/data/x.h"), ("pserver/", "common/model/x.h"), ("trainer/", "pserver/x.h"),
    ("serving/", "trainer/x.h"), ("serving/", "proto/x.h"), ("cli/", "pserver/x.h")])
def test_an_include_is_followed_through_headers(tmp_path, folder, header):
    result = check(tmp_path, {f"{folder}a.h": includes("common/base/b.h"),
                              "common/base/b.h": includes(header)})
    assert result.returncode == 1
    assert f"{folder} must not include {header}: {folder}a.h -> common/base/b.h" in result.stderr


@pytest.mark.parametrize("header", ["grpc/grpc.h", "immintrin.h", "cblas.h", "../x.h", "tests/x.h"])
def test_a_library_has_one_home(tmp_path, header):
    result = check(tmp_path, {"cli/a.h": includes(header)})
    assert result.returncode == 1 and f"may include {header}: cli/a.h" in result.stderr


@pytest.mark.parametrize("names", ["ab", "abcd"])
def test_a_circle_of_calls_is_named_once(tmp_path, names):
    result = check(tmp_path, {f"trainer/{a}.c": calls(a, b)
                              for a, b in zip(names, names[1:] + "a")})
    assert result.returncode == 1 and result.stderr.count("in a circle") == 1
    assert all(f"trainer/{name}.c ({name})" in result.stderr for name in names)


def test_the_scorer_reaches_no_object_that_knows_the_wire(tmp_path):
    result = check(tmp_path, {"serving/a.c": calls("a", "b"),
                              "common/saved/b.c": includes("proto/x.h") + calls("b", "c")})
    assert result.returncode == 1
    assert "gRPC: serving/a.c -> common/saved/b.c -> proto/x.h" in result.stderr
