import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, PngImagePlugin

import rowfeed as rf

PHOTOMETRIC, WHITE_IS_ZERO = 262, 0


def both_ways(path, **options):
    """The grey levels by the recipe, and as a transform gets them."""
    cropped = rf.read_images([path], size=2, mean=0, std=1 / 255, **options)[0]
    whole = rf.read_images([path], transform=np.array, **options)[0]
    return {round(float(cropped[0, 1, 1])), int(whole[-1, -1, 0])}


@pytest.mark.parametrize(
    ("dtype", "level", "bits"), [("u2", 10 * 257, 16), ("u2", 161, 12), ("f4", 10 / 255, 16)]
)
def test_white_may_be_zero(tmp_path, dtype, level, bits):
    image = Image.fromarray(np.full((8, 8), level, dtype))
    image.save(tmp_path / "a.tif", tiffinfo={PHOTOMETRIC: WHITE_IS_ZERO})
    assert both_ways(tmp_path / "a.tif", bits=bits) == {245}


def test_small_values_in_32_bits_are_named(tmp_path):
    Image.fromarray(np.full((8, 8), 200, "i4")).save(tmp_path / "a.tif")
    with pytest.warns(rf.DataWarning, match="Pass bits=8"):
        rf.read_images(tmp_path)
    assert both_ways(tmp_path / "a.tif", bits=8) == {200}


def test_nan_in_the_first_pixel(tmp_path):
    levels = np.full((20, 20), 0.4, "f4")
    levels[0, 0] = np.nan
    Image.fromarray(levels).save(tmp_path / "a.tif")
    assert both_ways(tmp_path / "a.tif") == {102}
    Image.fromarray(levels * 10).save(tmp_path / "a.tif")
    with pytest.raises(rf.DataError, match="from 4 to 4"):
        both_ways(tmp_path / "a.tif")


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("start", [b"zTXtnote\0\0", b"iTXtXML:com.adobe.xmp\0\1\0en\0\0", b"iCCPname\0\0"])
def test_long_text_in_a_png(write, start, at):
    Image.new("L", (8, 8), 90).save(buffer := io.BytesIO(), "PNG")
    PngImagePlugin.putchunk(chunk := io.BytesIO(), start[:4], start[4:], zlib.compress(b"a" * (2 << 20)))
    content = buffer.getvalue()
    assert both_ways(write(content[:at] + chunk.getvalue() + content[at:], "a.png")) == {90}


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_the_check_follows_pillows_setting_for_cut_files(tmp_path, write, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg")
    write((tmp_path / "a.jpg").read_bytes()[:-500], "b.jpg")
    for loads, count in [(True, 2), (False, 1)]:
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", loads)
        data = rf.read_images(tmp_path, size=4, on_error="skip", max_bad_fraction=0.5)
        assert len(data[:]) == count
