"""Fine-tune a Hugging Face model on a file of `text<TAB>label` lines.

python examples/huggingface_finetune.py --model sentence-transformers/all-MiniLM-L6-v2 --data reviews.txt

With no options it downloads nothing: it makes a few reviews and a tiny untrained BERT.
"""

import argparse
import random
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertConfig, BertModel

import rowfeed as rf

VERDICTS = {"good": ["fine", "great", "lovely", "superb"], "bad": ["dull", "poor", "awful", "weak"]}
THINGS = ["film", "book", "meal", "room"]


def write_reviews(path):
    with open(path, "w") as file:
        for verdict in random.choices(list(VERDICTS), k=600):
            text = f"the {random.choice(THINGS)} was {'very ' * random.randrange(3)}"
            print(text + random.choice(VERDICTS[verdict]), verdict, sep="\t", file=file)
    return path


def write_tiny_bert(folder):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "was", "very", *THINGS]
    words += [*VERDICTS["good"], *VERDICTS["bad"]]
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    return folder


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--model", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--data", help="a file of text<TAB>label lines")
parser.add_argument("--epochs", type=int, default=3)
arguments = parser.parse_args()
random.seed(0)
torch.manual_seed(0)

with tempfile.TemporaryDirectory() as folder:
    name = arguments.model or write_tiny_bert(Path(folder, "bert"))
    path = arguments.data or write_reviews(Path(folder, "reviews.txt"))

    data = rf.read_text(path, label=-1, tokenizer=AutoTokenizer.from_pretrained(name), max_length=128)
    train, val = data.split(0.9, 0.1)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(data.schema.classes))
    # forward names input_ids and attention_mask, so fit passes them by name and takes the output's logits.
    rf.fit(
        model,
        rf.Loader(train, 16, shuffle=True, bucket=True),
        val,
        epochs=arguments.epochs,
        optimizer=torch.optim.AdamW,
        learning_rate=5e-5 if arguments.model else 3e-3,
        clipnorm=1.0,
    )
    print(f"Accuracy: {rf.evaluate(model, val)['accuracy']:.3f}")
