"""Files that come, go and change under a job, and converters that do not repeat themselves."""
import gzip
import shutil
import signal

import pytest

from harness import Cluster

JOB = ["--train", "in", "--model", "lr", "--batch-size", 50]
SAVING = ["--checkpoints", "saved"]
# Holds the job at its last file, which is therefore not read until the file `go` exists.
GATE = '[ "${1##*/}" != part-3 ] || until [ -e go ]; do sleep 0.01; done; cat'


@pytest.fixture
def parts(shop, lines):
    return [shop.write(f"in/part-{i}", "".join(lines[i * 500:][:500])) for i in range(4)]


def add_files(shop, parts):
    """A copy of a part, and an upload that is under way and comes first by name."""
    shutil.copy(parts[0], shop.folder / "in/part-9")
    shop.write("in/a.gz", gzip.compress(parts[0].read_bytes())[:100])


def replace(path, content):
    path.with_name(".new").write_bytes(content)
    path.with_name(".new").replace(path)


def edit_between_samples(path):
    """Turns over one label, in place."""
    text = bytearray(path.read_bytes())
    text[text.index(b"\n", 4096) + 1] ^= 1
    with path.open("r+b") as file:
        file.write(text)


CHANGES = {
    "shrinks": (lambda path: replace(path, path.read_bytes()[:-1000]), "when the job started"),
    "is replaced": (lambda path: replace(path, path.with_name("part-0").read_bytes() * 2),
                    "other contents"),
    "goes": (lambda path: path.unlink(), "part-3"),
    "is edited": (edit_between_samples, "not what the job read there before"),
}


def pause(shop, *flags):
    """A job of many epochs, frozen after its first."""
    trainer = shop.start("trainer", *JOB, *SAVING, "--save-steps", 45, "--summary", "summary.json",
                         *flags)
    trainer.await_log("saved step")
    trainer.signal(signal.SIGSTOP)
    return trainer


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_stops_the_job_and_its_resumption(shop, parts, change):
    alter, phrase = CHANGES[change]
    original = parts[3].read_bytes()
    trainer = pause(shop, "--epochs", 1_000_000)
    alter(parts[3])
    trainer.signal(signal.SIGCONT)
    trainer.expect(2, "in/part-3", phrase)
    shop.start("trainer", *JOB, *SAVING, "--epochs", 1_000_000).expect(2, "in/part-3", phrase)
    replace(parts[3], original)
    shop.start("trainer", *JOB, *SAVING, "--epochs", 1_000_000).await_log("(?s)resumed.*step")


def test_a_file_that_grows_is_read_as_it_was(shop, parts, lines):
    trainer = pause(shop, "--epochs", 1_000_000)
    with parts[3].open("a") as part:
        part.write(lines[0] + lines[1][:30])
    trainer.signal(signal.SIGCONT)
    trainer.await_log("in/part-3 has grown")
    trainer.signal(signal.SIGTERM)
    steps = int(trainer.expect(143).log.rpartition("saved step ")[2].partition(":")[0]) + 100
    job = [*JOB, "--epochs", 1_000_000, "--steps", steps]
    resumed = shop.train(*job, *SAVING)
    shop.write("in/part-3", "".join(lines[1500:2000]))
    assert resumed["model_hash"] == shop.train(*job)["model_hash"]


def test_a_half_done_job_keeps_to_its_files_wherever_they_are(shop, parts):
    job = [*JOB, "--epochs", 2, "--slices", 2]
    expected = shop.train(*job)["model_hash"]
    shop.train(*job, *SAVING, "--steps", 15)
    add_files(shop, parts)
    parts[1].rename(shop.folder / "in/renamed")
    (shop.folder / "in").rename(shop.folder / "moved")
    job = [*job, *SAVING, "--train", "", "--train", "moved", "--pservers", 2, "--trainers", 2]
    assert shop.train(*job)["model_hash"] == expected
    shop.processes[-1].expect(0, "--train has 2 new files", "moved/a.gz")
    shop.run(*job).expect(2, "has finished, and --train has 2 new files", "--continue-from")


def test_dev_data_that_steers_the_job_is_kept_too(shop, parts, lines):
    shop.write("dev/0", "".join(lines[2000:2500]))
    job = [*JOB, "--dev", "dev", "--early-stop", 9, "--epochs", 2, "--pservers", 1, "--trainers", 2]
    expected = shop.train(*job)
    shop.train(*job, *SAVING, "--steps", 15)
    shop.write("dev/1", "".join(lines[2500:]))
    assert shop.train(*job, *SAVING)["dev"] == expected["dev"]
    (shop.folder / "dev/0").unlink()
    shop.run(*job, *SAVING).expect(2, "--dev is")


def start_held(shop, *flags):
    """A job that has begun, and cannot finish before GATE opens."""
    cluster = Cluster(shop, *JOB, "--shuffle", "false", "--pipe-command", GATE, *flags, pservers=1)
    cluster.start_rest().await_training()
    return cluster


@pytest.mark.waits
@pytest.mark.parametrize("mode, victim", [("sync", "pserver 0"), ("sync", "trainer 0"),
                                          ("async", "trainer 0"), ("async", "trainer 1")])
def test_new_files_do_not_block_a_recovery(shop, parts, mode, victim):
    saving = [*SAVING, "--save-steps", 2] if mode == "sync" else []
    cluster = start_held(shop, "--mode", mode, *saving)
    if saving:
        cluster.members["trainer 0"].await_log("saved step")
    add_files(shop, parts)
    cluster.members[victim].kill()
    (shop.folder / "go").touch()
    cluster.start(victim)
    cluster.expect(0)
    assert shop.summary()["examples"] == 2000


def test_a_trainer_that_looked_too_early_looks_again(shop, parts, lines):
    cluster = Cluster(shop, *JOB, pservers=1).start_rest(but="trainer 0")
    cluster.members["trainer 1"].await_log("waiting for")
    shop.write("in/part-4", "".join(lines[2000:]))
    cluster.start_rest().expect(0)
    assert shop.summary()["examples"] == 3000


def test_with_split_none_every_trainer_has_a_list(shop, parts, lines):
    def run(*flags):
        cluster = Cluster(shop, *JOB, "--split", "none", *flags, pservers=1)
        cluster.start("trainer 1", "--train", "", "--train", "own")
        return cluster.start_rest()
    own = shop.write("own/0", "".join(lines[2000:2900]))
    run().expect(0)
    expected = shop.summary()["model_hash"]
    run(*SAVING, "--steps", 5).expect(0)
    shop.write("own/1", "".join(lines[2900:]))
    own.rename(shop.folder / "aside")
    run(*SAVING).expect(2, "own/0, of", "is missing")
    (shop.folder / "aside").rename(own)
    run(*SAVING).expect(0)
    assert shop.summary()["model_hash"] == expected


@pytest.mark.parametrize("cluster", [[], ["--pservers", 1, "--trainers", 2, "--mode", "async"]],
                         ids=["alone", "async"])
def test_a_converter_is_judged_by_what_it_writes(shop, parts, cluster):
    job = [*JOB, *SAVING, *cluster]
    script = shop.write("convert", "cat")
    shop.train(*job, "--pipe-command", "sh convert", "--steps", 5)
    script.write_text("sed 1~2d")
    shop.run(*job, "--pipe-command", "sh convert").expect(2, "must write the same text")
    assert shop.train(*job, "--pipe-command", "gzip")["examples"] == 2000


def test_trainers_whose_converters_disagree_are_stopped(shop, clicks):
    """Each would keep every other run of examples, from an order of its own."""
    cluster = Cluster(shop, "--train", clicks, "--model", "lr", "--pipe-command", "cat", pservers=1)
    cluster.start("trainer 1", "--pipe-command", "tac")
    cluster.start_rest().expect(2, "clicks.tsv: ", "must write the same text")


def test_a_list_that_is_longer_than_a_message(shop, lines):
    folder = shop.folder.joinpath("in", *["long" * 60] * 12)
    folder.mkdir(parents=True)
    for i in range(1600):
        (folder / str(i)).write_text(lines[i])
    job = [*JOB, *SAVING, "--pservers", 1, "--trainers", 2]
    shop.train(*job, "--steps", 5)
    assert (shop.folder / "saved/checkpoint-000001/files.tsv").stat().st_size > 4 << 20
    shop.write("in/new", lines[0])
    assert shop.train(*job)["examples"] == 1600
