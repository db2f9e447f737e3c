import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from rowfeed import DataWarning, Loader, from_dataset, read_csv, read_text
from rowfeed.arrays import Field, Ragged, allocate
from rowfeed.data.sources import decoded
from rowfeed.data.sources.decoded import DecodedFile, serialized, write_decoded
from rowfeed.order.layout import Layout
from rowfeed.storage.cache import entries
from rowfeed.storage.files import local_file
from tests.sources import numbered


@pytest.fixture(autouse=True)
def small_record_batches(monkeypatch):
    monkeypatch.setattr(decoded, "_BATCH_BYTES", 2000)


VIEWS = {
    "whole": lambda data: data,
    "split": lambda data: data.split(0.7, 0.3)[1],
    "jumbled": lambda data: data.subset([900, 3, 3, 500, 0]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_cached_rows_equal_the_originals_and_are_not_decoded_again(view):
    data = view(numbered(1000, text=True, skipped=[0, 40, 999]))
    picks = np.random.default_rng(0).integers(0, len(data), 60)
    expected = data[:], data[picks]
    data.cache()
    data.origin.table.reads.clear()
    cached = pickle.loads(pickle.dumps(data.cache()))
    torch.testing.assert_close((data.cache()[:], cached[picks]), expected, rtol=0, atol=0)
    assert not data.origin.table.reads
    assert cached.labels.tolist() == data.labels.tolist()
    assert cached.column("x1").tolist() == data.column("x1").tolist()
    assert cached.records(picks) == data.records(picks)
    assert (cached.schema, cached.bad_rows) == (data.schema, data.bad_rows)


def test_only_the_rows_of_a_part_are_cached_and_its_fingerprint_stays():
    _, val = numbered(1000).split(0.9, 0.1)
    assert val.cache().fingerprint == val.fingerprint
    assert sum(map(len, val.origin.table.reads)) == 100


def test_large_blocks_are_decoded_once_and_cut_small():
    layout = Layout((30_000, 10_000), (20_000, 10_000), 12, whole_blocks=True)
    data = numbered(40_000, layout=layout)
    cached = data.cache().source.layout
    assert sorted(map(len, data.origin.table.reads)) == [10_000, 10_000, 20_000]
    assert cached.block_rows[0] < 4000
    assert not cached.whole_blocks


def test_the_file_is_an_arrow_stream():
    numbered(300, text=True).cache()
    (entry,) = entries()
    table = pa.ipc.open_stream((entry.path / "rows.arrows").read_bytes()).read_all()
    assert table.slice(205, 1).to_pylist() == [{"numeric": [205, 206, 207], "text": [7, 7], "y": 1}]


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "c8", "i8"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_every_type_and_shape_comes_back(tmp_path, dtype, shape):
    values = np.random.default_rng(0).integers(0, 3, (9, *shape)).astype(dtype)
    text = Ragged.packed(np.array([7, 8], np.uint8), np.array([0] * 7 + [2, 0]))
    spans = (slice(0, 4), slice(4, 9))
    write_decoded(tmp_path, [serialized({"array": values[span], "text": text[span]}) for span in spans])
    fields = {"text": Field(np.dtype("u1"), (1,), True), "array": Field(values.dtype, shape)}
    rows, out = np.array([0, 3, 4, 7, 7, 8]), allocate(fields, 6)
    DecodedFile(tmp_path, fields, 9).read(rows, out, fields)
    assert np.array_equal(out["array"], values[rows])
    assert out["text"].lengths.tolist() == [0, 0, 0, 2, 2, 0]
    assert out["text"].compact().values.tolist() == [7, 8, 7, 8]


@pytest.mark.parametrize("name", ["rows.arrows", "places.npy"])
@pytest.mark.parametrize("damage", [lambda content: content[:-50], lambda content: bytes(len(content))])
def test_a_damaged_cache_is_rebuilt(name, damage):
    data = numbered(300)
    data.cache()
    path = entries()[0].path / name
    path.write_bytes(damage(path.read_bytes()))
    torch.testing.assert_close(data.cache()[:], data[:])


def test_a_changed_file_replaces_its_cache(write):
    for content in ("old", "newer"):
        data = numbered(10)
        data.origin.table.files = [local_file(write(content))]
        data.cache()
        assert data.origin.table.reads
        assert len(entries()) == 1


def test_an_interrupted_build_leaves_nothing(monkeypatch):
    data = numbered(1000)
    cells = data.origin.table.cells

    def fail_late(rows, columns):
        if rows[0] > 500:
            raise KeyboardInterrupt
        return cells(rows, columns)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(data.origin.table, "cells", fail_late)
        data.cache()
    assert not entries()
    torch.testing.assert_close(data.cache()[:], data[:])


def test_room_is_checked_before_any_row_is_decoded(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    data = numbered(1000)
    with pytest.raises(OSError, match="ROWFEED_CACHE"):
        data.cache()
    assert not data.origin.table.reads


def test_augmentation_is_never_frozen():
    with pytest.warns(DataWarning, match="not cached"):
        data = numbered(10, augment=True).cache()
    assert data[0][0][-1] != data[0][0][-1]
    noisy = numbered(10).with_transform(torch.rand_like).cache()
    assert noisy[0][0][0] != noisy[0][0][0]


def test_a_users_own_data_set_is_refused():
    with pytest.raises(TypeError, match="your own code"):
        from_dataset([1, 2]).cache()


def test_a_split_of_cached_data_takes_its_statistics_from_the_first_part(write):
    path = write("x,kind,y\n" + "".join(f"{row}.5,{'abc'[row // 70]},{row % 2}\n" for row in range(200)))
    data = read_csv(path, label="y", standardize=True).subset(range(10, 190))
    for plain, cached in zip(
        *(each.split(0.5, 0.5, shuffle=False) for each in (data, data.cache())), strict=True
    ):
        assert cached.schema == plain.schema != data.schema
        torch.testing.assert_close(cached[:], plain[:], rtol=0, atol=0)


def test_other_options_make_another_cache(write):
    path = write("x;y\n" + "1,500;0\n2,250;1\n" * 5)
    like = read_csv(path, label="y", decimal=",")
    assert read_csv(path, like=like, decimal=",").cache()[0][0].tolist() == [1.5]
    assert read_csv(path, like=like, decimal=".", thousands=",").cache()[0][0].tolist() == [1500]


@pytest.mark.parametrize("tokenizer", ["word", None, lambda texts: [[len(text)] for text in texts]])
def test_text_comes_back_under_any_tokenizer(write, tokenizer):
    data = read_text(write("é b c\t0\nb\t1\n" * 5, "a.txt"), label=-1, tokenizer=tokenizer)
    assert repr(data.cache()[[3, 0]]) == repr(data[[3, 0]])


def test_a_state_from_the_middle_of_an_epoch_in_other_blocks_is_refused():
    data = numbered(1000)
    before, after = Loader(data, shuffle=True), Loader(data.cache(), shuffle=True)
    after.load_state_dict(before.state_dict())
    next(iter(before))
    with pytest.raises(ValueError, match="block layout"):
        after.load_state_dict(before.state_dict())
