"""`stored.json` was written when packing was added. Its schemas and states must serve every later release."""

import json
from pathlib import Path

import numpy as np
import pytest

import rowfeed as rf
from tests.data.tokens.documents import blocks_in, documents_of, read

STORED = Path(__file__).with_name("stored.json")
DOCUMENTS = [[word % 20 + 3 for word in ids] for ids in documents_of(np.arange(2000) * 7 % 11 + 1)]
KINDS = {
    f"{'stream' if streaming else 'data set'}{', whole' * whole}": (streaming, whole)
    for streaming in (False, True)
    for whole in (False, True)
}


def loader_of(folder, kind):
    streaming, whole = KINDS[kind]
    data = read(
        folder / "a.jsonl", DOCUMENTS * (3 if streaming else 1), tokenizer="word", streaming=streaming
    )
    return rf.Loader(data.pack(12, whole=whole), 3, shuffle=True, window=20_000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_schema_and_state_give_the_stored_next_batch(tmp_path, kind):
    stored = json.loads(STORED.read_text())[kind]
    loader = loader_of(tmp_path, kind)
    loader.load_state_dict(stored["state"])
    assert rf.Schema.from_json(stored["schema"]) == loader.schema
    assert [*map(list, blocks_in([next(iter(loader))]))] == stored["next"]
