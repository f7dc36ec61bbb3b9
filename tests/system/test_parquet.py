"""Parquet: a table gives the model that its CSV gives, however it was written."""
import csv
import datetime as dt
import random
import re
import shutil
import uuid
from decimal import Decimal

import numpy as np
import pytest

from harness import BUILD, ENDLESS, SANITIZED, Cluster, peak_mib, real_data
from saved import read_export

pa = pytest.importorskip("pyarrow", reason="`make deps` installs pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.skipif(not (BUILD / "lib/sounder/libsounder-parquet.so").exists(),
                                reason="`make deps` fetches Arrow")

IN_ORDER = ["--split", "example", "--shuffle", "false", "--model", "fm", "--dim", 2,
            "--batch-size", 32]
EPOCH, CENTURY = dt.datetime(2026, 12, 1), dt.timedelta(days=36525)


def spell(value):
    if isinstance(value, list):
        return "^".join(spell(item) or "null" for item in value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode()
    return "" if value is None or value != value else str(value)


def write_csv(path, table):
    """Python spells the values, and NumPy those of narrow floats."""
    columns = [column.to_numpy() if column.type == pa.float32() else column.to_pylist()
               for column in table.columns]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerow(table.column_names)
        csv.writer(file).writerows(map(spell, row) for row in zip(*columns))
    return path


def write(shop, name, table, **options):
    pq.write_table(table, shop.write(name, ""), **options)
    return name


def hash_of(shop, data, *flags):
    shop.start("trainer", "--train", data, *IN_ORDER, *flags, "--summary", "summary.json").expect(0)
    return shop.summary()["model_hash"]


def predict(shop, model, data, *flags):
    return shop.start("sounder", "predict", "--from", model, "--input", data, *flags
                      ).expect(0).output


def integers(bits, signed=True):
    low = -2 ** (bits - 1) if signed else 0
    return lambda draw: draw.choice([low, low + 2 ** bits - 1, draw.randrange(9),
                                     low + draw.getrandbits(bits)])


def words(draw):
    return draw.choice([f"{draw.randrange(30):08x}", f"w{draw.randrange(30)}", "42", "007"])


def odd_words(draw):
    return draw.choice([words(draw), "", " padded ", "260.0", "NA", "null", "café", "cafe\u0301",
                        'a "b", c', "1.5"])


def reals(draw):
    return draw.choice([draw.randrange(-3, 5000), round(draw.gauss(0, 50), 2), draw.gauss(0, 1),
                        -0.0, 1e-7, float("nan")]) * 1.0


def moments(draw):
    return EPOCH + dt.timedelta(days=draw.randrange(-19000, 9), seconds=draw.randrange(3),
                                milliseconds=draw.choice([0, 250]))


def lists_of(item):
    return lambda draw: [item(draw) for _ in range(draw.randrange(4))]


NUMBERS = {
    "int8": (pa.int8(), integers(8)), "int32": (pa.int32(), integers(32)),
    "int64": (pa.int64(), integers(64)), "uint16": (pa.uint16(), integers(16, False)),
    "uint64": (pa.uint64(), integers(64, False)),
    "float": (pa.float32(), reals), "double": (pa.float64(), reals),
    "bool": (pa.bool_(), lambda draw: draw.random() < 0.5),
    "decimal": (pa.decimal128(9, 2), lambda draw: Decimal(draw.randrange(-99, 99) * 5).scaleb(-2)),
    "wide_decimal": (pa.decimal256(40, 0), lambda draw: Decimal(draw.getrandbits(70))),
}
OTHERS = {
    "text": (pa.string(), words), "odd_text": (pa.string(), odd_words),
    "large_text": (pa.large_string(), odd_words),
    "bytes": (pa.binary(), lambda draw: words(draw).encode()),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), odd_words),
    "date": (pa.date32(), lambda draw: (moments(draw) - CENTURY).date()),
    "time": (pa.time64("us"), lambda draw: moments(draw).time()),
    "timestamp": (pa.timestamp("ms"), moments),
    "zoned": (pa.timestamp("us", "UTC"),
              lambda draw: (moments(draw) - CENTURY).replace(tzinfo=dt.timezone.utc)),
    "nothing": (pa.null(), lambda draw: None),
}
LISTS = {"words": (pa.list_(pa.string()), lists_of(words)),
         "ids": (pa.large_list(pa.int64()), lists_of(integers(64)))}
KINDS = {**NUMBERS, **OTHERS, **LISTS}


def random_table(draw, names, rows=300, label=pa.int32()):
    columns = {"label": pa.array([draw.randrange(2) for _ in range(rows)]).cast(label)}
    for name in names:
        kind, value = KINDS[name]
        nulls = draw.choice([0, 0.3])
        columns[name] = pa.array([None if draw.random() < nulls else value(draw)
                                  for _ in range(rows)], kind)
    return pa.table(columns)


def roles(dense=(), multi=()):
    return [*(["--dense", ",".join(dense)] if dense else []),
            *(["--multi", ",".join(multi), "--multi-separator", "^"] if multi else [])]


@pytest.mark.parametrize("dense", [[], list(NUMBERS)], ids=["categories", "numbers"])
@pytest.mark.parametrize("multi", [[], list(LISTS)], ids=["prepared", "packed"])
def test_every_type_reads_as_its_text(shop, dense, multi):
    table = random_table(random.Random(1), [*NUMBERS, *OTHERS, *multi])
    expected = hash_of(shop, write_csv(shop.folder / "t.csv", table), *roles(dense, multi))
    assert hash_of(shop, write(shop, "t.parquet", table), *roles(dense)) == expected


def test_the_way_of_writing_changes_nothing(shop):
    table = random_table(random.Random(2), ["int64", "double", "text", "timestamp", "decimal"])
    flags = roles(["double"])
    expected = hash_of(shop, write_csv(shop.folder / "t.csv", table), *flags)
    for options in [
            *({"compression": codec} for codec in ["none", "gzip", "zstd", "lz4", "brotli"]),
            {"data_page_version": "2.0", "data_page_size": 64, "write_batch_size": 10},
            {"version": "1.0", "use_deprecated_int96_timestamps": True, "store_schema": False},
            {"row_group_size": 7, "write_page_checksum": True, "store_decimal_as_integer": True},
            {"dictionary_pagesize_limit": 40, "write_batch_size": 10},
            {"use_dictionary": False, "column_encoding": {
                "int64": "DELTA_BINARY_PACKED", "double": "BYTE_STREAM_SPLIT",
                "text": "DELTA_BYTE_ARRAY"}}]:
        assert hash_of(shop, write(shop, "t.bin", table, **options), *flags) == expected, options


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_dictionary_may_end_within_a_batch_and_change_between_row_groups(shop, version):
    draw = random.Random(9)
    texts = [draw.choice([None, f"w{draw.randrange(n + 1)}", "x" * draw.randrange(20)])
             for n in range(20_000)]
    table = pa.table({"label": np.arange(20_000) % 2, "optional": texts, "none": [None] * 20_000,
                      "required": [text or "-" for text in texts[::-1]]},
                     pa.schema([("label", pa.int64()), ("optional", pa.string()),
                                ("none", pa.string()), pa.field("required", pa.string(), False)]))
    write(shop, "t.parquet", table, row_group_size=13_000, dictionary_pagesize_limit=12_000,
          data_page_size=500, write_batch_size=70, data_page_version=version)
    assert hash_of(shop, "t.parquet") == hash_of(shop, write_csv(shop.folder / "t.csv", table))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_table_gives_the_model_of_its_csv(shop, seed):
    """Without a list the rows are prepared, and with one they are packed."""
    draw = random.Random(seed)
    multi = draw.sample(list(LISTS), seed % 2)
    names = ["text", *draw.sample([name for name in {**NUMBERS, **OTHERS} if name != "text"], 7)]
    dense = [f"{name}:{draw.choice(['log', 'log', 'standardize', 'bucket'])}"
             for name in names if name in NUMBERS and draw.random() < 0.6]
    table = random_table(draw, draw.sample(names + multi, len(names + multi)),
                         draw.choice([40, 257, 700]),
                         draw.choice([pa.int8(), pa.int64(), pa.bool_(), pa.float64(), pa.utf8()]))
    flags = ["--slices", draw.randrange(1, 4), *draw.choice([[], [], ["--missing", "42,w1,3"]])]
    if draw.random() < 0.3:
        table = table.append_column("w", pa.array([draw.randrange(9) / 4 for _ in table["label"]]))
        flags += ["--weight", "w"]
    expected = hash_of(shop, write_csv(shop.folder / "t.csv", table), *roles(dense, multi), *flags)
    write(shop, "t.parquet", table, row_group_size=draw.choice([13, 300, 9999]),
          use_dictionary=draw.random() < 0.7, data_page_version=draw.choice(["1.0", "2.0"]),
          dictionary_pagesize_limit=draw.choice([100, 1 << 20]), write_batch_size=50)
    assert hash_of(shop, "t.parquet", *roles(dense), *flags) == expected


@pytest.mark.parametrize("nullable", [True, False])
def test_old_timestamps_reach_from_before_1970_to_9999(shop, nullable):
    draw = random.Random(4)
    times = [dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(9999, 12, 31)]
    times += [EPOCH - draw.random() * 5 * CENTURY for _ in range(60)] + [None] * 9 * nullable
    draw.shuffle(times)
    table = pa.table({"label": [n % 2 for n in range(len(times))], "at": times}, pa.schema(
        [("label", pa.int8()), pa.field("at", pa.timestamp("us"), nullable)]))
    write(shop, "t.parquet", table, use_deprecated_int96_timestamps=True, data_page_size=64,
          write_batch_size=10, use_dictionary=nullable)
    assert hash_of(shop, "t.parquet") == hash_of(shop, write_csv(shop.folder / "t.csv", table))


def test_a_uuid_is_its_usual_text(shop):
    ids = [uuid.UUID(int=7 ** n) for n in range(40)]
    labels = [n % 2 for n in range(40)]
    write(shop, "t.parquet", pa.table({
        "label": labels, "id": pa.array([each.bytes for each in ids], pa.binary(16))}))
    write_csv(shop.folder / "t.csv", pa.table({"label": labels, "id": list(map(str, ids))}))
    assert hash_of(shop, "t.parquet") == hash_of(shop, "t.csv")


def test_a_model_of_one_format_scores_the_other(shop):
    table = random_table(random.Random(3), ["int64", "double", "odd_text", "words"])
    files = write_csv(shop.folder / "t.csv", table), write(shop, "t.parquet", table)
    as_text = pa.table({"WORDS": table["words"], "extra": [{"a": 1}] * len(table),
                        "int64": table["int64"].cast(pa.string()), "double": table["double"],
                        "odd_text": table["odd_text"]})
    write(shop, "unlabelled.parquet", as_text)
    scores = set()
    for data in files:
        hash_of(shop, data, *roles(["double"], ["words"]), "--export", "model")
        scores |= {predict(shop, "model", other) for other in [*files, "unlabelled.parquet"]}
    assert len(scores) == 1 and len(set(scores.pop().split())) > 200


def test_folders_give_columns(shop):
    table = random_table(random.Random(4), ["text"], 64)
    for day in "01", "02":
        write(shop, f"in/day=2026-12-{day}/part-0.parquet", table)
    write(shop, "in/day=2026-12-03/part-0.parquet", table[:0])
    shop.write("in/_SUCCESS", "")
    shop.write("in/day=2026-12-01/.part-0.parquet.crc", "crc")
    whole = pa.concat_tables([table.append_column("day", [[f"2026-12-{day}"] * 64])
                              for day in ("01", "02")])
    assert hash_of(shop, "in") == hash_of(shop, write_csv(shop.folder / "t.csv", whole))


@pytest.mark.parametrize("values, held", [
    (pa.array([{"a": 1}] * 2), "structs"), (pa.array([[[1]], [[2]]]), "lists of lists"),
    (pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8())), "maps")], ids=range(3))
def test_a_column_that_cannot_be_a_feature_is_named_or_left_out(shop, values, held):
    table = pa.table({"odd": values, "label": [0, 1], "user": ["a", "b"]})
    write(shop, "t.parquet", table)
    shop.start("trainer", "--train", "t.parquet").expect(
        2, "t.parquet", f"column odd: it holds {held}", "--ignore")
    expected = hash_of(shop, write_csv(shop.folder / "t.csv", table.drop(["odd"])))
    assert hash_of(shop, "t.parquet", "--ignore", "odd") == expected
    assert hash_of(shop, "t.parquet", "--features", "user") == expected


def test_a_bad_row_has_its_number_and_can_be_skipped(shop):
    labels = [n % 2 for n in range(600)]
    labels[400] = None
    write(shop, "t.parquet", pa.table({"label": labels, "user": [n % 7 for n in range(600)]}),
          row_group_size=250)
    log = shop.start("trainer", "--train", "t.parquet").expect(2, "column label").log
    assert re.search(r"t\.parquet\D+401\b", log)
    assert shop.train("--train", "t.parquet", "--max-bad-lines", 1)["examples"] == 599


# ---- Files that other programs wrote ----

SAMPLES = """alltypes_dictionary alltypes_plain.snappy byte_array_decimal byte_stream_split.zstd
    concatenated_gzip_members datapage_v2.snappy delta_byte_array delta_encoding_optional_column
    float16_nonzeros_and_nans hadoop_lz4_compressed int32_with_null_pages int96_from_spark
    list_columns lz4_raw_compressed nested_maps.snappy null_list nullable.impala
    rle_boolean_encoding""".split()


def is_nested(kind):
    return pa.types.is_nested(kind.value_type if pa.types.is_list(kind) else kind)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_public_sample_reads_as_pyarrow_reads_it(shop, name):
    """The samples have no labels, so their folders give them."""
    sample = real_data(f"parquet/{name}.parquet")
    table = pq.read_table(sample, coerce_int96_timestamp_unit="us")
    nested = [field.name for field in table.schema if is_nested(field.type)]
    multi = [field.name for field in table.schema
             if pa.types.is_list(field.type) and field.name not in nested]
    table = table.drop(nested)
    for i, field in enumerate(table.schema):
        if field.type == pa.float16():
            table = table.set_column(i, field.name, [table[i].to_numpy().astype(float)])
        if name == "int96_from_spark":  # Python has no year past 9999
            times = table[i].to_numpy().copy()
            times[-1] = np.datetime64("290000-12-30T23:00")  # as Spark wrote it; pyarrow errs
            table = table.set_column(i, field.name, [[
                None if text == "NaT" else text.replace("T", " ").removesuffix(".000000")
                for text in np.datetime_as_string(times)]])
    for label in 0, 1:
        shop.write(f"parquet/label={label}/data", sample.read_bytes())
        write_csv(shop.folder / f"csv/label={label}/data",
                  table.append_column("filler", [["x"] * len(table)]))
    flags = ["--label", "label"]
    if nested:
        shop.start("trainer", "--train", "parquet", *flags).expect(
            2, f"column {nested[0]}: it holds", "cannot be a feature")
    ignored = ["--ignore", ",".join(nested)] if nested else []
    assert hash_of(shop, "parquet", *flags, *ignored) == hash_of(
        shop, "csv", *flags, "--format", "csv", "--ignore", "filler", *roles(multi=multi))


def test_sparks_file_gives_the_model_of_its_csv(shop):
    sample = real_data("formats/criteo_spark.snappy.parquet")
    text = write_csv(shop.folder / "t.csv", pq.read_table(sample))
    assert hash_of(shop, sample) == hash_of(shop, text)
    assert shop.train("--train", sample, "--pservers", 2, "--trainers", 2)["examples"] == 1648


# ---- Large files ----

ROWS = 24_000


def padded_table(rows):
    """Each row has an id of its own. The padding makes the file large enough to be shared."""
    draw = random.Random(1)
    return pa.table({"label": np.arange(rows) % 2, "id": list(map(str, range(rows))),
                     "padding": [draw.randbytes(6_000_000 // rows) for _ in range(rows)]})


LARGE_JOB = ["--train", "in", "--ignore", "padding", "--model", "lr", "--batch-size", 600]


@pytest.mark.parametrize("files, group_rows", [(1, 1000), (1, ROWS), (2, 3500)])
def test_each_row_is_trained_on_once(shop, files, group_rows):
    """As many ids as examples, and as many examples as rows."""
    table = padded_table(ROWS)
    for n in range(files):
        write(shop, f"in/{n}", table[n * ROWS // files:(n + 1) * ROWS // files],
              row_group_size=group_rows)
    summary = shop.train(*LARGE_JOB, "--slices", 5, "--pservers", 1, "--trainers", 3,
                         "--export", "model")
    ids, = (value for name, value in read_export(shop.folder / "model").items()
            if name.endswith(".ids"))
    assert summary["examples"] == len(ids) == ROWS
    assert shop.train(*LARGE_JOB, "--slices", 5)["model_hash"] == summary["model_hash"]


def test_a_trainer_reads_only_its_row_groups_and_columns(shop):
    """Damage shows who decodes what. The chief checks the first rows, so it lies beyond those."""
    write(shop, "in/data", padded_table(96_000), row_group_size=4000, write_page_checksum=True)
    path = shop.folder / "in/data"
    footer, data = pq.read_metadata(path), bytearray(path.read_bytes())

    def damage(group, column):
        chunk = footer.row_group(group).column(column)
        data[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
        path.write_bytes(data)

    for group in range(24):
        damage(group, 2)
    job = [*LARGE_JOB, "--slices", 2]
    assert shop.train(*job)["examples"] == 96_000
    for group, owner in (11, 0), (12, 1):
        damage(group, 1)
        cluster = Cluster(shop, *job, pservers=1).start_rest()
        cluster.members["pserver 0"].expect(2, f"trainer {owner}", "in/data", "damaged")
        damage(group, 1)


def test_a_job_resumes_on_another_cluster(shop):
    write(shop, "in/data", padded_table(ROWS), row_group_size=1700)
    job = [*LARGE_JOB, "--slices", 3, "--epochs", 2, "--shuffle-window", 3000]
    expected = shop.train(*job)["model_hash"]
    job += ["--checkpoints", "saved"]
    shop.train(*job, "--steps", 17, "--pservers", 1, "--trainers", 3)
    shop.train(*job, "--steps", 55)
    assert shop.train(*job, "--pservers", 2, "--trainers", 2)["model_hash"] == expected


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_memory_does_not_grow_with_a_row_group(shop):
    def peak(rows):
        values = np.random.default_rng(1).random(rows)
        write(shop, "data", pa.table({"label": values < 0.5, "user": np.arange(rows) % 9,
                                      **{f"x{n}": values for n in range(4)}}),
              row_group_size=rows, use_dictionary=False, compression="none", data_page_size=1 << 16)
        trainer = shop.start("trainer", "--train", "data", "--model", "lr", "--dense", "x*",
                             "--batch-size", 10000, "--log-steps", 1, "--shuffle-window", 10000,
                             *ENDLESS)
        trainer.await_log("step 210,")
        mib = peak_mib(trainer)
        trainer.kill()
        return mib
    assert peak(2_000_000) - peak(250_000) < 10  # the file grows by 67 MiB


# ---- Files that cannot be read ----

def test_a_cut_file_is_refused_by_name(shop):
    table = random_table(random.Random(5), ["text", "int32"])
    write(shop, "in/a.parquet", table)
    whole = (shop.folder / "in/a.parquet").read_bytes()
    huge_footer = whole[:-8] + b"\xff\xff\xff\x7fPAR1"
    for content in whole[:4], whole[:999], whole[:-1], whole[:99] + whole[-8:], huge_footer:
        shop.write("in/b.parquet", content)
        shop.start("trainer", "--train", "in").expect(2, "in/b.parquet", "damaged, cut short")


def test_a_footer_that_would_lose_rows_is_refused(shop):
    """The row group's count is the last 50 in the footer, where Thrift writes it as 100."""
    write(shop, "t.parquet", pa.table({"label": [0, 1] * 25, "user": ["a"] * 50}),
          store_schema=False, write_statistics=False)
    before, _, after = (shop.folder / "t.parquet").read_bytes().rpartition(bytes([0x16, 100]))
    path = shop.write("t.parquet", before + bytes([0x16, 80]) + after)
    assert pq.read_metadata(path).row_group(0).num_rows == 40
    shop.start("trainer", "--train", "t.parquet").expect(2, "t.parquet", "fewer rows")


def test_no_damage_crashes_the_reader(shop):
    """Without checksums some damage only changes values."""
    draw = random.Random(6)
    write(shop, "whole", random_table(draw, ["text", "dictionary", "ids", "decimal", "zoned"], 50),
          compression="none", write_statistics=False, store_schema=False)
    whole = (shop.folder / "whole").read_bytes()
    refusals = 0
    for _ in range(40):
        data = bytearray(whole)
        for _ in range(3):
            data[draw.randrange(4, len(data))] = draw.choice([0, 0x7f, 0xff, draw.randrange(256)])
        shop.write("hurt.parquet", bytes(data))
        reader = shop.start("sounder", "inspect", "hurt.parquet")
        if reader.popen.wait(20) != 0:
            reader.expect(2, "hurt.parquet")
            refusals += 1
    assert refusals > 10


@pytest.mark.parametrize("columns, message", [
    ({"text": ["a", "x" * (5 << 20)]}, "MiB"), ({"ids": [[1], list(range(70_000))]}, "ids"),
    ({f"c{n}": [1, 2] for n in range(4100)}, "4096 columns")], ids=range(3))
def test_an_oversized_file_is_refused_by_name(shop, columns, message):
    write(shop, "big.parquet", pa.table({"label": [0, 1], **columns}))
    shop.start("trainer", "--train", "big.parquet").expect(2, "big.parquet", message)


def test_a_missing_plug_in_says_what_to_install(shop):
    write(shop, "t.parquet", random_table(random.Random(7), ["text"]))
    (shop.folder / "bin").mkdir()
    trainer = shutil.copy(BUILD / "bin/trainer", shop.folder / "bin")
    shop.start(trainer, "--train", "t.parquet").expect(2, "t.parquet", "install sounder-parquet")


# ---- Model files ----

MODEL = """\
features:
  text: {dim: 3}
  words: {type: sequence, separator: ^, length: 2, table: text}
  ids: {type: list, separator: ^, dim: 2}
  vector: {type: vector, size: 2}
layers:
  interest: {type: attention, query: text, keys: words, hidden: [4]}
  logit: {type: linear, input: [text, interest, ids, vector], units: 1}
heads:
  click: {type: binary, input: logit, label: label}
"""
VECTORS = np.random.default_rng(1).normal(size=(30, 3)).astype(np.float32)
NAMES = [f"w{n}" for n in range(30)]
AS_COLUMNS = {str(j): VECTORS[:, j] for j in range(3)}


@pytest.fixture
def visits(shop):
    draw = random.Random(8)
    table = random_table(draw, ["text", "words", "ids"])
    vectors = [[draw.randrange(9) / 8, draw.random()] for _ in range(len(table))]
    write_csv(shop.folder / "t.csv", table.append_column("vector", [list(map(str, vectors))]))
    write(shop, "t.parquet", table.append_column(
        "vector", pa.array(vectors, pa.list_(pa.float64(), 2))))


def test_a_model_file_reads_lists(shop, visits):
    model = ["--model", shop.write("m.yaml", MODEL)]
    assert hash_of(shop, "t.parquet", *model) == hash_of(shop, "t.csv", *model)


def start_from(shop, columns):
    write(shop, "v.parquet", pa.table(columns), row_group_size=8)
    shop.write("m.yaml", MODEL + "tables: {text: {from: v.parquet}}\n")
    return shop.start("trainer", "--train", "t.parquet", "--model", "m.yaml", "--steps", 0,
                      "--export", "model")


@pytest.mark.parametrize("columns", [
    {"sku": NAMES, "vector": list(VECTORS)}, {"sku": NAMES, **AS_COLUMNS},
    {**AS_COLUMNS, "__index_level_0__": NAMES},
    {"vector": list(VECTORS), "__index_level_0__": range(30), "text": NAMES}], ids=range(4))
def test_a_table_starts_from_parquet(shop, visits, columns):
    start_from(shop, columns).expect(0, "starts with 30 embeddings")
    found = shop.start("sounder", "lookup", "--from", "model", "--column", "text", *NAMES)
    rows = [line.split()[-3:] for line in found.expect(0).output.splitlines()]
    assert np.array_equal(np.array(rows, np.float32), VECTORS)


@pytest.mark.parametrize("columns, message", [
    ({"id": [1, 2], "v": [[1., 2, 3], [1, 2]]}, "row 2: it has 2 values"),
    ({"id": [1], "v": [[1., None, 3]]}, "row 1: value 2 is missing"),
    ({"id": [1, 1], "v": [[1., 2, 3]] * 2}, "listed twice"),
    ({"id": [1], "v": [{"a": 1}]}, "column v: it holds structs"),
    (AS_COLUMNS, "no column of ids")], ids=range(5))
def test_bad_vectors_are_refused(shop, visits, columns, message):
    start_from(shop, columns).expect(2, "v.parquet", message)
