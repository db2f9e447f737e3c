"""Words that belong to the flag before them, though the parser would take them for files."""

import os
import re

_NAMES = re.compile(r"[a-z]\w*(,\w+)*")


def without_augmentations(words: list[str]) -> tuple[list[str], list[str]]:
    """The other words, and the names that follow `--augment`. It stays a switch, so a file may follow it."""
    others, names = list[str](), list[str]()
    for word in words:
        if word.startswith("--augment="):
            others.append("--augment")
            names += word.partition("=")[2].split(",")
        elif others[-1:] == ["--augment"] and _NAMES.fullmatch(word) and not os.path.exists(word):
            names += word.split(",")
        else:
            others.append(word)
    return others, names


def with_val_repeated(words: list[str]) -> list[str]:
    """A shell makes `a.tar --val v0.tar v1.tar` of `a.tar --val v{0..1}.tar`, and v1 is not for training."""
    if not words or words[0].startswith("-"):
        return words  # the training files are yet to come
    spelled: list[str] = []
    for word in words:
        if spelled[-2:-1] == ["--val"] and _without_numbers(word) == _without_numbers(spelled[-1]):
            spelled.append("--val")
        spelled.append(word)
    return spelled


def _without_numbers(path: str) -> list[str]:
    return re.split(r"\d+", path)
