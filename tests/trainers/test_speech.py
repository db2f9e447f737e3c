"""transformers' speech models take a reader's batches as they are."""

import json

import pytest
import torch

import rowfeed as rf
from tests.schema.features.sound.clips import encoded, listing, tone

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]

SAID = ["AB A", "B", "AAB", "BA B"]
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": (8, 8),
    "conv_stride": (10, 8),
    "conv_kernel": (10, 8),
    "feat_extract_norm": "layer",
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
    "mask_time_prob": 0,
    "layerdrop": 0,
}


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    clips = [encoded(tone(300 * row, 0.1 * row), kind="FLAC") for row in range(1, 5)]
    return listing(tmp_path, clips, said=SAID, kind="abab")


@pytest.fixture
def tokenizer(tmp_path):
    from transformers import Wav2Vec2CTCTokenizer

    tokens = ["A", "B", "|", "<unk>", "<s>", "</s>", "<pad>"]
    (tmp_path / "vocab.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
    return Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"))


def ctc_model():
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    return Wav2Vec2ForCTC(Wav2Vec2Config(vocab_size=7, pad_token_id=6, ctc_loss_reduction="sum", **TINY))


def test_a_ctc_model_has_its_own_loss_and_its_tokenizers_text(path, tokenizer):
    data, model = rf.read_csv(path, audio="path", text_target="said", tokenizer=tokenizer), ctc_model().eval()
    batch = data[:]
    assert [row[row != -100].tolist() for row in batch["labels"]] == tokenizer(SAID)["input_ids"]
    own = model(**batch)
    assert rf.evaluate(model, data)["loss"] == pytest.approx(own.loss.item() / len("".join(SAID)), rel=1e-4)
    assert rf.predict(model, data)[-1] == tokenizer.decode(own.logits[-1].argmax(1))
    history = rf.fit(model, data, data, epochs=4, learning_rate=0.01, verbose=False)
    assert history["val_loss"][-1] < history["val_loss"][0] * 0.8
    assert "val_token_error_rate" in history


def test_a_classifier_learns(path):
    from transformers import Wav2Vec2Config, Wav2Vec2ForSequenceClassification

    data = rf.read_csv(path, audio="path", label="kind", features=[])
    model = Wav2Vec2ForSequenceClassification(Wav2Vec2Config(num_labels=2, **TINY))
    history = rf.fit(model, data, epochs=20, learning_rate=0.01, verbose=False)
    assert history["loss"][-1] < history["loss"][0] * 0.9


@pytest.mark.parametrize("is_transcribed", [True, False])
def test_the_trainer_takes_clips(path, tokenizer, tmp_path, is_transcribed):
    from transformers import TrainingArguments, Wav2Vec2Config, Wav2Vec2ForSequenceClassification

    from rowfeed.hf import Trainer

    if is_transcribed:
        data, model = rf.read_csv(path, audio="path", text_target="said", tokenizer=tokenizer), ctc_model()
    else:
        data = rf.read_csv(path, audio="path", label="kind", features=[])
        model = Wav2Vec2ForSequenceClassification(Wav2Vec2Config(num_labels=2, **TINY))
    arguments = TrainingArguments(
        tmp_path / "run", max_steps=2, use_cpu=True, save_strategy="no", report_to=[]
    )
    assert Trainer(model, arguments, train_dataset=data).train().training_loss > 0
