import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from rowfeed import DataError, _core
from rowfeed.schema.features.media import picture_files
from rowfeed.schema.features.media.crops import random_crop
from rowfeed.schema.features.media.image import Image as Recipe
from rowfeed.schema.features.media.image import crop_picture, whole_picture


def pillow_recipe(file):
    """Shorter side to 256 and a centre crop of 224, rounded as torchvision does."""
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    return np.asarray(image.resize((width, height), Image.BILINEAR))[top : top + 224, left : left + 224]


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def cropped(content, size=(224, 224), seed=None):
    crop_picture(content, "a.jpg", out := np.empty((*size, 3), np.uint8), seed)
    return out.astype(int)


sides = st.integers(1, 60)


@given(
    size=st.tuples(sides, sides),
    wanted=st.tuples(sides, sides),
    edges=st.lists(st.floats(0, 0.4), min_size=4),
)
def test_resampling_agrees_with_pillow(size, wanted, edges):
    image, (width, height) = noise(*size), size
    box = (edges[0] * width, edges[1] * height, (1 - edges[2]) * width, (1 - edges[3]) * height)
    expected = np.asarray(image.resize(wanted, Image.BILINEAR, box)).astype(int)
    _core.resample(np.asarray(image), box, None, False, out := np.empty(expected.shape, np.uint8))
    assert np.abs(out - expected).max() <= 1
    padded = np.pad(np.asarray(image), ((1, 1), (2, 0), (0, 1)), constant_values=99)[1:-1, 2:, :3]
    for pixels, portable in [(padded, False), (padded, True), (np.asarray(image), True)]:
        _core.resample(pixels, box, None, False, other := np.empty_like(out), portable)
        assert np.array_equal(other, out)


@pytest.mark.parametrize("size", [(61, 47), (1, 1), (2400, 1900)])
def test_a_part_of_a_jpeg_is_pillows_crop(size):
    noise(*size).save(stored := io.BytesIO(), "JPEG")
    box, recipe = (size[0] // 3, size[1] // 4, size[0], size[1] - size[1] // 5), Recipe((1, 1), (), ())
    with picture_files.opened(stored.getvalue(), "", recipe) as image:
        part = picture_files.rgb_part(image, box, recipe)
    del image
    assert np.array_equal(part, np.asarray(Image.open(stored).crop(box)))


def test_resampling_maps_colours_and_refuses_a_box_outside():
    pixels, out = np.array([[[10, 20, 200]]], np.uint8), np.empty((1, 1, 3), np.uint8)
    _core.resample(pixels, (0, 0, 1, 1), [[0, 1, 0, 5], [-1, 0, 0, 0], [0, 0, 2, 0]], False, out)
    assert out.tolist() == [[[25, 0, 255]]]
    with pytest.raises(ValueError, match="within the picture"):
        _core.resample(pixels, (0, 0, 2, 1), None, False, out)


@pytest.mark.parametrize("size", [(500, 375), (30, 47), (1, 1), (3, 200), (1101, 1031)])
def test_even_noise_stays_near_the_pillow_recipe(size):
    content = saved(noise(*size), "JPEG", quality=90)
    assert np.abs(cropped(content) - pillow_recipe(io.BytesIO(content))).mean() / 255 / 0.225 < 0.05


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(noise(61, 40), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(whole_picture(content, "a"), upright)
    for seed in (None, 1):
        assert (
            np.abs(cropped(content, (20, 31), seed) - cropped(saved(upright, "BMP"), (20, 31), seed)).max()
            <= 1
        )


def filled(value, dtype):
    return Image.fromarray(np.full((9, 9), value, dtype))


ORANGE = Image.new("RGB", (9, 9), (255, 102, 0))
MODES = {
    "grey": (saved(filled(90, "u1"), "JPEG"), 90),
    "grey and alpha": (saved(Image.new("LA", (9, 9), (90, 255)), "PNG"), 90),
    "bilevel": (saved(filled(True, bool), "PNG"), 255),
    "palette": (saved(ORANGE.convert("P"), "GIF"), (255, 102, 0)),
    "palette and alpha": (
        saved(Image.new("RGBA", (9, 9), (255, 102, 0, 200)).quantize(), "PNG"),
        (255, 102, 0),
    ),
    "RGBA": (saved(ORANGE.convert("RGBA"), "WEBP", lossless=True), (255, 102, 0)),
    "CMYK": (saved(ORANGE.convert("CMYK"), "JPEG", quality=100), (255, 102, 0)),
    "16 bits": (saved(filled(90 * 257, "<u2"), "PNG"), 90),
    "16 bits, big-endian": (saved(filled(90 * 256, ">u2"), "TIFF"), 90),
    "16 bits in 32": (saved(filled(90 * 257, "i4"), "TIFF"), 90),
    "float": (saved(filled(90 / 255, "f4"), "TIFF"), 90),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_becomes_rgb(mode):
    content, colour = MODES[mode]
    for pixels in (cropped(content, (4, 4)), np.asarray(whole_picture(content, "a"), int)):
        assert pixels.shape[2] == 3
        assert np.abs(pixels - colour).max() <= 1


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"<html>Not found</html>", "not an image"),
        (saved(noise(9, 9), "EPS"), "not an image"),
        (saved(noise(40, 40), "JPEG")[:-200], "broken.*truncated"),
        (saved(noise(60, 60), "JPEG"), "too large"),
        (saved(noise(99, 99), "JPEG"), "too large"),
        (saved(filled(300, "f4"), "TIFF"), "from 300 to 300"),
    ],
    ids=range(8),
)
def test_unusable_files_are_named(monkeypatch, content, message):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2500)
    for decode in (cropped, lambda content: whole_picture(content, "a.jpg")):
        with pytest.raises(DataError, match=rf"a\.jpg: .*{message}"):
            decode(content)


def test_random_crops_cover_their_ranges():
    crops = [random_crop((500, 375), (224, 224), seed) for seed in range(500)]
    widths = np.array([crop.across.stop - crop.across.start for crop in crops])
    heights = np.array([crop.down.stop - crop.down.start for crop in crops])
    areas, shapes = np.abs(widths) * heights, np.abs(widths) * 500 / (heights * 375)
    assert 0.4 < (widths < 0).mean() < 0.6
    assert 0.08 <= areas.min() < 0.1 < 0.85 < areas.max() <= 1
    assert 0.75 <= shapes.min() < 0.8 < 1.25 < shapes.max() <= 4 / 3
    greys = np.array([crop.colours for crop in crops]) @ [127.5, 127.5, 127.5, 1] / 127.5
    assert np.ptp(greys, axis=1).max() < 1e-9
    assert 0.8 <= greys.min() < 0.82 < 1.18 < greys.max() <= 1.2
