"""Folders named `key=value`, in every table format."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed.compat import rules_of
from tests.cells import decoded
from tests.storage.http_server import FaultyServer

FOLDERS = ["k=__HIVE_DEFAULT_PARTITION__/year=2023", "k=a%3D2/year=2024", "k=b%20c%2F5%25/year=2024"]
CELLS = {
    "x": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
    "year": [2023] * 2 + [2024] * 4,
    "k": [None, None, "a=2", "a=2", "b c/5%", "b c/5%"],
}
both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["indexed", "streamed"])


def as_csv(rows):
    return "x,y\n" + "".join(f"{row['x']},{row['y']}\n" for row in rows)


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


WRITERS = {
    "csv": as_csv,
    "csv.gz": lambda rows: gzip.compress(as_csv(rows).encode()),
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "json": json.dumps,
    "parquet": as_parquet,
}


@pytest.fixture
def save(write, tmp_path):
    def folder_of(suffix, folders=FOLDERS, writer=None):
        for n, folder in enumerate(folders):
            rows = [{"x": 2 * n + y + 0.5, "y": y} for y in (0, 1)]
            write((writer or WRITERS[suffix])(rows), f"{suffix}/{folder}/part-0.{suffix}")
        return tmp_path / suffix

    return folder_of


def batch(data):
    ((x, y),) = rf.Loader(data, 1000)
    return [part.tolist() for part in (*(x.values() if isinstance(x, dict) else [x]), y)]


@pytest.mark.long
@pytest.mark.parametrize("suffix", WRITERS)
def test_folders_are_columns_as_in_parquet(save, tmp_path, suffix):
    folder = save(suffix)
    expected = rf.read(folder if suffix == "parquet" else save("parquet"), label="y")
    with FaultyServer(tmp_path) as server:
        for path in (folder, server.url(f"{suffix}/")):
            data = rf.read(path, label="y")
            assert decoded(data) == CELLS
            assert [(row["k"], row["year"]) for row in data.records([0, 5])] == [
                (None, 2023),
                ("b c/5%", 2024),
            ]
            for options in ({"label": "y"}, {"like": expected}):
                assert batch(rf.read(path, streaming=True, **options)) == batch(expected)
            assert batch(rf.read(path, like=expected)) == batch(expected)


@both_ways
@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_a_folder_may_be_the_label(save, suffix, streaming):
    data = rf.read(save(suffix, [f"kind=c{n:02}" for n in range(20)]), label="kind", streaming=streaming)
    assert batch(data)[-1] == [n // 2 for n in range(40)]


@pytest.mark.filterwarnings("ignore:2 classes have only one row")
@both_ways
def test_one_partition_is_a_column_only_when_asked_for(save, streaming):
    train, one = rf.read(folder := save("csv"), label="y"), folder / FOLDERS[1]
    assert rf.read(one, label="y", streaming=streaming).schema.columns == ("x", "y")
    assert batch(rf.read(one, like=train, streaming=streaming)) == [part[2:4] for part in batch(train)]


@both_ways
def test_files_without_a_header_keep_their_positions(save, streaming):
    folder = save("csv", writer=lambda rows: as_csv(rows).partition("\n")[2])
    train = rf.read(folder, label=-1, streaming=streaming)
    assert (train.schema.label, train.schema.numeric) == ("1", ["0", "year"])
    assert batch(rf.read(folder, like=train, streaming=streaming)) == batch(train)


def test_a_files_own_column_and_spelling_do_not_mix_with_the_folders(save):
    def german(rows):
        return as_csv(rows).replace(",", ";").replace(".", ",")

    data = rf.read(save("csv", ["x=7/rate=0.125", "x=8/rate=1.250"], german), label="y", thousands=".")
    assert decoded(data) == {"x": [0.5, 1.5, 2.5, 3.5], "rate": [0.125, 0.125, 1.25, 1.25]}


@both_ways
def test_a_bad_row_keeps_its_place_and_its_neighbours_their_folder(save, write, streaming):
    write("x,y\n1\n9.5,1\n", "csv/k=z/year=2025/part-0.csv")
    with pytest.warns(rf.DataWarning, match=r"year=2025.part-0.csv, line 2"):
        numbers = batch(
            rf.read(save("csv"), label="y", on_error="skip", max_bad_fraction=0.5, streaming=streaming)
        )[0]
    assert numbers[-2:] == [[5.5, 2024], [9.5, 2025]]


@both_ways
def test_the_old_rules_and_their_schemas_leave_the_folders_out(save, streaming):
    folder = save("csv")
    with rules_of("0.1"):
        old = rf.read(folder, label="y", streaming=streaming)
    again = rf.read(folder, like=old, streaming=streaming)
    assert batch(old) == batch(again) == [[[x] for x in CELLS["x"]], [0, 1] * 3]
    rf.Loader(again, 2).load_state_dict(rf.Loader(old, 2).state_dict())


@both_ways
def test_a_renamed_folder_is_other_data(save, streaming):
    train = rf.read(folder := save("csv"), label="y", streaming=streaming)
    state = rf.Loader(train, 2).state_dict()
    (folder / FOLDERS[2]).rename(folder / FOLDERS[2].replace("2024", "2025"))
    with pytest.raises(ValueError, match="data"):
        rf.Loader(rf.read(folder, like=train, streaming=streaming), 2).load_state_dict(state)


def test_lines_of_text_have_no_such_columns(write, tmp_path):
    for language in ("de", "en"):
        write("a b\t0\nb c\t1\n", f"texts/language={language}/part.txt")
    x, _ = rf.read_text(tmp_path / "texts", label=-1)[0]
    assert x.keys() == {"input_ids", "attention_mask"}
