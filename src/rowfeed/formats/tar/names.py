"""What members' names say: which are data, which make one sample, and what each holds."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from rowfeed.schema.features.media import audio, image
from rowfeed.storage.folders.hidden import is_hidden

Kind: TypeAlias = Literal["image", "audio", "json", "text", "binary"]
Grouping: TypeAlias = Literal["first dot", "last dot", "none"]
"""Where a key ends. With "none", each picture or clip is a sample by itself, as in class folders."""

MEDIA = ("image", "audio")
_BINARY = (
    *("npy", "npz", "pt", "pth", "pyd", "pkl", "pickle", "ten", "tb", "mp", "msg", "msgpack", "cbor", "bin"),
    *("safetensors", "h5", "parquet", "gz", "zst", "zip", "pdf", "mp4", "m4a", "mkv", "mov", "avi", "webm"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_BINARY, "binary"),
    **{suffix[1:]: "image" for suffix in image.SUFFIXES},
    **dict.fromkeys(("img", "image"), "image"),  # under which WebDataset writes a JPEG
    **{suffix[1:]: "audio" for suffix in audio.SUFFIXES},
    **dict.fromkeys(("json", "jsn"), "json"),
}
_SAME_FORMAT = {"jpeg": "jpg", "tiff": "tif", "aiff": "aif"}
_USUAL_COMPANIONS = ("cls", "txt", "json")
_OF_THE_SHARD = re.compile(r"__[^/]*__(/|\.[^/]*$)")  # WebDataset keeps such names for notes
_NOTES = {"Thumbs.db", "desktop.ini"}
_NOTES |= {f"{stem}.{suffix}" for stem in ("README", "readme", "LICENSE") for suffix in ("md", "txt", "rst")}
_FEW_MEMBERS = 8


def is_data(name: str) -> bool:
    own = name[name.rfind("/") + 1 :]
    if "." not in own or own in _NOTES:
        return False
    if name[0] not in "._" and "/." not in name and "/_" not in name:
        return True
    return not (_OF_THE_SHARD.match(name) or any(map(is_hidden, name.split("/"))))


def kind_of(name: str) -> Kind:
    """`name` may be a suffix alone."""
    return _KINDS.get(name.rpartition(".")[2].lower(), "text")


def parted(name: str, grouping: Grouping) -> tuple[str, str]:
    """A member's key and its suffix: "a/0" and "mask.png" for "a/0.mask.png"."""
    dot = name.index(".", name.rfind("/") + 1) if grouping == "first dot" else name.rindex(".")
    return name[:dot], name[dot + 1 :]


@lru_cache(4096)
def column_of(suffix: str) -> str:
    middle, _, last = suffix.lower().rpartition(".")
    return middle or (kind if (kind := kind_of(last)) in MEDIA else last)


def format_of(suffix: str) -> str:
    """A suffix as it is compared."""
    middle, dot, last = suffix.lower().rpartition(".")
    return middle + dot + _SAME_FORMAT.get(last, last)


def grouping_of(names: Sequence[str]) -> Grouping:
    """By some of a shard's members, which need not lie beside the others of their samples."""
    # What lies in a folder of its own, as labels/0.txt beside images/0.jpg does, is of no sample.
    folders = {name.rpartition("/")[0] for name in names if kind_of(name) in MEDIA}
    names = [name for name in names if name.rpartition("/")[0] in folders] or names
    parts = [parted(name, "first dot") for name in names]
    sizes, counts = Counter(key for key, _ in parts), Counter(suffix for _, suffix in parts)
    # The "12.jpg" of "cat.12.jpg" is no column's name.
    columns = {
        suffix: column_of(suffix)
        for suffix, count in counts.items()
        if "." not in suffix or (not suffix[0].isdigit() and (count > 1 or len(names) <= _FEW_MEMBERS))
    }
    whole = {key for key, suffix in parts if suffix in columns and sizes[key] > 1}
    if whole and 2 * len(whole) >= len(sizes):
        return "first dot"
    by_column = Counter(columns[suffix] for _, suffix in parts if suffix in columns)
    usual = [name for name, count in by_column.items() if count >= max(_FEW_MEMBERS / 2, len(names) / 8)]
    if len(usual) > 1 or any(name in _USUAL_COMPANIONS for name in usual):
        return "first dot"
    media, others = set[str](), set[str]()
    for name in names:
        (media if kind_of(name) in MEDIA else others).add(name.rpartition(".")[0])
    return "last dot" if media and 2 * len(media & others) >= len(media | others) else "none"
