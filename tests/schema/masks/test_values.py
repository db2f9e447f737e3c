"""Masks as people save them, and the classes that they hold."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

import rowfeed as rf
from tests.schema.masks.drawn import COLOURS, drawn, listed, painted, read, shapes, with_palette

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

SHAPES = shapes()
OBJECT = (SHAPES > 0).astype(np.uint8)
BORDERED = np.where(np.arange(60) < 3, 255, SHAPES).astype(np.uint8)


def y_of(tmp_path, mask, suffix="png", /, **options):
    data = read(listed(tmp_path, [mask], suffix=suffix), **options)
    return data[0][1].numpy(), data.schema.classes


def in_alpha(levels):
    return Image.fromarray(np.dstack([np.full((40, 60, 3), 255, np.uint8), levels]))


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        *((with_palette(SHAPES), suffix) for suffix in ("png", "tif", "bmp")),
        *((Image.fromarray(SHAPES).convert(mode), "png") for mode in ("L", "LA", "RGB", "RGBA")),
        (SHAPES.astype(np.uint16), "png"),
        (SHAPES.astype(">u2"), "tif"),
        (SHAPES.astype(np.int32), "tif"),
        (SHAPES.astype(np.float32), "tif"),
    ],
)
def test_class_numbers_are_kept(tmp_path, mask, suffix):
    y, classes = y_of(tmp_path, mask, suffix)
    assert np.array_equal(y, SHAPES) and classes == [0, 1, 2]


def test_numbers_past_a_byte(tmp_path):
    y, classes = y_of(tmp_path, SHAPES.astype(np.uint16) * 255)
    assert np.array_equal(y, SHAPES.astype(int) * 255) and len(classes) == 511


@pytest.mark.parametrize("options", [{}, {"classes": 2}, {"classes": ["sky", "kite"]}, {"classes": [0, 255]}])
@pytest.mark.parametrize(
    "mask", [OBJECT * 255, Image.fromarray(OBJECT * 255).convert("RGB"), in_alpha(OBJECT * 255)]
)
def test_white_on_black_is_the_object(tmp_path, mask, options):
    y, classes = y_of(tmp_path, mask, **options)
    assert np.array_equal(y, OBJECT) and len(classes) == 2


@pytest.mark.parametrize("mask", [OBJECT.astype(bool), OBJECT.astype(np.uint16) * 65535])
def test_white_of_other_depths(tmp_path, mask):
    assert np.array_equal(y_of(tmp_path, mask)[0], OBJECT)


def test_a_rare_object_is_looked_for(tmp_path):
    data = read(listed(tmp_path, [OBJECT * 255 * (row == 1) for row in range(100)]))
    assert np.array_equal(data[1][1], OBJECT)


def test_nothing_but_background_is_not_passed_in_silence(tmp_path):
    train = read(listed(tmp_path, [OBJECT], name="train.csv"))
    for options in ({"ignore_index": 255}, {"classes": 5}, {"like": train}):
        with pytest.warns(rf.DataWarning, match="all is background"):
            y_of(tmp_path, OBJECT * 255, **options)
    assert np.array_equal(y_of(tmp_path, OBJECT * 255, like=train, label_map={255: 1})[0], OBJECT)


def test_two_ways_of_marking_the_object(tmp_path):
    with pytest.warns(rf.DataWarning, match="some masks hold 1 and others 255"):
        assert np.array_equal(read(listed(tmp_path, [OBJECT, OBJECT * 255]))[:][1], [OBJECT] * 2)


def test_a_late_second_way_is_named_with_the_classes(tmp_path):
    data = read(listed(tmp_path, [OBJECT * (255 if row == 1 else 1) for row in range(70)]))
    with pytest.warns(rf.DataWarning, match="others 255, which is left out"):
        assert data.schema.classes == [0, 1]


def test_white_is_the_object_beside_an_ignored_grey(tmp_path):
    y, _ = y_of(tmp_path, np.array([0, 128, 255], np.uint8)[SHAPES], ignore_index=128)
    assert np.array_equal(y, np.array([0, -100, 1])[SHAPES])


def test_a_border_of_255_is_kept_and_is_no_class(tmp_path):
    y, classes = y_of(tmp_path, with_palette(BORDERED))
    assert np.array_equal(y, BORDERED) and classes == [0, 1, 2]


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (BORDERED, {"ignore_index": 255}),
        (BORDERED, {"label_map": {255: None}}),
        (BORDERED + 1, {"ignore_index": 0, "label_map": {1: 0, 2: 1, 3: 2}}),
        (BORDERED + 1, {"ignore_index": 0, "classes": [1, 2, 3]}),
        (BORDERED + 1, {"ignore_index": 255, "label_map": {0: 255, 1: 0, 2: 1, 3: 2}}),
        (BORDERED.astype(np.int8).astype(np.int32), {"ignore_index": -1}),
    ],
)
def test_torch_leaves_out_what_is_ignored(tmp_path, stored, options):
    y, classes = y_of(tmp_path, stored, "tif", **options)
    assert np.array_equal(y, np.where(BORDERED == 255, -100, SHAPES.astype(int))) and len(classes) == 3
    loss = torch.nn.functional.cross_entropy(torch.zeros(1, 3, 40, 60), torch.tensor(y)[None])
    assert loss.item() == pytest.approx(np.log(3), rel=1e-4)


def test_values_may_be_merged_and_named(tmp_path):
    y, classes = y_of(tmp_path, SHAPES + 1, label_map={1: "ground", 2: "pet", 3: "pet"})
    assert np.array_equal(y, OBJECT) and classes == ["ground", "pet"]


def test_shades_of_grey_are_doubted(tmp_path):
    shades = np.array([0, 128, 255], np.uint8)[SHAPES]
    with pytest.warns(rf.DataWarning, match=r"classes=\[0, 128, 255\]"):
        assert np.array_equal(y_of(tmp_path, shades)[0], shades)
    assert np.array_equal(y_of(tmp_path, shades, classes=[0, 128, 255])[0], SHAPES)


@pytest.mark.parametrize("mask", [painted(SHAPES), painted(SHAPES).convert("RGBA"), with_palette(SHAPES)])
@pytest.mark.parametrize(
    "options",
    [
        {"classes": COLOURS[:3]},
        {"label_map": {(20, 20, 20): 0, (230, 20, 20): 1, (20, 230, 20): 2}},
        {"label_map": {"#141414": "ground", "#E61414": "disc", "#14e614": "box"}},
    ],
)
def test_colours_stand_for_classes(tmp_path, mask, options):
    y, classes = y_of(tmp_path, mask, **options)
    assert np.array_equal(y, SHAPES) and len(classes) == 3


def test_colours_need_their_classes(tmp_path):
    with pytest.raises(rf.DataError, match=r'(?s)mask\.png.*colours \("#141414", .*label_map='):
        read(listed(tmp_path, [painted(SHAPES)]))
    with pytest.raises(rf.DataError, match=r'mask\.png, row 0: this mask holds "#14e614"'):
        y_of(tmp_path, painted(SHAPES), classes=COLOURS[:2])


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_blurred_black_and_white(tmp_path, suffix):
    mask = Image.fromarray(OBJECT * 255).filter(ImageFilter.GaussianBlur(0.7)).convert("RGB")
    with pytest.warns(rf.DataWarning, match="blur.* from 128 on"):
        y, classes = y_of(tmp_path, mask, suffix)
    assert (y == OBJECT).mean() > 0.995 and classes == [0, 1]
    advised, classes = y_of(tmp_path, mask, suffix, label_map={255: 1})
    assert np.array_equal(advised, y) and classes == [0, 1]


def test_other_jpegs(tmp_path):
    with pytest.raises(rf.DataError, match="JPEG, which blurs class numbers"):
        read(listed(tmp_path, [SHAPES], suffix="jpg"))
    assert (y_of(tmp_path, painted(SHAPES), "jpg", classes=COLOURS[:3])[0] == SHAPES).mean() > 0.98


@pytest.mark.parametrize(
    ("mask", "options", "said"),
    [
        (SHAPES, {"classes": 2}, "holds 2, and the classes are 0 to 1"),
        (SHAPES, {"classes": [0, 2]}, "holds 1, and the classes are 0, 2"),
        (SHAPES.astype(np.int32) - 1, {}, "holds -1"),
        (SHAPES.astype(np.float32) / 2, {}, "holds 0.5"),
    ],
)
def test_a_value_that_is_no_class_is_a_bad_row(tmp_path, mask, options, said):
    with pytest.raises(rf.DataError, match=rf"mask\.tif, row 0: .*{said}"):
        y_of(tmp_path, mask, "tif", size=1, **options)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"classes": 1}, "classes="),
        ({"classes": 10**12}, "32,767"),
        ({"classes": 2, "label_map": {2: 2}}, "not among 0, 1"),
        ({"label_map": {"cat": 1}}, "values, or colours"),
        ({"label_map": {1: 0, "#000000": 1}}, "not both"),
        ({"label_map": {2: 1}, "ignore_index": 2}, "as the files have it"),
        ({"task": "regression"}, "segmentation"),
        ({"mask": None, "label": "mask", "classes": 3}, "without mask="),
    ],
)
def test_options_that_make_no_sense(tmp_path, options, said):
    with pytest.raises(ValueError, match=said):
        y_of(tmp_path, SHAPES, **options)


def test_all_masks_are_read_only_for_the_classes_and_once(tmp_path, monkeypatch):
    path = listed(tmp_path, [SHAPES + (row == 1) for row in range(100)])
    opened, pillows = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *given, **named: opened.append(1) or pillows(*given, **named))
    data = read(path)
    digest, (train, val) = data.schema.digest, data.split(0.5, 0.5)
    assert "segmentation" in repr(train) and len(opened) == 32
    assert val.schema.classes == train.schema.classes == [0, 1, 2, 3] and len(opened) == 132
    assert read(path).schema.classes == [0, 1, 2, 3] and len(opened) == 164
    assert (
        rf.Schema.from_json(data.schema.to_json()) == data.schema == pickle.loads(pickle.dumps(data)).schema
    )
    assert data.schema.digest == digest
    Image.fromarray(SHAPES + 2).save(tmp_path / "list-1-mask.png")
    assert len(read(path).schema.classes) == 5


def test_a_stream_takes_its_classes_from_a_sample(tmp_path):
    path = drawn(tmp_path, 5)
    stream = read(path, streaming=True)
    ((x, y),) = rf.Loader(stream, 5)
    assert stream.schema.classes == [0, 1, 2] and all(map(torch.equal, (x, y), read(path)[:]))


def test_a_cache_gives_the_same(tmp_path):
    data = read(drawn(tmp_path, 5), ignore_index=2)
    assert all(map(torch.equal, data.cache()[:], data[:]))


def test_like_serves_pictures_without_masks(tmp_path, write):
    train = read(drawn(tmp_path, 1))
    assert (train.schema.label, train.schema.task) == ("mask", "segmentation")
    for text in ("photo\n{}\n", "photo,mask\n{},\n"):
        assert torch.equal(read(write(text.format(tmp_path / "list-0.png")), like=train)[0], train[0][0])


def test_rows_have_no_one_label(tmp_path):
    data = read(drawn(tmp_path, 4))
    for call in (lambda: data.labels, lambda: data.split(0.5, 0.5, stratify=True)):
        with pytest.raises(ValueError, match="a class for each pixel"):
            call()
    with pytest.raises(ValueError, match="segmentation"):
        rf.Loader(data, balance=True)


def test_a_saved_schema(tmp_path):
    text = (Path(__file__).parents[1] / "format-2" / "mask.json").read_text("utf-8").rstrip("\n")
    schema = rf.Schema.from_json(text)
    assert schema.to_json() == text and schema.classes == ["ground", "pet"]
    y = read(listed(tmp_path, [SHAPES + 1]), like=schema)[0][1]
    assert np.array_equal(y, np.array([0, 1, -100])[SHAPES])
