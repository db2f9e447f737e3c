"""Schemas of any features, and the place for ops before them."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import rowfeed as rf
from rowfeed.schema.features.text import Text

FORMAT_2 = (Path(__file__).parent / "schema-2.json").read_text("utf-8").rstrip("\n")
CSV = "title,size,body,y\nab,1,the cat,no\nb,3,a cat sat,yes\n"


def test_format_2_holds_two_texts_and_reads_as_it_was_saved(write):
    schema = rf.Schema.from_json(FORMAT_2)
    assert schema.to_json() == FORMAT_2
    assert pickle.loads(pickle.dumps(schema)) == schema
    data = rf.read_csv(path := write(CSV), like=schema)
    x, y = data[:]
    assert {name: values.tolist() for name, values in x.items()} == {
        "numeric": [[-1], [1]],
        "title_input_ids": [[2, 3], [3, 0]],
        "title_attention_mask": [[1, 1], [1, 0]],
        "body_input_ids": [[3, 2, 0], [1, 2, 1]],
        "body_attention_mask": [[1, 1, 0], [1, 1, 1]],
    }
    assert y.tolist() == [0, 1]
    streamed = rf.read_csv(path, like=schema, streaming=True)
    for same in (schema.encode(data.records([0, 1])), data.cache()[:][0], next(iter(rf.Loader(streamed)))[0]):
        torch.testing.assert_close(same, x)


def test_a_schema_that_format_1_can_hold_is_written_in_it():
    schema = rf.Schema.from_json(FORMAT_2)
    one_text = schema.with_feature(replace(schema.feature(Text), prefix=""))
    assert one_text.to_json().startswith('{"format": 1,')
    assert rf.Schema.from_json(one_text.to_json()) == one_text


@pytest.mark.parametrize("change", [('"kind": "text"', '"kind": "smell"'), ('"format": 2', '"format": 3')])
def test_a_schema_from_a_later_release_is_refused(change):
    with pytest.raises(rf.DataError, match=r"(?i)upgrade"):
        rf.Schema.from_json(FORMAT_2.replace(*change))
