"""An option means the same in every reader that has it."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from tests import streams
from tests.cells import decoded
from tests.every_format import hdf5_file, npy_file
from tests.tables import lines, plain

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
NUMBERS = [0.5, 1.5, 2.5, 3.5]
TITLES = ["b a a", "a", "c a b", "a a"]
ANSWERS = ["no", "yes", "yes", "no"]
TABLES = ["csv", "jsonl", "parquet"]
LINES = ["csv", "jsonl", "text"]


def as_text(kind, columns):
    rows = list(zip(*columns.values(), strict=True))
    if kind == "jsonl":
        return "".join(
            json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) + "\n" for row in rows
        )
    cells = [["" if cell is None else cell for cell in row] for row in rows]
    return lines(None, cells, "\t") if kind == "text" else lines(",".join(columns), cells)


@pytest.fixture
def read(kind, tmp_path):
    """`read(columns, **options)` saves the columns in one format, and opens them."""

    def saved_and_opened(columns, above="", **options):
        path = tmp_path / f"data.{kind}"
        if kind == "parquet":
            pq.write_table(pa.table(columns), path)
        else:
            path.write_bytes((above + as_text(kind, columns)).encode(options.get("encoding", "utf-8")))
        return getattr(rf, f"read_{kind}")(path, **options)

    return saved_and_opened


@pytest.fixture
def read_titles(kind, read):
    roles = {"label": -1} if kind == "text" else {"label": "answer", "text": "title"}

    def labelled(titles=TITLES, answers=ANSWERS, **options):
        return read({"title": titles, "answer": answers}, **{"tokenizer": "word", **roles, **options})

    return labelled


def whole(data):
    (batch,) = rf.Loader(data, 100)
    return plain(batch)


@pytest.mark.parametrize("kind", TABLES)
class TestColumns:
    def test_features_come_in_the_order_given(self, read):
        assert whole(read({"a": [0.5], "b": [1.5], "c": [2.5]}, features=["c", "a"])) == [[2.5, 0.5]]

    def test_drop_and_standardize(self, read):
        assert whole(read({"a": [0.5, 4.5], "b": [1.5, 2.5]}, drop="b", standardize=True)) == [[-1], [1]]

    def test_one_hot_keeps_one_tensor(self, read):
        data = read({"a": NUMBERS, "b": ANSWERS}, one_hot=True)
        assert whole(data)[:2] == [[0.5, 0, 1, 0], [1.5, 0, 0, 1]]

    def test_numeric_makes_words_bad_rows_and_not_categories(self, read):
        columns = {"a": NUMBERS, "b": ["7", "few", "few", "7"]}
        assert read(columns).schema.categorical == ["b"]
        with pytest.raises(rf.DataError, match=r'column "b".*"few"'):
            read(columns, numeric="b")
        data = read(columns, numeric="b", on_error="skip", max_bad_fraction=0.5)
        assert whole(data) == [[0.5, 7], [3.5, 7]]

    def test_dates_follow_their_format(self, read):
        data = read({"day": ["01/02/2020", "03/02/2020", "01/03/2020"]}, dates={"day": "%d/%m/%Y"})
        assert np.diff(decoded(data)["day"]).tolist() == [2, 27]

    def test_na_values_are_gaps(self, read):
        assert decoded(read({"a": [1.5, -999.0, 2.5]}, na_values=-999)) == {"a": [1.5, 2, 2.5]}

    def test_a_sample_weight_is_no_feature(self, read):
        data = read({"a": [0.5, 1.5], "w": [2.0, 0.25], "y": [2.5, 3.5]}, label="y", sample_weight="w")
        assert whole(data) == [[[0.5], [1.5]], [2.5, 3.5], [2, 0.25]]

    def test_categories_past_the_limit_are_hashed(self, read):
        columns = {"word": [*"abcdef"] * 2, "a": NUMBERS * 3}
        assert read(columns)[:]["categorical"].max() == 6
        codes = read(columns, max_categories=3)[:]["categorical"]
        assert codes.max() <= 3
        assert torch.equal(codes[:6], codes[6:])


@pytest.mark.parametrize("kind", [*TABLES, "text"])
class TestLabelsAndTokens:
    def test_classes_set_the_numbers(self, read_titles):
        assert read_titles(classes=["yes", "maybe", "no"]).labels.tolist() == [2, 0, 0, 2]

    @pytest.mark.parametrize("task", ["regression", "classification"])
    def test_task_decides_what_numbers_are(self, read_titles, task):
        assert read_titles(answers=[1, 0, 1, 2], task=task).schema.task == task

    def test_label_map_renames(self, read_titles):
        data = read_titles(answers=["no.", "yes", "yes.", "no"], label_map={"no.": "no", "yes.": "yes"})
        assert (data.schema.classes, data.labels.tolist()) == (["no", "yes"], [0, 1, 1, 0])

    @pytest.mark.parametrize(
        ("options", "lengths", "width"),
        [
            ({}, [3, 1, 3, 2], 3),
            ({"tokenizer": "char"}, [5, 1, 5, 3], 5),
            ({"max_length": 2}, [2, 1, 2, 2], 2),
            ({"pad_to": 6}, [3, 1, 3, 2], 6),
        ],
    )
    def test_lengths(self, read_titles, options, lengths, width):
        mask = read_titles(**options)[:][0]["attention_mask"]
        assert (mask.sum(1).tolist(), mask.shape[1]) == (lengths, width)

    @pytest.mark.parametrize(("options", "distinct"), [({}, 3), ({"min_count": 3}, 2), ({"max_vocab": 3}, 2)])
    def test_rare_tokens_share_one_code(self, read_titles, options, distinct):
        assert read_titles(**options)[2][0]["input_ids"].unique().numel() == distinct

    def test_pack_gives_next_token_blocks(self, kind, read):
        roles = {} if kind == "text" else {"text": "title"}
        x, y = next(iter(rf.Loader(read({"title": TITLES}, pack=4, **roles), 2)))
        assert torch.equal(x["input_ids"][:, 1:], y[:, :-1])
        assert y.shape == (2, 4)

    def test_bad_rows_are_skipped_up_to_a_share(self, read_titles):
        answers = ["no", None, "yes", "no"]
        with pytest.raises(rf.DataError, match="max_bad_fraction"):
            read_titles(answers=answers, on_error="skip")
        data = read_titles(answers=answers, on_error="skip", max_bad_fraction=0.25)
        assert (data.labels.tolist(), len(data.bad_rows)) == ([0, 1, 0], 1)

    def test_a_transform_gets_each_x(self, read_titles):
        data = read_titles(transform=lambda x: x["attention_mask"].sum())
        assert whole(data) == [[3, 1, 3, 2], [0, 1, 1, 0]]


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize("streaming", [False, True])
class TestLines:
    def test_encoding(self, read_titles, streaming):
        titles = ["体育", "财经", "股票", "教育"]
        assert whole(read_titles(titles, encoding="gbk", tokenizer=None, streaming=streaming))[0] == titles

    def test_skip_rows(self, read_titles, streaming):
        data = read_titles(above="Export\nof,May\n", skip_rows=2, tokenizer=None, streaming=streaming)
        assert whole(data)[0] == TITLES

    def test_max_row_bytes(self, read_titles, streaming):
        with pytest.raises(rf.DataError, match="max_row_bytes"):
            whole(read_titles([*TITLES[:3], "a " * 500], max_row_bytes=500, streaming=streaming))

    def test_a_transform_leaves_the_label_alone(self, read_titles, streaming):
        data = read_titles(tokenizer=None, transform=len, streaming=streaming)
        assert whole(data) == [[5, 1, 5, 3], [0, 1, 1, 0]]


@pytest.mark.parametrize(
    "make",
    [
        lambda at, **options: rf.read_hdf5(
            hdf5_file(at), features="x", label="y", task="regression", **options
        ),
        lambda at, **options: rf.read_npy(
            npy_file(at / "x.npy", np.eye(4)), label=npy_file(at / "y.npy", np.array(NUMBERS)), **options
        ),
        lambda _, **options: rf.from_generator(lambda: streams.samples(4), **options),
    ],
    ids=["hdf5", "npy", "generator"],
)
def test_a_transform_of_arrays_and_generated_samples(make, tmp_path):
    (x, y), (sums, same) = (
        next(iter(rf.Loader(make(tmp_path, **options), 4))) for options in ({}, {"transform": torch.sum})
    )
    assert (sums.tolist(), same.tolist()) == (x.sum(1).tolist(), y.tolist())


def test_like_keeps_the_class_numbers_of_npy_labels(tmp_path):
    def read(labels, **options):
        x, y = npy_file(tmp_path / "x.npy", np.eye(2)), npy_file(tmp_path / f"{labels}.npy", [*labels])
        return rf.read_npy(x, label=y, **options)

    assert read("bb", like=read("ab")).labels.tolist() == [1, 1]
