"""Each container serves each kind, with each option."""

import pickle

import pytest
import torch

import rowfeed as rf
from tests.readers.media import containers as made
from tests.readers.media.containers import CLASSES, CONTAINERS, GREY, clips, labels, numbers, pictures
from tests.storage.http_server import FaultyServer
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
ALL, HALVES = [*range(6)], [0, 0, 0, 1, 1, 1]
each_container = pytest.mark.parametrize("container", CONTAINERS)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("reader", "files", "options"), [("read_images", pictures, GREY), ("read_audio", clips, {})]
)
@each_container
def test_the_files_and_their_label_are_found(tmp_path, container, reader, files, options, streaming):
    data = getattr(rf, reader)(container(tmp_path / "a", files()), streaming=streaming, **options)
    assert isinstance(data, rf.Stream) is streaming
    assert (numbers(pickle.loads(pickle.dumps(data))), labels(data)) == (ALL, HALVES)
    assert data.schema.classes == (CLASSES if container in made.WITH_NAMES else [0, 1])


@pytest.mark.parametrize("files", [pictures, clips])
@pytest.mark.parametrize("container", [one for one in CONTAINERS if one not in (made.frame, made.list_file)])
def test_read_picks_the_reader(tmp_path, container, files):
    data = rf.read(container(tmp_path / "a", files()))
    assert (bool(data.schema.audio), data.labels.tolist()) == (files is clips, HALVES)


def test_read_takes_a_table_for_a_list_of_files_where_an_option_says_so(tmp_path):
    photos, sounds = made.list_file(tmp_path / "a", pictures()), made.list_file(tmp_path / "b", clips())
    assert numbers(train := rf.read(photos, **GREY)) == numbers(rf.read(photos, like=train.schema)) == ALL
    assert numbers(rf.read(sounds, sample_rate=16_000)) == numbers(rf.read(sounds, root=sounds.parent)) == ALL
    assert rf.read(photos, raw=True, header=True)[0] == {"file_name": "0.png", "label": "ants"}


def test_read_leaves_other_tables_as_they_are(tmp_path, write):
    table = made.zipped(tmp_path / "a", {"a.csv": "x,y\n0.5,0\n1.5,1\n2.5,0\n3.5,1\n"})
    assert quietly(rf.read, table, label="y").schema.numeric == ["x"]
    assert rf.read(made.parquet(tmp_path / "b", pictures()), features="label").schema.image is None
    assert rf.read(write(clips()["ants/0.wav"], "download")).schema.audio


@pytest.mark.parametrize("container", [made.folder, made.zipped, made.parquet, made.shards, made.list_in_zip])
def test_where_derive_and_join(tmp_path, container):
    column = "cls" if container is made.shards else "label"
    keys = [0, 1] if container in (made.shards, made.parquet) else CLASSES
    data = rf.read_images(
        container(tmp_path / "a", pictures()),
        features=["file_name", "twice"] if "list" in container.__name__ else None,
        join={column: {column: keys, "legs": [6.5, 4.5]}},
        derive={"twice": "2 * legs"},
        where="legs < 5",
        numeric="twice",
        label="legs",
        task="regression",
        **GREY,
    )
    x, y = data[:]
    assert (numbers(data), x["numeric"].tolist(), y.tolist()) == ([3, 4, 5], [[9]] * 3, [4.5] * 3)


def test_expressions_read_a_path_from_its_folder_on(tmp_path):
    for path in (made.folder(tmp_path / "ants", pictures()), made.wrapped_zip(tmp_path / "b", pictures())):
        assert numbers(rf.read_images(path, where="path like 'ants/%'", **GREY)) == [0, 1, 2]
    ages = rf.Join({"file": [*pictures()], "age": [n + 0.5 for n in ALL]}, on="path", right_on="file")
    data = rf.read_images(tmp_path / "ants", join=ages, label="age", **GREY)
    assert data.labels.tolist() == [n + 0.5 for n in ALL]
    assert data.column("path")[0] == str(tmp_path / "ants/ants/0.png")


def test_other_columns_are_inputs_only_where_they_are_named(tmp_path):
    words = ["a small red ant", "a bee on a flower"]
    table = {"photo": [*pictures().values()], "price": [0.5, 1.5] * 3, "title": words * 3, "y": HALVES}
    assert torch.is_tensor(rf.read_images(table, label="y")[0][0])
    x, _ = rf.read_images(table, features=["price", "photo"], text="title", label="y")[0]
    assert {*x} == {"pixel_values", "numeric", "input_ids", "attention_mask"}
    with pytest.warns(rf.DataWarning, match='without labels. Pass one of "price", "title", "y"'):
        assert rf.read_images(table).schema.label is None
    assert rf.read_images(table, text="title", drop="price").schema.label == "y"


def test_a_caption_is_no_label(tmp_path):
    table = {"photo": [*pictures().values()], "caption": [f"a photo of the number {n}" for n in ALL]}
    with pytest.warns(rf.DataWarning, match='"caption", pass it as text_target='):
        assert rf.read_images(table).schema.label is None


def test_none_or_several_columns_of_files_are_named(write):
    contents = [*pictures().values()]
    with pytest.raises(rf.DataError, match=r'"left", "right" may hold the images.*features='):
        rf.read_images({"left": contents, "right": contents[::-1]})
    assert (
        numbers(rf.read_images({"left": contents, "right": contents[::-1]}, features="right", **GREY))[0] == 5
    )
    with pytest.raises(rf.DataError, match=r'none of the columns "a", "b" holds clips.*features='):
        rf.read_audio(write("a,b\n1,x\n"))


def test_a_list_of_clips_takes_labels(tmp_path):
    top = made.folder(tmp_path, clips())
    data = rf.read_audio([*clips()], root=top, labels=[[n, 0.5] for n in ALL])
    assert (numbers(data), data.labels.tolist()) == (ALL, [[n, 0.5] for n in ALL])
    assert rf.read_audio(top / "*/*.wav", labels=[*"xyxyxy"]).schema.classes == ["x", "y"]
    with pytest.raises(rf.DataError, match="6 clips and 2 labels"):
        rf.read_audio(top / "*/*.wav", labels=[0, 1])


def test_a_list_of_ids_without_a_header_keeps_its_first_row(tmp_path):
    flat = made.with_list(clips(), top="wavs/") | {"metadata.csv": "".join(f"{n}|number {n}\n" for n in ALL)}
    table = made.folder(tmp_path, flat) / "metadata.csv"
    data = rf.read_audio(table, root=tmp_path / "wavs", sep="|", features=0, text_target=1, tokenizer="char")
    assert numbers(data) == ALL


def test_an_option_without_its_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="sep= is for a table in CSV"):
        rf.read_audio(made.folder(tmp_path / "a", clips()), sep=";")
    with pytest.raises(ValueError, match="size= does not apply to clips"):
        rf.read(tmp_path / "a", size=8)
    with pytest.raises(ValueError, match=r"label= names a table's column.*pass labels="):
        rf.read_audio(tmp_path / "a/*/*.wav", label=HALVES)
    with pytest.raises(ValueError, match="labels= is for a folder"):
        rf.read_audio(made.parquet(tmp_path / "b", clips()), labels=HALVES)


def test_a_frames_column_is_a_list_of_paths(tmp_path):
    paths = pytest.importorskip("pandas").Series([*pictures()])
    assert numbers(rf.read_images(paths, root=made.folder(tmp_path, pictures()), **GREY)) == ALL


def test_other_bytes_are_not_taken_for_the_files(tmp_path):
    table = {"md5": [b"\1\2"] * 6, "file": [*pictures()], "y": HALVES}
    root = made.folder(tmp_path, pictures())
    assert numbers(rf.read_images(table, root=root, label="y", **GREY)) == ALL
    both = table | {"sound": [*clips().values()], "photo": [*pictures().values()]}
    assert numbers(rf.read_images(both, label="y", **GREY)) == numbers(rf.read_audio(both, label="y")) == ALL


@pytest.mark.parametrize("container", [made.zipped, made.shards])
def test_archives_of_several_splits_in_one_folder_get_a_warning(tmp_path, container):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        container(tmp_path / split / split, pictures())
    with pytest.warns(rf.DataWarning, match="train"):
        assert len(rf.read_images(tmp_path)) == 12


def test_a_shard_without_a_suffix_is_known_by_its_bytes(tmp_path):
    made.shards(tmp_path, pictures())
    assert numbers(rf.read_images((tmp_path / "train-0001.tar").rename(tmp_path / "blob"), **GREY)) == [
        3,
        4,
        5,
    ]


def test_predictions_for_a_stream_of_a_folder_keep_its_columns(tmp_path):
    train = rf.read_images(made.folder(tmp_path / "a", pictures()), size=16)
    stream = rf.read_images(tmp_path / "a", like=train, streaming=True)
    rows = (
        rf.predict(rf.models.default(train), stream, out=tmp_path / "p.csv", keep="path").read_text().split()
    )
    assert [row.split(",")[0] for row in rows[1:]] == train.column("path").tolist()


def test_a_samples_plain_picture_goes_before_its_others(tmp_path):
    samples = [{"__key__": n, "png": made.grey(10 * n), "seg.png": made.grey(1)} for n in ALL]
    assert numbers(rf.read_images(made.write_shards(tmp_path, samples, 2), **GREY)) == ALL


def test_a_stream_of_many_remote_shards_asks_for_few(tmp_path):
    samples = [{"__key__": n, "png": made.grey(0), "cls": n % 2} for n in range(200)]
    made.write_shards(tmp_path, samples, 100)
    with FaultyServer(tmp_path) as server:
        stream = rf.read(server.url() + "train-{0000..0099}.tar", streaming=True, classes=[0, 1])
        by_read, server.requests = server.requests, 0
        rf.read_images(server.url() + "train-{0000..0099}.tar", streaming=True, classes=[0, 1])
        assert stream.schema.image
        assert by_read < server.requests + 50


def test_a_stream_of_a_folder_splits(tmp_path):
    stream = rf.read_images(made.folder(tmp_path, pictures(20)), streaming=True, **GREY)
    train, val = stream.split(0.75, 0.25)
    assert sorted(numbers(train) + numbers(val)) == [*range(20)]
