"""The rows of a draw, and what should come of them, in plain Python."""

import random
from itertools import pairwise
from statistics import fmean, pstdev

from tests.seams.draws import BLOCK, MOST_TOKENS

END, IGNORED, FIRST_TOKEN = 1, -100, 2
VOCABULARY = FIRST_TOKEN + 330 * MOST_TOKENS
PRICES = {label: label % 11 + 0.5 for label in range(330)}
PAST, CUT = 2, 12


def records(draw, part):
    """A row's label is its number, and no two rows share a token."""
    return [_record(label, draw.content) for label in range(part.first_id, part.first_id + part.rows)]


def _record(label, content):
    draw = random.Random(label)
    first = FIRST_TOKEN + label * MOST_TOKENS
    return {
        "label": label,
        "value": None if content == "numbers" and label % 10 == 3 else draw.randrange(400) / 4 + 0.125,
        "colour": draw.choice(["red", "green", "dark, blue"]),
        "tokens": list(range(first, first + draw.randint(2, MOST_TOKENS))),
    }


def is_bad(draw, record):
    return draw.bad_rows and record["label"] % 13 == 5


def is_kept(draw, record):
    label = record["label"]
    by_ops = {"where": label % 3 != 1, "derive": (label * 2 + 1) % 5 != 0, "join": PRICES[label] < 9}
    return not is_bad(draw, record) and all(kept for op, kept in by_ops.items() if draw.ops in (op, "all"))


def kept(draw, part):
    rows = [record for record in records(draw, part) if is_kept(draw, record)]
    if draw.content != "windows":
        return rows
    return [row | {"past": rows[at - PAST : at]} for at, row in enumerate(rows) if at >= PAST]


def indices(draw, count):
    """What a subset takes of so many rows."""
    if draw.view == "indices":
        return random.Random(draw.seed).sample(range(count), count * 2 // 3)
    return {"slice": range(3, count - 1), "mask": range(0, count, 2), "few": range(2)}[draw.view]


def numbers(draw, record):
    """The features before their gaps are filled."""
    found = [record["value"]]
    found += [record["label"] * 2 + 1] if draw.ops in ("derive", "all") else []
    return found + ([PRICES[record["label"]]] if draw.ops in ("join", "all") else [])


def values(draw, rows, fitted):
    """For each row's label, what a batch holds of it. Statistics come from the rows `fitted`."""
    if draw.content == "numbers":
        columns = [[one for one in column if one is not None] for column in _columns(draw, fitted)]
        statistics = [(fmean(column), pstdev(column) or 1) for column in columns]
        colours = {record["colour"] for record in fitted}
        return {row["label"]: _encoded(draw, row, statistics, colours) for row in rows}
    return {row["label"]: _plain(draw, row) for row in rows}


def _columns(draw, rows):
    return zip(*(numbers(draw, row) for row in rows), strict=True)


def _encoded(draw, row, statistics, colours):
    found = []
    for value, (mean, deviation) in zip(numbers(draw, row), statistics, strict=True):
        value = mean if value is None else value
        found.append((value - mean) / deviation if draw.standardize else value)
    return found + [row["colour"] if row["colour"] in colours else None] * draw.categories


def _plain(draw, row):
    match draw.content:
        case "raw":
            return [*numbers(draw, row), row["colour"]]
        case "arrays":
            return [row["value"], row["label"] / 2]
        case "windows":
            return [one for past in row["past"] for one in (*numbers(draw, past), past["label"])]
        case "pictures":
            return [channel / 255 for channel in colour_of(row)]
        case "chats":
            return [*row["tokens"], END, IGNORED, *row["tokens"][1:], END]  # the ids, and then the labels
    return row["tokens"]


def colour_of(row):
    return row["label"] % 256, row["label"] // 256, int(row["value"])


def following(draw, rows):
    """For each token of packed rows, the label that goes with it."""
    if draw.content == "chats":
        return {token: [token if at else IGNORED] for row in rows for at, token in enumerate(row["tokens"])}
    return {token: [after] for row in rows for token, after in pairwise([*row["tokens"], END])}


def blocks_end_to_end(draw, rows):
    """The tokens of each block, without the end tokens."""
    tokens = [token for row in rows for token in (*row["tokens"], END)]
    last = len(tokens) - (draw.content != "chats")  # the last of all is only a label
    return [[one for one in tokens[at : at + BLOCK] if one != END] for at in range(0, last, BLOCK)]


def label_of(token):
    return (token - FIRST_TOKEN) // MOST_TOKENS
