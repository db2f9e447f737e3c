"""Training, validation and test files that would be read as one data set."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rowfeed.errors import listed, printable, quoted, warn
from rowfeed.storage.remote.urls import is_http, redacted

# A word of its own, as in "X_train.npy", "testSet.csv" and "val2017/", but not in "latest" or "devices".
_SPLIT = re.compile(
    r"(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z][a-z]))"
    r"((?i:train(?:ing)?|val(?:id(?:ation)?)?|eval|dev|test(?:ing)?))(?:set|data)?(?![a-z]|(?<=[A-Z])[A-Z])"
)
_FILES_SHOWN = 3


def splits_among(names: Sequence[str]) -> dict[str, list[str]]:
    """The paths of each split, going by the first word for one that tells a path from the others."""
    words = [[word.lower() for word in _SPLIT.findall(name)] for name in names]
    named = [own for own in words if own]
    # A word that all have, as in "test_run/train.csv" and "test_run/test.csv", is set aside once.
    while named and all(own[1:] for own in named) and len({own[0] for own in named}) == 1:
        for own in named:
            del own[0]
    splits = defaultdict(list)
    for name, own in zip(names, words, strict=True):
        if own:
            splits[own[0]].append(name)
    return splits


def warn_of_splits(path: str, found: Sequence[str]) -> None:
    """`found` are the files that the folder or glob `path` stands for."""
    names = [redacted(name).replace(os.sep, "/") for name in found]
    root = "".join(_shared_start(names).rpartition("/")[:2])
    names = [name.removeprefix(root) for name in names]
    splits = splits_among(names)
    if len(splits) < 2:
        return
    word = next((word for word in splits if word.startswith("train")), next(iter(splits)))
    own = splits[word]
    if choice := next((one for one in _choices(word, own) if _chosen_by(one, names) == own), None):
        argument = quoted(root + (choice if is_http(root) else choice.removesuffix("/")), None)
    else:
        shown = [quoted(root + name, None) for name in own[:_FILES_SHOWN]]
        argument = f"[{', '.join(shown + ['...'] * (len(own) > _FILES_SHOWN))}]"
    warn(
        f"{printable(redacted(path))} holds the splits {listed(splits)}, and their rows are read as one data "
        f"set. Read one, as in rf.read({argument}), and the others with like=. If they belong together, pass "
        "them as a list."
    )


def _choices(word: str, names: list[str]) -> list[str]:
    """A file, a folder or a glob that may stand for just these files."""
    shared = _shared_start(names)
    levels = zip(*(name.split("/") for name in names), strict=False)
    glob = "/".join(_pattern(word, parts) for parts in levels)
    return [shared[: shared.find("/") + 1], glob] if names[1:] else names


def _pattern(word: str, parts: Sequence[str]) -> str:
    if len(set(parts)) == 1:
        return parts[0]
    start = _shared_start(parts)
    end = _shared_start([part[::-1] for part in parts])[::-1]
    suffix = end[end.find(".") :] if "." in end else ""
    if (at := start.lower().find(word)) >= 0:
        return f"{start[: at + len(word)]}*{suffix}"
    return f"*{word}*{suffix}" if all(word in part for part in parts) else f"*{suffix}"


def _chosen_by(choice: str, names: list[str]) -> list[str]:
    if choice.endswith("/"):
        return [name for name in names if name.startswith(choice)]
    return [name for name in names if name.count("/") == choice.count("/") and fnmatchcase(name, choice)]


def _shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071
