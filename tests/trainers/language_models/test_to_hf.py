"""`to_hf()`, by itself and in TRL's trainers."""

import json
import math
import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.trainers.language_models.tiny import (
    FORMS,
    ROWS,
    SMOL,
    answer,
    arguments,
    chats,
    mean_loss,
    texts,
    tiny,
    tokenizer,
)

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]


def first_loss(rows, folder, **options):
    from trl import SFTConfig, SFTTrainer

    args = arguments(folder, SFTConfig, max_steps=1, per_device_train_batch_size=100, bf16=False, **options)
    return SFTTrainer(tiny("llama"), args, None, rows, processing_class=tokenizer(SMOL)).train().training_loss


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("packs", [False, True])
def test_sft_learns_our_labels_with_documents_apart(packs, streaming, folder, tmp_path):
    data = chats(folder, streaming=streaming)
    loss = mean_loss(tiny("llama"), data).item()
    rows = (data.pack(96, whole=True) if packs else data).to_hf()
    assert first_loss(rows, tmp_path) == pytest.approx(loss, rel=1e-5)


def test_sft_shifts_packed_text_once(folder, tmp_path):
    blocks = texts(folder, SMOL, features=[]).pack(16)
    without_last = blocks.map(lambda batch: (batch[0], batch[1].index_fill(1, torch.tensor(15), -100)))
    loss = mean_loss(tiny("llama"), without_last).item()
    assert first_loss(blocks.to_hf(), tmp_path) == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("streaming", [False, True])
def test_sft_takes_raw_rows(streaming, folder, tmp_path):
    every_token = chats(folder).map(lambda batch: batch | {"labels": batch["input_ids"]})
    loss = mean_loss(tiny("llama"), every_token).item()
    rows = rf.read_jsonl(folder / "chats.jsonl", raw=True, streaming=streaming).to_hf()
    assert first_loss(rows, tmp_path) == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("streaming", [False, True])
def test_dpo_gets_the_tokens_of_preference_rows(streaming, folder, tmp_path):
    from trl import DPOConfig, DPOTrainer

    pairs = chats(folder, "preferences", streaming=streaming)
    args = arguments(tmp_path, DPOConfig, max_steps=1, bf16=False)
    trainer = DPOTrainer(
        tiny("llama"), tiny("llama"), args, None, pairs.to_hf(), processing_class=tokenizer(SMOL)
    )
    for theirs, ours in zip(trainer.train_dataset, rf.Loader(pairs, 1), strict=True):
        for side in ("chosen", "rejected"):
            ids, labels = ours[f"{side}_input_ids"][0], ours[f"{side}_labels"][0]
            assert theirs[f"{side}_ids"] == labels[labels != -100].tolist()
            assert theirs["prompt_ids"] == ids[: len(theirs["prompt_ids"])].tolist()
    assert trainer.train().training_loss == pytest.approx(math.log(2), rel=1e-4)


def test_blocks_that_trl_would_cut_are_warned_of(folder):
    with pytest.warns(rf.DataWarning, match="max_length=None"):
        assert len(chats(folder).pack(2048, whole=True).to_hf()[0]["input_ids"]) == 2048


def test_rows_have_no_padding(folder):
    for form, name, label in (("classes", "bert", lambda row: row % 2), ("text_target", "t5", None)):
        data = FORMS[form][1](folder)
        for number, (row, batch) in enumerate(zip(data.to_hf(), rf.Loader(data, 1), strict=True)):
            x = batch[0] if label else batch
            assert row["input_ids"] == x["input_ids"][0].tolist(), name
            assert row["labels"] == (label(number) if label else x["labels"][0].tolist())
    fixed = texts(folder, SMOL, features=[], pad_to=40).to_hf()
    assert list(fixed["input_ids"]) == tokenizer(SMOL)([answer(row) for row in range(ROWS)])["input_ids"]


def test_raw_values_come_back_as_they_were_even_where_later_rows_differ(write):
    rows = [{"note": None, "calls": [{"name": "a"}], "mixed": "7", "id": row} for row in range(1500)]
    rows[-1] = {"note": "late", "calls": [{"arguments": {"x": [1, "two"]}}], "mixed": [7], "id": 1499}
    file = write("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    assert list(rf.read_jsonl(file, raw=True).to_hf()) == rows


def test_the_fingerprint_follows_the_rows_and_they_stay_on_disk(write):
    added = [0]
    data = rf.read_csv(write("a,b\n1,2.5\n3,4.5\n"), label="b").map(
        lambda batch: (batch[0] + added[0], batch[1])
    )

    def doubled():
        rows = data.to_hf()
        assert rows.cache_files
        return rows._fingerprint, list(rows.map(lambda row: {"twice": 2 * row["x"][0]})["twice"])

    first = doubled()
    assert doubled() == first and first[1] == [2, 6]
    added[0] = 1
    assert doubled()[1] == [4, 8]


def test_workers_give_each_row_of_a_stream_once(folder):
    rows = pickle.loads(pickle.dumps(rf.read_jsonl(folder / "texts.jsonl", raw=True, streaming=True).to_hf()))
    assert [row["answer"] for row in DataLoader(rows, None, num_workers=2)] == list(map(answer, range(ROWS)))


def test_a_stream_that_cannot_be_read_twice_is_refused():
    with pytest.raises(ValueError, match="can be read only once"):
        rf.from_generator({"text": "a"} for _ in range(3)).to_hf()
