"""Plain shards as a data set."""

import io
import pickle
import random
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image

import rowfeed as rf
from tests.formats.tar.writing import members_of, numbered_samples, picture, write_shards, write_tar
from tests.storage.http_server import FaultyServer

SAMPLES = numbered_samples(24)
EVERY = list(range(24))


def read(path, **options):
    return rf.read_images(path, **{"size": 8, **options})


def same_batches(*sets, **options):
    first, *others = ([*rf.Loader(data, 5, shuffle=True, seed=3, **options)] for data in sets)
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)
    return bool(first)


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path / "shards", SAMPLES, 3)


def with_changes(tmp_path, row, **changes):
    """None takes a member out."""
    changed = {suffix: one for suffix, one in (SAMPLES[row] | changes).items() if one is not None}
    return write_shards(tmp_path, [*SAMPLES[:row], changed, *SAMPLES[row + 1 :]], 3)


def test_members_and_fields_are_columns(shards):
    data = read(shards, label="cls")
    assert data.schema.columns == ("__key__", "image", "cls", "txt", "n", "size.width", "tags")
    assert [int(y) for _, y in data] == [n % 3 for n in EVERY]
    assert data.column("n").tolist() == data.column("json.n").tolist() == EVERY
    assert data.column("__key__").tolist() == [sample["__key__"] for sample in SAMPLES]
    (record,) = data.records([9])
    assert record.pop("image").startswith("tar://0009.jpg::")
    assert record == {"__key__": "0009", "cls": "0", "txt": "a photo of ants", **SAMPLES[9]["json"]}


def test_a_glob_a_folder_and_a_list_are_the_same(shards, tmp_path, write):
    write("offsets", "shards/train-0000.idx")
    folder = tmp_path / "shards"
    ways = [shards, folder, f"{folder}/train-*", sorted(folder.glob("*.tar"))]
    assert same_batches(*(read(way, label="cls") for way in ways))


def test_where_derive_and_join(shards):
    prices = {"id": [sample["__key__"] for sample in SAMPLES], "price": [n + 0.5 for n in EVERY]}
    data = read(
        shards,
        where="size.width > 20 and cls = 1 and __key__ <> '0016' and txt like '%bees'",
        join=rf.Join(prices, on="__key__", right_on="id"),
        derive={"total": "price + json.n"},
        label="total",
    )
    assert [float(y) for _, y in data] == [26.5, 38.5, 44.5]


def test_text_sequences_and_label_lists(shards):
    data = read(shards, text="txt", sequences="tags", label="cls")
    x, _ = next(iter(rf.Loader(data, 4)))
    assert x["pixel_values"].shape == (4, 3, 8, 8)
    assert x["input_ids"].shape == (4, 4)
    tags = read(shards, label="tags", task="multilabel")
    assert (tags[0][1].tolist(), tags[1][1].tolist()) == ([1, 0], [1, 1])


def test_like_reads_new_shards_with_or_without_labels(shards, tmp_path):
    train = read(shards, label="json.n", task="regression")
    assert float(rf.read_images(shards, like=train)[5][1]) == 5
    bare = write_shards(tmp_path / "test", [{"__key__": str(n), "jpg": picture(n)} for n in range(4)], 2)
    assert torch.equal(rf.read_images(bare, like=train)[3], train[3][0])


def test_names_that_clash_keep_their_member(tmp_path):
    samples = [
        {"__key__": str(n), "jpg": picture(n), "cls": n % 2, "json": {"cls": 7 + n}, "box.json": [n, 2]}
        for n in range(4)
    ]
    data = read(write_shards(tmp_path, samples, 2), label="cls")
    assert data.column("json.cls").tolist() == [7, 8, 9, 10]
    assert data.column("box").tolist() == [[n, 2] for n in range(4)]


def test_json_and_text_as_editors_save_them(tmp_path):
    shards = with_changes(tmp_path, 4, json='\ufeff{\r\n  "n": 4\r\n}\r\n', cls="\ufeff1\r\n")
    data = read(shards, label="cls", where="n >= 0")
    assert (data.column("n").tolist(), data.schema.classes) == (EVERY, [0, 1, 2])


def test_a_field_that_only_a_late_sample_has_is_found(tmp_path):
    shards = with_changes(tmp_path, 23, json={"n": 23, "rare": 1})
    assert read(shards, where="rare = 1", label="n", task="regression").column("n").tolist() == [23]


def test_pictures_of_any_suffix_are_one_column(tmp_path):
    forms = {"JPG": "JPEG", "jpeg": "JPEG", "png": "PNG", "webp": "WEBP"}
    samples = [
        {"__key__": f"a.b/{n}", suffix: picture(n, form), "cls": n % 2}
        for n, (suffix, form) in enumerate(forms.items())
    ]
    assert len([*read(write_shards(tmp_path, samples, 2), label="cls")]) == 4


def mask(value):
    Image.new("L", (24, 20), value).save(stored := io.BytesIO(), "PNG")
    return stored.getvalue()


@pytest.mark.parametrize(("suffix", "name"), [("mask.png", "mask"), ("mask.png", "mask.png"), ("png", "png")])
def test_a_mask_is_named_by_its_middle_or_its_suffix(tmp_path, suffix, name):
    samples = [{"__key__": str(n), "jpg": picture(n), suffix: mask(n % 3)} for n in range(6)]
    data = read(write_shards(tmp_path, samples, 2), mask=name)
    assert [y.unique().item() for _, y in data] == [0, 1, 2] * 2


def test_two_pictures_in_a_sample_need_a_choice(tmp_path):
    samples = [{"__key__": str(n), "jpg": picture(n), "png": mask(255), "cls": n % 2} for n in range(4)]
    shards = write_shards(tmp_path, samples, 2)
    with pytest.raises(
        rf.DataError, match=r'(?s)sample "0" has several members.*"jpg" to choose.*mask="png"'
    ):
        read(shards, label="cls")
    assert read(shards, label="cls", features="png", mean=0, std=1)[0][0].min() == 1
    assert read(shards, label="cls", features="jpg", mean=0, std=1)[0][0].min() < 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cls": None}, 'sample "0010" has no member that ends in .cls'),
        ({"jpg": None}, 'sample "0010" has no picture that ends in .jpg'),
        ({"json": None}, 'sample "0010" has no member that ends in .json'),
        ({"json": '{"n": '}, "0010.json: this member is not valid JSON"),
        ({"cls": b"\xff"}, "0010.cls: this member is not UTF-8"),
        ({"cls": b"1" * (8 << 20 | 1)}, "0010.cls: this member is larger than the limit of 8 MiB"),
        ({"jpg": (tarfile.SYMTYPE, "gone.jpg")}, "0010.jpg: this member links to a folder or to nothing"),
    ],
    ids=range(7),
)
def test_a_bad_member_in_use_makes_a_bad_row(tmp_path, changes, words):
    shards, options = with_changes(tmp_path, 10, **changes), {"label": "cls", "where": "n >= 0"}
    with pytest.raises(rf.DataError, match=rf"train-0001\.tar.*{words}"):
        read(shards, **options)
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad sample"):
        data = read(shards, on_error="skip", **options)
    assert data.column("n").tolist() == [n for n in EVERY if n != 10]
    assert data.bad_rows[0].row == 2


def test_a_member_that_is_not_in_use_may_be_lacking_or_bad(tmp_path):
    data = read(with_changes(tmp_path, 1, txt=None, json="{"), label="cls")
    assert len([*data]) == 24
    assert data.records([1])[0]["txt"] is None


def test_a_member_past_the_limit_is_refused_unread(tmp_path):
    path, info = write_tar(tmp_path / "b.tar", {}), tarfile.TarInfo("big.jpg")
    info.size = 600 << 20
    with open(path, "wb") as file:
        file.write(info.tobuf())
        file.seek(info.size, 1)
        file.write(write_tar(tmp_path / "c.tar", {"big.cls": 1}).read_bytes())
    with pytest.raises(rf.DataError, match=r"big\.jpg: this member is larger than the limit of 512 MiB"):
        read([write_tar(tmp_path / "a.tar", members_of(SAMPLES)), path], label="cls")


def test_a_damaged_picture_is_named_by_a_url_that_opens_it(tmp_path):
    data = read(with_changes(tmp_path, 10, jpg=b"no picture"), label="cls")
    with pytest.raises(rf.DataError, match=r"tar://0010\.jpg::.*train-0001\.tar"):
        data[10]
    assert torch.equal(read([data.records([3])[0]["image"]])[0], data[3][0])


@pytest.mark.parametrize("extra", [0, 100, 2000])
def test_a_cut_shard_is_named(shards, tmp_path, extra):
    path = tmp_path / "shards" / "train-0001.tar"
    with tarfile.open(path) as archive:
        boundary = archive.getmember("0012.jpg").offset
    path.write_bytes(path.read_bytes()[: boundary + extra])
    with pytest.raises(rf.DataError, match=r"train-0001\.tar: the tar data is damaged or cut short"):
        read(shards, label="cls", on_error="skip")


def test_compressed_shards_are_sent_to_streaming(tmp_path):
    with pytest.raises(rf.DataError, match=r"train-0000\.tgz: .*gzip.*streaming=True"):
        read(write_shards(tmp_path, SAMPLES, 2, ".tgz"), label="cls")


@pytest.mark.parametrize("order", ["any", "pictures first"])
def test_members_need_not_lie_together(tmp_path, order):
    samples = [{"__key__": str(n), "jpg": SAMPLES[n % 2]["jpg"], "cls": n % 2} for n in range(600)]
    members = members_of(samples)
    random.Random(0).shuffle(members)
    if order == "pictures first":
        members.sort(key=lambda member: member[0].endswith("cls"))
    data = read(write_tar(tmp_path / "a.tar", members), label="cls")
    assert (data.column("cls") == data.column("__key__").astype(int) % 2).all()
    assert len(data) == 600


def test_what_is_not_data_is_passed_over(tmp_path):
    litter = ["._0000.jpg", "__MACOSX/0001.jpg", ".DS_Store", "README.md", "LICENSE", "__meta__/a.json"]
    path = write_tar(tmp_path / "a.tar", [*((name, b"\xff") for name in litter), *members_of(SAMPLES)])
    assert len(read(path, label="cls")) == 24


def test_a_key_that_comes_again_is_another_sample(tmp_path):
    again = [sample | {"__key__": str(n % 2)} for n, sample in enumerate(SAMPLES)]
    assert read(write_shards(tmp_path, again, 2), label="cls").column("n").tolist() == EVERY


def test_dots_in_keys_are_kept_where_they_make_no_columns(tmp_path):
    samples = [{"__key__": f"cat.{n}", "jpg": picture(n), "cls": n % 2} for n in range(12)]
    data = read(write_shards(tmp_path, samples, 2), label="cls")
    assert data.column("__key__").tolist() == [f"cat.{n}" for n in range(12)]


@pytest.fixture
def folder(write, tmp_path):
    for n in range(18):
        write(picture(n), f"photos/{('ants', 'bees', 'wasps')[n // 6]}/pic.{n:02}.jpg")
    return tmp_path / "photos"


@pytest.mark.parametrize("wrapper", ["", "data/"])
def test_class_folders_give_the_batches_of_a_folder(folder, tmp_path, wrapper):
    files = [(f"{wrapper}{one.relative_to(folder)}", one.read_bytes()) for one in sorted(folder.glob("*/*"))]
    shards = [write_tar(tmp_path / f"{n}.tar", files[6 * n : 6 * n + 6]) for n in range(3)]
    data = read(shards, augment=True)
    assert data.schema.classes == ["ants", "bees", "wasps"]
    assert same_batches(data, read(folder, augment=True))


def test_shards_by_gnu_tar_with_hard_links(tmp_path, write):
    if not shutil.which("tar"):
        pytest.skip("tar is not installed")
    for n in range(6):
        write(str(n % 2), f"in/{n}.cls")
        write(picture(n), f"in/{n}.jpg")
    (tmp_path / "in/6.jpg").hardlink_to(tmp_path / "in/0.jpg")
    (tmp_path / "in/6.cls").symlink_to("1.cls")
    subprocess.run(["tar", "-cf", "a.tar", "-C", "in", "."], cwd=tmp_path, check=True)
    data = read(tmp_path / "a.tar", label="cls")
    rows = {key: data[row] for row, key in enumerate(data.column("__key__"))}
    assert torch.equal(rows["6"][0], rows["0"][0])
    assert [int(rows[str(n)][1]) for n in range(7)] == [0, 1, 0, 1, 0, 1, 1]


def test_shards_by_webdataset_give_the_batches_of_a_folder(real_data, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    files = sorted((real_data / "ants-bees").glob("train/*/*.jpg"))
    with webdataset.ShardWriter(str(tmp_path / "val-%02d.tar"), maxcount=10, verbose=0) as writer:
        for n, file in enumerate(files):
            writer.write(
                {"__key__": f"{n:04}", "jpg": file.read_bytes(), "cls": int(file.parent.name == "bees")}
            )
            (tmp_path / "photos" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, tmp_path / "photos" / file.parent.name)
    pattern = f"{tmp_path}/val-{{00..{(len(files) - 1) // 10:02}}}.tar"
    assert same_batches(read(pattern, label="cls", augment=True), read(tmp_path / "photos", augment=True))


def test_a_url_has_the_order_and_the_states_of_the_disk(shards, tmp_path):
    with FaultyServer(tmp_path) as server:
        url = server.url("shards/") + "train-{0000..0002}.tar"
        local, remote = (read(path, label="cls", augment=True) for path in (shards, url))
        assert same_batches(local, remote, pickle.loads(pickle.dumps(remote)))
        here, there = (rf.Loader(data, 5, shuffle=True) for data in (local, remote))
        next(batches := iter(here))
        there.load_state_dict(here.state_dict())
        torch.testing.assert_close([*there], [*batches], rtol=0, atol=0)


def test_a_state_of_other_labels_is_refused(shards, tmp_path):
    state = rf.Loader(read(shards, label="cls"), 5).state_dict()
    with pytest.raises(ValueError, match="data"):
        rf.Loader(read(with_changes(tmp_path, 10, cls=2), label="cls"), 5).load_state_dict(state)


def test_opening_by_url_leaves_large_members_alone(tmp_path):
    large = picture(0) + np.random.default_rng(0).bytes(1 << 20)
    samples = [{"__key__": str(n), "jpg": large, "cls": n % 2, "npy": large[:300_000]} for n in range(16)]
    write_shards(tmp_path, samples, 2)
    with FaultyServer(tmp_path) as server:
        data = read(server.url() + "train-{0000..0001}.tar", label="cls")
        assert server.bytes_sent < 2 << 20
        server.requests = 0
        assert (data.column("cls").sum(), server.requests) == (8, 0)
        assert torch.equal(data[3][0], read([write_tar(tmp_path / "a.tar", members_of(SAMPLES))])[0][0])


def test_an_index_by_url_fetches_little_of_photographs(tmp_path):
    random = np.random.default_rng(0)
    sizes = random.integers(30_000, 200_000, 300).tolist()
    samples = [
        {"__key__": str(n), "jpg": picture(0) + bytes(size), "cls": n % 2} for n, size in enumerate(sizes)
    ]
    write_shards(tmp_path, samples, 2)
    with FaultyServer(tmp_path) as server:
        assert len(read(server.url() + "train-{0000..0001}.tar", label="cls")) == 300
        assert server.bytes_sent < 0.1 * sum(sizes)
        assert server.requests < 1.5 * len(sizes)


@pytest.mark.parametrize(("scale", "task"), [(7, "classification"), (0.5, "regression")])
def test_a_cls_of_whole_numbers_is_a_class_however_many_there_are(tmp_path, scale, task):
    samples = [{"__key__": str(n), "jpg": SAMPLES[0]["jpg"], "cls": n // 2 * scale} for n in range(240)]
    assert read(write_shards(tmp_path, samples, 2), label="cls").schema.task == task


def test_a_state_outlasts_members_that_are_only_named(shards):
    state = rf.Loader(read(shards, label="cls"), 5).state_dict()
    loader = rf.Loader(read(shards, label="cls", drop="txt"), 5)
    loader.load_state_dict(state)
    assert len([*loader]) == 5


@pytest.mark.parametrize("streaming", [False, True])
def test_empty_shards_are_passed_over(tmp_path, streaming):
    empty, full = write_tar(tmp_path / "a.tar", {}), write_tar(tmp_path / "b.tar", members_of(SAMPLES))
    assert len([*read([empty, full, empty], label="cls", streaming=streaming)]) == 24
    with pytest.raises(rf.DataError, match=r"a\.tar"):
        read([empty, empty], streaming=streaming)


def test_shards_may_differ_in_their_suffixes_and_sizes(tmp_path):
    forms = [("jpg", 0), ("jpg", 2 << 20), ("png", 0), ("jpg", 0)]
    samples = [
        {"__key__": str(n), forms[n // 2][0]: SAMPLES[n]["jpg"] + bytes(forms[n // 2][1]), "cls": n % 3}
        for n in range(8)
    ]
    plain = write_tar(tmp_path / "plain.tar", members_of(SAMPLES[:8]))
    assert same_batches(read(write_shards(tmp_path, samples, 4), label="cls"), read(plain, label="cls"))
