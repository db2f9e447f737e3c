"""What a seed draws: some data, the way it is stored, and all that is then done with it."""

import random
from dataclasses import dataclass

TABLES = ("csv", "tsv", "jsonl", "json", "parquet", "arrow")
ARRAYS, OWN = ("hdf5", "npy"), ("dataset", "generator")
FORMATS = {
    "numbers": (*TABLES, "frame"),
    "raw": (*TABLES, "frame"),
    "windows": (*TABLES, "frame"),
    "arrays": (*ARRAYS, *OWN),
    "text": (*TABLES, "frame", "text", "text"),
    "chats": TABLES,
    "tokens": ("jsonl", "json", "parquet", "arrow", "bin"),
    "pictures": ("tar", "tar", "parquet", "arrow", "csv"),
}
WITH_TOKENS = ("text", "chats", "tokens")

# A value that is listed twice is drawn twice as often.
OF_A_PART = {
    "rows": (24, 60, 60, 130),
    "shards": ("one", "several", "an empty one", "a tiny one"),
    "compression": (None, None, None, None, "gz", "zst", "xz", "bz2", "lz4", "zip"),
    "named": ("list", "glob", "folder"),
    "by_any_reader": (False, True),
    "streaming": (False, False, True),
}
VIEWS = ("split", "in order", "stratified", "groups", "by value", "folds", "indices", "slice", "mask", "few")
OF_A_RUN = {
    "content": (*FORMATS, "numbers", "numbers", "text", "text"),
    "ops": (None, None, "where", "derive", "join", "all"),
    "bad_rows": (False, False, True),
    "categories": (False, True),
    "standardize": (False, True),
    "tokenizer": ("fast", "function"),
    "view": (None,) * 5 + VIEWS,
    "held_out": (False, True),
    "cache": (None, None, None, None, "first", "after the view", "last"),
    "pack": (None, None, None, "end to end", "whole", "option"),
    "mix": (None,) * 5 + ("even", "weighted", "staged", "repeated"),
    "code": (None, None, None, "transform", "map", "both"),
    "last": ("pack and code", "mix"),
    "shuffle": (False, False, True, True, True, True, "full", "weights"),
    "size": ("batch_size", "batch_size", "global_batch_size", "max_tokens"),
    "batch": (1, 4, 7, 16),
    "bucket": (False, False, True),
    "drop_last": (False, False, False, True),
    "window": (None, 500, 4000),
    "block_size": (None, None, 200),
    "through": ("loader",) * 6 + ("evaluation", "sampler", "stock"),
    "ranks": (1, 1, 2, 3),
    "workers": (0,) * 9 + (2,),
    "resume": (
        "same",
        "same",
        "other ranks",
        "other ranks",
        "other size",
        "other columns",
        "other cache",
        "a pickle",
    ),
    "reopened": ("afresh", "afresh", "from a pickle", "from a pickle, with no cache"),
}
BLOCK, MOST_TOKENS = 12, 8


@dataclass(frozen=True)
class Part:
    first_id: int
    format: str
    rows: int
    shards: str
    compression: str | None
    named: str
    by_any_reader: bool
    streaming: bool


@dataclass(frozen=True)
class Draw:
    seed: int
    parts: tuple[Part, ...]
    content: str
    ops: str | None
    bad_rows: bool  # some lack their label, and are skipped
    categories: bool
    standardize: bool
    tokenizer: str
    view: str | None  # of the first part
    held_out: bool  # whether it is the second part of a split
    cache: str | None
    pack: str | None
    mix: str | None
    code: str | None
    last: str  # whether a mix is packed and transformed, or is made of parts that are
    shuffle: bool | str
    size: str
    batch: int
    bucket: bool
    drop_last: bool
    window: int | None
    block_size: int | None
    through: str
    ranks: int
    workers: int  # of the run that is resumed
    resume: str
    reopened: str


def drawn(seed):
    """Only what has no meaning is left out. What rowfeed might not serve is drawn like all else."""
    run = _chosen(seed, OF_A_RUN)
    content = run["content"]
    parts = [_part(f"{seed} {first_id}", content, first_id) for first_id in (0, 200)[: 1 + bool(run["mix"])]]
    if content not in WITH_TOKENS:
        run |= {"pack": None, "bucket": False, "size": run["size"].replace("max_tokens", "batch_size")}
    run["bad_rows"] &= content in ("numbers", "text")
    if content != "numbers":
        run |= {"categories": False, "standardize": False}
        run["resume"] = run["resume"].replace("other columns", "same")
    if run["pack"] == "option" or content in ("chats", "tokens"):
        run["tokenizer"] = "function" if content == "text" else "fast"  # the first has an end token
    if content == "windows" and run["view"] not in ("indices", "slice", "mask", "few"):
        run["view"] = None  # their splits leave windows out, and have tests of their own
    if content == "tokens" and run["view"] == "stratified":
        run["view"] = "split"
    if any(part.format in (*OWN, *ARRAYS, "bin") for part in parts):
        run["ops"] = (
            "where" if run["ops"] == "where" and not any(one.format in OWN for one in parts) else None
        )
        run["view"] = "split" if run["view"] in ("groups", "by value", "stratified") else run["view"]
    if run["through"] == "evaluation" and run["mix"] == "repeated":
        run["mix"] = "even"
    if run["mix"] == "repeated" and run["pack"] and run["shuffle"]:
        run["last"] = "mix"  # or these few rows would go round until a buffer of blocks is full
    if run["mix"] == "repeated" and run["size"] == "global_batch_size":
        run["window"] = run["window"] or 4000  # or a million of them would be read for one window
    if run["through"] == "stock":
        run |= {"size": "batch_size", "bucket": False, "drop_last": False, "shuffle": bool(run["shuffle"])}
    return Draw(seed, tuple(parts), **run)


def values_in(draw):
    """Each dimension's name with its value."""
    own = {(name, getattr(draw, name)) for name in OF_A_RUN}
    return own | {(name, getattr(part, name)) for part in draw.parts for name in (*OF_A_PART, "format")}


def all_values():
    dimensions = OF_A_RUN | OF_A_PART | {"format": [kind for kinds in FORMATS.values() for kind in kinds]}
    return {(name, value) for name, values in dimensions.items() for value in values}


def _chosen(seed, dimensions):
    """Each by a generator of its own, so that a new dimension leaves a seed's other values alone."""
    return {name: random.Random(f"{seed} {name}").choice(values) for name, values in dimensions.items()}


def _part(seed, content, first_id):
    part = _chosen(seed, OF_A_PART | {"format": FORMATS[content]})
    kind = part["format"]
    if kind in (*OWN, "frame"):
        part |= {"shards": "one", "compression": None}
    if kind == "csv" and content == "pictures":  # a folder or a zip is searched for pictures, and one table
        part |= {
            "named": part["named"].replace("folder", "glob"),
            "compression": part["compression"] and "gz",
        }
    if kind == "tar" and part["compression"] in ("lz4", "zip"):
        part["compression"] = None  # no name of a tar ends so
    if kind in OWN:
        part["streaming"] = kind == "generator"
    return Part(first_id, **part)
