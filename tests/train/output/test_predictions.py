"""A stream's predictions, and those of a prepared table, lie beside the right rows."""

import gzip
import json
import os
import threading

import pyarrow as pa
import pytest
from pyarrow import parquet
from torch import nn

import rowfeed as rf
from rowfeed.train.output import predictions
from tests.training import read_rows

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

ROWS = 600
KEEP = ["id", "twice", "colour"]
BAD = {"none": [], "first": [0, 1, 2], "last": [597, 598, 599], "a run": [5, *range(250, 330)]}


def written(folder, kind, bad=()):
    """The label of a bad row is missing."""
    rows = [{"id": f"r{n}", "n": n, "key": n % 4, "y": None if n in bad else n / 2} for n in range(ROWS)]
    path = folder / f"rows.{kind.replace('pipe', 'csv')}"
    text = "id,n,key,y\n" + "".join(
        ",".join(map(str, row.values())).replace("None", "") + "\n" for row in rows
    )
    if kind == "parquet":
        table = pa.Table.from_pylist(rows)
        parquet.write_table(table.set_column(3, "y", table["y"].cast(pa.float64())), path, row_group_size=70)
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif kind == "pipe":
        if not hasattr(os, "mkfifo"):
            pytest.skip("there are no named pipes")
        os.mkfifo(path)
        threading.Thread(target=path.write_text, args=(text,), daemon=True).start()
    else:
        path.write_bytes(gzip.compress(text.encode()) if kind == "csv.gz" else text.encode())
    return path


@pytest.fixture(scope="module")
def like(tmp_path_factory):
    return rf.read_csv(written(tmp_path_factory.mktemp("like"), "csv"), label="y", features="n").schema


@pytest.fixture
def opened(tmp_path, write, like, monkeypatch):
    monkeypatch.setattr(predictions, "ROWS_AT_ONCE", 50)
    colours = write("key,colour\n0,red\n1,green\n2,blue\n", "colours.csv")
    options = {"join": {"key": colours}, "derive": {"twice": "2 * n"}, "like": like}
    options |= {"on_error": "skip", "max_bad_fraction": 1}
    return lambda kind, bad=(), **more: rf.read(written(tmp_path, kind, bad), **options, **more)


def expected(numbers, bad=()):
    """The model gives each row's `n`."""
    colours = ["red", "green", "blue", ""]
    return [
        {"id": f"r{n}", "twice": str(2 * n), "colour": colours[n % 4], "y": "" if n in bad else str(n)}
        for n in numbers
    ]


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("kind", ["csv", "csv.gz", "jsonl", "parquet", "pipe"])
def test_a_stream_has_a_row_for_each_of_its_own(opened, tmp_path, kind, bad):
    stream = opened(kind, BAD[bad], streaming=True)
    out = rf.predict(nn.Identity(), stream, out=tmp_path / "p.csv", keep=KEEP, batch_size=33)
    assert read_rows(out) == expected(range(ROWS), BAD[bad])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", ["csv", "csv.gz", "jsonl", "parquet"])
def test_there_is_a_row_for_each_that_is_kept(opened, tmp_path, kind, streaming):
    bad = [1, 3, 4, 200, 598, 599]
    data = opened(kind, bad, where="n % 3 > 0 and (n < 100 or n > 400)", streaming=streaming)
    kept = [n for n in range(ROWS) if n % 3 and not 100 <= n <= 400]
    assert read_rows(rf.predict(nn.Identity(), data, out=tmp_path / "p.csv", keep=KEEP)) == expected(
        kept, bad
    )


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_made_for_training_gives_the_rows_in_order(opened, tmp_path, kind, workers):
    stream = opened(kind, BAD["a run"], streaming=True).map(lambda batch: batch)
    loader = rf.Loader(stream, 16, shuffle=True, drop_last=True, num_workers=workers)
    out = rf.predict(nn.Identity(), loader, out=tmp_path / "p.csv", keep=KEEP)
    assert read_rows(out) == expected(range(ROWS), BAD["a run"])


def test_the_parts_of_a_split_have_each_row_once(opened, tmp_path):
    parts = opened("csv", BAD["a run"], streaming=True).split(0.5, 0.5)
    files = [read_rows(rf.predict(nn.Identity(), part, out=tmp_path / "p.csv", keep=KEEP)) for part in parts]
    assert sorted(files[0] + files[1], key=lambda row: int(row["twice"])) == expected(
        range(ROWS), BAD["a run"]
    )


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_stream_of_bad_rows_alone_writes_nothing(opened, tmp_path, kind):
    stream = opened(kind, range(300), streaming=True).split(by="n", at=300)[0]
    with pytest.raises(rf.DataError, match="300 of 300 rows are bad"):
        rf.predict(nn.Identity(), stream, out=tmp_path / "p.csv", keep="id")
    assert not (tmp_path / "p.csv").exists()


def test_a_stream_that_keeps_no_row_gives_an_empty_file(opened, tmp_path):
    stream = opened("csv", streaming=True).split(by="n", at=ROWS)[1]
    with pytest.warns(rf.DataWarning, match="kept no row"):
        assert read_rows(rf.predict(nn.Identity(), stream, out=tmp_path / "p.csv", keep="id")) == []
        assert not parquet.read_table(rf.predict(nn.Identity(), stream, out=tmp_path / "p.parquet")).num_rows


def test_a_map_that_drops_rows_is_refused(opened, tmp_path):
    stream = opened("csv", streaming=True).map(lambda batch: (batch[0][1:], batch[1][1:]))
    with pytest.raises(ValueError, match="one output for each row"):
        rf.predict(nn.Identity(), stream, out=tmp_path / "p.csv", keep="id")


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("joined", ["tables/colours.csv", "tables", "tables/*.csv"])
def test_a_joined_table_is_not_overwritten(write, tmp_path, streaming, joined):
    table = write("key,size\n0,5\n1,6\n2,7\n3,8\n", "tables/colours.csv")
    path = written(tmp_path, "csv")
    data = rf.read(path, label="y", features="size", join={"key": tmp_path / joined}, streaming=streaming)
    saved = rf.Schema.from_json(data.schema.to_json())
    for inputs in (data, rf.read(path, like=saved, streaming=streaming)):
        with pytest.raises(ValueError, match="which is a joined table"):
            rf.predict(nn.Identity(), inputs, out=table)
    assert table.read_text().startswith("key,size\n")
