import gzip
import itertools
import json

import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf

TEXT = "".join(f"line-{row}-{'x' * (row % 9)}\n" for row in range(1500))


@pytest.fixture(params=["scanned", "streamed", "compressed"])
def blocks(request, write):
    content = gzip.compress(TEXT.encode()) if request.param == "compressed" else TEXT
    return rf.read_text(
        write(content, "a.txt"), tokenizer="char", pack=16, streaming=request.param != "scanned"
    )


def texts(stream, batches):
    tokens = stream.schema.text.tokens
    return ["".join(tokens[id - 2] for id in row) for x, _ in batches for row in x["input_ids"].tolist()]


def test_blocks_are_the_text_with_its_line_ends(blocks):
    batches = list(rf.Loader(blocks, 50))
    assert "".join(texts(blocks, batches)) == TEXT[: (len(TEXT) - 1) // 16 * 16]
    ids, following = torch.cat([x["input_ids"] for x, _ in batches]), torch.cat([y for _, y in batches])
    assert torch.equal(ids.flatten()[1:], following.flatten()[:-1])
    assert ids.dtype == following.dtype == torch.int64
    assert ids.max() == blocks.schema.vocab_size - 1
    assert all(x["attention_mask"].all() for x, _ in batches)


def test_a_shuffle_moves_blocks_and_not_lines(blocks):
    plain, shuffled = (texts(blocks, rf.Loader(blocks, 50, shuffle=shuffle)) for shuffle in (False, True))
    assert plain != shuffled
    assert sorted(plain) == sorted(shuffled)


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "window": 9000, "block_size": 300}])
def test_a_resume_is_exact(blocks, options):
    whole = texts(blocks, rf.Loader(blocks, 50, **options))
    for steps in (1, 7, 13, 20):
        loader, resumed = rf.Loader(blocks, 50, **options), rf.Loader(blocks, 33, **options)
        start = texts(blocks, itertools.islice(loader, steps))
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert start + texts(blocks, resumed) == whole


def test_workers_pack_different_lines(blocks):
    found = texts(blocks, DataLoader(blocks, 50, num_workers=2))
    assert len(TEXT) - 2 * 16 <= 16 * len(found) < len(TEXT)
    assert len(set(found)) > 0.9 * len(found)


def test_like_keeps_the_vocabulary_and_packed_streams_mix(blocks, write):
    other = rf.read_text(write("nine-x\n" * 500, "b.txt"), like=blocks, pack=16)
    assert other.schema.text == blocks.schema.text
    found = texts(blocks, itertools.islice(rf.Loader(rf.mix([blocks, other], [3, 1]), 40), 1))
    assert sum("nine" in block for block in found) == 10


def test_a_tokenizers_own_end_token_separates_the_lines(write):
    class Bytes:
        eos_token_id = 255

        def __call__(self, texts):
            return [list(text.encode()) for text in texts]

    ((x, y),) = rf.Loader(rf.read_text(write("ab\ncde\nf\n", "a.txt"), tokenizer=Bytes(), pack=4))
    assert x["input_ids"].tolist() == [[97, 98, 255, 99], [100, 101, 255, 102]]
    assert y[:, -1].tolist() == [100, 255]


def test_strings_cannot_be_packed(write):
    with pytest.raises(ValueError, match="pack= needs tokens"):
        rf.read_text(write("a\nb\n", "a.txt"), tokenizer=None, pack=4)
