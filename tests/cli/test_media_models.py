"""`train`, `evaluate`, `predict` and `profile` on each container and each kind of media."""

import re

import numpy as np
import pytest
from PIL import Image

from tests.cli.media_files import CLASSES, CONTAINERS, ROWS, clip, picture, read_rows, write_media
from tests.command_line import run

QUICK = ("--hold-out", 0, "--batch-size", 8, "--json")
OWN_FLAGS = {
    "image": ("--size", 16, "--epochs", 4, "--lr", 0.003),
    "audio": ("--sample-rate", 8000, "--epochs", 3),
}


def following(container):
    return CONTAINERS[(CONTAINERS.index(container) + 1) % len(CONTAINERS)]


def number_in(name):
    return int(name.partition("::")[0].rpartition("/")[2][:2])


def predicted(model, path, out, *flags):
    (column,) = re.findall(r"pass --keep (.*)\.", run("predict", model, path, "--out", out, *flags).out)
    assert len(read_rows(out)[0]) == 1
    run("predict", model, path, "--out", out, "--keep", column, *flags)
    return sorted((number_in(name), value) for name, value in map(dict.values, read_rows(out)))


@pytest.mark.long
@pytest.mark.parametrize("kind", ["image", "audio"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_model_from_one_container_predicts_on_another(tmp_path, container, kind):
    path, model = write_media(tmp_path / "train", container, kind), tmp_path / "model"
    assert run("train", path, *QUICK, *OWN_FLAGS[kind], "--out", model).json["loss"] < 0.5
    labelled = write_media(tmp_path / "test", following(container), kind)
    assert run("evaluate", model, labelled, "--json").json["accuracy"] == 1
    bare, right = write_media(tmp_path / "bare", container, kind, labelled=False), [*CLASSES] * (ROWS // 2)
    assert predicted(model, labelled, tmp_path / "a.csv") == [*enumerate(right)]
    assert predicted(model, bare, tmp_path / "b.csv") == [*enumerate(right)]
    assert predicted(model, bare, tmp_path / "c.csv", "--streaming") == [*enumerate(right)]


@pytest.mark.long
@pytest.mark.parametrize("container", CONTAINERS)
def test_masks_are_learnt_and_written_at_each_pictures_size(tmp_path, container):
    path, model = write_media(tmp_path / "train", container, masks=True), tmp_path / "model"
    mask = ("--mask", path.parent / "masks" if container == "folder" else "mask")
    flags = ("--size", 16, "--epochs", 6, "--classes", 2, "--ignore-index", 255, "--augment", "flip,vflip")
    assert run("train", path, *mask, *QUICK, *flags, "--out", model).json["iou"] > 0.7
    assert run("evaluate", model, path, *mask, "--json").json["iou"] > 0.7
    bare = write_media(tmp_path / "bare", following(container), labelled=False)
    assert "The masks are PNG files" in run("predict", model, bare, "--out", tmp_path / "out").out
    (file,) = read_rows(tmp_path / "out" / "predictions.csv")[2].values()
    classes = np.asarray(Image.open(tmp_path / "out" / file))
    assert run("predict", model, path, *mask, "--out", tmp_path / "again", "--json").json["rows"] == ROWS
    assert (number_in(file), classes.shape, classes[12, 12], classes[21, 26]) == (2, (24, 30), 1, 0)


@pytest.fixture
def listings(tmp_path):
    for row in range(ROWS):
        (tmp_path / f"{row:02}.png").write_bytes(picture(row))
        (tmp_path / f"{row:02}.wav").write_bytes(clip(row))
    lines = (f"{n:02}.png,{n:02}.wav,{n / 4},a {CLASSES[n % 2]} one,{CLASSES[n % 2]}\n" for n in range(ROWS))
    (tmp_path / "rows.csv").write_text("photo,sound,area,title,y\n" + "".join(lines))
    return tmp_path / "rows.csv"


def test_pictures_and_clips_beside_other_columns(listings, tmp_path):
    flags = ("--image", "photo", "--audio", "sound", "--text", "title", "--label", "y", "--size", 8)
    sound = ("--sample-rate", 8000, "--duration", 0.2, "--no-mono")
    run("train", listings, *flags, *sound, *QUICK, "--epochs", 5, "--out", tmp_path / "model").json  # noqa: B018
    assert (
        "--keep photo,sound"
        in run("predict", tmp_path / "model", listings, "--out", tmp_path / "out.csv").out
    )
    run("predict", tmp_path / "model", listings, "--out", tmp_path / "out.csv", "--keep", "area")
    assert read_rows(tmp_path / "out.csv")[2] == {"area": "0.5", "y": "dark"}


def test_transcripts(listings, tmp_path):
    flags = ("--features", "sound", "--format", "audio", "--text-target", "y", "--tokenizer", "char")
    assert "val_cer" in run("train", listings, *flags, "--epochs", 1, "--json", "--out", tmp_path / "m").json
    assert run("evaluate", tmp_path / "m", listings, "--json").json["cer"] <= 1.5
    assert [row for row, _ in predicted(tmp_path / "m", listings, tmp_path / "out.csv")] == [*range(ROWS)]
    assert run("profile", listings, *flags, "--seconds", 0.02, "--json").code == 0


def test_a_stream_of_shards_is_filtered_and_trains(tmp_path):
    flags = ("--streaming", "--where", "__key__ != '05'", "--size", 8, "--epochs", 1)
    _, out, _ = run("train", write_media(tmp_path, "tar"), *flags)
    assert "Training on a stream in batches of 32" in out


@pytest.mark.parametrize(("kind", "masks"), [("image", False), ("image", True), ("audio", False)])
def test_profile_trains_the_default_model(tmp_path, kind, masks):
    flags = ("--size", 16, *("--mask", "mask") * masks) if kind == "image" else ()
    path = write_media(tmp_path, "parquet", kind, masks=masks)
    assert "step" in str(run("profile", path, *flags, "--seconds", 0.02, "--cache", "--json").json)


@pytest.mark.parametrize("are_expanded", [False, True])
def test_braces_may_be_quoted_or_expanded_by_the_shell(tmp_path, are_expanded):
    def words(pattern):
        return sorted(pattern.parent.glob("*.tar")) if are_expanded else [pattern]

    train, val = (words(write_media(tmp_path / name, "tar")) for name in ("train", "val"))
    _, out, _ = run("train", *train, "--val", *val, "--size", 8, "--epochs", 1)
    assert f"Training on {ROWS} rows in batches of 16, validating on {ROWS} rows" in out


def test_a_table_of_paths_that_is_read_as_plain_text_names_the_flags(listings, tmp_path):
    advice = 'the column "photo" names images. To read them beside the other columns, pass --image'
    assert advice in run("train", listings, "--label", "y", "--epochs", 1).err
    assert advice in run("inspect", listings, "--json").json["warnings"][0]
    assert "--format audio" in run("train", write_media(tmp_path, "table", "audio"), "--label", "label").err


def test_a_model_of_pictures_refuses_clips(tmp_path):
    run("train", write_media(tmp_path / "a", "zip"), "--size", 8, "--epochs", 1, "--out", tmp_path / "model")
    code, _, err = run("evaluate", tmp_path / "model", write_media(tmp_path / "b", "folder", "audio"))
    assert (code, "holds clips, and the training data has none" in err) == (1, True)


def test_data_without_a_label_names_the_flags(tmp_path):
    code, _, err = run("train", write_media(tmp_path, "tar", "audio", labelled=False))
    assert (code, "--label, or a transcript with --text-target" in err) == (1, True)
