import pytest
import torch
from torch.nn.functional import pad
from torch.utils.data import DataLoader, Subset

import rowfeed as rf


@pytest.fixture
def lines(write):
    return write("".join(f"{'a' * (1 + row % 5)}\t{row % 2}\n" for row in range(40)))


def test_single_samples_of_text_are_padded_into_a_batch(lines):
    data = rf.read_text(lines, label=-1, tokenizer="char")
    expected, _ = next(iter(rf.Loader(data, 8)))
    for loader in (DataLoader(data + data, 8), rf.Loader(Subset(data, range(20)), 8)):
        x, _ = next(iter(loader))
        assert all(torch.equal(x[key], expected[key]) for key in expected)


def test_a_stream_keeps_the_padding_that_a_transform_adds(lines):
    def widened(x):
        return {key: pad(value, (0, 9 - len(value))) for key, value in x.items()}

    stream = rf.read_text(lines, label=-1, tokenizer="char", streaming=True)
    assert [len(x["input_ids"]) for x, _ in stream][:3] == [1, 2, 3]
    assert {x["input_ids"].shape for x, _ in DataLoader(stream.with_transform(widened), 8)} == {(8, 9)}


def test_a_collate_function_is_given_a_list(lines):
    def collate(samples):
        return isinstance(samples, list), [len(part) for part in (samples[:2], samples + samples)]

    loader = DataLoader(rf.read_text(lines, tokenizer="char"), 4, collate_fn=collate)
    assert next(iter(loader)) == (True, [2, 8])


def test_each_epoch_has_every_line_of_the_real_titles(real_data):
    path = real_data / "thucnews/dev.txt"
    titles = sorted(line.rsplit("\t", 1)[0] for line in path.read_text("utf-8").split("\n") if line)
    assert len(titles) == 10_000
    loader = rf.Loader(rf.read_text(path, label=-1, tokenizer=None), 128, shuffle=True)
    for _ in range(2):
        assert sorted(title for texts, _ in loader for title in texts) == titles
