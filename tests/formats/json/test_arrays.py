"""JSON whose rows are not lines."""

import gzip
import io
import json
import pickle
import sys
import tracemalloc

import pytest
import torch

import rowfeed as rf
from rowfeed.compat import rules_of
from tests.cells import decoded
from tests.storage.http_server import FaultyServer

ROWS = [{"a": n + 0.5, "t": 'x"}],\\' if n % 2 else "[{é", "e": [n, 1], "y": n % 2} for n in range(12)]
USED = {"features": ["a", "e"], "label": "y"}
EXPECTED = [[n + 0.5, n, 1] for n in range(12)]
SAVED = {
    "one line": json.dumps(ROWS, separators=(",", ":")),
    "indented": json.dumps(ROWS, indent=1),
    "tabs and crlf": "\ufeff\r\n" + json.dumps(ROWS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    "a row a line": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]\n",
    "commas first": "[" + "\n,".join(map(json.dumps, ROWS)) + "]",
    "joined arrays": f"{json.dumps(ROWS[:5])}\n[]\n{json.dumps(ROWS[5:])}",
    "objects that span lines": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "gzip": gzip.compress(json.dumps(ROWS).encode()),
}
both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["indexed", "streamed"])


def inputs(data):
    return torch.cat([x for x, _ in rf.Loader(data, 4096)]).tolist()


def many_rows(count):
    return [{"a": n + 0.5, "pad": '{[,\\"' * (n % 40), "y": n % 2} for n in range(count)]


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_an_array_gives_its_objects(write, content):
    path = write(content, "rows.json")
    data = rf.read(path, **USED)
    assert inputs(data) == inputs(rf.read(path, streaming=True, **USED)) == EXPECTED
    assert data.records([11, 3, 3, 0]) == [ROWS[11], ROWS[3], ROWS[3], ROWS[0]]


def test_arrays_and_lines_in_one_folder_also_over_http(write, tmp_path):
    write(json.dumps(ROWS[:4], indent=1), "rows/a.json")
    write("\n".join(map(json.dumps, ROWS[4:8])), "rows/b.jsonl")
    write(json.dumps(ROWS[8:]), "rows/c.json")
    with FaultyServer(tmp_path) as server:
        for path in (tmp_path / "rows", server.url("rows/")):
            assert inputs(rf.read(path, **USED)) == inputs(rf.read(path, streaming=True, **USED)) == EXPECTED


@pytest.mark.filterwarnings("ignore:.*transcoded")
@both_ways
def test_an_array_in_another_encoding_below_a_note(write, streaming):
    path = write(("exported today\n" + SAVED["indented"]).encode("utf-16"), "rows.json")
    assert inputs(rf.read(path, encoding="utf-16", skip_rows=1, streaming=streaming, **USED)) == EXPECTED


def test_an_array_from_a_pipe(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["indented"].encode())))
    assert inputs(rf.read_jsonl("-", streaming=True, **USED)) == EXPECTED


@pytest.mark.long
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_long_array_is_read_in_any_order_and_places_its_bad_row(write, indent, pack):
    rows = many_rows(35_000)
    rows[33_333]["a"] = "n.a."
    text = json.dumps(rows, indent=indent)
    path, options = write(pack(text.encode()), "rows.json"), {"features": "a", "label": "y"}
    offset = text.index('"a": "n.a."') - (5 if indent else 2)  # with the spaces before the brace
    line = 1 + text.count("\n", 0, offset)
    with pytest.raises(rf.DataError, match=f"line {line}, row 33333, column"):
        rf.read(path, **options)
    with pytest.raises(rf.DataError, match=f"line {line}, .*at byte {offset:,},"):
        inputs(rf.read(path, streaming=True, **options))
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad row"):
        data = pickle.loads(pickle.dumps(rf.read(path, on_error="skip", **options)))
    shuffled = torch.cat([x for x, _ in rf.Loader(data, 4096, shuffle=True)])
    assert sorted(shuffled.flatten().tolist()) == [n + 0.5 for n in range(35_000) if n != 33_333]


@pytest.mark.filterwarnings("ignore:.*shuffl")
def test_a_streamed_array_resumes(write):
    path = write(json.dumps(many_rows(6000)), "rows.json")

    def loader():
        return rf.Loader(
            rf.read(path, features="a", label="y", streaming=True), 1000, shuffle=True, window=40_000
        )

    whole, first, second = [x.tolist() for x, _ in loader()], loader(), loader()
    batches = iter(first)
    begun = [next(batches)[0].tolist() for _ in range(4)]
    second.load_state_dict(first.state_dict())
    assert begun + [x.tolist() for x, _ in second] == whole


def test_memory_does_not_follow_an_arrays_length(write, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    row = json.dumps({"a": 1.5, "pad": "x" * 4000})
    path = write(f"[{','.join([row] * 16_000)}]", "rows.json")
    tracemalloc.start()
    try:
        assert len(rf.read(path, features="a")) == 16_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:Skipped")
@both_ways
@pytest.mark.parametrize("end", ["", ",", ',\n{"a": 12.5, "t": "x', ', {"a": 1.', ', {"e": [1, 2]'])
def test_a_cut_array_is_named_and_its_whole_rows_can_be_read(write, end, streaming):
    path = write(json.dumps(ROWS * 2)[:-1] + end, "rows.json")
    with pytest.raises(rf.DataError, match=r'(?s)cut short.*on_error="skip"'):
        inputs(rf.read(path, streaming=streaming, **USED))
    assert inputs(rf.read(path, streaming=streaming, on_error="skip", **USED)) == EXPECTED * 2


@pytest.mark.filterwarnings("ignore:Skipped")
@both_ways
def test_an_element_that_is_no_object_is_a_bad_row(write, streaming):
    data = rf.read(
        write(json.dumps([None, *ROWS, "a, ]", *ROWS, [1, 2], *ROWS * 4], indent=1), "rows.json"),
        streaming=streaming,
        on_error="skip",
        **USED,
    )
    assert inputs(data) == EXPECTED * 6
    assert [bad.line for bad in data.bad_rows] == [2, 111, 220]


@both_ways
@pytest.mark.parametrize("broken", ['"a": 7.5, {', '"a": "7.5,', '"a": [7.5,'])
def test_broken_syntax_is_never_skipped_since_it_takes_in_later_rows(write, broken, streaming):
    text = SAVED["indented"].replace('"a": 7.5,', broken)
    line = 1 + text.count("\n", 0, text.index(broken))
    with pytest.raises(rf.DataError, match="cannot be skipped") as caught:
        inputs(
            rf.read(
                write(text, "rows.json"), streaming=streaming, on_error="skip", max_bad_fraction=1, **USED
            )
        )
    assert caught.value.line in (line, line + 1)


WRAPPED = {
    "an api's reply": json.dumps(
        {"count": 12, "note": "data", "meta": {"data": [1]}, "data": ROWS, "next": [5]}
    ),
    "pandas's table": json.dumps({"schema": {"fields": [{"name": "a"}]}, "data": ROWS}, indent=2),
    "two lists": json.dumps({"data2": ROWS[:2], "data": ROWS, "dat": ROWS[:3]}),
    "a long start": json.dumps({"ids": list(range(50_000)), "data": ROWS}, indent=1),
}


@both_ways
@pytest.mark.parametrize("content", WRAPPED.values(), ids=WRAPPED)
def test_an_object_that_wraps_the_rows_names_the_option_that_reads_them(write, content, streaming):
    path = write(content, "rows.json")
    with pytest.raises(rf.DataError, match='Pass field="data"'):
        rf.read(path, streaming=streaming, **USED)
    assert inputs(rf.read(path, field="data", streaming=streaming, **USED)) == EXPECTED


def test_wrapped_rows_in_pages_past_the_row_limit_or_not_there(write):
    pages = write("\n".join(json.dumps({"data": ROWS[at : at + 4]}) for at in (0, 4, 8)), "pages.jsonl")
    assert inputs(rf.read(pages, field="data", **USED)) == EXPECTED
    with pytest.raises(rf.DataError, match='no list of rows under the key "rows"'):
        rf.read(pages, field="rows")
    long = write(json.dumps({"data": ROWS * 200}), "long.json")
    with pytest.raises(rf.DataError, match="pass field="):
        rf.read(long, max_row_bytes=1000)
    assert len(rf.read(long, max_row_bytes=1000, field="data", **USED)) == 2400
    late = write(WRAPPED["a long start"], "late.json")
    with pytest.raises(rf.DataError, match="Raise max_row_bytes="):
        rf.read(late, field="data", max_row_bytes=1000)
    assert len(rf.read(late, field="data", max_row_bytes=10**6, **USED)) == 12


TABLES = {
    "columns": {"a": {"0": 0.5, "1": 1.5}, "y": {"0": 0, "1": 1}},
    "columns, named rows": {"a": {"p": 0.5, "q": 1.5}, "y": {"p": 0, "q": 1}},
    "index": {"0": {"a": 0.5, "y": 0}, "1": {"a": 1.5, "y": 1}},
    "split": {"columns": ["a", "y"], "index": [0, 1], "data": [[0.5, 0], [1.5, 1]]},
    "lists": {"a": [0.5, 1.5], "y": [0, 1]},
    "values": [[0.5, 0], [1.5, 1]],
}


@both_ways
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_other_layouts_of_a_table_are_named(write, table, streaming):
    for indent in (None, 2):
        with pytest.raises(rf.DataError, match='orient="records"'):
            rf.read(write(json.dumps(table, indent=indent), "table.json"), label="y", streaming=streaming)


def test_one_object_may_still_be_a_row(write, tmp_path):
    for n in range(3):
        write(json.dumps({"p": [n, 1], "q": [2, n], "boxes": [{"w": n}]}, indent=1), f"each/{n}.json")
    train = rf.read(tmp_path / "each", features=["p", "q"])
    assert decoded(train)["q[1]"] == [0, 1, 2]
    assert rf.read(tmp_path / "each" / "2.json", like=train)[0].tolist() == [2, 1, 2, 2]


def test_the_old_rules_read_a_whole_table_as_one_row(write):
    with rules_of("0.1"):
        assert len(rf.read(write(json.dumps(TABLES["columns"]), "table.json"), label="y")) == 1
