"""What a batch holds, as plain values."""

from tests.seams.draws import BLOCK
from tests.seams.reference import END, IGNORED, label_of

FACTORS = {None: 1, "transform": 2, "map": 3, "both": 6}


def rows_in(draw, batch, schema):
    """Each row as a list of `(key, values)`: one with its label, or in a block one for each token."""
    x, y = batch if isinstance(batch, tuple | list) else (batch, None)
    factor = FACTORS[draw.code]
    if draw.pack:
        ids, labels = (x["input_ids"] / factor).tolist(), (x["labels"] if y is None else y).tolist()
        positions = x["position_ids"].tolist() if draw.pack != "option" else [None] * len(ids)
        return [_block(draw, *block) for block in zip(ids, labels, positions, strict=True)]
    if draw.content in ("text", "chats", "tokens"):
        return [[_document(x, y, at, factor)] for at in range(len(x["input_ids"]))]
    if draw.content == "raw":
        columns = [x["value"] / factor, *(x[name] for name in ("twice", "price") if name in x)]
        rows = zip(x["label"], x["colour"], *columns, strict=True)
        return [[(int(label), [*map(float, numbers), colour])] for label, colour, *numbers in rows]
    main = x if not isinstance(x, dict) else x["numeric" if draw.categories else "past"]
    values = ((main[:, :, 0, 0] if draw.content == "pictures" else main.flatten(1)) / factor).tolist()
    if draw.categories:
        colours = [None, *schema.categories[0].values]
        values = [
            [*row, colours[code]] for row, (code,) in zip(values, x["categorical"].tolist(), strict=True)
        ]
    return [[pair] for pair in zip(y.flatten().tolist(), values, strict=True)]


def _document(x, y, at, factor):
    real = x["attention_mask"][at].bool()
    ids = (x["input_ids"][at][real] / factor).tolist()
    if y is not None:
        return y[at].item(), ids
    if "labels" in x:
        assert (x["labels"][at][~real] == IGNORED).all(), "padding is learnt"
        return label_of(ids[0]), ids + x["labels"][at][real].tolist()
    return label_of(ids[0]), ids[:-1] if ids[-1] == END else ids  # a flat file's documents have their end


def _block(draw, ids, labels, positions):
    assert len(ids) == BLOCK
    if positions:
        counted = [0]
        for token in ids[:-1]:
            counted.append(0 if token == END else counted[-1] + 1)
        assert positions == counted, f"the positions of {ids} are {positions}"
        unlearnt = (0,) if draw.content == "chats" else (0, END)
        assert all(label == IGNORED for token, label in zip(ids, labels, strict=True) if token in unlearnt)
    values = [[label] for label in labels]
    if draw.content == "chats":
        assert labels[0] == IGNORED
        values[0] = None  # whatever it would have been
    return [(token, own) for token, own in zip(ids, values, strict=True) if token > END]
