"""Sequences and several texts in a shuffled stream, under ranks and with a resume."""

import pytest

import rowfeed as rf
from tests.schema.listed import saved

pytestmark = pytest.mark.filterwarnings("ignore:The ranks of a stream can stop together")

ROWS = 1200
COLUMNS = {
    "item": [row % 11 for row in range(ROWS)],
    "h": [[(row + step) % 11 for step in range(row % 7)] for row in range(ROWS)],
    "r": [[row + 0.5] * (1 + row % 3) for row in range(ROWS)],
    "a": [f"a{row % 13} " * (1 + row % 4) for row in range(ROWS)],
    "b": [f"b{row % 17} " * (1 + row % 5) for row in range(ROWS)],
    "y": list(range(ROWS)),
}


def rows_of(batches):
    """Each row's label, and its inputs without their padding."""
    for x, y in batches:
        for place, label in enumerate(y.tolist()):
            row = {}
            for key, values in x.items():
                mask = key.replace("input_ids", "attention").replace("token_type_ids", "attention") + "_mask"
                real = x[mask][place].bool() if mask in x else slice(None)
                row[key] = None if key.endswith("_mask") else values[place][real].tolist()
            yield int(label), row


@pytest.mark.long
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("text", [["a", "b"], {"a": "a", "b": "b"}], ids=["pair", "apart"])
@pytest.mark.parametrize("ranks", [2, 3])
def test_each_row_comes_once_with_its_own_lists_and_texts(tmp_path, form, text, ranks):
    paths = [
        saved(tmp_path, form, {name: cells[start : start + 200] for name, cells in COLUMNS.items()}, start)
        for start in range(0, ROWS, 200)
    ]
    options = {"label": "y", "task": "regression", "sequences": {"h": "item", "r": None}, "text": text}

    def loader(rank):
        stream = rf.read(paths, streaming=True, **options)
        return rf.Loader(stream, 25, shuffle=True, seed=1, rank=rank, world_size=ranks)

    expected = dict(rows_of([rf.read(paths, like=rf.read(paths, streaming=True, **options))[:]]))
    assert [expected[row]["r"] for row in range(ROWS)] == COLUMNS["r"]
    seen = []
    for rank in range(ranks):
        first, second = loader(rank), loader(rank)
        batches = [batch for _, batch in zip(range(3), first, strict=False)]
        second.load_state_dict(first.state_dict())
        first.close()
        rows = list(rows_of([*batches, *second]))
        assert rows == list(rows_of(loader(rank))) == [(label, expected[label]) for label, _ in rows]
        labels = [label for label, _ in rows]
        assert len(labels) == pytest.approx(ROWS / ranks, rel=0.1) and labels != sorted(labels)
        seen += labels
    assert sorted(seen) == COLUMNS["y"]
