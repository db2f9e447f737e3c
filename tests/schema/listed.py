"""Tables of lists in every format, and the lists that their batches hold."""

import json
import random

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import torch

import rowfeed as rf

FORMATS = ["csv", "jsonl", "parquet", "arrow"]


def saved(folder, form, columns, name="a"):
    """In a CSV file, lists are as Python prints them."""
    path, rows = folder / f"{name}.{form}", list(zip(*columns.values(), strict=True))
    if form == "csv":
        lines = [columns, *(["" if cell is None else str(cell) for cell in row] for row in rows)]
        quoted = (",".join('"' + cell.replace('"', '""') + '"' for cell in line) for line in lines)
        path.write_text("\n".join(quoted) + "\n", "utf-8")
    elif form == "jsonl":
        path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
    elif form == "parquet":
        pq.write_table(pa.table(columns), path, row_group_size=97)
    else:
        feather.write_feather(pa.table(columns), path, chunksize=97)
    return path


def lists_in(x, name="h"):
    """Each row's items, once the padding has been checked."""
    values, mask = x[name], x[f"{name}_mask"]
    assert mask.dtype == torch.bool and mask.shape == values.shape
    assert (mask == (torch.arange(mask.shape[1]) < mask.sum(1, keepdim=True))).all()
    assert not values[~mask].any()
    return [row[real].tolist() for row, real in zip(values, mask, strict=True)]


def all_lists(batches, name="h"):
    return [
        row for batch in batches for row in lists_in(batch[0] if type(batch) is not dict else batch, name)
    ]


def named(data, name="h"):
    """Each row's ids as the texts that they stand for, with None for code 0."""
    (sequence,) = (one for one in data.schema.sequences if one.name == name)
    values = [None, *sequence.ids.values]
    return [[values[code] for code in row] for row in all_lists(rf.Loader(data, 64), name)]


def histories(count, seed=0, ids=40, longest=30):
    draw = random.Random(seed)
    return [[draw.randrange(ids) * 1001 for _ in range(draw.randrange(longest))] for _ in range(count)]


def same(x):
    return x
