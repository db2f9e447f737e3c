"""Each form of batch in each trainer. The oracle gives the model every document by itself."""

from functools import cache

import pytest
import torch

import rowfeed as rf
from tests.trainers.language_models.tiny import (
    FORMS,
    ONE_STEP,
    SMOL,
    after_one_large_step,
    alone,
    arguments,
    chats,
    mean_loss,
    texts,
    tiny,
    tokenizer,
    weights,
)

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]

SGD = {"optimizer": torch.optim.SGD, "learning_rate": 1, "verbose": False}


@cache
def case(form, folder):
    kind, read = FORMS[form]
    data = read(folder)
    return kind, data, *after_one_large_step(kind, data)


def assert_close(model, expected):
    torch.testing.assert_close(weights(model), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_fit_takes_the_step_of_one_large_batch(form, folder):
    kind, data, loss, expected = case(form, folder)
    model = tiny(kind)
    assert rf.evaluate(model, data, batch_size=5)["loss"] == pytest.approx(loss, rel=1e-5)
    history = rf.fit(model, data, batch_size=3, gradient_accumulation_steps=100, **SGD)
    assert history["loss"] == pytest.approx([loss], rel=1e-5)
    assert_close(model, expected)


@pytest.mark.parametrize("form", FORMS)
def test_the_trainer_takes_the_step_of_one_large_batch(form, folder, tmp_path):
    kind, data, loss, expected = case(form, folder)
    args = arguments(tmp_path, **ONE_STEP, per_device_train_batch_size=3)
    trainer = rf.hf.Trainer(tiny(kind), args, None, data, data, processing_class=tokenizer(SMOL))
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss, rel=1e-5)
    assert trainer.train().training_loss == pytest.approx(loss, rel=1e-5)
    assert_close(trainer.model, expected)


def test_batches_of_max_tokens_give_the_same_step(folder, tmp_path):
    kind, data, loss, expected = case("chats", folder)
    model, widths = tiny(kind), []
    model.register_forward_pre_hook(lambda _, __, x: widths.append(x["input_ids"].numel()), with_kwargs=True)
    assert rf.evaluate(model, data, max_tokens=200)["loss"] == pytest.approx(loss, rel=1e-5)
    rf.fit(model, data, data, max_tokens=200, gradient_accumulation_steps=100, **SGD)
    assert 150 < max(widths) <= 200
    assert_close(model, expected)
    loader = rf.Loader(data, max_tokens=200, shuffle=True)
    trainer = rf.hf.Trainer(tiny(kind), arguments(tmp_path, **ONE_STEP), None, loader, loader)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss, rel=1e-5)
    trainer.train()
    assert_close(trainer.model, expected)


def test_batches_with_no_learnt_token_count_for_nothing(folder, tmp_path):
    def masked(batch):
        is_long = batch["attention_mask"].sum(1, keepdim=True) > 38
        return batch | {"labels": batch["labels"].masked_fill(is_long, -100)}

    data = chats(folder).map(masked)
    assert 0 < sum(bool((row["labels"] == -100).all()) for row in rf.Loader(data, 1)) < len(data)
    loss, expected = after_one_large_step("llama", data)
    args = arguments(tmp_path, **ONE_STEP, per_device_train_batch_size=1, per_device_eval_batch_size=1)
    trainer = rf.hf.Trainer(tiny("llama"), args, None, data, data)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss, rel=1e-5)
    assert trainer.train().training_loss == pytest.approx(loss, rel=1e-5)
    assert_close(trainer.model, expected)


def like_flash_attention(module, query, key, value, attention_mask, **given):
    """Causal, with no mask. It keeps documents apart only by their boundaries among all rows' tokens."""
    rows, _, length, _ = query.shape
    edges = given.get("cu_seq_lens_q", torch.arange(rows + 1) * length)
    parts = (one.transpose(0, 1).flatten(1, 2).split(edges.diff().tolist(), 1) for one in (query, key, value))
    attend = torch.nn.functional.scaled_dot_product_attention
    joined = torch.cat([attend(*one, is_causal=True) for one in zip(*parts, strict=True)], 1)
    return joined.unflatten(1, (rows, length)).permute(1, 2, 0, 3), None


@pytest.mark.parametrize(
    ("kind", "attention"),
    [
        ("llama", "sdpa"),
        ("llama", "eager"),
        ("llama", "unmasked"),
        ("gpt2", "sdpa"),
        ("mpt", "eager"),
    ],
)
def test_a_block_gives_each_document_the_logits_that_it_has_alone(kind, attention, folder, tmp_path):
    import transformers

    transformers.AttentionInterface.register("unmasked", like_flash_attention)
    model = tiny(kind, attn_implementation=attention).eval()
    blocks = texts(folder, SMOL, features=[]).pack(24).subset(range(3))
    with torch.no_grad():
        expected = torch.cat([alone(model, x) for x, _ in rf.Loader(blocks, 1)])
        unseparated = model(input_ids=blocks[:][0]["input_ids"]).logits
    assert (unseparated - expected).abs().max() > 0.1
    torch.testing.assert_close(rf.predict(model, blocks), expected, atol=1e-4, rtol=0)
    predicted = rf.hf.Trainer(model, arguments(tmp_path)).predict(blocks).predictions
    torch.testing.assert_close(torch.from_numpy(predicted), expected, atol=1e-4, rtol=0)


def test_trying_a_model_under_mixed_precision_leaves_its_first_step_whole(folder):
    kind, data, _, expected = case("packed text", folder)
    model = tiny(kind)
    rf.fit(model, data, batch_size=100, mixed_precision="bfloat16", **SGD)
    assert (weights(model) - expected).norm() < 0.1 * (weights(tiny(kind)) - expected).norm()


def test_a_model_that_cannot_keep_documents_apart_is_refused(folder, tmp_path):
    blocks = case("packed text", folder)[1]
    with pytest.raises(ValueError, match="MambaForCausalLM cannot keep the documents"):
        rf.fit(tiny("mamba"), blocks, verbose=False)
    with pytest.raises(ValueError, match="MambaForCausalLM cannot keep the documents"):
        rf.hf.Trainer(tiny("mamba"), arguments(tmp_path), train_dataset=blocks).train()
    faint = tiny("bloom", dtype=torch.bfloat16)
    faint.transformer.h[0].self_attention.dense.weight.data /= 100
    with pytest.raises(ValueError, match="BloomForCausalLM cannot keep the documents"):
        rf.evaluate(faint, blocks)
    joined = blocks.map(lambda batch: ({"input_ids": batch[0]["input_ids"]}, batch[1]))
    assert rf.evaluate(tiny("mamba"), joined)["loss"] > 0


@pytest.mark.parametrize(
    ("kind", "form", "said"),
    [
        ("t5", "chats", "is an encoder-decoder"),
        ("t5", "packed text", "is an encoder-decoder"),
        ("gpt2", "text_target", "read_chat"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(kind, form, said, folder, tmp_path):
    data = case(form, folder)[1]
    with pytest.raises(ValueError, match=said):
        rf.fit(tiny(kind), data, verbose=False)
    with pytest.raises(ValueError, match=said):
        rf.hf.Trainer(tiny(kind), arguments(tmp_path), train_dataset=data).train()


def test_preferences_need_a_loss_of_their_own(folder, tmp_path):
    pairs = chats(folder, "preferences")
    with pytest.raises(ValueError, match=r"preference rows.*step=.*DPOTrainer"):
        rf.fit(tiny("llama"), pairs, verbose=False)
    trainer = rf.hf.Trainer(tiny("llama"), arguments(tmp_path), train_dataset=pairs)
    with pytest.raises(ValueError, match=r"preference rows.*compute_loss"):
        trainer.train()


def test_a_users_loss_and_collator_are_used(folder, tmp_path):
    from transformers import DataCollatorForLanguageModeling, DataCollatorForSeq2Seq
    from transformers.loss.loss_utils import ForCausalLMLoss

    def doubled(outputs, labels, num_items_in_batch):
        return 2 * ForCausalLMLoss(outputs.logits, labels, 49152, num_items_in_batch)

    kind, data, _, expected = case("packed chats", folder)
    args, padder = arguments(tmp_path, **ONE_STEP | {"learning_rate": 0.5}), tokenizer(SMOL)
    trainer = rf.hf.Trainer(tiny(kind), args, DataCollatorForSeq2Seq(padder), data, compute_loss_func=doubled)
    trainer.train()  # though that collator adds an attention mask
    assert_close(trainer.model, expected)
    trainer.data_collator = DataCollatorForLanguageModeling(padder, mlm=False)
    with pytest.warns(rf.DataWarning, match="learns the prompts too"):
        trainer.get_train_dataloader()


def test_tied_weights_are_saved_and_resumed_by_fit(folder, tmp_path):
    data, options = case("packed chats", folder)[1], {"batch_size": 4, "verbose": False}
    whole, resumed = tiny("llama"), tiny("llama")
    rf.fit(whole, data, epochs=2, **options)
    rf.fit(tiny("llama"), data, checkpoint=tmp_path, **options)
    rf.fit(resumed, data, epochs=2, checkpoint=tmp_path, **options)
    loaded, _ = rf.load(tmp_path, model=tiny("llama"))
    for model in (resumed, loaded):
        assert torch.equal(weights(model), weights(whole))
        assert model.lm_head.weight is model.model.embed_tokens.weight


@pytest.mark.parametrize("form", ["chats", "text_target"])
@pytest.mark.parametrize("pads", [True, False])
@pytest.mark.parametrize("streaming", [True, False])
def test_transformers_own_trainer_gets_the_labels(form, pads, streaming, folder, tmp_path):
    from transformers import Trainer

    kind, data, loss, _ = case(form, folder)
    args = arguments(tmp_path, max_steps=1, per_device_train_batch_size=len(data))
    data = rf.mix([data]) if streaming else data
    trainer = Trainer(tiny(kind), args, None, data, processing_class=tokenizer(SMOL) if pads else None)
    assert trainer.train().training_loss == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("form", ["packed chats", "packed text"])
def test_transformers_own_trainer_is_warned_of_blocks(form, folder, tmp_path):
    from transformers import Trainer

    def without_last_label(batch):
        return batch if form == "packed chats" else (batch[0], batch[1].index_fill(1, torch.tensor(15), -100))

    kind, data, _, _ = case(form, folder)
    loss = mean_loss(tiny(kind), data.map(without_last_label)).item()
    args = arguments(tmp_path, max_steps=1, per_device_train_batch_size=len(data))
    with pytest.warns(rf.DataWarning, match="in some models"):
        assert Trainer(tiny(kind), args, None, data).train().training_loss == pytest.approx(loss, rel=1e-5)
    with pytest.warns(rf.DataWarning, match="will attend to each other"):
        padded = Trainer(tiny(kind), args, None, data, processing_class=tokenizer(SMOL)).train()
    assert padded.training_loss != pytest.approx(loss, rel=1e-5)
