"""`like=` from one container to another."""

import pytest

import rowfeed as rf
from tests.readers.media import containers as made
from tests.readers.media.containers import GREY, clips, labels, numbers, pictures
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
SOME = [
    made.folder,
    made.zipped,
    made.parquet,
    made.bytes_in_parquet,
    made.list_in_zip,
    made.list_file,
    made.shards,
]


def saved(data):
    return rf.Schema.from_json(data.schema.to_json())


@pytest.mark.long
@pytest.mark.parametrize(
    ("reader", "files", "options"), [("read_images", pictures, GREY), ("read_audio", clips, {})]
)
@pytest.mark.parametrize("first", SOME)
def test_each_container_is_read_like_any_other(tmp_path, first, reader, files, options):
    train = getattr(rf, reader)(first(tmp_path / "train", files()), **options)
    for second in SOME:
        path = second(tmp_path / second.__name__, files())
        if first is made.shards and second in (made.bytes_in_parquet, made.list_in_zip, made.list_file):
            with pytest.raises(rf.DataError, match=r'(?s)"ants" is not one of the known classes.*label_map='):
                rf.read(path, like=saved(train))
            test = rf.read(path, like=saved(train), label_map={"ants": 0, "bees": 1})
        elif (first is made.shards) == (second is made.shards) or made.parquet in (first, second):
            test = rf.read(path, like=saved(train))
        else:
            with pytest.warns(rf.DataWarning, match="matched in order. Pass label_map="):
                test = rf.read(path, like=saved(train))
        assert (numbers(test), labels(test)) == ([*range(6)], [0, 0, 0, 1, 1, 1]), second
        assert not train.schema.difference(test.schema)


def test_classes_go_by_name_where_both_have_names(tmp_path):
    turned = made.parquet(tmp_path / "a", pictures(), classes=["bees", "ants"])
    folder = made.folder(tmp_path / "b", pictures())
    assert labels(rf.read_images(turned, like=rf.read_images(folder))) == [0, 0, 0, 1, 1, 1]
    assert labels(rf.read_images(folder, like=rf.read_images(turned))) == [1, 1, 1, 0, 0, 0]


def test_label_map_settles_the_numbers(tmp_path):
    train = rf.read_images(made.folder(tmp_path / "a", pictures()))
    test = rf.read_images(
        made.shards(tmp_path / "b", pictures()), like=train, label_map={0: "bees", 1: "ants"}
    )
    assert labels(test) == [1, 1, 1, 0, 0, 0]


def test_folders_that_are_numbers_out_of_order_are_a_doubt(tmp_path):
    train = rf.read_images(
        made.folder(tmp_path / "a", {f"{n // 2}/{n}.png": made.grey(0) for n in range(22)})
    )
    with pytest.warns(rf.DataWarning, match="read as the names of the classes"):
        test = rf.read_images({"image": [made.grey(0)] * 2, "cls": [2, 10]}, like=train)
    assert labels(test) == [3, 2]


@pytest.mark.parametrize("first", [made.folder, made.shards, made.parquet])
def test_data_without_labels_is_predicted(tmp_path, first):
    train = rf.read_images(first(tmp_path / "train", pictures()), size=16)
    model, flat = rf.models.default(train), {f"{n}.png": made.grey(10 * n) for n in range(6)}
    wanted = rf.predict(model, train)
    for test in (
        made.folder(tmp_path / "a", flat),
        made.wrapped_zip(tmp_path / "b", flat),
        made.write_shards(
            tmp_path / "c", [{"__key__": name[0], "png": one} for name, one in flat.items()], 1
        ),
        {"id": [*range(6)], "bytes": [*flat.values()]},
    ):
        data = rf.read_images(test, like=train)
        assert data.schema.label is None
        assert (rf.predict(model, data) == wanted).all()


def test_like_must_be_of_the_same_kind(tmp_path):
    train = quietly(rf.read_images, made.folder(tmp_path / "a", pictures()))
    with pytest.raises(ValueError, match="like= must be a data set of clips"):
        rf.read_audio(made.folder(tmp_path / "b", clips()), like=train)


@pytest.mark.parametrize("position", [0, "0"])
def test_a_list_of_ids_without_a_header(tmp_path, position):
    rows = "".join(f"{name.removesuffix('.wav')}|word {n}|x\n" for n, name in enumerate(made.clips()))
    top = made.folder(tmp_path, made.clips() | {"meta/all.csv": rows})
    data = rf.read(top / "meta/all.csv", root=top, features=position, text_target=1, tokenizer="char")
    again = rf.read_audio(top / "meta/all.csv", root=top, like=data)
    for one in (data, again):
        assert one[:]["attention_mask"].sum(1).tolist() == [160 * n for n in range(1, 7)]
    assert again[:]["labels"].equal(data[:]["labels"])
