"""Tables of one feature `x` and the label `y`, in any format."""

import csv
import json
from itertools import count

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

import rowfeed as rf

_numbers = count()


def labelled(folder, suffix, labels, class_names=None):
    """CSV holds a list as Python prints it. `class_names` go where Hugging Face's `datasets` puts them."""
    path, xs = folder / f"{next(_numbers)}.{suffix}", [row % 4 + 0.5 for row in range(len(labels))]
    if suffix == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("x", "y"), *zip(xs, labels, strict=True)])
    elif suffix == "jsonl":
        path.write_text("".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in zip(xs, labels, strict=True)))
    else:
        info = {"info": {"features": {"y": {"_type": "ClassLabel", "names": class_names}}}}
        table = pa.table({"x": xs, "y": labels}, metadata=class_names and {"huggingface": json.dumps(info)})
        (pa.parquet.write_table if suffix == "parquet" else pa.feather.write_feather)(table, path)
    return path


def batch_labels(data):
    return [y for _, ys in rf.Loader(data, 1000, shuffle=False) for y in ys.tolist()]


def saved(data):
    """Its schema, after a trip through JSON."""
    schema = rf.Schema.from_json(data.schema.to_json())
    assert schema == data.schema
    return schema


def format_of(data):
    return json.loads(data.schema.to_json())["format"]
