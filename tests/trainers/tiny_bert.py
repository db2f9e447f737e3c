"""Reviews of unequal length, whose first word tells their number, and a model for them."""

REVIEWS = 50
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "very", *(f"w{row}" for row in range(REVIEWS))]


def write_reviews(folder):
    rows = (f"w{row}{' very' * (row % 7)},{('bad', 'good')[row % 2]}\n" for row in range(REVIEWS))
    (folder / "reviews.csv").write_text("text,stars\n" + "".join(rows))
    (folder / "vocab.txt").write_text("\n".join(WORDS))


def review_numbers(input_ids):
    return (input_ids[:, 1] - WORDS.index("w0")).tolist()


def tiny_bert(folder):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=len(WORDS), **sizes)
    )
    return model, transformers.BertTokenizer.from_pretrained(folder)
