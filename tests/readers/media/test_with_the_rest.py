"""Pictures and clips where they meet transforms, records, frames, predictions and `mix`."""

import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.cli.main import main
from tests.readers.media import containers as made
from tests.readers.media.containers import GREY, clips, labels, numbers, pictures

ALL, HALVES = [*range(6)], [0, 0, 0, 1, 1, 1]


def corner(picture):
    return torch.tensor(picture.getpixel((0, 0))[0] // 10)


@pytest.mark.parametrize("container", [made.folder, made.zipped, made.shards, made.parquet])
def test_a_streams_transform_gets_pictures_whenever_it_is_given(tmp_path, container):
    path = container(tmp_path / "a", pictures())
    late = rf.read_images(path, streaming=True, **GREY).with_transform(corner)
    assert next(iter(rf.Loader(late, 6)))[0].tolist() == ALL
    assert numbers(rf.read_images(path, streaming=True, transform=corner, **GREY).with_transform(None)) == ALL


@pytest.mark.parametrize("options", [{}, {"where": "path <> ''"}])
@pytest.mark.parametrize(("kind", "files"), [("image", pictures), ("audio", clips)])
def test_a_folders_schema_finds_a_records_file_by_its_kind_or_path(tmp_path, kind, files, options):
    data = rf.read(made.folder(tmp_path, files()), **options)
    for key in (kind, "path"):
        x = data.schema.encode([{key: tmp_path / name} for name in files()])
        torch.testing.assert_close(x, data[:][0])


def test_frames_may_hold_path_objects(tmp_path):
    paths = [made.folder(tmp_path, pictures()) / name for name in pictures()]
    frame = pytest.importorskip("pandas").DataFrame({"file": paths, "y": HALVES, "note": [1, "a"] * 3})
    for table in (frame, {"file": paths, "y": torch.tensor(HALVES)}):
        data = rf.read_images(table, label="y", **GREY)
        assert (numbers(data), labels(data)) == (ALL, HALVES)


def test_a_hugging_face_data_set_is_passed_as_its_table(tmp_path):
    split = pytest.importorskip("datasets").Dataset(made.hugging_face_table(pictures())).select([4, 1])
    for reader in (rf.read_images, rf.from_frame):
        with pytest.raises(TypeError, match=r'split.with_format\("arrow"\)\[:\]'):
            reader(split)
    data = rf.read_images(split.with_format("arrow")[:], **GREY)
    assert (numbers(data), labels(data), data.schema.classes) == ([4, 1], [1, 0], made.CLASSES)


def test_predict_refuses_a_list_of_paths_and_files_in_csv(tmp_path):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
    with pytest.raises(TypeError, match=r"rf.read\(paths, like=train\)"):
        rf.predict(model, ["a.jpg"])
    data = rf.read_images(made.parquet(tmp_path / "a", pictures()), **GREY)
    with pytest.raises(ValueError, match=r'holds whole files.*Keep "image.path"'):
        rf.predict(model, data, out=tmp_path / "out.csv", keep="image")
    assert not (tmp_path / "out.csv").exists()


def test_mix_names_the_durations_that_differ(tmp_path):
    folder = made.folder(tmp_path, clips())
    with pytest.raises(rf.DataError, match=r"duration=: None against 0\.5"):
        rf.mix([rf.read_audio(folder), rf.read_audio(folder, duration=0.5)])


def listings(tmp_path, is_declared=True):
    table = made.hugging_face_table(pictures()).append_column("price", [[n + 0.5 for n in ALL]])
    pq.write_table(table if is_declared else table.replace_schema_metadata(), tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


def test_read_keeps_a_table_whose_other_columns_are_inputs(tmp_path):
    path = listings(tmp_path, is_declared=False)
    with pytest.warns(rf.DataWarning, match='pass image="image"'):
        assert rf.read(path, label="label")[:][0].flatten().tolist() == [n + 0.5 for n in ALL]
    assert numbers(rf.read(path, label="label", **GREY)) == ALL
    assert rf.read(path, label="label", drop="price").schema.image


def test_read_says_what_it_leaves_out_beside_declared_pictures(tmp_path):
    with pytest.warns(rf.DataWarning, match='"image" is read without "price"'):
        assert rf.read(listings(tmp_path), label="label").schema.image


def succeeds(arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(arguments)


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_a_model_of_a_table_predicts_where_files_lie_beside_it(tmp_path):
    path = listings(made.folder(tmp_path / "data", clips()))
    run, out = str(tmp_path / "run"), tmp_path / "out.csv"
    succeeds(["train", str(path), "--label=label", "--drop=image", "--epochs=1", "--out", run])
    for place in (path, path.parent):
        succeeds(["predict", run, str(place), "--out", str(out), "--keep=price"])
        assert [line[:3] for line in out.read_text().split()[1:]] == [f"{n}.5" for n in ALL]
    assert rf.read(path.parent, label="label", compat="0.1").schema.image is None
