"""An option has one name, type and default wherever it is, and its absence is explained."""

import inspect
import json
from collections import defaultdict
from typing import Unpack, get_args, get_origin, get_type_hints

import numpy as np
import pytest

import rowfeed as rf
from tests.seams.building import TEMPLATE, fast_tokenizer

READERS = [name for name in rf.__all__ if name.startswith("read_")] + ["from_frame"]
ARRAYS, DOCUMENTS = {"read_hdf5", "read_npy"}, {"read_chat", "read_tokens"}
MEDIA = {"read_images", "read_audio"}
# The readers in which an option takes other values, since they have no columns, no masks, or one text.
NARROWER = {
    "path": MEDIA,
    "label": ARRAYS | {"read_text"},
    "features": ARRAYS,
    "classes": ARRAYS,
    "label_map": ARRAYS,
    "max_length": DOCUMENTS,
    "pad_to": DOCUMENTS,
    "tokenizer": DOCUMENTS,
}

WITHOUT = {
    "like transform on_error max_bad_fraction storage_options": set(),
    "path compat": {"from_frame"},
    "label task classes label_map": DOCUMENTS,
    "join derive where max_length pad_to": ARRAYS,
    "streaming": ARRAYS | {"from_frame"},
    "pack": ARRAYS | DOCUMENTS | MEDIA,
    "encoding skip_rows max_row_bytes": ARRAYS | {"read_parquet", "read_arrow", "from_frame"},
    "sep header names quote escape ragged empty_rows check_totals": {*READERS}
    - MEDIA
    - {"read_csv", "read_chat"},
}


def options_of(name):
    hints = {}
    for option, hint in get_type_hints(getattr(rf, name)).items():
        hints |= get_type_hints(get_args(hint)[0]) if get_origin(hint) is Unpack else {option: hint}
    return {option: hint for option, hint in hints.items() if option != "return"}


def defaults_of(function):
    return {name: one.default for name, one in inspect.signature(function).parameters.items()}


def test_an_option_takes_the_same_values_in_every_reader():
    hints = defaultdict(set)
    for reader in READERS:
        for option, hint in options_of(reader).items():
            hints[option] |= set() if reader in NARROWER.get(option, ()) else {hint}
    assert {option: own for option, own in hints.items() if len(own) != 1} == {}


@pytest.mark.parametrize("options", WITHOUT)
def test_options_go_together(options):
    for option in options.split():
        assert {reader for reader in READERS if option not in options_of(reader)} == WITHOUT[options], option


def test_a_frame_has_the_options_of_parquet():
    assert options_of("read_parquet").keys() - options_of("from_frame") == {"path", "compat", "streaming"}


def test_a_batch_sampler_has_the_loaders_defaults():
    assert defaults_of(rf.BatchSampler).items() <= defaults_of(rf.Loader).items()


@pytest.mark.parametrize("name", [name for name in vars(rf.Dataset) if not name.startswith("_")])
def test_a_stream_has_a_data_sets_member_or_says_why_not(name):
    stream = rf.from_generator(lambda: range(3))
    if not hasattr(stream, name):
        with pytest.raises(AttributeError, match=rf"^{name}\W+needs a Dataset.*streaming=True"):
            getattr(stream, name)
    elif callable(method := getattr(rf.Dataset, name)):
        assert defaults_of(getattr(rf.Stream, name)) == defaults_of(method)


def test_a_stream_has_no_index_and_no_other_names():
    stream = rf.from_generator(lambda: range(3))
    with pytest.raises(NotImplementedError, match="iterate over it"):
        stream[0]
    with pytest.raises(AttributeError, match="has no attribute 'take'"):
        stream.take(1)


@pytest.mark.parametrize(("option", "way"), [("standardize", "map"), ("where", "subset")])
def test_an_option_that_arrays_lack_names_what_does_its_work(tmp_path, option, way):
    np.save(tmp_path / "x.npy", np.eye(2))
    with pytest.raises(TypeError, match=rf"'{option}'.*\.{way}\(\)"):
        rf.read_npy(tmp_path / "x.npy", **{option: True})


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_documents_take_the_options_of_their_formats(write, tmp_path):
    ids = write(f"Export\n{json.dumps({'ids': [3, 4]})}\n".encode("utf-16"), "ids.jsonl")
    assert rf.read_tokens(ids, encoding="utf-16", skip_rows=1)[0]["input_ids"].tolist() == [3, 4]
    chats = write("prompt,completion,note\nt2,t3,a\nt2,t3,b\nt4,t5\n")
    data = rf.read_chat(chats, tokenizer=fast_tokenizer(), chat_template=TEMPLATE, ragged=True)
    assert data[2]["input_ids"].tolist() == [4, 5, 1]


def test_compat_chooses_the_files_of_documents_too(write, tmp_path):
    for name in ("ids/a.jsonl", "ids/_old/b.jsonl"):
        write('{"input_ids": [3, 4]}\n', name)
    assert [len(rf.read_tokens(tmp_path / "ids", compat=compat)) for compat in (None, "0.1")] == [1, 2]
