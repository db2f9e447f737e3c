"""Lines that are cut short or broken, and values of the wrong form."""

import gzip
import json

import pytest
import torch

import rowfeed as rf
from tests.advice import advised
from tests.cells import decoded

pytestmark = pytest.mark.filterwarnings("ignore:Skipped")
both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["indexed", "streamed"])
GOOD = '{"x": 1.5, "t": "中文", "y": 0}\n{"x": 2.5, "t": "文", "y": 1}\n'.encode() * 30
CUT = {
    "within a character": GOOD + '{"t": "中'.encode()[:-1],
    "within an emoji, packed": gzip.compress(GOOD + '{"t": "😀'.encode()[:-3]),
    "and then added to": GOOD + '{"t": "中'.encode()[:-1] + b"\n",
    "within a word": GOOD + b'{"x": nul',
}


def labels(path, **options):
    return torch.cat([y for _, y in rf.Loader(rf.read(path, label="y", **options), 64)]).flatten().tolist()


@both_ways
@pytest.mark.parametrize("content", CUT.values(), ids=CUT)
def test_a_cut_line_is_named_and_can_be_skipped(write, content, streaming):
    path = write(content, "rows.jsonl")
    with pytest.raises(rf.DataError, match=r'(?s)line 61: this row is cut short.*on_error="skip"'):
        labels(path, streaming=streaming)
    assert labels(path, streaming=streaming, on_error="skip") == [0, 1] * 30


@pytest.mark.filterwarnings("ignore:.*transcoded")
def test_another_encoding_is_still_named(write):
    path = write(
        b'{"t": "\xe4\xb8\n' + '{"t": "café", "y": 1}\n{"t": "é", "y": 0}\n'.encode("cp1252") * 30, "a.jsonl"
    )
    with pytest.raises(rf.DataError, match=r"line 2: .*Pass encoding="):
        rf.read(path, on_error="skip")
    assert decoded(rf.read(path, encoding="cp1252", on_error="skip"))["t"] == ["café", "é"] * 30


def test_a_csv_that_ends_within_a_character_may_be_cut_short(write):
    with pytest.raises(rf.DataError, match=r"line 3: .*cut short"):
        rf.read(write("x,t\n1,文\n2,文".encode()[:-1]))


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (b'{"x": 1.\n{"x": 3.5, "y": null}\n', {}),
        (b'null\n{"x": 3.5}\n', {}),
        (b'[1]\n{"y": 1}\n', {"missing": "error"}),
    ],
)
def test_a_broken_line_does_not_hide_a_later_gap(write, lines, options):
    data = rf.read(write(GOOD + lines + GOOD, "rows.jsonl"), label="y", on_error="skip", **options)
    assert [bad.line for bad in data.bad_rows] == [61, 62]
    assert len(data) == sum(len(y) for _, y in rf.Loader(data, 50)) == 120


DISPLACED = {
    "a list": ([0.5, 1, 2], -1),
    "a list, by a boolean": ([0.5, 1], False),
    "a list, by a number in quotes": ([0.5, 1], "7"),
    "an inner list": ([[1, 2], [3, 4]], [[1, 2], 3]),
    "an object": ({"w": 1.5, "h": 2}, 0),
}


def with_one_odd(write, usual, odd):
    return write("".join(json.dumps({"e": one}) + "\n" for one in [usual] * 50 + [odd]), "rows.jsonl")


@both_ways
@pytest.mark.parametrize(("usual", "odd"), DISPLACED.values(), ids=DISPLACED)
def test_one_number_does_not_stand_for_several(write, usual, odd, streaming):
    path = with_one_odd(write, usual, odd)
    with pytest.raises(rf.DataError, match=r"line 51.*expected (a list of \d values|an object), found"):
        list(rf.Loader(rf.read(path, streaming=streaming), 64))
    assert len(next(iter(rf.Loader(rf.read(path, streaming=streaming, on_error="skip"), 64)))) == 50


def test_a_number_in_place_of_a_list_may_be_declared_a_gap(write):
    path = with_one_odd(write, [0.5, 1], -1)
    with pytest.raises(rf.DataError) as refusal:
        rf.read(path)
    gap, skip = advised(refusal.value)
    assert decoded(rf.read(path, **gap, missing="nan"))["e[1]"] == [1] * 50 + [None]
    assert len(rf.read(path, **skip)) == 50
    assert rf.read(path, compat="0.1")[50].tolist() == [-1, -1]
