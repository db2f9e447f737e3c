"""A mask lies on its picture."""

import numpy as np
import pytest
import torch
from PIL import Image

import rowfeed as rf
from tests.schema.masks.drawn import COLOURS, drawn, listed, painted, read, shapes, with_palette

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

NAMES = ["crop", "flip", "jitter", "vflip", "rot90"]
# What makes the stored pixels from the upright ones, by EXIF orientation.
STORING = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def stored(image, orientation, tagged=True):
    image = image.transpose(STORING[orientation]) if orientation in STORING else image.copy()
    if tagged:
        image.getexif()[0x0112] = orientation
    return image


def epochs(data, count):
    loader = rf.Loader(data, len(data), shuffle=True)
    return [
        torch.cat(parts) for parts in zip(*(batch for _ in range(count) for batch in loader), strict=True)
    ]


def assert_on_its_picture(x, y):
    """A pixel with no trace of a shape is background, and only at edges can a mask differ from the colour."""
    red, green = x[:, 0] - x[:, 2], x[:, 1] - x[:, 2]
    assert not y[(abs(red) < 0.02) & (abs(green) < 0.02)].any()
    seen = torch.stack([torch.full_like(red, 0.3), red, green]).argmax(0)
    assert (seen == y).float().mean() > 0.98 and len(y.unique()) == 3


@pytest.mark.parametrize("size", [(40, 60), 24, (70, 31)])
@pytest.mark.parametrize("augment", [False, True, *NAMES, NAMES])
def test_a_shape_stays_under_its_mask(tmp_path, augment, size):
    classes = [shapes(seed=turn) for turn in range(1, 9)]
    pictures = [stored(painted(one), turn) for turn, one in enumerate(classes, 1)]
    masks = [stored(with_palette(one), turn) for turn, one in enumerate(classes, 1)]
    x, y = epochs(read(listed(tmp_path, masks, pictures), augment=augment, size=size), 3)
    assert y.dtype == torch.int64 and y.shape == (24, *x.shape[2:])
    assert_on_its_picture(x, y)


@pytest.mark.parametrize("size", [(13, 17), (90, 70)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_both_have_the_same_pixel_centres(tmp_path, orientation, size):
    down, across = np.mgrid[:40, :60].astype(np.uint8)
    picture = stored(Image.fromarray(np.dstack([across, down, down]) * 4), orientation)
    mask = stored(Image.fromarray(down.astype(np.uint16) * 256 + across), orientation)
    x, y = epochs(
        read(listed(tmp_path, [mask], [picture]), augment=["crop", "flip", "vflip", "rot90"], size=size), 6
    )
    for channel, places in enumerate([y % 256, y // 256]):
        errors = x[:, channel] * 255 / 4 - places
        assert errors.abs().max() < 0.8 and errors.mean().abs() < 0.08


def test_the_plain_view_is_the_whole_picture(tmp_path):
    x, y = read(drawn(tmp_path, 1))[0]
    assert np.array_equal(y, shapes())
    assert np.array_equal((x * 255).round().permute(1, 2, 0), COLOURS[shapes()])


@pytest.mark.parametrize("size", [(20, 30), (17, 23), (80, 120), (97, 131)])
def test_resizing_is_by_the_nearest_centre(tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 20, (40, 60), np.uint8)
    expected = torch.nn.functional.interpolate(torch.tensor(noise)[None, None], size, mode="nearest-exact")
    assert torch.equal(read(listed(tmp_path, [noise]), size=size)[0][1], expected[0, 0].long())


def test_a_large_jpeg_and_a_small_mask(tmp_path):
    path = listed(tmp_path, [shapes((301, 200))])
    stored(painted(shapes((301, 200))).resize((1203, 800)), 6).save(
        tmp_path / "list-0.png",
        "JPEG",
        exif=stored(painted(shapes()), 6).getexif(),
        quality=98,
        subsampling=0,
    )
    x, y = epochs(read(path, augment=NAMES, size=48), 8)
    assert ((x[:, 0] - x[:, 2] > 0.3) == (y == 1)).float().mean() > 0.99 and (y == 1).any()


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("lies", ["as shown", "as stored"])
def test_its_size_tells_how_a_mask_lies(tmp_path, orientation, lies):
    mask = stored(with_palette(shapes()), orientation if lies == "as stored" else 1, tagged=False)
    path = listed(tmp_path, [mask], [stored(painted(shapes()), orientation)])
    assert np.array_equal(read(path)[0][1], shapes())


def test_where_nothing_tells_the_doubt_is_named(tmp_path):
    pictures = [stored(painted(shapes()), 3)]
    with pytest.warns(rf.DataWarning, match=r"list-0-mask\.png: this mask has no EXIF orientation"):
        assert np.array_equal(read(listed(tmp_path, [shapes()], pictures))[0][1], shapes())
    path = listed(tmp_path, [stored(with_palette(shapes()), 1)], pictures)
    assert np.array_equal(read(path)[0][1], shapes())


def test_a_mask_of_another_shape_is_a_bad_row(tmp_path):
    path = listed(tmp_path, [shapes((30, 20)), shapes((40, 60))], [painted(shapes())] * 2)
    with pytest.raises(
        rf.DataError, match=r"list-1-mask\.png, row 1: this mask has 40 by 60 .* with 60 by 40"
    ):
        read(path)[:]
    with pytest.warns(rf.DataWarning, match="Skipped 1"):
        assert len(read(path, on_error="skip", max_bad_fraction=1)) == 1


def test_a_broken_picture_or_mask_is_named(tmp_path):
    path = drawn(tmp_path, 3)
    for name in ("list-0.png", "list-2-mask.png"):
        (tmp_path / name).write_bytes(b"no picture")
    with pytest.warns(rf.DataWarning, match="Skipped 2"):
        data = read(path, on_error="skip", max_bad_fraction=1)
    assert [row.path.rpartition("/")[2] for row in data.bad_rows] == ["list-0.png", "list-2-mask.png"]


def test_a_transform_is_refused_and_a_map_gets_both(tmp_path):
    path = drawn(tmp_path, 2)
    for options in ({}, {"streaming": True}):
        with pytest.raises(ValueError, match="part it from its mask"):
            next(iter(rf.Loader(read(path, transform=abs, **options))))
    assert_on_its_picture(*read(path).map(lambda batch: (batch[0].flip(-1), batch[1].flip(-1)))[:])


def variants(tmp_path, augment, **options):
    noise = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
    path = listed(tmp_path, [shapes((16, 16))], [Image.fromarray(noise)])
    data = read(path, augment=augment, size=16, **options)
    return epochs(data, 24), data.without_augmentation()[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("flip", lambda x: [x, x.flip(2)]),
        ("vflip", lambda x: [x, x.flip(1)]),
        ("rot90", lambda x: [x.rot90(quarters, (1, 2)) for quarters in range(4)]),
    ],
)
def test_a_name_does_its_own_work_alone(tmp_path, name, expected):
    (batch, _), (plain, _) = variants(tmp_path, [name])
    assert {x.numpy().tobytes() for x in batch} == {x.numpy().tobytes() for x in expected(plain)}


def test_true_is_the_three_usual_names(tmp_path):
    usual, named = (variants(tmp_path, one)[0] for one in (True, NAMES[2::-1]))
    assert all(map(torch.equal, usual, named))


def test_an_unknown_name_is_refused_with_the_list(tmp_path):
    with pytest.raises(ValueError, match=r"augment.*crop.*rot90.*mirror"):
        variants(tmp_path, ["crop", "mirror"])
