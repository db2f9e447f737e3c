"""Language models of plain torch in `fit`. Those of transformers are in `tests/trainers`."""

import sys
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

import rowfeed as rf

SGD = {"optimizer": torch.optim.SGD, "learning_rate": 1, "verbose": False}


class Placed(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.places = nn.Embedding(10, 10), nn.Embedding(8, 10)

    def forward(self, input_ids, position_ids=None):
        return self.tokens(input_ids) + (0 if position_ids is None else self.places(position_ids))


@pytest.fixture
def blocks(tmp_path):
    np.random.default_rng(0).integers(0, 10, 200).astype("uint16").tofile(tmp_path / "tokens.bin")
    return rf.read_tokens(tmp_path / "tokens.bin", dtype="uint16", eos=0).pack(8)


def labelled(*first_learnt):
    """Batches of one row, which is learnt from this token on."""
    ids = torch.randint(10, (len(first_learnt), 8), generator=torch.Generator().manual_seed(0))
    labels = ids.masked_fill(torch.arange(8) < torch.tensor(first_learnt)[:, None], -100)
    batches = [{"input_ids": row[None], "labels": own[None]} for row, own in zip(ids, labels, strict=True)]
    return batches, ids, labels


def assert_one_step_on(loss_of, data, **options):
    model, by_hand = Placed(), Placed()
    loss = loss_of(by_hand)
    loss.backward()
    torch.optim.SGD(by_hand.parameters(), 1).step()
    assert rf.evaluate(model, data)["loss"] == pytest.approx(loss.item())
    history = rf.fit(model, data, gradient_accumulation_steps=50, **SGD, **options)
    assert history["loss"] == pytest.approx([loss.item()])
    torch.testing.assert_close(*(parameters_to_vector(one.parameters()) for one in (model, by_hand)))


def test_blocks_are_weighed_by_their_learnt_tokens(blocks):
    x, y = blocks[:]
    assert len(set((y != -100).sum(1).tolist())) > 1
    assert_one_step_on(lambda model: cross_entropy(model(**x).transpose(1, 2), y), blocks, batch_size=2)


@pytest.mark.parametrize("first_learnt", [(1, 7, 4), (8, 2, 8, 6)])
def test_labels_that_repeat_the_inputs_are_shifted(first_learnt):
    batches, ids, labels = labelled(*first_learnt)
    assert_one_step_on(
        lambda model: cross_entropy(model(ids)[:, :-1].transpose(1, 2), labels[:, 1:]), batches
    )


def test_other_labels_stay_at_their_tokens():
    batches, ids, _ = labelled(0, 0)
    tags = [batch | {"labels": batch["input_ids"] % 3} for batch in batches]
    assert_one_step_on(lambda model: cross_entropy(model(ids).transpose(1, 2), ids % 3), tags)


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss(label_smoothing=0.1)])
def test_an_update_with_no_learnt_token_changes_nothing(group, loss):
    batches, models = labelled(8, 8, 3)[0], [Placed(), Placed()]
    options = {"gradient_accumulation_steps": group, "loss": loss, **SGD}
    first, second = (
        rf.fit(model, own, **options) for model, own in zip(models, (batches, batches[2:]), strict=True)
    )
    assert first["loss"] == second["loss"]
    torch.testing.assert_close(*(parameters_to_vector(model.parameters()) for model in models))


def test_a_model_that_takes_no_positions_is_warned_of(blocks):
    class Unplaced(Placed):
        def forward(self, input_ids):
            return self.tokens(input_ids)

    with pytest.warns(rf.DataWarning, match="takes no position_ids"):
        loss = rf.evaluate(Unplaced(), blocks)["loss"]
    with warnings.catch_warnings(action="error"):
        assert rf.evaluate(nn.Sequential(Placed().tokens), blocks)["loss"] == loss


def test_what_suits_no_language_model_is_refused(blocks, tmp_path):
    with pytest.raises(ValueError, match="has no language model"):
        rf.models.default(blocks)
    with pytest.raises(ValueError, match="one for each token"):
        rf.predict(Placed(), blocks, out=tmp_path / "out.csv")
    for call in (rf.fit, rf.evaluate):
        with pytest.raises(ValueError, match="max_tokens= has no effect on a Loader"):
            call(Placed(), rf.Loader(blocks, 2), max_tokens=64)


@pytest.mark.parametrize("library", ["transformers", "datasets"])
def test_a_missing_library_is_named_with_its_extra(library, blocks, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "rowfeed.hf", raising=False)
    monkeypatch.delitem(vars(rf), "hf", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "rowfeed\[{library}\]"'):
        rf.hf if library == "transformers" else blocks.to_hf()
