"""Data that is large enough for each slice to have a share of its bytes."""
import gzip
import shutil

import pytest

from harness import ENDLESS, SANITIZED, peak_mib

COPIES = 22  # of the 3,000 examples, which makes 17 MiB
JOB = ["--train", "in", "--model", "lr", "--slices", 5, "--batch-size", 2000]
SAVING = ["--checkpoints", "saved"]
CLUSTER = ["--pservers", 1, "--trainers", 3]


@pytest.fixture
def large(shop, clicks):
    return shop.write("in/clicks.tsv", clicks.read_bytes() * COPIES)


def test_a_folder_of_archives_and_text_gives_one_model_on_any_cluster(shop, clicks):
    header = "\t".join(["label", *(f"I{i + 1}" for i in range(13)),
                        *(f"C{i + 1}" for i in range(26))])
    shop.write("in/a.gz", gzip.compress(clicks.read_bytes(), 1) * 11)
    shop.write("in/b.tsv", f"# clicks\n{header}\n".encode() + clicks.read_bytes() * 10)
    shop.write("in/c.gz", gzip.compress(clicks.read_bytes(), 1) * 3)
    job = [*JOB, "--epochs", 2]
    alone = shop.train(*job, "--threads", 3)
    assert alone["examples"] == 2 * 24 * 3000
    shop.train(*job, *SAVING, *CLUSTER, "--steps", 20)
    resumed = shop.train(*job, *SAVING, "--pservers", 2, "--trainers", 2)
    assert resumed["model_hash"] == alone["model_hash"]


def test_a_checkpoint_with_no_list_of_files_keeps_its_order_of_examples(shop, large):
    """As a release's does. Under a converter, a job has the release's order."""
    expected = shop.train(*JOB, "--pipe-command", "cat")["model_hash"]
    assert shop.train(*JOB)["model_hash"] != expected
    shop.train(*JOB, *SAVING, "--pipe-command", "cat", "--steps", 5)
    (shop.folder / "saved/checkpoint-000001/files.tsv").unlink()
    shop.train(*JOB, *SAVING, *CLUSTER, "--steps", 10)
    assert shop.train(*JOB, *SAVING)["model_hash"] == expected


def test_a_job_that_loses_its_converter_keeps_its_order_of_examples(shop, large):
    expected = shop.train(*JOB, "--pipe-command", "cat", "--steps", 6)["model_hash"]
    shop.train(*JOB, *SAVING, "--pipe-command", "cat", "--steps", 3)
    assert shop.train(*JOB, *SAVING, "--steps", 6)["model_hash"] == expected


def test_a_job_may_gain_a_converter_for_archives_but_not_for_ranges(shop, clicks, large):
    shop.train(*JOB, *SAVING, "--steps", 3)
    shop.run(*JOB, *SAVING, "--pipe-command", "cat").expect(2, "began without --pipe-command")
    large.unlink()
    for name, copies in ("a", 4), ("b", 5):
        shop.write(f"in/{name}.gz", gzip.compress(clicks.read_bytes(), 0) * copies)
    job = [*JOB, "--checkpoints", "other"]
    expected = shop.train(*JOB, "--steps", 6)["model_hash"]
    shop.train(*job, "--steps", 3)
    assert shop.train(*job, "--steps", 6, "--pipe-command", "zcat")["model_hash"] == expected


def test_a_bad_line_has_its_number_in_the_file(shop, large):
    lines = large.read_text().splitlines(keepends=True)
    lines[50000] = "x" + lines[50000]
    large.write_text("".join(lines))
    shop.run(*JOB, *CLUSTER).expect(2, "in/clicks.tsv:50001: column label")


def test_an_edit_within_a_range_is_found_by_whoever_reads_it_next(shop, large):
    shop.train(*JOB, *SAVING, *CLUSTER)
    shutil.copytree(shop.folder / "saved", shop.folder / "copy")
    text = bytearray(large.read_bytes())
    text[text.index(b"\n", len(text) // 2) + 1] ^= 1
    large.write_bytes(text)
    for again in SAVING, ["--checkpoints", "copy", *CLUSTER]:
        shop.run(*JOB, *again, "--epochs", 2).expect(
            2, "in/clicks.tsv: its text is not what the job read there before")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_an_open_range_takes_little_memory(shop, large):
    def peak(slices):
        trainer = shop.start("trainer", "--train", large, "--model", "lr", "--slices", slices,
                             "--shuffle-window", 1, "--log-steps", 1, *ENDLESS)
        trainer.await_log("step 1,")
        mib = peak_mib(trainer)
        trainer.kill()
        return mib
    assert (peak(68) - peak(4)) / 64 < 0.5  # as docs/data.md states
