"""The calls that a user would write for a draw."""

from functools import cache, partial

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import distributed
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.seams import files, reference
from tests.seams.draws import BLOCK

WEIGHTS = {"even": None, "weighted": [3, 1], "repeated": [1, 2], "staged": {0: [1, 0], 2: [1, 1]}}
READERS = {"chats": "chat", "tokens": "tokens", "pictures": "images", "tsv": "csv", "json": "jsonl"}
TEMPLATE = "{% for m in messages %}{{ m.content }} {{ 't1 ' if m.role == 'assistant' }}{% endfor %}"
MAIN_KEYS = ("numeric", "input_ids", "past", "value")


class SplitWords:
    eos_token_id = reference.END

    def __call__(self, texts):
        return [[int(word[1:]) for word in text.split()] for text in texts]


@cache
def fast_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({f"t{n}": n for n in range(reference.VOCABULARY)}, "t0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


class OwnSamples:
    def __init__(self, records):
        self.records = records

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        value, label = self.records[index]["value"], self.records[index]["label"]
        return torch.tensor([value, label / 2]), torch.tensor(float(label))


def own_samples(records):
    yield from OwnSamples(records)


def scaled(factor, x):
    """A transform, or with a batch a map."""
    if isinstance(x, tuple):
        return scaled(factor, x[0]), *x[1:]
    if isinstance(x, dict):
        return {key: value * factor if key in MAIN_KEYS else value for key, value in x.items()}
    if not isinstance(x, torch.Tensor):
        x = torch.from_numpy(np.array(x)).permute(2, 0, 1) / 255
    return x * factor


def opened(draw, part, folder, like=None):
    records = reference.records(draw, part)
    if part.format == "dataset":
        return rf.from_dataset(OwnSamples(records))
    if part.format == "generator":
        return rf.from_generator(partial(own_samples, records))
    like = like if like is not None and like.schema != rf.Schema() else None
    options = _of_any_part(draw, part, folder) | ({"like": like} if like else _of_a_first_part(draw, part))
    if part.format == "frame":
        data = rf.from_frame(files.table_of(draw, part, records), **options)
    else:
        paths = files.paths(folder, part)
        path = {"list": paths, "glob": f"{paths[0].parent}/part-*", "folder": paths[0].parent}[part.named]
        name = READERS.get(draw.content) or READERS.get(part.format, part.format)
        is_evident = draw.content not in ("tokens", "pictures") or part.format == "tar"
        data = (rf.read if part.by_any_reader and is_evident else getattr(rf, f"read_{name}"))(
            path, **options
        )
    if draw.content == "windows" and not like:
        return data.windows(past=reference.PAST, future=1, time="label", step="row")
    return data


def _of_any_part(draw, part, folder):
    """The options that `like=` does not repeat."""
    conditions = {"where": "label % 3 <> 1", "derive": "twice % 5 <> 0", "join": "price < 9"}
    where = " and ".join(text for op, text in conditions.items() if draw.ops in (op, "all"))
    options = {"where": where, "streaming": part.streaming, "pack": draw.pack == "option" and BLOCK}
    options |= {"derive": {"twice": "label * 2 + 1"}} if draw.ops in ("derive", "all") else {}
    options |= {"join": {"label": folder / "prices.csv"}} if draw.ops in ("join", "all") else {}
    options |= {"on_error": "skip", "max_bad_fraction": 0.5} if draw.bad_rows else {}
    if part.format == "bin":
        options |= {"dtype": "uint16", "eos": reference.END}
    elif part.format == "npy":
        options["label"] = files.labels_path(folder, part)
    elif part.format == "hdf5":
        options |= {"features": "x", "label": "label"}
    elif draw.content == "pictures" and part.format == "csv":
        options["root"] = folder
    elif draw.content == "text":
        options["tokenizer"] = fast_tokenizer() if draw.tokenizer == "fast" else SplitWords()
        options["label"] = part.format == "text" and -1
    return {name: value for name, value in options.items() if value}


def _of_a_first_part(draw, part):
    label = {"label": "label", "task": "regression"}
    numbers = [
        "value",
        *["twice"] * (draw.ops in ("derive", "all")),
        *["price"] * (draw.ops in ("join", "all")),
    ]
    match draw.content:
        case "numbers" | "windows":
            return label | {
                "features": numbers + ["colour"] * draw.categories,
                "standardize": draw.standardize,
            }
        case "raw":
            return {"raw": True, "features": [*numbers, "colour", "label"]}
        case "text" if part.format != "text":
            return label | {"text": "text", "features": ["text"]}
        case "chats":
            return {
                "tokenizer": fast_tokenizer(),
                "chat_template": TEMPLATE,
                "columns": ["prompt", "completion"],
            }
        case "tokens":
            return {}
        case "pictures":
            return label | {"features": "image", "size": 2, "mean": 0, "std": 1}
    return {"task": "regression"}


def divided(draw, data):
    """The two parts of a split or a fold."""
    match draw.view:
        case "by value":
            return data.split(by="label", at=reference.CUT)
        case "folds":
            return data.folds(3, seed=draw.seed)[draw.seed % 3]
    options = {
        "in order": {"shuffle": False},
        "stratified": {"stratify": "label"},
        "groups": {"groups": "label"},
    }
    return data.split(0.6, 0.4, seed=draw.seed, **options.get(draw.view, {}))


def is_split(draw):
    return draw.view not in (None, "indices", "slice", "mask", "few")


def viewed(draw, data):
    if draw.view is None or is_split(draw):
        return divided(draw, data)[draw.held_out] if draw.view else data
    count = len(reference.kept(draw, draw.parts[0]))
    chosen = reference.indices(draw, count)
    by_view = {"slice": slice(3, -1), "mask": np.isin(range(count), chosen)}
    return data.subset(by_view.get(draw.view, chosen))


def built(draw, folder):
    def cached(data, when):
        return data.cache() if draw.cache == when else data

    def finished(data):
        if draw.pack in ("end to end", "whole"):
            data = data.pack(BLOCK, whole=draw.pack == "whole", eos=reference.END)
        data = cached(data, "last")
        data = data.with_transform(partial(scaled, 2)) if draw.code in ("transform", "both") else data
        return data.map(partial(scaled, 3)) if draw.code in ("map", "both") else data

    first = cached(viewed(draw, cached(opened(draw, draw.parts[0], folder), "first")), "after the view")
    if not draw.mix:
        return finished(first)
    parts = [first, opened(draw, draw.parts[1], folder, like=first)]
    mix = partial(rf.mix, weights=WEIGHTS[draw.mix], seed=draw.seed, repeat=draw.mix == "repeated")
    return mix([*map(finished, parts)]) if draw.last == "mix" else finished(mix(parts))


def size_of(draw):
    """Six rows of a global batch go round one, two or three ranks."""
    size = {
        "batch_size": draw.batch,
        "global_batch_size": 6 * min(draw.batch, 4),
        "max_tokens": BLOCK + 4 * draw.batch,
    }
    return draw.size, size[draw.size]


def loader_of(draw, data, rank, workers=0):
    """What gives the batches, and what has the state."""
    options = {name: getattr(draw, name) for name in ("seed", "bucket", "drop_last", "window", "block_size")}
    options |= [size_of(draw)]
    options |= {} if distributed.is_initialized() else {"rank": rank, "world_size": draw.ranks}
    if draw.shuffle == "weights":
        options["weights"] = np.arange(len(data) if isinstance(data, rf.Dataset) else 9) % 2 == 0
    else:
        options["shuffle"] = draw.shuffle
    if draw.through == "sampler":
        sampler = rf.BatchSampler(data, **options)
        return DataLoader(data, batch_sampler=sampler), sampler
    make = rf.Loader.for_evaluation if draw.through == "evaluation" else rf.Loader
    loader = make(data, **options, num_workers=workers, threads=1 + draw.seed % 2 * bool(workers))
    return loader, loader
