"""`sounder predict` on several threads."""
import os
import subprocess

import pytest

from harness import Workshop, wait_until

pytestmark = pytest.mark.threads

BATCH = 1024
COPIES = 5  # of the 3,000 examples, which is more batches than 3 threads may hold


@pytest.fixture(scope="module")
def saved(tmp_path_factory, lines):
    """A checkpoint and an export of a model that has seen a third of the examples."""
    shop = Workshop(tmp_path_factory.mktemp("saved"))
    shop.start("trainer", "--train", shop.write("train", "".join(lines[:1000])),
               "--batch-size", 50, "--checkpoints", "checkpoint").expect(0)
    shop.start("sounder", "export", "--from", "checkpoint", "--output", "export").expect(0)
    return shop.folder


def predict(shop, model, data, *flags, **popen):
    return shop.start("sounder", "predict", "--from", model, "--input", data, *flags, **popen)


@pytest.fixture
def scores(shop, saved, clicks):
    flags = ["--threads", 1, "--cpu-level", "portable"]
    found = predict(shop, saved / "checkpoint", clicks, *flags).expect(0).output.split()
    assert len(found) == 3000 and len(set(found)) > 2900
    return found


@pytest.mark.parametrize("model", ["checkpoint", "export"])
def test_any_count_of_threads_gives_one_output(shop, saved, lines, scores, model):
    data, expected = lines * COPIES, scores * COPIES
    bad = [0, 1500, *range(3 * BATCH - 1, 4 * BATCH + 1), len(data) - 1]
    for place in bad:
        data[place], expected[place] = f"1\tbad {place}\n", "nan"
    shop.write("data", "".join(data))
    for threads in [], ["--threads", 1], ["--threads", 3], ["--threads", 20]:
        process = predict(shop, saved / model, "data", *threads, "--max-bad-lines", len(bad),
                          "--bad-lines-file", "bad").expect(0)
        assert process.output.split() == expected
        assert (shop.folder / "bad").read_text() == "".join(data[place] for place in bad)


def test_the_first_bad_line_ends_the_output_at_its_batch(shop, saved, lines, scores):
    data = lines * COPIES
    data[3 * BATCH - 1] = data[3 * BATCH] = "1\tbad\n"
    process = predict(shop, saved / "export", shop.write("data", "".join(data)), "--threads", 8)
    assert process.expect(2, f"data:{3 * BATCH}:").output.split() == scores[:2 * BATCH]


def test_a_pipe_is_answered_before_it_ends(shop, saved, clicks, scores):
    process = predict(shop, saved / "export", "-", "--threads", 5, stdin=subprocess.PIPE)
    process.popen.stdin.write(clicks.read_bytes())
    process.popen.stdin.flush()
    wait_until(lambda: process.output.count("\n") >= 2 * BATCH, lambda: "two batches' scores")
    assert len(os.listdir(f"/proc/{process.popen.pid}/task")) > 5
    process.popen.stdin.close()
    assert process.expect(0).output.split() == scores
