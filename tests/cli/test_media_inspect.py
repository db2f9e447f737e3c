import numpy as np
import pytest
from PIL import Image

from tests.cli.media_files import CONTAINERS, RATE, RED, ROWS, picture, write_media
from tests.command_line import run

KINDS = {"folder": "files", "table": "csv"}


def report(*arguments):
    return run("inspect", *arguments, "--json").json


def share_of(colour, path):
    return (abs(np.asarray(Image.open(path).convert("RGB")) - np.array(colour)).max(2) < 3).mean()


@pytest.mark.long
@pytest.mark.parametrize("streaming", ["--streaming", "--no-streaming"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_container_shows_its_pictures_and_clips(tmp_path, container, streaming):
    named = ("--format", "images") * (container == "table")
    found = report(write_media(tmp_path / "a", container), streaming, *named)
    image = found["media"]["image"]
    assert (image["width"]["min"], image["width"]["max"], image["height"]["max"]) == (28, 30, 24)
    assert (image["formats"], found["container"]["kind"]) == ({"PNG": ROWS}, KINDS.get(container, container))
    assert [entry["label"] for entry in found["classes"]] == ["dark", "light"]
    path = write_media(tmp_path / "b", container, "audio")
    audio = report(path, streaming, "--mono")["media"]["audio"]
    assert (audio["duration"]["min"], audio["duration"]["max"]) == (0.2, 0.3)
    assert (audio["sample_rates"], audio["channels"]) == ({str(RATE): ROWS}, {"1": ROWS})
    assert "24 at 8000 Hz; 24 with 1 channel" in run("inspect", path, streaming, "--mono").out


def test_shards_show_their_members_and_masks_their_classes(tmp_path):
    flags = (write_media(tmp_path, "tar", masks=True), "--mask", "mask", "--classes", "ground,square")
    found = report(*flags, "--ignore-index", 255)
    assert found["container"] == {"kind": "tar", "files": 2, "members": {"image": "image", "mask": "image"}}
    mask = found["media"]["mask"]
    assert [entry["label"] for entry in mask["classes"]] == ["ground", "square"]
    assert mask["classes"][1]["share"] == pytest.approx(12 * 12 / (24 * 29), abs=0.07)
    assert mask["ignored_share"] == pytest.approx(4 / 24, abs=0.06)
    out = run("inspect", *flags).out
    assert all(part in out for part in ("From 2 tar shards", "segmentation, 2 classes", "square"))


def test_a_column_that_is_named_width_is_not_the_pictures(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0))
    (tmp_path / "rows.csv").write_text("photo,width\n" + "".join(f"a.png,{n / 2}\n" for n in range(300)))
    columns = {one["name"]: one for one in report(tmp_path / "rows.csv", "--image", "photo")["columns"]}
    assert (columns["photo width"]["max"], sum(columns["width"]["histogram"])) == (28, 300)


@pytest.mark.parametrize("words", [["--augment", "flip,rot90"], ["--augment=flip,rot90"]])
def test_augmentations_may_be_named(tmp_path, words):
    assert 'augment=["flip", "rot90"]' in report(*words, write_media(tmp_path, "folder"))["call"]


def test_a_folder_may_follow_augment_and_a_wrong_name_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(write_media(tmp_path, "folder").parent)
    assert report("--augment", "files")["call"] == 'rf.read_images("files", augment=True)'
    code, _, err = run("inspect", "files", "--augment", "flop")
    assert (code, "flop" in err, "flip" in err) == (1, True, True)


def test_a_sheet_has_the_pictures_own_colours_and_is_the_same_for_a_seed(tmp_path):
    flags, sheet = (write_media(tmp_path, "zip"), "--size", 24, "--batch-size", 4), tmp_path / "new" / "a.png"
    assert report(*flags, "--mean", 0.9, "--std", 0.1, "--sheet", sheet)["sheet"] == str(sheet)
    assert share_of(RED, sheet) > 0.15
    drawn = []
    for seed in (1, 1, 2):
        report(*flags, "--augment", "--seed", seed, "--sheet", sheet)
        drawn.append(sheet.read_bytes())
    assert drawn[0] == drawn[1] != drawn[2]


def test_a_sheet_lays_each_mask_over_its_picture(tmp_path):
    flags = ("--mask", "mask", "--size", 24, "--augment", "flip,vflip,rot90", "--batch-size", 4)
    report(write_media(tmp_path, "arrow", masks=True), *flags, "--sheet", sheet := tmp_path / "a.png")
    blue, orange = (31, 119, 180), (255, 127, 14)
    assert share_of(np.add(RED, orange) / 2, sheet) > 0.1
    assert share_of(np.add(RED, blue) / 2, sheet) < 0.01
    assert share_of((0, 0, 0), sheet) > 0.01  # the stripes of what is ignored


def test_a_sheet_draws_clips_and_takes_any_text(tmp_path):
    write_media(tmp_path, "table", "audio")
    rows = ["files/dark/00.wav,$\\frac{$ 猫 🐝\x1b", "files/light/01.wav,$x^$"]
    (tmp_path / "list.csv").write_text("\n".join(["file,words", *rows]), "utf-8")
    flags = ("--audio", "file", "--text-target", "words", "--tokenizer", "char")
    found = report(tmp_path / "list.csv", *flags, "--sheet", tmp_path / "a.jpg")
    assert [note for note in found["warnings"] if "font" in note] == found["warnings"][-1:]
    assert np.asarray(Image.open(tmp_path / "a.jpg")).std() > 30


def test_a_sheet_needs_media_and_replaces_no_picture(tmp_path):
    listing, taken = write_media(tmp_path, "table"), tmp_path / "files" / "dark" / "00.png"
    code, _, err = run("inspect", listing, "--header", "--categorical", "file", "--sheet", tmp_path / "a.png")
    assert (code, "--image or --audio" in err, (tmp_path / "a.png").exists()) == (1, True, False)
    code, _, err = run("inspect", listing, "--format", "images", "--sheet", taken)
    assert (code, "may be an input" in err, taken.read_bytes()) == (1, True, picture(0))
