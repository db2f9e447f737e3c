import numpy as np
import pytest

import rowfeed as rf
from rowfeed.cli.flag_table import FLAGS, FORMATS, WINDOW_FLAGS
from rowfeed.cli.reader_flags import flag_name, open_data, options_of
from tests.command_line import run

PYTHON_OBJECTS = {"like", "transform", "labels"}
TABLE = "a,b,y\n" + "".join(f"{n},{n * n},{n % 2}\n" for n in range(20))


def test_there_is_a_format_for_each_reader():
    assert {f"read_{kind}" for kind in FORMATS} == {name for name in rf.__all__ if name.startswith("read_")}


def test_flags_and_options_agree():
    options = set().union(*(options_of(getattr(rf, f"read_{kind}")) for kind in FORMATS))
    assert options - PYTHON_OBJECTS == FLAGS.keys() - WINDOW_FLAGS.keys() - {"format", "whole"}
    assert options_of(rf.Dataset.windows) == WINDOW_FLAGS.keys()


@pytest.mark.parametrize("command", ["inspect", "train", "evaluate", "predict", "profile"])
def test_each_command_has_every_flag(command):
    words = run(command, "--help").out.split()
    assert {*map(flag_name, FLAGS), "--json"} <= set(words)


@pytest.mark.parametrize(
    ("header", "given", "label"), [("a,b,y", "-1", "y"), ("a,b,y", "1", "b"), ("1,b,y", "1", "1")]
)
def test_digits_are_a_position_unless_they_are_a_name(write, header, given, label):
    path = write(TABLE.replace("a,b,y", header))
    assert run("inspect", path, "--label", given, "--json").json["label"] == label


def test_a_flag_of_another_format_is_refused(write):
    code, _, err = run("inspect", write(TABLE), "--unpack", "--today", "2020-01-01", "--format", "csv")
    assert code == 1
    assert "--unpack, --today do not apply to csv data" in err


def test_the_format_can_be_named(write):
    assert open_data(write(TABLE), {"format": "text"}).records([0]) == [{"text": "a,b,y"}]


def test_training_standardizes_unless_told_otherwise(write):
    path = write(TABLE)
    data = open_data(path, {"label": "y"}, training=True)
    assert np.allclose(data[:][0].mean(dim=0), 0, atol=1e-6)
    assert open_data(path, {"label": "y"}, like=data).schema.standardize
    assert not open_data(path, {"label": "y"}).schema.standardize
    assert not open_data(path, {"label": "y", "standardize": False}, training=True).schema.standardize


def test_training_takes_the_last_field_of_a_line_as_its_label(write):
    path = write("a fine day\tgood\na wet day\tbad\n" * 5, "lines.txt")
    assert open_data(path, {}, training=True).schema.classes == ["bad", "good"]
