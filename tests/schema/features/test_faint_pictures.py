"""Pictures that the usual recipe would lose: those of 12 bits, and drawings on a clear ground."""

import numpy as np
import pytest
from PIL import Image

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.schema.labelled import format_of, saved
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
RAW = {"size": 4, "mean": 0, "std": 1 / 255}
STRIPE = np.repeat([[0] * 8 + [255] * 8], 16, axis=0).astype(np.uint8)


def sides(data):
    """The grey at the left and at the right of the first picture."""
    return data[0][0, 0, [0, -1]].round().tolist()


@pytest.mark.parametrize(("bits", "suffix"), [(12, "png"), (10, "tif"), (14, "pgm")])
def test_a_picture_that_uses_few_of_its_16_bits_is_named(tmp_path, bits, suffix):
    picture = Image.fromarray((STRIPE / 255 * (2**bits - 1)).astype(np.uint16))
    # Pillow 10 writes a PGM of 16 bits only from mode I.
    (picture.convert("I") if suffix == "pgm" else picture).save(tmp_path / f"0.{suffix}")
    data, (message,) = warnings_of(rf.read_images, tmp_path, **RAW)
    fewer, all_16 = advised(message, naming="few greys")
    dark, kept = (rf.read_images(tmp_path, **RAW, **advice) for advice in (all_16, fewer))
    assert sides(data) == sides(dark) == [0, 2 ** (bits - 8)]
    assert data.schema.to_json() == quietly(rf.read_images, tmp_path, compat="0.1", **RAW).schema.to_json()
    assert (format_of(dark), format_of(kept)) == (1, 2)
    assert sides(kept) == sides(rf.read_images(tmp_path, like=saved(kept))) == [0, 255]


def test_every_grey_of_12_bits_reaches_a_transform(tmp_path):
    Image.fromarray(np.arange(0, 4096, 64, np.uint16).reshape(8, 8)).save(tmp_path / "0.png")
    assert len(np.unique(rf.read_images(tmp_path, bits=12, transform=np.array)[0])) == 64


def test_a_picture_brighter_than_its_bits_is_refused(tmp_path):
    Image.fromarray(STRIPE.astype(np.uint16) * 257).save(tmp_path / "0.png")
    assert sides(rf.read_images(tmp_path, **RAW)) == [0, 255]
    with pytest.raises(rf.DataError, match=r"0\.png.*not within 0 to 4095"):
        rf.read_images(tmp_path, bits=12, **RAW)[0]


def drawing(mode, ink):
    """The right half is drawn, and the left is clear but of the same colour."""
    if mode != "P":
        return Image.fromarray(np.dstack([np.full_like(STRIPE, ink)] * (len(mode) - 1) + [STRIPE]))
    image = Image.fromarray(STRIPE // 255).convert("P")
    image.putpalette([ink] * 6)
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("mode", "ink", "suffix", "ground"),
    [("RGBA", 0, "png", "white"), ("LA", 255, "tif", "black"), ("P", 0, "png", "white")],
)
def test_a_drawing_that_is_lost_with_its_transparency_is_named(tmp_path, mode, ink, suffix, ground):
    drawing(mode, ink).save(tmp_path / f"0.{suffix}")
    data, (message,) = warnings_of(rf.read_images, tmp_path, **RAW)
    assert f'"{ground}"' in message
    dropped = rf.read_images(tmp_path, **RAW, **advised(message, naming="transparency=")[-1])
    kept = rf.read_images(tmp_path, transparency=ground, **RAW)
    assert quietly(sides, data) == sides(dropped) == [ink, ink]
    assert (dropped.schema, format_of(dropped), format_of(kept)) == (data.schema, 1, 2)
    assert sides(kept) == sides(rf.read_images(tmp_path, like=saved(kept))) == [255 - ink, ink]
    with pytest.raises(ValueError, match="come from like="):
        rf.read_images(tmp_path, like=kept, transparency="drop")


@pytest.mark.parametrize("cover", [STRIPE, np.full_like(STRIPE, 255)])
def test_a_picture_that_shows_without_its_transparency_gets_no_warning(tmp_path, cover):
    Image.fromarray(np.dstack([STRIPE] * 3 + [cover])).save(tmp_path / "0.png")
    assert sides(rf.read_images(tmp_path, **RAW)) == [0, 255]


@pytest.mark.parametrize("option", [{"bits": 0}, {"bits": 17}, {"transparency": "grey"}])
def test_other_depths_and_grounds_are_refused(tmp_path, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}="):
        rf.read_images(tmp_path, **option)
