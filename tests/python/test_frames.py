"""Every kind of frame gives the model, and the scores, that its file gives."""
import datetime
import decimal
import gc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sounder
from sounder import _arrow
from tables import clicks, train, weights


def in_chunks(frame):
    table = pa.Table.from_pandas(pd.concat([frame[:5], frame]), preserve_index=False)
    return pa.RecordBatchReader.from_batches(table.schema, table.slice(5).to_batches(333))


KINDS = {
    "pandas": lambda frame: frame,
    "pandas with an index": lambda frame: frame.set_axis(pd.Index(frame.index[::-1], name="id")),
    "pandas categoricals": lambda frame: frame.astype(
        {"item": "category", "city": "category", "shop": float}).astype({"shop": "category"}),
    "pandas nullables": lambda frame: frame.convert_dtypes(),
    "pandas of mixed types": lambda frame: frame.assign(
        shop=[str(shop) if shop % 2 else shop for shop in frame.shop]).astype({"item": "category"}),
    "polars": pl.from_pandas,
    "polars categoricals": lambda frame: pl.from_pandas(frame).cast(
        {"item": pl.Categorical, "city": pl.Enum(frame.city.dropna().unique().tolist())}),
    "arrow stream": in_chunks,
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "lists": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(index=False),
}


@pytest.fixture(scope="module")
def of_csv(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "clicks.csv"
    frame.to_csv(path, index=False)
    model = train(path, dense="price")
    return model, model.predict(path)


@pytest.mark.filterwarnings("error::sounder.SounderWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_is_its_csv(kind, frame, of_csv, monkeypatch):
    monkeypatch.setattr(_arrow, "ROWS_PER_CALL", 301)
    expected, scores = of_csv
    assert weights(train(KINDS[kind](frame))) == weights(expected)
    np.testing.assert_allclose(expected.predict(KINDS[kind](frame)), scores, rtol=1e-8)


def test_a_frame_is_its_csv_past_a_window_and_on_a_cluster(tmp_path):
    frame = clicks(70_000)
    frame.to_csv(tmp_path / "clicks.csv", index=False)
    for options in [{}, {"pservers": 2, "trainers": 2, "split": "example"}]:
        of_csv = train(tmp_path / "clicks.csv", dense="price", **options)
        assert weights(train(frame, **options)) == weights(of_csv)


def test_dense_and_categorical_replace_the_default_roles(frame, tmp_path):
    frame = frame.assign(size=frame.shop / 2, click=frame.click.astype(float))
    frame.to_csv(tmp_path / "clicks.csv", index=False)
    assert weights(train(frame, categorical=["size"])) == \
        weights(train(tmp_path / "clicks.csv", dense="price"))
    roles = {"dense": ["shop", "price:bucket"]}
    assert weights(train(frame, **roles)) == weights(train(tmp_path / "clicks.csv", **roles))


def test_every_type_is_read_as_in_parquet(tmp_path):
    def cycle(*values):
        return [values[i % len(values)] for i in range(210)]

    columns = {
        "click": cycle(True, False), "small": np.array(cycle(-1, 2, 3), ">i2"),
        "huge": np.array(cycle(2**64 - 1, 1), np.uint64), "flag": cycle(True, None, False),
        "single": np.array(cycle(0.1, 2.5), np.float32),
        "masked": np.ma.masked_equal(cycle(1, 2, 3), 2),
        "day": np.array(cycle("2026-12-01", "NaT"), "M8[D]"),
        "time": np.array(cycle("2026-12-01T09:30:00.25", "NaT", "1960-01-01"), "M8[ms]"),
        "date": cycle(datetime.date(2026, 1, 2), None),
        "money": cycle(decimal.Decimal("3.90"), decimal.Decimal("0.25")),
        "tags": cycle(["a", "b"], [], None, ["c"]), "vector": np.arange(630.0).reshape(210, 3)}
    reference = {**columns, "small": cycle(-1, 2, 3), "vector": columns["vector"].tolist()}
    table = pa.table({name: pa.array(values) for name, values in reference.items()})
    pq.write_table(table, tmp_path / "table.parquet")
    expected = train(tmp_path / "table.parquet", dense=["single", "money", "vector"])
    scores = expected.predict(tmp_path / "table.parquet")
    for data in [columns, table]:
        assert weights(train(data)) == weights(expected)
        np.testing.assert_allclose(expected.predict(data), scores, rtol=1e-8)


def test_lists_of_polars_categoricals_are_lists(frame):
    plain = pl.from_pandas(frame).with_columns(tags=pl.concat_list("item", "city"))
    coded = plain.cast({"tags": pl.List(pl.Categorical)})
    model = train(coded)
    assert weights(model) == weights(train(plain))
    assert (model.predict(coded) == model.predict(plain)).all()


def test_intervals_and_periods_are_categories(frame, tmp_path):
    bands = pd.cut(frame.price, [0, 5, 10, 100])
    months = pd.to_datetime(frame.price * 30, unit="D").dt.to_period("M")
    frame = frame.assign(price=bands, band=bands.astype("interval"), month=months,
                         coded=months.astype("category"))
    frame.to_csv(tmp_path / "clicks.csv", index=False)
    assert weights(train(frame)) == weights(train(tmp_path / "clicks.csv"))


def awkward(frame):
    days = pd.Timestamp("2026-12-01") + pd.to_timedelta(frame.shop.where(frame.shop > 0), "D")
    return frame.assign(
        flag=frame.shop > 4, maybe=(frame.price > 9).astype("boolean").mask(frame.price.isna()),
        shop=frame.shop.astype("Int64").mask(frame.shop == 3), day=days, date=days.dt.date,
        local=days.dt.tz_localize("Asia/Tokyo"), wait=days - days.min(),
        month=days.dt.to_period("M"), coded=days.astype("category"))


def test_pandas_gives_one_model_with_pyarrow_and_without(frame, monkeypatch):
    expected = weights(train(awkward(frame)))
    monkeypatch.delattr(pd.DataFrame, "__arrow_c_stream__")
    assert weights(train(awkward(frame))) == expected


def test_as_text_any_column_of_pandas_is_its_csv(frame, tmp_path):
    frame = awkward(frame).drop(columns="coded")
    frame.to_csv(tmp_path / "clicks.csv", index=False)
    texts = frame.astype(dict.fromkeys(["flag", "maybe", "day", "local", "wait"], str))
    assert weights(train(texts)) == weights(train(tmp_path / "clicks.csv", dense="price"))


def test_lookup_finds_times_as_training_saw_them(frame):
    frame = awkward(frame)
    model = train(frame)
    days = pd.Series(pd.to_datetime(["2026-12-02", None]))
    for column, values, text in [
            ("day", days, "2026-12-02 00:00:00"), ("day", days.to_numpy(), "2026-12-02 00:00:00"),
            ("date", days.to_numpy().astype("M8[D]"), "2026-12-02"),
            ("local", days.dt.tz_localize("Asia/Tokyo"), "2026-12-01 15:00:00+00:00")]:
        trained = model.lookup(column, [text, None])
        assert (model.lookup(column, values) == trained).all()
        assert (trained[0] != train(frame, steps=0).lookup(column, [text])).all()


@pytest.mark.filterwarnings("ignore::sounder.SounderWarning")
def test_every_layout_of_text_gives_the_scores_of_its_lines(tmp_path):
    """Runs of 256 rows take a fast path if they are plain, so the pools go from plain to not."""
    plain = ["", "NA", "null", "a", "68fd1e64", "twelve-bytes", "thirteen-byte", "x" * 40, None]
    pools = [plain, plain + ["260.0", "260"], plain + [" a", "é", "a b", "x" * 39 + " "]]
    random = np.random.default_rng(5)
    texts = [pool[i] for pool in pools for i in random.integers(0, len(pool), 600)]
    labels = random.integers(0, 2, len(texts))
    pd.DataFrame({"click": labels, "text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    model = train(tmp_path / "texts.csv", embedding_scale=1)
    scores = model.predict(tmp_path / "texts.csv")
    arrays = [pa.array(texts, kind) for kind in [pa.string(), pa.large_string(), pa.string_view()]]
    coded = arrays[0].dictionary_encode()
    arrays += [pa.DictionaryArray.from_arrays(coded.indices.cast(index), pa.array(
        coded.dictionary.to_pylist(), kind)) for kind in [pa.string(), pa.string_view()]
        for index in [pa.int8(), pa.uint16(), pa.int32(), pa.int64()]]
    for array in arrays:
        for first, end in [(0, len(texts)), (3, 1500), (7, 8)]:
            part = pa.table({"text": array[first:end]})
            np.testing.assert_allclose(model.predict(part), scores[first:end], rtol=1e-8)


def test_a_frame_is_neither_changed_nor_kept(model):
    gc.collect()
    before = pa.total_allocated_bytes()
    frame = clicks(500).set_index("shop", drop=False)
    copy = frame.copy()
    model.predict(frame)
    train(frame)
    pd.testing.assert_frame_equal(frame, copy)
    del frame, copy
    gc.collect()
    assert pa.total_allocated_bytes() == before


def test_bad_frames_name_their_fault(model, frame, monkeypatch):
    def broken():
        yield pa.RecordBatch.from_pandas(frame)
        raise OSError("the source has gone")

    monkeypatch.setattr(_arrow, "ROWS_PER_CALL", 301)
    costly = frame.assign(price=["dear" if i == 700 else "1" for i in frame.index])
    schema = pa.RecordBatch.from_pandas(frame).schema
    for call in [model.predict, lambda data: train(data, dense="price")]:
        for data, kind, message in [
                (costly, ValueError, "row 701.*price.*dear"),
                (frame.drop(columns="price"), ValueError, "price"),
                (frame.assign(item=[{"a": 1}] * len(frame)), ValueError, "item.*structs"),
                ({"a": [1, 2], "b": [1]}, ValueError, "column b has 1 rows, and a has 2"),
                ({"a": np.array([1j])}, TypeError, "column a: .*complex"),
                (pl.Series([1]), TypeError, "one column"),
                (frame.iloc[0], TypeError, "must be a path.*not a Series"),
                (frame[["click", "item", "item"]], ValueError, "two columns called item"),
                (np.zeros((2, 2)), TypeError, "must be a path"),
                (pa.RecordBatchReader.from_batches(schema, broken()), sounder.Error, "has gone")]:
            with pytest.raises(kind, match=message):
                call(data)
    assert model.predict(frame[:0]).shape == (0,)
    with pytest.raises(sounder.InvalidError):
        train(frame[:0])
