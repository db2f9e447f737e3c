import gzip
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import rowfeed as rf
from tests.formats.tokens.writing import documents_of, joined, some_documents, write_flat, write_megatron

DOCUMENTS = some_documents()


@pytest.fixture(params=["jsonl", "parquet", "arrow"])
def table(request, tmp_path):
    """`table(**columns)` writes a file of each format, and returns its path."""

    def write_table(**columns):
        path = tmp_path / f"{len([*tmp_path.iterdir()])}.{request.param}"
        if request.param == "jsonl":
            rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        else:
            (pq.write_table if request.param == "parquet" else feather.write_feather)(pa.table(columns), path)
        return path

    return write_table


both_ways = pytest.mark.parametrize("streaming", [False, True])


@both_ways
def test_input_ids_or_the_only_lists_of_integers_are_read(table, streaming):
    others = {"score": [[0.5]] * 40, "text": ["a"] * 40, "token_type_ids": [[0]] * 40}
    for path in (table(spans=[[1, 2]] * 40, input_ids=DOCUMENTS), table(tokens=DOCUMENTS, **others)):
        data = rf.read_tokens(path, streaming=streaming)
        assert documents_of(data) == documents_of(pickle.loads(pickle.dumps(data))) == DOCUMENTS


def test_a_column_may_be_named_and_nested(table):
    path = table(source=[[1, 2]] * 40, target=[[3]] * 40, inner=[{"ids": one} for one in DOCUMENTS])
    with pytest.raises(rf.DataError, match='"source", "target" could each be the token ids'):
        rf.read_tokens(path)
    assert documents_of(rf.read(path, column="source")) == [[1, 2]] * 40
    assert documents_of(rf.read_tokens(path, column="inner.ids")) == DOCUMENTS


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (None, 'none of the columns "text", "n", "flags" holds lists of token ids'),
        ("ids", 'no "ids", only "text", "n", "flags"'),
        ("text", 'found "1 2". For text, pass text='),
        ("n", 'expected lists of token ids, found "5"'),
        ("flags", "expected lists of token ids"),
    ],
)
def test_a_column_of_anything_else_is_refused(table, column, problem):
    with pytest.raises(rf.DataError, match=problem):
        rf.read_tokens(table(text=["1 2"], n=[5], flags=[[True]]), column=column)


@pytest.mark.long
@both_ways
def test_every_id_is_exact_and_a_list_may_be_long_or_empty(table, streaming):
    large = np.random.default_rng(0).integers(0, 2**31, 500).tolist()
    documents = [[0, 2**24 - 1, 2**24, 2**24 + 1, 2**31 - 1], [], large, [*range(70_000)], []]
    assert documents_of(rf.read_tokens(table(input_ids=documents), streaming=streaming)) == documents


@pytest.mark.parametrize("kind", [pa.list_(pa.uint16()), pa.large_list(pa.uint64()), pa.list_(pa.int8(), 2)])
def test_any_type_of_list_is_read(tmp_path, kind):
    pq.write_table(pa.table({"input_ids": pa.array([[1, 2], [3, 4]], kind)}), tmp_path / "a.parquet")
    assert documents_of(rf.read_tokens(tmp_path)) == [[1, 2], [3, 4]]


@pytest.mark.long
@both_ways
@pytest.mark.parametrize(
    ("bad", "vocab_size", "problem"),
    [
        ([5, -100], None, "found -100, and a token id is a whole number from 0 to 2,147,483,647"),
        ([2**31], None, "found 2147483648,"),
        ([2**40], None, "a token id is"),
        ([5, 100], 100, "found 100, and a token id is a whole number from 0 to 99"),
        ([5, 1.5], None, "found 1.5,"),
        ([5, None], None, "has a null"),
        (None, None, "expected a list of token ids"),
    ],
)
def test_a_row_with_anything_but_ids_is_bad(table, streaming, bad, vocab_size, problem):
    path = table(input_ids=[*DOCUMENTS[:35], bad, *DOCUMENTS[35:]])
    with pytest.raises(rf.DataError, match=f'(line 36|row 35), column "input_ids": .*{problem}'):
        data = rf.read_tokens(path, vocab_size=vocab_size, streaming=streaming)
        streaming and documents_of(data)
    with pytest.warns(rf.DataWarning, match="bad row"):
        data = rf.read_tokens(path, vocab_size=vocab_size, streaming=streaming, on_error="skip")
        assert documents_of(data) == DOCUMENTS


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"input_ids": [5, "the"]}', 'expected a whole number, found "the"'),
        ('{"input_ids": [[5]]}', "holds lists"),
        ('{"other": 5}', "expected a list of token ids"),
        ('{"input_ids": [5', "JSON"),
    ],
)
def test_a_line_of_another_shape_is_bad(write, line, problem):
    text = '{"input_ids": [5, 6]}\n' * 50
    with pytest.raises(rf.DataError, match=f"line 51.*{problem}"):
        rf.read_tokens(write(gzip.compress(f"{text}{line}\n{text}".encode()), "a.jsonl.gz"))


@both_ways
def test_stored_padding_is_left_out(table, streaming):
    ids = [[5, 6, 0, 0], [-1, 7], [8, 9], [0], [3], [4, 4]]
    masks = [[1, 1, 0, 0], [0, 1], None, [0], [1, 0, 1], [1, 1]]
    path, options = table(input_ids=ids, attention_mask=masks), {"streaming": streaming}
    with pytest.raises(rf.DataError, match='column "attention_mask": this list is not as long'):
        documents_of(rf.read_tokens(path, **options))
    with pytest.warns(rf.DataWarning, match="bad row"):
        data = rf.read_tokens(path, on_error="skip", max_bad_fraction=0.5, **options)
        assert documents_of(data) == [[5, 6], [7], [8, 9], [], [4, 4]]


def test_a_mask_goes_with_its_own_ids(table):
    path = table(
        input_ids=[[1, 0]],
        attention_mask=[[True, False]],
        chosen_input_ids=[[0, 2]],
        chosen_attention_mask=[[0, 1]],
        labels=[[3, 4]],
    )
    found = [documents_of(rf.read(path, column=name)) for name in ("input_ids", "chosen_input_ids", "labels")]
    assert found == [[[1]], [[2]], [[3, 4]]]


@pytest.mark.filterwarnings("error::rowfeed.DataWarning")
def test_labels_that_say_more_than_the_ids_get_a_warning(table):
    rf.read_tokens(table(input_ids=[[5, 6]], labels=[[5, 6]]))
    rf.read_tokens(path := table(input_ids=[[5, 6]], labels=[[-100, 6]]), column="input_ids")
    with pytest.warns(rf.DataWarning, match='"labels" is not read, so every token'):
        rf.read_tokens(path)


@both_ways
def test_rows_are_filtered_and_packed(table, streaming):
    path = table(input_ids=DOCUMENTS, attention_mask=[[1] * len(one) for one in DOCUMENTS], n=range(40))
    data = rf.read_tokens(path, where="n >= 30", eos=2, streaming=streaming)
    assert documents_of(data) == DOCUMENTS[30:]
    tokens = joined(x["input_ids"].flatten().tolist() for x, _ in rf.Loader(data.pack(8), 4))
    assert tokens[:80] == joined([*one, 2] for one in DOCUMENTS[30:])[:80]


def test_every_kind_of_file_gives_the_same_blocks(table, tmp_path):
    documents = some_documents(eos=2)
    flat = write_flat(tmp_path / "flat.bin", joined(documents))
    first, *others = (
        next(iter(rf.Loader(data, 100)))
        for data in (
            rf.read_tokens(table(input_ids=documents)).pack(16),
            rf.read_tokens(flat, dtype="uint16", eos=2).pack(16),
            rf.read_tokens(flat, dtype="uint16").pack(16, eos=2),
            rf.read_tokens(write_megatron(tmp_path / "pair", documents)).cache().pack(16),
        )
    )
    assert first[0]["input_ids"].flatten().tolist()[:400] == joined(documents)[:400]
    for x, y in others:
        assert y[:-1].equal(first[1][:-1])
        assert all(x[key][:-1].equal(first[0][key][:-1]) for key in ("input_ids", "position_ids"))


def test_like_keeps_the_settings_in_any_kind_of_file(table, tmp_path):
    path = table(ids=[[5, 6, 7, 2], [8, 2]], other=[[1], [1]])
    train = rf.read_tokens(path, column="ids", eos=2, vocab_size=9, pad_id=1, max_length=3)
    schema = rf.Schema.from_json(train.schema.to_json())
    flat = write_flat(tmp_path / "val.bin", [5, 6, 7, 2, 8, 2])
    for data in (train, rf.read_tokens(path, like=schema), rf.read_tokens(flat, dtype="u2", like=schema)):
        assert data[:]["input_ids"].tolist() == [[5, 6, 7], [8, 2, 1]]
        assert (data.schema.vocab_size, data.schema.difference(schema)) == (9, None)
    assert schema.encode([{"ids": [3, 4]}])["input_ids"].tolist() == [[3, 4]]


def test_a_stored_schema_still_loads():
    stored = (
        '{"format": 2, "features": [{"kind": "tokens", "name": "ids", "tokenizer": "ids", "tokens": [], '
        '"max_length": 3, "pad_to": null, "vocab_size": 9, "pad_id": 1, "definition": null, "prefix": "", '
        '"end_id": 2, "mask": "attention_mask"}], "na_values": [], "decimal": ".", "thousands": "", '
        '"columns": []}'
    )
    schema = rf.Schema.from_json(stored)
    x = schema.encode([{"ids": [0, 4, 5, 6, 7], "attention_mask": [0, 1, 1, 1, 1]}, {"ids": [8]}])
    assert (x["input_ids"].tolist(), schema.to_json()) == ([[4, 5, 6], [8, 1, 1]], stored)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"streaming": True}, "read in place"),
        ({"where": "n > 1"}, "where= is for Parquet"),
        ({"column": "ids"}, "column= is for Parquet"),
        ({"on_error": "skip"}, "a wrong id shows"),
        ({"dtype": "float32"}, "dtype= must be a type of whole numbers"),
        ({"dtype": "bits"}, "dtype= must be"),
        ({"eos": 9, "vocab_size": 9}, "eos=9 is no token's id"),
        ({"eos": "</s>"}, "eos= must be"),
        ({"like": rf.Schema()}, "like= must be a data set of read_tokens"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, options, problem):
    with pytest.raises(ValueError, match=problem):
        rf.read_tokens(write_flat(tmp_path / "a.bin", [5, 6]), **{"dtype": "uint16"} | options)


@pytest.mark.parametrize(
    ("content", "options"),
    [(b"a,y\n1,0\n2,1\n", {}), ("a,y\n1,0\n2,1\n".encode("utf-16"), {"encoding": "utf-16"})],
)
@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_read_still_takes_text_named_bin_and_a_table_beside_it(write, content, options):
    assert len(rf.read(path := write(content, "set/a.bin"), label="y", **options)) == 2
    write(b"\x05\0" * 9, "set/b.bin")
    write("a,y\n1,0\n2,1\n3,0\n", "set/c.csv")
    assert len(rf.read(path.parent, label="y")) == 3
