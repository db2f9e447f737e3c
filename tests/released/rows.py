"""The values in the inputs. All are arithmetic, so no library's random numbers can change them."""

import json

import numpy as np

COUNT = 23
ROWS = np.arange(COUNT)
WORDS = ["red", "fox", "Runs", "far", "über", "the", "hill", "!", "and", "back", "again"]
# "café" and "Ångström" with combining marks, as macOS names folders. They sort otherwise once composed.
NFD_LABELS = ["cafe\u0301", "cafz", "A\u030angstro\u0308m"]


def sentence(row):
    return " ".join(WORDS[(row * 3 + place * (row // 11 + 1)) % 11] for place in range(1 + row * 7 % 4))


def record(row):
    return {
        "id": row,
        "size": None if row % 7 == 3 else row * 37 % 41 / 4,
        "city": [None, "Oslo", "Köln", "Lima", "Oslo", "a, b"][row * 5 % 6],
        "user": f"u{row * 7 % 13}",
        "day": f"2021-{1 + row % 12:02}-{1 + row * 5 % 28:02}",
        "local_day": f"{1 + row * 3 % 28:02}/{1 + row % 12:02}/2020",
        "note": sentence(row),
        "weight": 0.5 + row % 3,
        "kind": ["no", "yes", "maybe"][row * row % 7 % 3],
        "amount": row * 11 % 17 / 2 - 3,
    }


def nested_record(row):
    return {
        "id": row,
        "user": {"age": None if row % 5 == 2 else 20 + row * 7 % 9, "plan": "abc"[row % 3]},
        "embedding": [row / 4, row * 5 % 7 / 2],
        "tags": [row % 2, row // 2 % 2],
        "clicked": row % 3 == 0,
    }


def csv_text(rows):
    def cell(value):
        return "" if value is None else f'"{value}"' if "," in str(value) else str(value)

    lines = [record(0).keys(), *(record(row).values() for row in rows)]
    return "".join(",".join(map(cell, line)) + "\n" for line in lines)


def jsonl_text(rows):
    return "".join(json.dumps(nested_record(row)) + "\n" for row in rows)


def labelled_lines(rows):
    return "".join(f"{sentence(row)}\t{record(row)['kind']}\n" for row in rows)


def grid(*shape, dtype):
    """An array of small whole numbers, in which neighbouring rows differ."""
    period = (np.arange(251) * 37 % 251).astype(dtype)
    return np.resize(period, shape)
