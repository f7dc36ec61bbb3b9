"""Reading data as people really save it, and refusing what cannot be read."""
import gzip
import os
import re
import subprocess

import pytest
import zstandard

HEADER = "\t".join(["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))])


def with_cell(line, column, text):
    cells = line.rstrip("\n").split("\t")
    cells[column] = text
    return "\t".join(cells) + "\n"


@pytest.fixture(scope="module")
def clean(lines):
    """With missing values, also at the end of a line, and a category that is a whole number."""
    gaps = [with_cell(line, 1 + n % 39, "") for n, line in enumerate(lines[:700])]
    return "".join([with_cell(lines[0], 20, "12345678"), *gaps])


def each_cell(change):
    return lambda text: "".join("\t".join(map(change, line.split("\t"))) + "\n"
                                for line in text.splitlines())


def with_zstd_window(data, bits):
    """As `zstd --long=BITS` writes from a pipe, when it cannot tell that less would do."""
    frame = zstandard.ZstdCompressor(write_content_size=False).compress(data)
    return frame[:5] + bytes([bits - 10 << 3]) + frame[6:]


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "no-last-newline": lambda text: text[:-1],
    "blank-lines": lambda text: "\n" + text.replace("\n", "\n\n \n" + "\t" * 39 + "\n"),
    "header": lambda text: f"{HEADER.upper()}\n{text}",
    "commas": lambda text: text.replace("\t", ","),
    "semicolons-with-hint": lambda text: "sep=;\n" + text.replace("\t", ";"),
    "trailing-separator": lambda text: text.replace("\n", "\t\n"),
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "spaces": each_cell(lambda cell: f" {cell} "),
    "floats": each_cell(lambda cell: cell + ".0" if cell.isdigit() else cell),
    "na": each_cell(lambda cell: cell or "NA"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip-joined": lambda text: b"".join(gzip.compress(part.encode())
                                         for part in (text[:1001], "", text[1001:])) + bytes(9),
    "zstd-long": lambda text: with_zstd_window(text.encode(), 31),
    "zstd-joined": lambda text: b"".join(zstandard.compress(part.encode())
                                         for part in (text[:1001], text[1001:])),
    "gzip-utf-16": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it(shop, clean, form):
    expected = shop.train("--train", shop.write("clean", clean), "--slices", 2)
    actual = shop.train("--train", shop.write("saved", SAVED_AS[form](clean)), "--slices", 2)
    assert (actual["model_hash"], actual["examples"]) == (expected["model_hash"], 701)


def test_folders_globs_lists_and_pipes(shop, clicks, lines):
    def model(*paths, **popen):
        return shop.train("--shuffle", "false", "--train", *paths, **popen)["model_hash"]
    parts = [shop.write(f"days/{name}", "".join(lines[n * 1000:][:1000]))
             for n, name in enumerate(["a.tsv", "b $(x) 'y'.tsv", "c/d.tsv"])]
    shop.write("days/_SUCCESS", "done")
    shop.write("days/.hidden", "junk")
    shop.write("a,b.tsv", "".join(lines))
    expected = model(clicks)
    assert model("days") == model("days/[a-c]*") == model("a,b.tsv") == expected
    assert model(*parts) == model(",".join(map(str, parts))) == expected
    with subprocess.Popen(["gzip", "-c", clicks], stdout=subprocess.PIPE) as source:
        assert model("-", stdin=source.stdout) == expected
    with clicks.open() as stdin:
        assert model("/dev/null", "-", stdin=stdin) == expected


@pytest.mark.parametrize("column, text, reason", [
    (0, "2", 'column label: "2" is not a label'),
    (0, "", 'column label: the label is missing'),
    (3, "12a", 'column I3: "12a" is not a number'),
    (13, "nan", 'column I13: "nan" is not a number'),
    (1, "0x10", 'column I1: "0x10" is not a number'),
    (1, "1e39", 'column I1: "1e39" is too large'),
    (2, "\x1b[2J", 'column I2: "?[2J" is not a number'),
    (39, "a\tb", "column 41: the line has 41 columns"),
    (20, "a\0b", "column C7: it holds a zero byte"),
    (20, "a" * (2 << 20), "the line is longer than 1 MiB"),
], ids=lambda value: repr(value)[:12])
@pytest.mark.parametrize("flag", ["--train", "--test"])
def test_a_bad_line_is_named(shop, clicks, lines, flag, column, text, reason):
    shop.write("bad.tsv", "".join([*lines[:500], "\n", with_cell(lines[0], column, text), *lines]))
    shop.run("--train", clicks, flag, "bad.tsv").expect(2, f"bad.tsv:502: {reason}")


@pytest.mark.parametrize("damage, reason", [
    (lambda data: data[:-100], r"data:3000: column \d+: the line has \d+ columns"),
    (lambda data: gzip.compress(data)[:-3], "data: the gzip archive is cut short"),
    (lambda data: gzip.compress(data)[:-8] + bytes(8), "data: the gzip archive is damaged"),
    (lambda data: gzip.compress(data) + b"junk", "data: the gzip archive is damaged"),
    (lambda data: data.decode().encode("utf-16")[:-1], "middle of a character"),
    (lambda data: b"\x28\xb5\x2f\xfd" + data, "data: the zstd archive is damaged"),
    (lambda data: zstandard.compress(data)[:-3], "data: the zstd archive is cut short"),
    (lambda data: with_zstd_window(data, 32), "data: the zstd archive's window is past the limit"),
    (lambda data: b"a,b\n1,2\n", "data: name its label with --label; its columns are a, b"),
    (lambda data: b"", "--train holds no examples"),
], ids=range(10))
def test_a_damaged_file_is_never_taken_for_a_whole_one(shop, clicks, damage, reason):
    run = shop.run("--train", shop.write("data", damage(clicks.read_bytes()))).expect(2)
    assert re.search(reason, run.log)


def test_a_test_set_of_one_class_has_no_auc(shop, clicks, lines):
    test = shop.write("ones", "".join(line for line in lines if line[0] == "1"))
    assert shop.train("--train", clicks, "--test", test)["test"]["auc"] is None


def test_a_silent_pipe_has_a_deadline(shop):
    os.mkfifo(shop.folder / "pipe")
    shop.run("--train", "pipe", "--peer-timeout", 1).expect(1, "waiting for data from pipe")


def test_an_output_that_nobody_reads_has_a_deadline(shop, clicks):
    os.mkfifo(shop.folder / "pipe")
    shop.run("--train", clicks, "--summary", "pipe", "--peer-timeout", 1
             ).expect(1, "waiting for a reader of pipe")


def test_a_test_file_in_another_format_is_refused_before_training(shop, clicks):
    run = shop.run("--train", clicks, "--test", shop.write("other", "a,b\n")).expect(2, "other:1")
    assert "step 1," not in run.log


def test_a_line_past_the_last_step_is_not_read(shop, lines):
    data = shop.write("data", "".join(lines[:512]) + "bad\n")
    assert shop.train("--train", data, "--shuffle", "false", "--steps", 1)["examples"] == 512


def test_closed_standard_streams(shop, clicks):
    shop.run("--train", clicks, "--pservers", 1, preexec_fn=lambda: os.close(0)).expect(0)


def test_an_output_never_replaces_the_data(shop, lines):
    data = shop.write("data", "".join(lines))
    (shop.folder / "link").symlink_to(data)
    shop.run("--train", data, "--loss-log", "link").expect(2, "would overwrite")
    assert data.read_text() == "".join(lines)


def test_a_full_disk_is_reported(shop, clicks):
    for flag in "--loss-log", "--summary":
        shop.run("--train", clicks, flag, "/dev/full").expect(1, "No space left on device")


def test_synth_follows_its_seed(shop, clicks):
    def synth(*flags):
        return shop.start("sounder", "synth", "--examples", 3000, *flags).expect(0)
    synth("--output", "same.gz")
    assert gzip.decompress((shop.folder / "same.gz").read_bytes()) == clicks.read_bytes()
    assert synth("--output", "-", "--seed", 2).output != clicks.read_text()
