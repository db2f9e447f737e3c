"""Tiny random models for the real tokenizers, and files for them."""

import gc
import json
from functools import cache

import torch

import rowfeed as rf

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
ROWS = 11


def import_trainers():
    """`Trainer` collects garbage in each run, and would walk through all of transformers each time."""
    assert rf.hf.Trainer
    gc.freeze()


@cache
def tokenizer(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def tiny(kind, dropout=0.0, vocab_size=None, **options):
    """The same weights in each call. They are large enough for a leak between documents to show."""
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    head, settings = {
        "llama": ("CausalLM", {"vocab_size": 49152, "intermediate_size": 8, "attention_dropout": dropout}),
        "gpt2": ("CausalLM", dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)),
        "mpt": ("CausalLM", {}),  # which ignores position_ids
        "bloom": ("CausalLM", {}),  # which takes no mask of four axes either
        "mamba": ("CausalLM", {"state_size": 2}),
        "bert": ("SequenceClassification", {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}),
        "t5": ("Seq2SeqLM", {"d_ff": 8, "d_kv": 4, "dropout_rate": 0, "num_decoder_layers": 1}),
    }[kind]
    settings |= {"tie_word_embeddings": True, "decoder_start_token_id": 0}
    settings |= {"vocab_size": vocab_size, "bos_token_id": 0, "eos_token_id": 0} if vocab_size else {}
    config = transformers.AutoConfig.for_model(kind, **sizes, **settings)
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{head}").from_config(config, **options)


def question(row):
    return f"What is {row} + 1{', then' * (row % 3)}?"


def answer(row):
    return f"It is {row + 1}{' indeed' * (row * 7 % 11)}."


def write_rows(folder):
    def turn(role, text):
        return {"role": role, "content": text}

    files = {
        "chats": lambda row: {
            "messages": [turn("system", "Add."), turn("user", question(row)), turn("assistant", answer(row))]
        },
        "texts": lambda row: {"question": question(row), "answer": answer(row), "odd": row % 2},
        "preferences": lambda row: {
            "prompt": [turn("user", question(row))],
            "chosen": [turn("assistant", answer(row))],
            "rejected": [turn("assistant", "Größer als 東京.")],
        },
    }
    for name, make in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(make(row)) + "\n" for row in range(ROWS)))
    return folder


def chats(folder, name="chats", **options):
    return rf.read_chat(folder / f"{name}.jsonl", tokenizer=tokenizer(SMOL), **options)


def texts(folder, name=GPT2, **options):
    return rf.read_jsonl(folder / "texts.jsonl", text="answer", tokenizer=tokenizer(name), **options)


# For each form of batch, a kind of model and its data.
FORMS = {
    "chats": ("llama", chats),
    "packed chats": ("llama", lambda folder: chats(folder).pack(96, whole=True)),
    "packed text": ("gpt2", lambda folder: texts(folder, features=[]).pack(16)),
    "pack=": (
        "gpt2",
        lambda folder: rf.read_text(folder / "texts.jsonl", tokenizer=tokenizer(GPT2), pack=64),
    ),
    "text_target": ("t5", lambda folder: texts(folder, T5, text_target="question", features=[])),
    "classes": ("bert", lambda folder: texts(folder, BERT, label="odd", features=[])),
}


def mean_loss(model, data):
    """Over all labels of `data`, from each document by itself: with no batch, padding or packing."""
    losses = []
    for sample in rf.Loader(data, 1, world_size=1):
        x, y = sample if isinstance(sample, tuple) else (sample, None)
        ids = x["input_ids"]
        if model.config.is_encoder_decoder:
            logits, y = model(input_ids=ids, labels=x["labels"]).logits, x["labels"]
        else:
            logits = alone(model, x)
            y = torch.cat([x["labels"][0, 1:], torch.tensor([-100])]) if y is None else y
        kept = y.flatten() != -100
        losses.append(-logits.flatten(0, -2)[kept].log_softmax(1).gather(1, y.flatten()[kept, None]))
    return torch.cat(losses).mean()


def alone(model, x):
    """The logits of a batch of one row, with each of its documents given to the model alone."""
    starts = (x["position_ids"][0, 1:] == 0).nonzero().flatten() + 1 if "position_ids" in x else []
    parts = x["input_ids"].tensor_split(list(starts), 1)
    return torch.cat([model(input_ids=part).logits for part in parts], 1)


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def after_one_large_step(kind, data):
    """The mean loss, and the weights after one step of plain gradient descent on it, at a rate of 1."""
    model = tiny(kind)
    loss = mean_loss(model, data)
    loss.backward()
    torch.optim.SGD(model.parameters(), 1).step()
    return loss.item(), weights(model)


def arguments(folder, kind=None, **options):
    import transformers

    quiet = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "dataloader_pin_memory": False}
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 3, "num_train_epochs": 1}
    return (kind or transformers.TrainingArguments)(str(folder), **quiet | sizes | options)


ONE_STEP = {
    "optim": "sgd",
    "learning_rate": 1,
    "max_grad_norm": 0,
    "gradient_accumulation_steps": 100,
    "max_steps": 1,
}
