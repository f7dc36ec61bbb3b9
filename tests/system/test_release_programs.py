"""A program that was written against a release works with today's build.

Today's build may have more options, keys, metrics, functions and fields than a release, but not
fewer.
"""
import re
import subprocess

import pytest
from google.protobuf import descriptor_pb2

import sounder_pb2
from harness import BUILD, ROOT, wait_until
from release import (FROZEN, WatchedJob, compile_example, copy_in, each_release, factorise,
                     finished_outputs, grpc_job, numbers, printed_config, recorded, thaw)


@each_release
def test_flags_variables_defaults_and_job_files_mean_the_same(shop, release):
    """Each case is a command, with the options that it changes from their defaults."""
    for job_file in release.glob(f"sources/*.env{FROZEN}"):
        thaw(shop, release, job_file.stem)
    cases = recorded(release, "options.json")
    defaults = cases.pop("defaults")
    for command, changes in {"trainer": {}, **cases}.items():
        words = command.split()
        program = words.index("trainer")
        env = dict(word.split("=", 1) for word in words[:program])
        today = printed_config(shop, words[program + 1:], env)
        assert {key: today.get(key) for key in defaults} == {**defaults, **changes}, command


def missing(expected, found):
    return [f"{output}: {key}" for output, keys in expected.items() for key in keys
            if key not in found[output]]


@each_release
def test_the_results_have_the_released_keys(shop, release):
    copy_in(shop, release / "data")
    assert missing(recorded(release)["finished"], finished_outputs(shop)) == []


@each_release
def test_status_and_metrics_have_the_released_names(shop, release):
    """A gauge appears once it has a value."""
    copy_in(shop, release / "data")
    expected = recorded(release)["watched"]
    job = WatchedJob(shop)
    wait_until(lambda: not missing(expected, job.outputs()),
               lambda: missing(expected, job.outputs()))


@pytest.fixture(params=["released header", "today's header"])
def header_folder(request):
    """With the first, an example stands for an old binary; with the second, for an old source."""
    if request.param == "released header":
        return None
    header, = (path for pattern in ("*/sounder.h", "*/*/sounder.h") for path in ROOT.glob(pattern)
               if ROOT / "build" not in path.parents)
    return header.parent


@pytest.mark.threads
@each_release
def test_the_factorisation_example_learns_the_same(shop, release, header_folder):
    copy_in(shop, release / "data")
    program = compile_example(shop, release, "factorise", "libsounder.so.1", header_folder)
    assert factorise(shop, program, 40) == pytest.approx(recorded(release)["factorise 40"],
                                                         rel=1e-5)
    shop.start(program, "ratings.txt", 1, "--no-such-flag").expect(2, "--no-such-flag")


@each_release
def test_the_scoring_example_scores_the_same(shop, release, header_folder):
    program = compile_example(shop, release, "score", "libsounder-score.so.1", header_folder)
    for case in release.glob("models/*"):
        expected = recorded(case)
        lines = (release / "data" / expected["input"]).read_text().splitlines(keepends=True)
        header = [lines.pop(0).strip()] if expected["input"].endswith(".csv") else []
        with shop.write("lines", "".join(lines)).open() as stdin:
            scorer = shop.start(program, case / "model.safetensors", *header, stdin=stdin)
        assert numbers(scorer.expect(0).output) == pytest.approx(expected["scores"], abs=1e-6), case
    shop.start(program, "absent").expect(2, "absent")


@each_release
def test_the_libraries_have_every_released_function(shop, release):
    header = thaw(shop, release, "sounder.h").read_text()
    declared = set(re.findall(r"^\w.*\b(sounder_\w+)\(", header, re.MULTILINE))
    for library, scoring in ("libsounder.so.1", False), ("libsounder-score.so.1", True):
        defined = subprocess.run(["nm", "--dynamic", "--defined-only", BUILD / "lib" / library],
                                 check=True, capture_output=True, text=True).stdout.split()
        own = {name for name in declared if name.startswith("sounder_score") == scoring}
        assert own and own <= set(defined)


@pytest.mark.threads
@pytest.mark.parametrize("mode, trainers", [("sync", 2), ("async", 1)])
@each_release
def test_the_grpc_client_trains_and_reads_the_same(shop, release, mode, trainers):
    expected = recorded(release)[f"grpc {mode}"]
    found = grpc_job(shop, release, mode, trainers)
    for key in "losses", "rows":
        assert found[key] == pytest.approx(expected[key], abs=1e-5)


def contract(file):
    """Each method, field and enum value of a .proto file, with all that a client relies on."""
    items = {(file.package, service.name, method.name, method.input_type, method.output_type,
              method.client_streaming, method.server_streaming)
             for service in file.service for method in service.method}
    scopes = [(file.package, file.message_type, file.enum_type)]
    while scopes:
        scope, messages, enums = scopes.pop()
        items |= {(scope, enum.name, value.name, value.number)
                  for enum in enums for value in enum.value}
        for message in messages:
            items |= {(scope, message.name, field.name, field.number, field.label, field.type,
                       field.type_name) for field in message.field}
            scopes.append((f"{scope}.{message.name}", message.nested_type, message.enum_type))
    return items


@each_release
def test_the_protocol_has_every_released_method_and_field(shop, release):
    thaw(shop, release, "sounder.proto")
    subprocess.run(["protoc", "--descriptor_set_out=released", "sounder.proto"], cwd=shop.folder,
                   check=True)
    released, = descriptor_pb2.FileDescriptorSet.FromString(
        (shop.folder / "released").read_bytes()).file
    today = descriptor_pb2.FileDescriptorProto.FromString(sounder_pb2.DESCRIPTOR.serialized_pb)
    assert contract(released) and contract(released) - contract(today) == set()
