"""A row that the core cannot split leaves the later ones in their places."""

import json

import pytest

import rowfeed

TAGS = [["a", "b"], ["c"], ["b", "c"]]
BAD_ROW = 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_lists_of_labels_stay_with_their_rows_in_a_stream(tmp_path, suffix):
    rows = [{"x": x, "tags": "|".join(TAGS[x % 3])} for x in range(60)]
    lines = ["{x},{tags}".format(**row) if suffix == "csv" else json.dumps(row) for row in rows]
    lines[BAD_ROW] += ",too,many"
    path = tmp_path / f"rows.{suffix}"
    path.write_text("\n".join(["x,tags"] * (suffix == "csv") + lines) + "\n")
    read = rowfeed.read_csv if suffix == "csv" else rowfeed.read_jsonl
    data = read(path, label="tags", task="multilabel", on_error="skip", streaming=True, standardize=False)
    ((x, y),) = rowfeed.Loader(data, 64, shuffle=False)
    kept = [row for row in range(60) if row != BAD_ROW]
    assert x.flatten().tolist() == kept
    assert y.tolist() == [[tag in TAGS[row % 3] for tag in "abc"] for row in kept]


@pytest.mark.filterwarnings("ignore")
def test_a_stream_of_token_ids_skips_a_broken_line(tmp_path):
    count, bad_row = 60_000, 30_777  # past the rows that opening looks at
    lines = [f'{{"input_ids": [{row}, 1]}}' for row in range(count)]
    lines[bad_row] = '{"input_ids": [1,'
    (tmp_path / "ids.jsonl").write_text("\n".join(lines) + "\n")
    data = rowfeed.read_tokens(tmp_path / "ids.jsonl", streaming=True, on_error="skip")
    (batch,) = rowfeed.Loader(data, count, shuffle=False)
    assert batch["input_ids"][:, 0].tolist() == [row for row in range(count) if row != bad_row]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("streaming", [False, True])
def test_a_broken_line_among_the_first_token_ids_is_named_or_skipped(write, streaming):
    lines = [f'{{"input_ids": [{row}, 1]}}' for row in range(100)]
    lines[1] = '{"input_ids": [1,'
    path = write("\n".join(lines), "ids.jsonl")
    with pytest.raises(rowfeed.DataError, match=r"line 2.*not valid JSON"):
        rowfeed.read_tokens(path, streaming=streaming)
    data = rowfeed.read_tokens(path, streaming=streaming, on_error="skip")
    assert len(next(iter(rowfeed.Loader(data, 100)))["input_ids"]) == 99
    assert "not valid JSON" in str(data.bad_rows[0])
