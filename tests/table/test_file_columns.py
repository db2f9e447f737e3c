"""A picture as one column among others, indexed and streamed."""

import gzip
import json
import unicodedata
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from pyarrow import csv
from torch.utils.data import DataLoader

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*within a buffer:rowfeed.DataWarning")

COUNT = 60
RAW = {"size": 4, "mean": 0, "std": 1 / 255}
COLUMNS = {"image": "photo", "text": "title", "label": "price", "task": "regression", **RAW}
BOTH_WAYS = pytest.mark.parametrize("streaming", [False, True])


def listing(paths):
    numbers = range(len(paths))
    titles = [" ".join(["fine"] * (row % 5 + 1)) for row in numbers]
    return pa.table(
        {"photo": paths, "title": titles, "rooms": [row + 0.5 for row in numbers], "price": numbers}
    )


@pytest.fixture
def paths(tmp_path):
    """Each picture's grey is its row's number."""
    (tmp_path / "photos").mkdir()
    for row in range(COUNT):
        Image.new("L", (9, 7), row).save(tmp_path / f"photos/{row}.png")
    return [f"photos/{row}.png" for row in range(COUNT)]


def saved(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=7)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        csv.write_csv(table, path)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(path.read_bytes()))
    return path


@pytest.fixture
def listed(paths, tmp_path):
    return saved(listing(paths), tmp_path / "homes.csv")


def greys(batches):
    """Once each is seen to go with its own row's other columns."""
    rows = []
    for x, y in batches:
        assert x["pixel_values"][:, 0, 0, 0].round().tolist() == y.tolist()
        assert (x["numeric"][:, 0] - 0.5).tolist() == y.tolist()
        assert x["attention_mask"].sum(1).tolist() == (y % 5 + 1).tolist()
        rows += y.long().tolist()
    return rows


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_every_table_reader_takes_a_column_of_paths(paths, tmp_path, name, streaming):
    data = rf.read(saved(listing(paths), tmp_path / name), tokenizer="word", streaming=streaming, **COLUMNS)
    shuffled = greys(rf.Loader(data, 8, shuffle=True))
    assert sorted(shuffled) == greys(rf.Loader(data, 8)) == greys(DataLoader(data, 8)) == [*range(COUNT)]
    assert shuffled != sorted(shuffled)


@BOTH_WAYS
def test_paths_can_be_derived_and_rows_filtered(listed, streaming):
    derive = {"file": "'photos/' || cast(price as varchar) || '.png'"}
    options = COLUMNS | {"image": "file", "drop": "photo", "tokenizer": "word", "streaming": streaming}
    data = rf.read_csv(listed, derive=derive, where="price >= 50", **options)
    assert greys(rf.Loader(data, 8)) == [*range(50, COUNT)]


def test_a_frame_has_paths_from_its_root(paths, tmp_path):
    data = rf.from_frame(listing(paths), root=tmp_path, tokenizer="word", **COLUMNS)
    assert greys(rf.Loader(data, 8)) == [*range(COUNT)]


def test_a_shuffle_is_that_of_a_folder(listed, paths, tmp_path):
    alone = rf.read_csv(listed, image="photo", features=[], augment=True, **RAW)
    plain = rf.read_images(paths, root=tmp_path, augment=True, **RAW)
    for ours, theirs in zip(
        rf.Loader(alone, 8, shuffle=True), rf.Loader(plain, 8, shuffle=True), strict=True
    ):
        assert ours.equal(theirs)


def test_a_name_is_looked_for_as_it_is_written(tmp_path):
    name = unicodedata.normalize("NFD", "café.png")
    Image.new("L", (9, 7), 7).save(tmp_path / name)
    data = rf.read_csv(saved(listing([name] * 2), tmp_path / "a.csv"), image="photo", features=[], **RAW)
    assert data[0][0, 0, 0].round() == 7


def test_tables_in_several_folders_need_a_root(listed, paths, tmp_path):
    both = [listed, saved(listing(paths), tmp_path / "photos/more.csv")]
    with pytest.raises(rf.DataError, match=r"several folders.*root="):
        rf.read_csv(both, **COLUMNS)
    assert len(rf.read_csv(both, root=tmp_path, **COLUMNS)) == 2 * COUNT


@pytest.mark.parametrize(
    ("path", "said"), [("gone.png", "gone.png.*does not exist"), ("", "line 32.*missing")]
)
def test_a_file_that_is_missing_shows_at_opening(paths, tmp_path, path, said):
    paths[30] = path
    with pytest.raises(rf.DataError, match=said):
        rf.read_csv(saved(listing(paths), tmp_path / "a.csv"), **COLUMNS)


@BOTH_WAYS
def test_a_broken_picture_is_named_or_skipped(listed, tmp_path, streaming):
    (tmp_path / "photos/41.png").write_bytes(b"no picture")
    read = partial(rf.read_csv, listed, tokenizer="word", streaming=streaming, **COLUMNS)
    with pytest.raises(rf.DataError, match=r"41\.png.*not an image"):
        list(rf.Loader(read(), 8))
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad"):
        rows = greys(rf.Loader(data := read(on_error="skip"), 8, shuffle=True))
    assert sorted(rows) == [row for row in range(COUNT) if row != 41]
    assert [bad.path for bad in data.bad_rows] == [str(tmp_path / "photos/41.png")]


def test_what_is_cached_goes_stale_with_the_pictures(listed, tmp_path):
    read = partial(rf.read_csv, listed, on_error="skip", **COLUMNS)
    assert read().cache()[3][0]["pixel_values"].max().round() == 3
    Image.new("L", (20, 20), 200).save(tmp_path / "photos/3.png")
    (tmp_path / "photos/5.png").write_bytes(b"")
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad"):
        assert read().cache()[3][0]["pixel_values"].max().round() == 200


@pytest.fixture
def noisy(listed, tmp_path):
    """A stream in which every picture is the same, but for its augmentation."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (20, 20, 3), np.uint8))
    for path in (tmp_path / "photos").iterdir():
        noise.save(path)
    return rf.read_csv(listed, features=[], augment=True, streaming=True, **COLUMNS | {"text": None})


def by_row(batches):
    return {int(row): pixels.numpy().tobytes() for x, y in batches for pixels, row in zip(x, y, strict=True)}


def test_a_streams_augmentation_follows_from_the_seed_the_epoch_and_the_row(noisy):
    loader = rf.Loader(noisy, 8, shuffle=True)
    first, second = by_row(loader), by_row(loader)
    assert len({*first.values(), *second.values()}) == 2 * COUNT
    assert by_row(rf.Loader(noisy, 5, threads=1)) == first
    assert by_row(rf.Loader(noisy, 8, seed=1)) != first


def test_only_the_first_part_of_a_stream_is_augmented(noisy):
    train, val = (by_row(rf.Loader(part, 8)) for part in noisy.split(0.5, 0.5))
    assert (len({*train.values()}), len({*val.values()})) == (len(train), 1)


@pytest.mark.parametrize("steps", range(1, 9))
def test_a_stream_resumes_with_the_same_pixels(noisy, steps):
    make = partial(rf.Loader, noisy, 7, shuffle=True)
    whole, stopped, resumed = list(make()), make(), make()
    list(islice(stopped, steps))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert [*by_row(resumed).items()] == [*by_row(whole[steps:]).items()]


def sized(x):
    return x | {
        "pixel_values": torch.tensor([*x["pixel_values"].size, x["pixel_values"].getpixel((0, 0))[0]])
    }


@BOTH_WAYS
def test_a_transform_gets_the_original_beside_the_other_columns(listed, streaming):
    data = rf.read_csv(listed, transform=sized, streaming=streaming, **COLUMNS)
    for x, y in rf.Loader(data, 24, shuffle=True):
        assert x["pixel_values"].tolist() == [[9, 7, row] for row in y.tolist()]
        assert x["input_ids"].shape == x["attention_mask"].shape
    assert next(iter(data.with_transform(None)))[0]["pixel_values"].shape == (3, 4, 4)


def test_like_takes_the_recipe_and_another_column(listed, paths, tmp_path):
    train = rf.read_csv(listed, tokenizer="word", augment=True, **COLUMNS)
    renamed = saved(listing(paths).rename_columns({"photo": "file"}), tmp_path / "b.parquet")
    test = rf.read_parquet(renamed, image="file", like=rf.Schema.from_json(train.schema.to_json()))
    assert greys(rf.Loader(test, 8)) == [*range(COUNT)]
    with pytest.raises(ValueError, match="come from like="):
        rf.read_csv(listed, like=train, size=8)


def test_a_schema_encodes_paths_bytes_and_pictures(listed, tmp_path):
    data, path = rf.read_csv(listed, **COLUMNS), tmp_path / "photos/6.png"
    for photo in (path, str(path), path.read_bytes(), {"bytes": path.read_bytes()}, Image.open(path)):
        x = data.schema.encode([{"photo": photo, "title": "fine fine", "rooms": 6.5}])
        torch.testing.assert_close(x, data[6:7][0])
    folder = rf.read_images([path], **RAW)
    assert folder.schema.encode([{"image": path}]).equal(folder[:1])
    with pytest.raises(rf.DataError, match=r"row 0.*not an image"):
        folder.schema.encode([{"image": b"text"}])


def test_a_streams_predictions_stay_beside_their_rows(paths, tmp_path):
    class Grey(torch.nn.Module):
        def forward(self, x):
            return x[:, 0, 0, 0].round()

    for row in (17, COUNT - 2):
        (tmp_path / paths[row]).write_bytes(b"no picture")
    paths[16] = paths[-1] = ""
    options = {"image": "photo", "features": [], "on_error": "skip", "max_bad_fraction": 0.2, **RAW}
    stream = rf.read_csv(saved(listing(paths), tmp_path / "a.csv"), streaming=True, **options)
    with pytest.warns(rf.DataWarning, match="Skipped"):
        rf.predict(Grey(), stream, out=tmp_path / "out.csv", keep="price", batch_size=7)
    prices, outputs = csv.read_csv(tmp_path / "out.csv").to_pydict().values()
    assert prices == [*range(COUNT)]
    assert outputs == [None if row in (16, 17, COUNT - 2, COUNT - 1) else row for row in prices]


@pytest.mark.parametrize("option", [{"size": 8}, {"augment": True}, {"sample_rate": 8000}, {"root": "."}])
def test_an_option_with_no_column_to_work_on_is_refused(listed, option):
    with pytest.raises(ValueError, match="needs a column of files"):
        rf.read_csv(listed, label="price", **option)
