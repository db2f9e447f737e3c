import json
import pickle
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.formats.arrow.ipc import IpcFormat
from rowfeed.storage.files import local_file
from tests.storage.http_server import FaultyServer

COUNT = 60
ROWS = np.arange(COUNT)
TABLE = pa.table(
    {
        "x": ROWS / 2,
        "city": pa.array(["Oslo", "Köln", None] * 20).dictionary_encode(),
        "user": [{"age": row % 7, "plan": "ab"[row % 2]} for row in range(COUNT)],
        "a.b": ROWS % 5 / 4,
        "embedding": [[row / 4, 1.5] for row in range(COUNT)],
        "day": pa.array(ROWS.astype(np.int32), pa.date32()),
        "y": ["no", "yes"] * 30,
    }
)
FORMS = pytest.mark.parametrize("form", [pa.ipc.new_file, pa.ipc.new_stream])


@pytest.fixture
def save(tmp_path):
    def saved(table, form=pa.ipc.new_stream, name="data.arrow", rows=7, **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with form(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
            file.write_table(table, max_chunksize=rows)
        return path

    return saved


@pytest.fixture
def save_to_disk(save, tmp_path):
    """The files that Hugging Face's `datasets` writes."""

    def saved(folder, *shards, names=("pos", "neg", "unsure")):
        features = {
            "x": {"dtype": "float64", "_type": "Value"},
            "label": {"names": names, "_type": "ClassLabel"},
        }
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        files = [f"data-{number:05}-of-{len(shards):05}.arrow" for number in range(len(shards))]
        for name, labels in zip(files, shards, strict=True):
            table = pa.table({"x": np.arange(len(labels)) / 2, "label": labels}, metadata=metadata)
            save(table, name=f"{folder}/{name}")
        (tmp_path / folder / "dataset_info.json").write_text(json.dumps({"features": features}))
        (tmp_path / folder / "state.json").write_text(
            json.dumps({"_data_files": [{"filename": name} for name in files]})
        )
        return tmp_path / folder

    return saved


@FORMS
@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"use_legacy_format": True}])
def test_arrow_and_parquet_encode_alike(save, tmp_path, form, options):
    pq.write_table(TABLE, tmp_path / "data.parquet")
    expected = rf.read_parquet(tmp_path / "data.parquet", label="y", standardize=True)
    data = rf.read(
        save(TABLE, form, "no-suffix" if not options else "a.feather", **options), label="y", standardize=True
    )
    assert data.schema.used_columns == expected.schema.used_columns
    torch.testing.assert_close(pickle.loads(pickle.dumps(data))[[50, 3, 3]], expected[[50, 3, 3]])
    torch.testing.assert_close(data[:], expected[:])
    assert data.records([-1, 0]) == expected.records([-1, 0])
    assert data.column("a.b").tolist() == (ROWS % 5 / 4).tolist()


@FORMS
def test_a_remote_file_reads_as_a_local_one(save, tmp_path, form):
    local = rf.read_arrow(save(TABLE, form), label="y")
    with FaultyServer(tmp_path) as server:
        remote = rf.read(server.url("data.arrow"), label="y")
        torch.testing.assert_close(remote[:], local[:])
    assert remote.fingerprint == local.fingerprint


@pytest.mark.parametrize("deltas", [False, True])
def test_each_batch_of_a_stream_has_the_dictionaries_of_its_time(save, deltas):
    def batch(number):
        words = [f"w{word}" for word in (range(number + 1) if deltas else [number])]
        changing = pa.DictionaryArray.from_arrays([len(words) - 1] * 3, words)
        return pa.record_batch({"word": changing, "fixed": pa.array(["a", "b", "a"]).dictionary_encode()})

    table = pa.Table.from_batches(map(batch, range(9)))
    data = rf.read_arrow(save(table, emit_dictionary_deltas=deltas))
    assert data.column("word").tolist() == table["word"].to_pylist()
    assert data.records([25, 10, 4]) == [{"word": f"w{row // 3}", "fixed": "b"} for row in (25, 10, 4)]


def test_views_and_runs_are_read_as_their_values(save):
    words, view = ["a", "more than twelve bytes", None] * 4, pa.string_view()
    table = pa.table(
        {
            "word": pa.array(words, view),
            "coded": pa.DictionaryArray.from_arrays([0, 1] * 6, pa.array(words[:2], view)),
            "inner": pa.array([{"word": word} for word in words], pa.struct({"word": view})),
            "tags": pa.array([[word] for word in words], pa.large_list(view)),
            "run": pa.RunEndEncodedArray.from_arrays([5, 12], [1.5, 2.5]),
        }
    )
    data = rf.read_arrow(save(table, pa.ipc.new_file), drop="tags")
    x = data[[10, 0, 2]]
    assert x["categorical"].tolist() == [[2, 1, 2], [1, 1, 1], [0, 1, 0]]
    assert x["numeric"].tolist() == [[2.5], [1.5], [1.5]]
    assert data.records([10, 0, 2]) == [table.to_pylist()[row] for row in (10, 0, 2)]


@FORMS
def test_a_file_cut_anywhere_is_refused(save, form):
    path = save(TABLE.select(["x", "y"]).slice(0, 20), form)
    whole = path.read_bytes()
    for size in [1, 5, *range(0, len(whole), 8), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(rf.DataError, match="cut short" if size else "empty") as caught:
            rf.read_arrow(path, label="y")
        assert caught.value.path == str(path)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@FORMS
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_damage_gives_a_data_error_and_no_other(save, form, compression):
    """The format has no checksums, so a changed value is just another value."""
    path, refused = save(TABLE.slice(0, 12), form, compression=compression), 0
    whole, draws = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for number in range(60):
        damaged, refused = whole.copy(), refused + 1
        damaged[draws.integers(len(whole), size=3)] = draws.integers(256, size=3)
        damaged.tofile(copy := path.with_name(f"{number}.arrow"))
        with suppress(rf.DataError):
            data = rf.read_arrow(copy)
            assert len(data[:]["numeric"]) == len(data)
            refused -= 1
    assert refused > 10


def test_a_footer_that_lost_a_batch_is_refused(save):
    path = save(TABLE.select(["x"]).slice(0, 33), pa.ipc.new_file, rows=3)
    whole, eleven = path.read_bytes(), (11).to_bytes(4, "little")
    before, _, after = whole.rpartition(eleven)
    path.write_bytes(before + (10).to_bytes(4, "little") + after)
    assert pa.ipc.open_file(path).num_record_batches == 10
    with pytest.raises(rf.DataError, match="does not list"):
        rf.read_arrow(path)


def test_other_files_are_named_for_what_they_are(save, write):
    path = save(TABLE)
    for content, problem in [
        (path.read_bytes() * 2, "more follows the end"),
        (b"FEA1" + bytes(20), "Feather version 1"),
        (b"x,y\n1,2\n" * 9, "not an Arrow file"),
        (bytes(4), "not an Arrow file"),
    ]:
        path.write_bytes(content)
        with pytest.raises(rf.DataError, match=problem):
            rf.read_arrow(path)
    with pytest.raises(rf.DataError, match="no rows"):
        rf.read_arrow(save(TABLE.slice(0, 0), pa.ipc.new_file))


def test_a_saved_folder_gives_its_shards_and_its_class_names(save_to_disk, save):
    folder = save_to_disk("train", [1, 0, 1], [0, 0])
    save(pa.table({"x": [9.0], "label": [1]}), name="train/cache-5d41402abc4b2a76.arrow")
    data = rf.read(folder, label="label")
    assert (data.schema.classes, data.labels.tolist()) == (["pos", "neg", "unsure"], [1, 0, 1, 0, 0])
    assert rf.read(folder, label="x").schema.categorical == ["label"]
    assert rf.read(save_to_disk("one shard", [0, 1, 0, 1]), like=data).labels.tolist() == [0, 1, 0, 1]


def test_like_goes_by_the_names_of_classes(save_to_disk, write):
    train = rf.read_arrow(save_to_disk("train", [1, 0, 1, 0]), label="label")
    test = rf.read_arrow(save_to_disk("test", [0, 0, 1], names=["neg", "pos"]), like=train)
    assert test.labels.tolist() == [1, 1, 0]
    assert rf.read_csv(write("x,label\n1,unsure\n2,neg\n"), like=train).labels.tolist() == [2, 1]


def test_minus_one_is_no_label(save_to_disk):
    train = rf.read_arrow(save_to_disk("train", [1, 0, 1, 0]), label="label")
    assert rf.read_arrow(save_to_disk("test", [-1, -1]), like=train).schema.label is None
    partly = save_to_disk("partly", [1, 0, -1, 1, 0])
    with pytest.raises(rf.DataError, match=r'row 2, column "label"'):
        rf.read_arrow(partly, label="label")
    with pytest.warns(rf.DataWarning, match="Skipped 1"):
        assert len(rf.read_arrow(partly, label="label", on_error="skip", max_bad_fraction=0.5)) == 4


def test_splits_and_other_classes_are_not_joined(save_to_disk, tmp_path):
    parts = save_to_disk("all/train", [0, 1]), save_to_disk("all/test", [0, 1], names=["neg", "pos"])
    (tmp_path / "all" / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    with pytest.raises(rf.DataError, match='"test", "train"'):
        rf.read(tmp_path / "all", label="label")
    with pytest.raises(rf.DataError, match=r'"neg", "pos"\] here'):
        rf.read_arrow(parts, label="label")
    assert len(rf.read_arrow(parts, drop="label")) == 4


@pytest.mark.parametrize("suffix", [".arrow", ".arrows", ".feather", ".ipc"])
def test_the_suffix_chooses_the_reader_and_a_folders_files(save, write, suffix):
    with pytest.raises(rf.DataError, match="not an Arrow file"):
        rf.read(write("x,y\n1,2\n3,4\n", f"text{suffix}"))
    write("no data", "folder/notes.md")
    assert len(rf.read(save(TABLE, name=f"folder/a{suffix}").parent)) == COUNT


def test_readers_of_one_batch_share_it(save):
    form, file = IpcFormat(), local_file(save(TABLE, rows=COUNT))
    footer = form.footer(file)
    readers = [form.slabs(file, footer, [0], ("x",), 10) for _ in range(2)]
    assert len({next(reader)["x"].buffers()[1].address for reader in readers}) == 1
