import pytest

import rowfeed as rf
from tests.formats.tokens.writing import documents_of, joined, some_documents, write_flat, write_megatron

DOCUMENTS = some_documents(eos=2)


@pytest.mark.long
def test_flat_files_and_pairs_are_read_from_any_store(place):
    write_flat(place.folder / "flat.bin", joined(DOCUMENTS))
    write_megatron(place.folder / "pair", DOCUMENTS)
    flat = rf.read(f"{place.url}/flat.bin", dtype="uint16", eos=2, storage_options=place.options)
    assert documents_of(flat) == DOCUMENTS
    for name in ("pair", "pair.bin", "pair.idx"):
        assert documents_of(rf.read(f"{place.url}/{name}", storage_options=place.options)) == DOCUMENTS
    with pytest.raises(FileNotFoundError, match="other: "):
        rf.read_tokens(f"{place.url}/other", storage_options=place.options)
