"""One value has one code, whatever format it comes from."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

IDS = [1234567890123456000 + n for n in range(3)]
VALUES = {
    "truths": (["True", "False"], [True, False]),
    "shouted truths": (["TRUE", "FALSE"], [True, False]),
    "fractions": (["1.50", "2.25", "1e-1"], [1.5, 2.25, 0.1]),
    "wholes": (["3.0", "-4.00", "+5"], [3, -4, 5]),
    "padded": (["007", "010"], [7, 10]),
    "ids": (list(map(str, IDS)), IDS),
    "unsigned ids": ([str(2**64 - 1), str(2**64 - 2)], [2**64 - 1, 2**64 - 2]),
    "days": (["2024-03-10", "2024-03-11"], [date(2024, 3, 10), date(2024, 3, 11)]),
}


def codes(x):
    return x["categorical"][:, 0].tolist()


@pytest.mark.parametrize("name", VALUES)
def test_every_format_gives_the_codes_of_every_other(write, tmp_path, name):
    texts, values = VALUES[name]
    column = pa.array(values, pa.uint64() if name == "unsigned ids" else None)
    pq.write_table(pa.table({"c": column}), tmp_path / "data.parquet")
    lines = "".join(json.dumps({"c": value}, default=str) + "\n" for value in values)
    paths = [write("\n".join(["c", *texts])), write(lines, "data.jsonl"), tmp_path / "data.parquet"]
    for path in paths:
        train = rf.read(path, categorical="c")
        expected = codes(train[:])
        assert sorted(expected) == list(range(1, len(values) + 1))
        assert [codes(rf.read(other, like=train)[:]) for other in paths] == [expected] * 3
        for given in (texts, values):
            assert codes(train.schema.encode([{"c": value} for value in given])) == expected


@pytest.mark.parametrize("other", ["NaN", "0.5", "1e3"])
def test_a_float_among_long_ids_in_json_rounds_none_of_them(write, other):
    path = write("".join(f'{{"c": {value}}}\n' for value in [*IDS, other]), "data.jsonl")
    assert rf.read_jsonl(path, categorical="c").column("c").tolist()[:3] == list(map(str, IDS))
    assert len({*codes(rf.read_jsonl(path, categorical="c")[:3])} - {0}) == 3


def test_ids_that_were_learnt_as_doubles_keep_their_codes(write, tmp_path):
    ids = [1234567890123456789, 987654321987654321]
    pq.write_table(pa.table({"c": [float(one) for one in ids]}), tmp_path / "data.parquet")
    train = rf.read(tmp_path / "data.parquet", categorical="c")
    assert codes(train.schema.encode([{"c": one} for one in ids])) == codes(train[:])


def test_a_record_may_hold_any_kind_of_number(write):
    schema = rf.read_csv(write("c\n1.10\n2\n"), categorical="c").schema
    given = [1.1, np.float32(1.1), np.float64(1.1), Decimal("1.100"), np.int8(2), 2.0]
    assert codes(schema.encode([{"c": value} for value in given])) == [1, 1, 1, 1, 2, 2]


def test_values_that_the_training_data_tells_apart_stay_apart(write):
    versions = rf.read_csv(write("c\n3.10\n3.100\n"), categorical="c").schema
    assert codes(versions.encode([{"c": value} for value in ("3.10", "3.100", 3.1)])) == [1, 2, 0]
    words = rf.read_csv(write("c\n007\nabc\n"), categorical="c").schema
    assert codes(words.encode([{"c": "007"}, {"c": "7"}])) == [1, 0]
    ids = rf.read_csv(write("\n".join(["c", *map(str, IDS)])), categorical="c").schema
    assert codes(ids.encode([{"c": IDS[-1] + 1}])) == [0]
