"""Fine-tune a language model on a file of chats. It learns the answers, and not the questions.

python examples/chat_finetune.py --model HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl

With no options it makes a few chats and a tiny untrained Llama, and downloads only a tokenizer.
"""

import argparse
import json
import tempfile
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, TrainingArguments, set_seed

import rowfeed as rf


def write_chats(path):
    with open(path, "w") as file:
        for number in range(40):
            turns = {"user": f"What follows {number}?", "assistant": f"After {number} comes {number + 1}."}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            print(json.dumps({"messages": messages}), file=file)
    return path


def write_tiny_llama(folder):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--model", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--data", help="chats in JSON Lines, JSON or Parquet")
parser.add_argument("--out", help="a folder for the checkpoints and the tuned model")
given = parser.parse_args()
set_seed(0)

with tempfile.TemporaryDirectory() as folder:
    name = given.model or write_tiny_llama(Path(folder, "llama"))
    path = given.data or write_chats(Path(folder, "chats.jsonl"))
    length, rate = (1024, 5e-5) if given.model else (128, 3e-2)

    tokenizer = AutoTokenizer.from_pretrained(name)
    train, val = rf.read_chat(path, tokenizer=tokenizer, max_length=length).split(0.9, 0.1)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    args = TrainingArguments(
        given.out or folder, num_train_epochs=1, learning_rate=rate, per_device_train_batch_size=2
    )
    blocks = train.pack(length, whole=True)
    trainer = rf.hf.Trainer(model, args, train_dataset=blocks, eval_dataset=val, processing_class=tokenizer)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    trainer.save_model()
    after = trainer.evaluate()["eval_loss"]
    print(f"The loss on held-out answers went from {before:.2f} to {after:.2f}")
