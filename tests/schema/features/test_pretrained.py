"""What `tokenizer=` refuses before it needs transformers or the network."""

import sys
from pathlib import Path

import pytest

import rowfeed as rf


@pytest.fixture
def read(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)  # so nothing can reach the Hub
    path = write("a b\n", "a.txt")
    return lambda tokenizer: rf.read_text(path, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("chars", "char"),
        ("Word", "word"),
        ("wrod", "word"),
        ("char-level", "char"),
        ("bpe", None),
        ("", None),
    ],
)
def test_a_slip_is_told_the_choices(read, typo, meant):
    with pytest.raises(ValueError, match='tokenizer= must be one of "auto", "char", "word"') as error:
        read(typo)
    assert str(error.value).partition("Did you mean ")[2] == (f'"{meant}"?' if meant else "")


@pytest.mark.parametrize("folder", ["./absent", "runs/absent/best", "~/absent-tokenizer", Path("gpt2")])
def test_a_missing_folder_is_not_looked_for_on_the_hub(read, folder):
    with pytest.raises(FileNotFoundError, match="is not a folder"):
        read(folder)


def test_another_file_is_told_to_give_its_folder(read, write):
    with pytest.raises(ValueError, match="Pass its folder"):
        read(write("[PAD]\n", "vocab.txt"))


@pytest.mark.parametrize("name", ["gpt2", "t5-small", "roberta-base", "albert-base-v2", "owner/word"])
def test_a_name_says_which_extra_it_needs(read, name):
    with pytest.raises(ModuleNotFoundError, match=r"(?s)rowfeed\[transformers\].*tokenizer\.json"):
        read(name)
