"""A trainer that starts late in its data seeks there, and does not read the epoch again."""
import gzip
import random
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, Cluster, wait_until

EXAMPLES, LINE_BYTES = 48_000, 1000
BYTES = EXAMPLES * LINE_BYTES
JOB = ["--train", "in", "--model", "lr", "--slices", 4, "--batch-size", 200,
       "--shuffle-window", 1024]
SAVING = ["--checkpoints", "saved"]
CLUSTER = ["--pservers", 1, "--trainers", 2]
LATE = ["--steps", 220]  # of an epoch's 240


def bytes_read():
    """By this process, and by the children that it has waited for."""
    counts = Path("/proc/self/io")
    if not counts.exists():
        pytest.skip("this kernel does not count what a process reads")
    return int(re.search(r"rchar: (\d+)", counts.read_text())[1])


def train_and_count(shop, *flags):
    before = bytes_read()
    summary = shop.train(*flags)
    return summary, bytes_read() - before


@pytest.fixture(scope="module")
def rows():
    """A label, an id, and a note that makes the line long."""
    dice = random.Random(0)
    return [(dice.randrange(2), dice.randrange(500), dice.randbytes(LINE_BYTES // 2 - 5).hex())
            for _ in range(EXAMPLES)]


def libsvm(rows):
    return "".join(f"{label} {id}:1 # {note}\n" for label, id, note in rows).encode()


def write_plain(shop, rows):
    shop.write("in/a", libsvm(rows))
    return []


def write_table(shop, rows):
    """With a byte-order mark, a title, line breaks in quotes, and bad lines."""
    lines = (f'{"x" if n % 997 == 500 else label},{id},"{note[:9]}\n{note[9:]}"\r\n'
             for n, (label, id, note) in enumerate(rows))
    shop.write("in/a.csv", "\ufeff# clicks\r\nlabel,id,note\r\n" + "".join(lines))
    return ["--ignore", "note", "--max-bad-lines", 100]


def write_archives(shop, rows):
    for i in range(32):
        shop.write(f"in/{i:02}.gz", gzip.compress(libsvm(rows[i::32]), 0))
    return []


def write_parquet(shop, rows):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    if not (BUILD / "lib/sounder/libsounder-parquet.so").exists():
        pytest.skip("`make deps` fetches Arrow")
    table = pa.table(list(zip(*rows)), names=["label", "id", "note"])
    for i in range(20):  # every run looks at the first 100,000 cells
        table = table.append_column(f"more{i}", table["id"])
    pq.write_table(table, shop.write("in/a.parquet", ""), row_group_size=500, compression="none")
    return []


@pytest.mark.parametrize("write, flags", [
    (write_plain, []), (write_plain, ["--split", "example", "--shuffle", "false"]),
    (write_table, []), (write_archives, []), (write_parquet, []),
    (write_parquet, ["--split", "example"])])
def test_a_late_resume_reads_little_and_gives_the_same_bits(shop, rows, write, flags):
    job = [*JOB, *write(shop, rows), *flags]
    expected = shop.train(*job)
    # A cluster's trainers report by the clock, so how late their seek points are would vary.
    shop.train(*job, *SAVING, *LATE)
    resumed, read = train_and_count(shop, *job, *SAVING)
    for key in "model_hash", "examples", "bad_lines":
        assert resumed[key] == expected[key]
    assert read < BYTES / 2


def test_seek_points_serve_other_trainers_and_pass_to_the_next_checkpoint(shop, rows):
    job = [*JOB, *write_plain(shop, rows), "--negative-sample-rate", 0.9, "--epochs", 2]
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *SAVING, "--steps", 440)
    shop.train(*job, *SAVING, *CLUSTER, "--steps", 441)
    assert (shop.folder / "saved/checkpoint-000002/files.tsv").read_text().count("\n@") == 4
    resumed, read = train_and_count(shop, *job, *SAVING, "--pservers", 2, "--trainers", 3)
    assert resumed["model_hash"] == expected and read < BYTES / 2


def test_a_checkpoint_with_no_seek_points_is_resumed_by_reading(shop, rows):
    job = [*JOB, *write_archives(shop, rows)]
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *SAVING, *LATE)
    (shop.folder / "saved/checkpoint-000001/files.tsv").unlink()
    resumed, read = train_and_count(shop, *job, *SAVING)
    assert resumed["model_hash"] == expected and read > BYTES


def test_a_converter_runs_only_for_the_current_files(shop, rows):
    job = [*JOB, *write_archives(shop, rows), "--pipe-command", 'echo "$1" >>opened; zcat']
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *SAVING, *LATE)
    (shop.folder / "opened").unlink()
    shutil.copytree(shop.folder / "saved", shop.folder / "copy")
    assert shop.train(*job, *SAVING)["model_hash"] == expected
    assert len(set((shop.folder / "opened").read_text().split())) <= 5  # the first shows the format
    shop.run(*job, "--checkpoints", "copy", "--pipe-command", "zcat | sed 1d").expect(
        2, "must write the same text")


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_the_other_modes_lose_and_repeat_nothing(shop, rows, mode):
    job = [*JOB, *write_plain(shop, rows), *SAVING, "--mode", mode]
    shop.train(*job, *CLUSTER, "--steps", 110)
    resumed, read = train_and_count(shop, *job, "--pservers", 1, "--trainers", 3)
    assert resumed["examples"] == EXAMPLES and read < BYTES / 2


def start_held(shop, rows, *flags):
    """A cluster whose trainer 1 is held by its converter, at the 15th of its 16 files."""
    write_archives(shop, rows)
    gate = ('echo "$1" >>"opened-$WHO"; [ $WHO != 1 ] || [ $(sort -u opened-1 | wc -l) -lt 15 ] ||'
            ' { touch held; until [ -e go ]; do sleep 0.01; done; }; zcat')
    cluster = Cluster(shop, *JOB, "--pipe-command", gate, *flags, pservers=1)
    cluster.start("trainer 0", env={"WHO": "0"})
    cluster.start("trainer 1", env={"WHO": "1"})
    cluster.start_rest()
    wait_until((shop.folder / "held").exists, lambda: "trainer 1 to reach its last files")
    return cluster


def opened(shop, who):
    return set((shop.folder / f"opened-{who}").read_text().split())


@pytest.mark.waits
@pytest.mark.parametrize("flags", [["--mode", "async"], [*SAVING, "--save-steps", 10]],
                         ids=["restarted", "recovered"])
def test_a_trainer_that_comes_back_passes_over_its_files(shop, rows, flags):
    cluster = start_held(shop, rows, *flags)
    cluster.members["trainer 1"].kill()
    (shop.folder / "go").touch()
    cluster.start("trainer 1", env={"WHO": "again"})
    cluster.expect(0)
    assert shop.summary()["examples"] == EXAMPLES
    assert len(opened(shop, "again")) <= 8  # of its 16


@pytest.mark.waits
def test_a_trainer_that_takes_over_passes_over_the_lost_ones_files(shop, rows):
    cluster = start_held(shop, rows, "--mode", "async", "--min-trainers", 1, "--peer-timeout", 2)
    cluster.members["trainer 1"].kill()
    (shop.folder / "go").touch()
    cluster.expect(0, but="trainer 1")
    assert shop.summary()["examples"] == EXAMPLES
    assert len(opened(shop, 0) & opened(shop, 1)) <= 7


def flip_label(path, line):
    with path.open("r+b") as file:
        text = file.read()
        place = sum(map(len, text.splitlines(keepends=True)[:line]))
        file.seek(place)
        file.write(bytes([text[place] ^ 1]))


def test_an_edit_is_found_when_its_text_is_next_read(shop, rows):
    job = [*JOB, *write_plain(shop, rows), "--shuffle", "false"]
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *SAVING, *LATE)
    shutil.copytree(shop.folder / "saved", shop.folder / "copy")
    flip_label(shop.folder / "in/a", 20_000)
    assert shop.train(*job, *SAVING)["model_hash"] == expected
    shop.run(*job, *SAVING, "--epochs", 2).expect(2, "not what the job read there before")
    flip_label(shop.folder / "in/a", 44_050)
    shop.run(*job, "--checkpoints", "copy").expect(2, "not what the job read there before")


def test_a_bad_line_after_a_seek_point_has_its_number(shop, rows):
    shop.write("in/a", libsvm(rows[:47_900]) + b"x 1:1\n" + libsvm(rows[47_900:]))
    shop.train(*JOB, *SAVING, *LATE)
    shop.run(*JOB, *SAVING).expect(2, "in/a:47901: ")
