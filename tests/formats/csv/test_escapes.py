"""`escape=`, against Python's `csv`."""

import csv
import gzip
import io

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.data.streams.lines import opening
from rowfeed.formats.lines import scan
from tests.tables import quietly, streamed


def written(texts, **dialect):
    rows = [["n", "text"], *enumerate(texts)]
    dialect = {"escapechar": "\\", "doublequote": False, "lineterminator": "\n"} | dialect
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


def texts_of(data):
    return [record["text"] for record in data.records(range(len(data)))]


@pytest.mark.parametrize("text", ['he said "hi", then left', 'a nail, 5"', 'a",b'])
def test_the_error_names_the_option(write, text):
    path = write(written([text, "plain", "bare"] * 10))
    with pytest.raises(rf.DataError, match=r'escape="\\\\"'):
        rf.read(path, features=["n"])
    assert texts_of(rf.read(path, features=["n"], escape="\\")) == [text, "plain", "bare"] * 10


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE])
@pytest.mark.parametrize(("sep", "escape"), [(",", "\\"), ("\t", "^")])
def test_every_way_of_reading_gives_pythons_rows(write, monkeypatch, quoting, sep, escape):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 1000)
    random, marks = np.random.default_rng(0), ["a", '"', sep, escape] + ["\n"] * (quoting != csv.QUOTE_NONE)
    texts = ["".join(random.choice(marks, size)) for size in random.integers(0, 9, 3000)]
    content = written(texts, quoting=quoting, delimiter=sep, escapechar=escape)
    options, path = {"features": ["n"], "escape": escape, "sep": sep, "quote": '"'}, write(content)
    assert texts_of(rf.read_csv(path, **options)) == texts
    for source in (path, write(gzip.compress(content.encode()), "packed.csv.gz")):
        assert streamed(source, **options) == [[n] for n in range(3000)]


def test_a_file_too_large_to_follow_is_cut_between_rows(write, monkeypatch):
    monkeypatch.setattr(opening, "EXACT_BYTES", 0)
    texts = ["plain"] * 8000 + ['say, "hi"', 'two\n7,"lines"', "ends, in\\", '5"'] * 1000
    path = write(written(texts))
    stream = rf.read_csv(path, features=["n"], escape="\\", streaming=True)
    batches = rf.Loader(stream, batch_size=4096, shuffle=True, block_size=997)
    assert sorted(n for batch in batches for n in batch[:, 0].tolist()) == list(range(len(texts)))


def test_an_escape_before_a_plain_character_stays(write):
    data = quietly(rf.read_csv, write('n,text\n1,"C:\\new"\n2,"a ""b"""\n'), escape="\\")
    assert texts_of(data) == ["C:\\new", 'a "b"']


@pytest.mark.parametrize("escape", ["ab", True, " ", ""])
def test_an_escape_is_one_character(write, escape):
    with pytest.raises(ValueError, match="escape= must be"):
        rf.read_csv(write("a\n1\n"), escape=escape)
