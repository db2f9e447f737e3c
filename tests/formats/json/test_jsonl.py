import gzip
import json

import pytest
import torch

import rowfeed as rf
from rowfeed.formats.json import format as jsonl
from rowfeed.formats.lines import scan
from tests.cells import decoded

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
GOOD = '{"a": 1.5, "b": "x"}\n'


def lines_of(objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


@pytest.fixture
def save(write):
    return lambda objects, name="data.jsonl": write(lines_of(objects), name)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(jsonl, "HEAD_BYTES", 100)
    monkeypatch.setattr(jsonl, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(scan, "CHUNK_BYTES", 3000)


def test_keys_in_any_order_absent_and_nested(save):
    objects = [
        {"n": 1, "user": {"city": "Oslo", "xy": [1, 2.5]}, "ok": True, "day": "2024-01-01"},
        {"day": "2024-01-03", "user": {"xy": [3, None]}, "ok": False, "n": None},
        {"user": None, "n": 2.5, "tags": ["a"]},
    ]
    data = rf.read_jsonl(save(objects), missing="nan")
    assert decoded(data) == {
        "n": [1, None, 2.5],
        "user.xy[0]": [1, 3, None],
        "user.xy[1]": [2.5, None, None],
        "ok": [1, 0, None],
        "day": [0, 2, None],
        "user.city": ["Oslo", None, None],
    }
    assert data.records([2, 0, 0]) == [objects[2], objects[0], objects[0]]
    assert torch.equal(data.schema.encode(objects)["numeric"][0], data[0]["numeric"])


def test_late_keys_and_types_count(save, small_chunks):
    early = [{"n": 1, "c": 7}] * 6000
    paths = [save([*early, {"n": 0.5, "late": [4, 5]}]), save([{"c": "x", "later": {"k": 3}}], "more.jsonl")]
    cells = decoded(rf.read_jsonl(paths, missing="nan", categorical=["c"]))
    assert {name: values[-3:] for name, values in cells.items()} == {
        "n": [1, 0.5, None],
        "late[0]": [None, 4, None],
        "late[1]": [None, 5, None],
        "later.k": [None, None, 3],
        "c": ["7", None, "x"],
    }


def test_lines_longer_than_a_chunk(save, small_chunks):
    objects = [{"pad": "x" * 700 * row, f"k{row}": row} for row in range(20)]
    cells = decoded(rf.read_jsonl(save(objects), drop=["pad"], missing="nan"))
    assert [cells[f"k{row}"][row] for row in range(20)] == list(range(20))
    with pytest.raises(rf.DataError, match="max_row_bytes"):
        rf.read_jsonl(save(objects), max_row_bytes=5000)


def test_large_integers_stay_exact(save):
    data = rf.read_jsonl(
        save([{"a": 2**62 + 1, "b": 10**30 + 1}, {"a": 2**62 + 2, "b": 1}]), categorical=["b"]
    )
    assert data.column("a").tolist() == [2**62 + 1, 2**62 + 2]
    assert decoded(data)["b"] == [str(10**30 + 1), "1"]


CLEAN = '{"a": 1.5, "b": "x"}\n{"a": 2, "b": "é"}\n'
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom on each line": CLEAN.replace("{", "\ufeff{"),
    "blank lines": "\n" + CLEAN.replace("\n", " \n\t\n"),
    "no final line end": CLEAN.strip(),
    "escapes": CLEAN.replace("é", "e\\u0301"),
    "quoted numbers": CLEAN.replace("1.5", '"1.5"'),
    "repeated key": CLEAN.replace('"a": 2', '"a": 9, "a": 2'),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(write, content):
    assert decoded(rf.read_jsonl(write(content, "data.jsonl"))) == {"a": [1.5, 2], "b": ["x", "é"]}


BAD = {
    '{"a": 1.5, "b": ': "not valid JSON.*the end of the line",
    '{"a": 1}{"a": 2}': "not valid JSON",
    "{'a': 1}": "not valid JSON",
    "null": "expected a JSON object",
    '{"a": "n.a."}': 'expected a number, found "n.a."',
    '{"a": [1, 2]}': "expected a number",
    '{"a": 1e999}': "infinite",
    '{"z": ' + "[" * 50_000 + "}": "nested too deeply",
}


@pytest.mark.parametrize(("line", "problem"), BAD.items(), ids=range(len(BAD)))
def test_a_bad_line_is_named_or_skipped(write, small_chunks, line, problem):
    path = write(f"{GOOD * 200}\n{line}\n{GOOD * 200}", "data.jsonl")
    with pytest.raises(rf.DataError, match=problem) as caught:
        rf.read_jsonl(path)
    assert caught.value.line == 202
    data = rf.read_jsonl(path, on_error="skip")
    assert decoded(data) == {"a": [1.5] * 400, "b": ["x"] * 400}
    assert [bad.line for bad in data.bad_rows] == [202]


def test_a_split_object_and_a_doubled_line_do_not_cancel_out(write):
    path = write(f'{GOOD * 100}{{"a":\n1}}\n{{"a": 1}}{{"a": 2}}\n', "data.jsonl")
    assert [bad.line for bad in rf.read_jsonl(path, on_error="skip").bad_rows] == [101, 102, 103]


def test_a_stray_list_is_a_bad_row_and_uneven_lists_are_left_out(save):
    objects = [{"e": [1, 2], "tags": [3] * (row % 3)} for row in range(40)] + [{"e": [1, 2, 3]}, {"e": "NA"}]
    with pytest.raises(rf.DataError, match=r"line 41.*a list of 3 values, not 2"):
        rf.read_jsonl(save(objects))
    with pytest.warns(rf.DataWarning, match='"tags", as its lists differ'):
        data = rf.read_jsonl(save(objects), on_error="skip", missing="nan")
    assert decoded(data) == {"e[0]": [1] * 40 + [None], "e[1]": [2] * 40 + [None]}


def test_quoted_numbers_in_lists_are_numbers(save, small_chunks):
    data = rf.read_jsonl(save([{"e": ["1.5", "-2e1"], "tags": ["7", "new"]}] * 500))
    assert decoded(data) == {"e[0]": [1.5] * 500, "e[1]": [-20] * 500}


def test_objects_whose_keys_are_data_are_left_out(save):
    data = rf.read_jsonl(save([{"a": row % 2, "seen": {str(row): 1}} for row in range(1100)]))
    assert data.schema.numeric == ["a"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a,b\n1,2\n", "line 1: this is not valid JSON"),
        ("\n\n", "no rows"),
        ("{}\n", "no keys"),
    ],
)
def test_what_is_not_json_lines_is_refused(write, content, problem):
    with pytest.raises(rf.DataError, match=problem):
        rf.read_jsonl(write(content, "data.json"))


def test_labels_in_a_list_and_like(save):
    objects = [{"x": row + 0.5, "y": [row % 2, 1]} for row in range(4)]
    train = rf.read_jsonl(save(objects), label="y", task="multilabel", standardize=True)
    assert train[1][1].tolist() == [1, 1]
    test = rf.read_jsonl(save([{"other": "?", "x": 1.5}], "test.jsonl"), like=train)
    assert torch.equal(test[0], train[1][0])


def test_a_stream_gives_the_rows_of_a_scan(save):
    path = save([{"x": row + 0.5, "e": [row, 1]} for row in range(300)])
    streamed = torch.cat(list(rf.Loader(rf.read_jsonl(path, streaming=True), 64)))
    assert streamed.T.tolist() == list(decoded(rf.read_jsonl(path)).values())


def test_numbers_as_categories_have_one_spelling(write):
    path = write("".join(f'{{"c": {n}}}\n' for n in ("1.50", "15e-1", "2.0", "2", "-0")), "data.jsonl")
    assert decoded(rf.read_jsonl(path, categorical=["c"])) == {"c": ["1.5", "1.5", "2", "2", "0"]}


def test_a_date_written_as_a_number_follows_its_format(save):
    data = rf.read_jsonl(save([{"day": 20240131}, {"day": 20240202}]), dates={"day": "%Y%m%d"})
    assert decoded(data) == {"day": [0, 2]}


def test_the_real_file_agrees_with_json(real_data):
    path = real_data / "jsonl" / "gsm8k-test.jsonl"
    objects = [json.loads(line) for line in path.read_bytes().splitlines()]
    for key in ("question", "answer"):
        data = rf.read_jsonl(path, text=key, tokenizer=None)
        x = next(iter(rf.Loader(data, len(data))))
        assert list(x["text"] if isinstance(x, dict) else x) == [one[key] for one in objects]
    assert data.records(range(len(data))) == objects


def test_a_column_keeps_its_infinities_as_a_csv_does(write):
    paths = [
        write('{"x": 1.5, "v": Infinity}\n{"x": 2.5, "v": -Infinity}\n', "a.jsonl"),
        write("x,v\n1.5,inf\n2.5,-inf\n"),
    ]
    for path in paths:
        assert rf.read(path, features=["x"]).column("v").tolist() == [float("inf"), float("-inf")]
