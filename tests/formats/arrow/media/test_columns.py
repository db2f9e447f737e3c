import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.readers.records import first_files, stored_columns
from tests.formats.arrow.media.writing import FILE, WRITERS, as_files, picture, read

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
PICTURES = [picture(seed) for seed in range(40)]
LABELS = [row // 10 for row in range(40)]
TABLE = pa.table({"image": as_files(PICTURES), "label": LABELS})
CONTAINERS = pytest.mark.parametrize("writer", ["pyarrow", "arrow stream", "arrow file", "frame"])


def epoch(data):
    return [torch.cat(parts) for parts in zip(*rf.Loader(data, 3, shuffle=True, seed=5), strict=True)]


def are_equal(ours, theirs):
    return all(map(torch.equal, ours, theirs))


@pytest.fixture(scope="module")
def of_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for row, content in enumerate(PICTURES):
        (folder / str(LABELS[row])).mkdir(exist_ok=True)
        (folder / f"{LABELS[row]}/{row:02}.png").write_bytes(content)
    return epoch(rf.read_images(folder, size=8, augment=True))


@pytest.mark.parametrize("writer", WRITERS)
def test_shuffled_batches_are_those_of_a_folder(writer, tmp_path, of_folder):
    data = read(WRITERS[writer](TABLE, tmp_path), image="image", label="label", size=8, augment=True)
    assert are_equal(epoch(data), of_folder)
    assert are_equal(epoch(pickle.loads(pickle.dumps(data))), of_folder)


@CONTAINERS
@pytest.mark.parametrize(
    ("column", "name"),
    [
        (pa.array(PICTURES), "it"),
        (pa.array(PICTURES), 0),
        (pa.array(PICTURES, pa.large_binary()), "IT"),
        (pa.array(PICTURES, pa.binary_view()), "it"),
        (pa.array(PICTURES).dictionary_encode(), "it"),
        (as_files(PICTURES), 0),
        (pa.StructArray.from_arrays([as_files(PICTURES)], ["photo"]), "it.photo"),
        (pa.StructArray.from_arrays([pa.array(PICTURES)], ["photo"]), "it.photo"),
    ],
    ids=range(8),
)
def test_each_type_of_bytes(writer, column, name, tmp_path, of_folder):
    place = WRITERS[writer](pa.table({"it": column, "label": LABELS}), tmp_path)
    assert are_equal(epoch(read(place, image=name, label="label", size=8, augment=True)), of_folder)


def test_several_files_of_different_writers(tmp_path, of_folder):
    for number, codec in enumerate(["none", "snappy", "zstd", "gzip"]):
        pq.write_table(TABLE.slice(10 * number, 10), tmp_path / f"{number}.parquet", 4, compression=codec)
    data = rf.read_parquet(tmp_path, image="image", label="label", size=8, augment=True)
    assert are_equal(epoch(data), of_folder)


@CONTAINERS
def test_rows_without_bytes_are_read_from_their_paths(writer, tmp_path, of_folder):
    for row in range(0, 40, 3):
        (tmp_path / f"{row}.png").write_bytes(PICTURES[row])
    files = as_files([one if row % 3 else None for row, one in enumerate(PICTURES)])
    place = WRITERS[writer](pa.table({"image": files, "label": LABELS}), tmp_path)
    data = read(place, image="image", label="label", size=8, augment=True, root=tmp_path)
    assert are_equal(epoch(data), of_folder)


@CONTAINERS
def test_bad_rows_are_named(writer, tmp_path):
    files = as_files(PICTURES).to_pylist()
    files[20], files[30] = None, {"bytes": b"no picture", "path": "broken.png"}
    place = WRITERS[writer](pa.table({"image": pa.array(files, FILE), "label": LABELS}), tmp_path)
    data = read(place, image="image", label="label", size=8)
    with pytest.raises(rf.DataError, match=r"(a\.\w+|the frame), row 20.*null"):
        data[20]
    with pytest.raises(rf.DataError, match=r"row 30.*broken\.png"):
        data[30]
    with pytest.warns(rf.DataWarning, match="Skipped 2"):
        assert len(read(place, image="image", label="label", on_error="skip", max_bad_fraction=0.5)) == 38


@CONTAINERS
def test_records_have_the_pictures_only_if_asked(writer, tmp_path):
    data = read(WRITERS[writer](TABLE, tmp_path), image="image", label="label", size=8)
    assert data.records([21]) == [{"image": {"path": "21.png"}, "label": 2}]
    assert data.column("image.path")[21] == "21.png"
    assert data.column("image").tolist() == PICTURES
    kept = data.source.table.records(np.array([21]), [0])
    assert kept[0]["image"] == {"bytes": PICTURES[21], "path": "21.png"}


@pytest.mark.parametrize("writer", ["pyarrow", "plain pages", "arrow stream"])
def test_a_stream_gives_each_row_with_its_path(writer, tmp_path):
    place = WRITERS[writer](TABLE, tmp_path)
    indexed = read(place, image="image", label="label", size=8)
    stream = read(place, like=indexed, streaming=True)
    assert sorted(epoch(stream)[0].sum((1, 2, 3)).tolist()) == sorted(
        epoch(indexed)[0].sum((1, 2, 3)).tolist()
    )
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 4))
    for data in (indexed, stream):
        out = rf.predict(model, data, out=tmp_path / "out.parquet", keep="image.path")
        assert pq.read_table(out)["image.path"].to_pylist() == [f"{row}.png" for row in range(40)]


@CONTAINERS
def test_expressions_read_the_path_and_it_is_no_feature(writer, tmp_path):
    place = WRITERS[writer](TABLE, tmp_path)
    data = read(place, image="image", drop="label", size=8, where="\"image.path\" like '2_.png'")
    assert len(data) == 10
    assert torch.equal(data[1], read(place, image="image", label="label", size=8)[21][0])


@CONTAINERS
def test_unnamed_pictures_point_to_the_option(writer, tmp_path):
    with pytest.raises(rf.DataError, match='pass image="image" or audio="image"'):
        read(WRITERS[writer](TABLE, tmp_path), label="label")


def test_lists_and_decoded_samples_are_refused():
    clips = [{"array": [0.0, 0.5], "sampling_rate": 8000}] * 2
    table = pa.table({"many": [PICTURES[:2], PICTURES[:1]], "clip": clips})
    with pytest.raises(rf.DataError, match=r"many.*one picture or clip a row"):
        rf.from_frame(table, image="many")
    with pytest.raises(rf.DataError, match="decoded samples"):
        rf.from_frame(table, audio="clip")


@CONTAINERS
def test_hugging_faces_class_names(writer, tmp_path):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": [*"dcba"]}}
    table = TABLE.append_column("raw", pa.array(PICTURES)).append_column("id", pa.array(range(40)))
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    place = WRITERS[writer](table, tmp_path)
    assert read(place, image="image", label="label", features=[]).schema.classes == [*"dcba"]
    if writer != "frame":
        kind = place.suffix[1:]
        assert stored_columns(place, kind, None) == {
            "image": "image",
            "label": "classes",
            "raw": "bytes",
            "id": "",
        }
        assert first_files(place, kind, "raw", None)[0].read()[:16] == PICTURES[0][:16]
