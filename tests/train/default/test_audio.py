import csv

import numpy as np
import pytest
import torch
from torch import nn

import rowfeed as rf
from rowfeed.train.step.transcripts import _edits
from tests.schema.features.sound.clips import encoded, listing, tone

RATE = 8_000
NOTES = {"a": 300, "b": 700, "c": 1500}
QUIET = {"verbose": False, "batch_size": 8}


def sounds(folder, count, **options):
    """Low tones, high tones and noise, of any length and loudness."""
    random, kinds = np.random.default_rng(count), [("low", "high", "noise")[row % 3] for row in range(count)]
    clips = []
    for kind in kinds:
        seconds, level = random.uniform(0.1, 0.4), random.uniform(0.05, 0.8)
        clip = tone(random.uniform(200, 400) * (5 if kind == "high" else 1), seconds, RATE, level)
        clips.append(encoded(random.uniform(-level, level, len(clip)) if kind == "noise" else clip, RATE))
    path = listing(folder, clips, kind=kinds, note=["some words"] * count)
    return rf.read_csv(path, audio="path", label="kind", sample_rate=RATE, **({"features": []} | options))


def tunes(folder, count):
    """Each letter is a note."""
    random = np.random.default_rng(count)
    words = ["".join(random.choice([*NOTES], random.integers(1, 5))) for _ in range(count)]
    notes = {letter: np.append(tone(hertz, 0.06, RATE), np.zeros(480)) for letter, hertz in NOTES.items()}
    clips = [encoded(np.concatenate([notes[letter] for letter in word]), RATE) for word in words]
    return listing(folder, clips, said=words), words


def test_the_default_model_tells_sounds_apart_and_is_loaded_again(tmp_path):
    torch.manual_seed(0)
    train = sounds(tmp_path / "train", 48)
    test = sounds(tmp_path / "test", 30, like=train)
    model = rf.models.default(train)
    rf.fit(model, train, epochs=3, checkpoint=tmp_path / "run", **QUIET)
    assert rf.evaluate(model, test)["accuracy"] > 0.95
    loaded, schema = rf.load(tmp_path / "run")
    assert schema == train.schema
    torch.testing.assert_close(rf.predict(loaded, test), rf.predict(model, test))


@pytest.mark.parametrize("options", [{}, {"mono": False}, {"text": "note"}])
def test_a_prediction_does_not_depend_on_the_padding(tmp_path, options):
    data = sounds(tmp_path, 6, **options)
    model = rf.models.default(data)
    alone, together = (rf.predict(model, data, batch_size=size) for size in (1, 6))
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=0)
    assert alone.std(0).min() > 1e-3


def test_the_default_model_suits_clips_that_a_map_has_changed(tmp_path):
    def louder(batch):
        return batch[0] | {"input_values": batch[0]["input_values"] * 2}, batch[1]

    data = sounds(tmp_path, 6).map(louder)
    assert rf.predict(rf.models.default(data), data).shape == (6, 3)


@pytest.mark.long
def test_the_default_model_learns_to_transcribe(tmp_path):
    torch.manual_seed(0)
    train = rf.read_csv(tunes(tmp_path / "train", 64)[0], audio="path", text_target="said", sample_rate=RATE)
    path, words = tunes(tmp_path / "test", 20)
    test, model = rf.read_csv(path, like=train), rf.models.default(train)
    before = rf.evaluate(model, test)
    assert before["cer"] > 0.5
    assert rf.evaluate(model, test, batch_size=3) == pytest.approx(before, rel=1e-4)
    history = rf.fit(model, train, test, epochs=8, checkpoint=tmp_path / "run", **QUIET)
    assert history["val_cer"][-1] < 0.05
    loaded, schema = rf.load(tmp_path / "run")
    unlabelled = rf.read_csv(path, like=schema, drop="said")
    assert rf.predict(loaded, unlabelled, batch_size=7) == words
    with rf.predict(loaded, unlabelled, out=tmp_path / "out.csv", keep="path").open() as file:
        assert [row["said"] for row in csv.DictReader(file)] == words
    with pytest.raises(ValueError, match='no text "said"'):
        rf.evaluate(loaded, unlabelled)


class Framewise(nn.Module):
    def __init__(self, hop, tokens):
        super().__init__()
        self.layer = nn.Conv1d(1, tokens, hop, hop)

    def forward(self, input_values):
        return self.layer(input_values[:, None]).mT


def test_a_model_of_ones_own_learns_by_ctc_or_is_told_why_not(tmp_path):
    data = rf.read_csv(tunes(tmp_path, 8)[0], audio="path", text_target="said", tokenizer="word")
    assert rf.evaluate(Framewise(160, data.schema.vocab_size), data).keys() == {"loss", "wer"}
    with pytest.raises(ValueError, match=r"schema\.vocab_size"):
        rf.evaluate(Framewise(160, 3), data)
    with pytest.raises(ValueError, match="leave loss= out"):
        rf.evaluate(Framewise(160, 30), data, loss=nn.CTCLoss())
    spelled = rf.read_csv(tmp_path / "list.csv", audio="path", text_target="said")
    with pytest.warns(rf.DataWarning, match="more tokens than the model gives frames"):
        rf.evaluate(Framewise(3000, 30), spelled)


@pytest.mark.parametrize(
    ("found", "wanted", "edits"),
    [("kitten", "sitting", 3), ("", "abc", 3), ("abc", "", 3), ("xabc", "abcy", 2)],
)
def test_errors_are_counted_as_edits(found, wanted, edits):
    assert _edits([*found.encode()], np.array([*wanted.encode()])) == edits
