"""A few very long texts must not widen whole batches."""

from itertools import islice

import pytest
import torch
from torch import nn

import rowfeed as rf
from rowfeed.train.loop.batches import with_long_rows_cut

ROWS, LONG, LONG_ROWS, FEW = 300, 9000, (0, 100, 101, 270), 1 << 18


KINDS = {
    "text": {"text": "text", "drop": ["other"]},
    "stream": {"text": "text", "drop": ["other"], "streaming": True},
    "pair": {"text": ["other", "text"]},
    "several": {"text": {"a": "other", "b": "text"}},
    "sequence": {"sequences": ["text"], "drop": ["other"]},
}
pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


def words(row):
    return " ".join(f"é{(row + at) % 50}" for at in range(LONG if row in LONG_ROWS else 3 + row % 5))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rows.csv"
    lines = (f"{'ab'[row % 3 == 0]},{row / 2},{words(row)},{words(row % 7 + 1)}\n" for row in range(ROWS))
    path.write_text("y,number,text,other\n" + "".join(lines), encoding="utf-8")
    return path


def opened(path, kind):
    if kind == "mix":
        return rf.mix([opened(path, "text"), opened(path, "text")])
    if kind == "function":
        return rf.read_csv(path, label="y", text="text", drop=["other"], tokenizer=tokenizer)
    return rf.read_csv(path, label="y", **KINDS[kind])


def tokenizer(texts):
    return [[2 + int(word[1:] or 0) for word in text.split()] for text in texts]


def largest(x):
    return max(tensor.numel() for tensor in x.values())


class Watched(nn.Module):
    """Notes the rows and the largest tensor of each batch that it is scored on."""

    def __init__(self, data):
        super().__init__()
        self.inner, self.rows, self.sizes = rf.models.default(data), [], []

    def forward(self, x):
        if not self.training:
            self.rows.append(len(x["numeric"]))
            self.sizes.append(largest(x))
        return self.inner(x)


@pytest.mark.long
@pytest.mark.parametrize("kind", [*KINDS, "mix", "function"])
def test_evaluation_pads_little_and_gives_the_same_results(path, kind):
    data = opened(path, kind)
    model = Watched(opened(path, "text") if kind in ("mix", "function") else data)
    figures, outputs = rf.evaluate(model, data), rf.predict(model, data)
    assert max(model.sizes) <= FEW and sum(model.rows) == 2 * len(outputs)
    assert figures == pytest.approx(rf.evaluate(model, data, batch_size=4), abs=1e-5)
    torch.testing.assert_close(outputs, rf.predict(model, data, batch_size=4))


def test_a_chosen_batch_size_is_kept(path):
    model = Watched(data := opened(path, "text"))
    rf.evaluate(model, data, batch_size=100)
    rf.evaluate(model, rf.Loader(data, 100))
    rf.predict(model, data, batch_size=100)
    rf.fit(model, data.subset(slice(1, 9)), data, batch_size=100, verbose=False)
    assert model.rows == [100] * 12


def test_batches_of_short_texts_stay_whole(path):
    model = Watched(data := opened(path, "text"))
    rf.evaluate(model, data.subset([row for row in range(ROWS) if row not in LONG_ROWS]))
    assert model.rows == [256, 40]


def test_steps_counts_a_divided_batch_once(path):
    model = Watched(data := opened(path, "text"))
    rf.evaluate(model, data, steps=1)
    assert len(model.rows) > 1 and sum(model.rows) == 256


def test_a_map_in_workers_gets_the_parts(path):
    model = Watched(data := opened(path, "text"))
    outputs = rf.predict(model, data.map(tuple), num_workers=1)
    assert max(model.sizes) <= FEW
    torch.testing.assert_close(outputs, rf.predict(model, data))


def test_validation_and_dicts_pad_little(path):
    model = Watched(data := opened(path, "text"))
    rf.fit(model, rf.Loader(data.subset(slice(1, 9)), 256), data, verbose=False)
    outputs = rf.predict(model, [{"number": row / 2, "text": words(row)} for row in range(ROWS)])
    assert max(model.sizes) <= FEW and sum(model.rows) == 2 * ROWS
    torch.testing.assert_close(outputs, rf.predict(model, data))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in [*KINDS, "mix", "function"]),
        ("text", {"balance": True}),
        ("text", {"rank": 1, "world_size": 2}),
    ],
)
def test_training_cuts_long_rows_and_keeps_every_row_and_the_state(path, kind, options):
    whole = rf.Loader(opened(path, kind), 64, shuffle=True, **options)
    cut, resumed = with_long_rows_cut(whole), with_long_rows_cut(whole)
    expected, found = list(whole), list(cut)
    assert max(largest(x) for x, _ in found) <= FEW + 64 * 8 < max(largest(x) for x, _ in expected)
    assert [x["numeric"].tolist() for x, _ in found] == [x["numeric"].tolist() for x, _ in expected]
    assert kind == "stream" or len(cut) == len(found)
    whole.set_epoch(0)
    list(islice(whole, 1))
    resumed.load_state_dict(whole.state_dict())
    torch.testing.assert_close(list(resumed), found[1:])


@pytest.mark.parametrize(
    ("kind", "key", "kept"), [("text", "input_ids", slice(4096)), ("sequence", "text", slice(-4096, None))]
)
def test_a_text_keeps_its_start_and_a_sequence_its_end(path, kind, key, kept):
    loader = rf.Loader(opened(path, kind), 64)
    (whole, _), (cut, _) = next(iter(loader)), next(iter(with_long_rows_cut(loader)))
    assert cut[key][0].equal(whole[key][0, kept]) and cut[key][1:].equal(whole[key][1:, :4096])


def test_a_loader_that_cuts_is_evaluated_uncut(path):
    model = Watched(data := opened(path, "text"))
    outputs = rf.predict(model, with_long_rows_cut(rf.Loader(data, 256)))
    assert max(model.sizes) <= FEW and outputs.equal(rf.predict(model, data))
