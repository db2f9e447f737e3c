"""Every recorded case, by the name of its kind and then its own."""

from functools import partial

import numpy as np

import rowfeed as rf
from tests.released import user_code
from tests.released.case import Case, reading
from tests.released.inputs import PICTURES
from tests.released.rows import COUNT

csv, text, jsonl = (partial(reading, reader) for reader in (rf.read_csv, rf.read_text, rf.read_jsonl))
parquet, npy = partial(reading, rf.read_parquet), partial(reading, rf.read_npy)

NUMBERS = {"features": ["id", "size"], "label": "kind"}
MIXED = {"features": ["id", "size", "city"], "label": "kind"}
SKIP = {"on_error": "skip", "max_bad_fraction": 0.2}
PATHS = [f"pictures/{name}" for name in PICTURES]


def hdf5(features="x", **options):
    return reading(rf.read_hdf5, "arrays.h5", features=features, **options)


def images(path, **options):
    # Resizing may round a pixel the other way on another CPU: one level in 255, over a deviation of 0.22.
    return (
        reading(rf.read_images, path, **{"size": (1, 2), **options}).loading(batch_size=2).but(tolerance=0.02)
    )


def part(index, *fractions, **options):
    return lambda data: data.split(*fractions, seed=3, **options)[index]


def cached(case):
    return case.but(view=lambda data: case.view(data).cache(), column=None)


numbers, mixed = csv("table.csv", **NUMBERS), csv("table.csv", **MIXED)
scaled = mixed.reading(standardize=True)
big_csv = csv("big.csv", label="y", drop=["unused"]).big(20_000)
wide_csv = csv("wide.csv", label=-1).big(40_000)
CSV = {
    "numbers with gaps": numbers.but(column="size"),
    "inferred columns": csv("table.csv", label="kind").but(is_corrected=True),  # "local_day" is a date
    "categories": mixed.loading(window=120, block_size=130).but(column="city"),
    "hashed categories": numbers.reading(features=["id", "user"], max_categories=5),
    "rare categories": numbers.reading(features=["city", "user"], min_count=2),
    "dates": numbers.reading(features=["day", "local_day"], dates={"local_day": "%d/%m/%Y"}),
    "standardize": scaled.reading(label="amount"),
    "one_hot": mixed.reading(one_hot=True).loading(window=200),
    "sample_weight": numbers.reading(sample_weight="weight", missing="zero").loading(window=120),
    "several labels": numbers.reading(label=["amount", "weight"], missing="nan"),
    "label_map": numbers.reading(label_map={"maybe": "no"}, classes=["yes", "no"], na_values=[5]),
    "text column": mixed.reading(text="note", features=["id", "city", "note"]).loading(window=400),
    "headerless": csv("headerless.csv", label=-1),
    "skipped rows": csv("bad_rows.csv", **NUMBERS, **SKIP).loading(window=100).but(column="user"),
    "gzip": csv("table.csv.gz", **NUMBERS),
    "several files": csv("parts", **NUMBERS).loading(window=100, block_size=200),
    "first part": scaled.but(view=part(0, 0.7, 0.3)).loading(window=120),
    "second part": scaled.but(view=part(1, 0.5, 0.5), column="id"),
    "stratified part": scaled.but(view=part(0, 0.7, 0.3, stratify=True)),
    "grouped part": numbers.but(view=part(0, 0.7, 0.3, groups="user")),
    "part in order": numbers.but(view=part(1, 10, 13, shuffle=False)),
    "subset": numbers.but(view=lambda data: data.subset(np.arange(14) * 5 % COUNT), column="id"),
    "subset by range": numbers.but(view=lambda data: data.subset(range(4, 19))),
    "cached": cached(csv("bad_rows.csv", **MIXED, **SKIP)).loading(window=120),
    "big": big_csv,
    "big, small window": big_csv.loading(window=600_000),
    "big, cached": cached(big_csv).loading(window=600_000),
    "wide": wide_csv,
}

ORDERS = {
    "unshuffled": numbers.order(shuffle=False),
    "drop_last": numbers.order(drop_last=True),
    "full shuffle": numbers.order(shuffle="full"),
    "balance": numbers.order(balance=True),
    "balance by share": numbers.order(balance={"no": 0.5, "yes": 0.25, "maybe": 0.25}),
    "weights": numbers.order(weights=1.0 + np.arange(COUNT) % 4),
    "rank 0 of 2": numbers.order(rank=0, world_size=2, batch_size=3, window=100),
    "rank 1 of 2": numbers.order(rank=1, world_size=2, batch_size=3, window=100),
    "transform": numbers.but(view=lambda data: data.with_transform(user_code.noisy)).order(),
    "map": numbers.but(view=lambda data: data.map(user_code.noisy_batch)).order(),
}

words = text("labelled.txt", label=-1, tokenizer="word")
big_text = text("big.txt", label=-1).big(8000)
TEXT = {
    "word": words.loading(window=300).but(column="text"),
    "char": words.reading(tokenizer="char", max_length=6),
    "inferred tokenizer": text("chinese.txt", label=0),
    "small vocabulary": words.reading(max_vocab=7, pad_to=3),
    "no label": text("lines.txt"),
    "no tokenizer": words.reading(tokenizer=None).loading(window=300),
    "function": words.reading(tokenizer=user_code.word_lengths).but(needed_again=("tokenizer",)),
    "hugging face": words.reading(tokenizer="tokenizer.json").loading(window=300),
    "bucket": words.order(bucket=True, batch_size=3, window=600),
    "pack": text("lines.txt", tokenizer="word", pack=4),
    "first part": words.but(view=part(0, 0.6, 0.4)),
    "cached": cached(words).loading(window=300),
    "big": big_text,
    "big, bucket": big_text.loading(bucket=True, window=2_000_000),
    "big, cached": cached(big_text),
    "big, pack": text("big.txt", tokenizer="word", pack=64).big(1000),
}

RECORDS = {
    "jsonl": jsonl("nested.jsonl", label="clicked", drop=["tags"]).loading(window=200).but(column="user.age"),
    "jsonl, multilabel": jsonl("nested.jsonl", label="tags", task="multilabel", features=["embedding"]),
    "jsonl, skipped rows": jsonl("bad_rows.jsonl", label="clicked", features=["id"], **SKIP),
    "jsonl, big": jsonl("big.jsonl", label="clicked").big(2500),
    "parquet": parquet("table.parquet", label="kind", drop=["note"]).loading(window=300).but(column="city"),
    "parquet, text": parquet("table.parquet", label="kind", text="note", features=["note"]),
    "parquet, lists": parquet("nested.parquet", label="clicked", standardize=True, drop=["tags"]),
    "parquet, partitions": parquet("partitions", label="kind").loading(window=200).but(column="shop"),
    "parquet, rank 1 of 2": parquet("table.parquet", **NUMBERS).order(rank=1, world_size=2, batch_size=3),
    "parquet, big": parquet("big.parquet", label="y").big(10_000),
    "parquet, big, small window": parquet("big.parquet", label="y").big(10_000).loading(window=300_000),
}

big_chunks = reading(rf.read_hdf5, "big.h5", features="chunked", label="y").big(1000)
ARRAYS = {
    "hdf5": hdf5(label="classes").loading(window=100, block_size=8).but(column="classes"),
    "hdf5, chunks": hdf5("group/chunked", label="classes").loading(window=200, block_size=48),
    "hdf5, sparse integers": hdf5(label="sparse_integers"),
    "hdf5, sparse classes": hdf5(label="sparse_integers", task="classification"),
    "hdf5, bool labels": hdf5(label="flags"),
    "hdf5, text labels": hdf5(label="words").but(column="words"),
    "hdf5, byte labels": hdf5(label="bytes"),
    "hdf5, float labels": hdf5(label="amounts").loading(window=100),
    "hdf5, several labels": hdf5(label="pairs").but(column="pairs"),
    "hdf5, multilabel": hdf5(label="tags", task="multilabel"),
    "hdf5, no label": hdf5(),
    "hdf5, first part": hdf5(label="amounts").but(view=part(0, 0.7, 0.3)),
    "hdf5, second part": hdf5(label="amounts").but(view=part(1, 0.5, 0.5)),
    "hdf5, cached": cached(hdf5("group/chunked", label="classes")),
    "hdf5, big": big_chunks.reading(features="x"),
    "hdf5, big chunks": big_chunks,
    "hdf5, big chunks, small window": big_chunks.loading(window=300_000),
    "npy": npy("x.npy", label="y.npy").loading(window=100).but(needed_again=("label",), column="label"),
    "npy, float labels": npy("big_endian.npy", label="amounts.npy").but(needed_again=("label",)),
    "npy, no label": npy("x.npy"),
    "npy, balance": npy("x.npy", label="y.npy").order(balance=True),
    "npy, big": npy("big_x.npy", label="big_y.npy").big(10_000),
}

IMAGES = {
    "class folders": images("classes", size=3).but(column="label"),
    "empty class folder": images("with_empty_class"),
    "list": images(PATHS, labels=list("cabcabcab")).but(column="path"),
    "list, float labels": images(PATHS, labels=np.arange(9) / 2, mean=0.5, std=0.25),
    "csv table": images("pictures.csv", label="kind").but(column="kind"),
    "parquet table": images("pictures.parquet"),
    "dict of columns": images({"file": PATHS, "good": [n % 3 == 0 for n in range(9)]}, label="good"),
    "several labels": images("pictures.csv", label=["age", "a"]),
    "multilabel": images("pictures.csv", label=["a", "b"], task="multilabel"),
    "no label": images("pictures/*.png"),
    "augment": images("classes", size=2, augment=True),
    "first part": images("classes", augment=True).but(view=part(0, 7, 2)),
    "transform": images("classes", size=None, transform=user_code.corner),
    "broken file": images("with_broken_file", **SKIP).but(column="path"),
    "balance": images("with_empty_class", augment=True).order(balance=True),
    "cached": cached(images("classes")),
    "cached, augment": cached(images("classes", augment=True)),
}

csv_stream = mixed.reading(streaming=True)
STREAMS = {
    "csv": csv_stream.reading(standardize=True),
    "csv, windows": csv_stream.order(window=150, block_size=100),
    "csv, unshuffled": numbers.reading(streaming=True).order(shuffle=False),
    "csv, rank 1 of 2": csv_stream.order(rank=1, world_size=2, batch_size=3),
    "csv, several files": csv("parts", **NUMBERS, streaming=True).loading(window=150, block_size=70),
    "csv, skipped rows": csv("bad_rows.csv", **NUMBERS, **SKIP, streaming=True).loading(
        window=150, block_size=70
    ),
    "csv, transform": numbers.reading(streaming=True, transform=user_code.noisy).order(block_size=200),
    "gzip": csv("table.csv.gz", **NUMBERS, streaming=True).loading(window=150),
    "gzip files": csv(["table.csv.gz", "other.csv.gz"], **NUMBERS, streaming=True).order(window=150),
    "jsonl": jsonl("nested.jsonl", label="clicked", drop=["tags"], streaming=True).loading(
        window=300, block_size=150
    ),
    "text": words.reading(streaming=True).loading(window=400),
    "text, pack": text("lines.txt", tokenizer="word", pack=4, streaming=True),
    "big csv": big_csv.reading(streaming=True),
    "wide csv": wide_csv.reading(streaming=True),
    "wide gzip": csv("wide.csv.gz", label=-1, streaming=True).big(8000),
    "big jsonl": RECORDS["jsonl, big"].reading(streaming=True),
    "big text": big_text.reading(streaming=True),
}


def own(make, *arguments, **options):
    return Case(lambda: make(*arguments, **options))


def mix(*, streaming=False, **options):
    def read():
        first = numbers.open()
        return rf.mix([first, rf.read_csv("other.csv", like=first, streaming=streaming)], seed=2, **options)

    return Case(read)


OWN = {
    "map-style": own(rf.from_dataset, user_code.Samples()),
    "map-style, part": own(rf.from_dataset, user_code.Samples()).but(view=part(0, 0.7, 0.3, stratify=True)),
    "pad_collate": own(rf.from_dataset, user_code.Sequences()).loading(collate_fn=rf.pad_collate),
    "iterable": own(rf.from_dataset, user_code.IterableSamples()).loading(window=3000),
    "stateful iterable": Case(lambda: rf.from_dataset(user_code.StatefulSamples())).loading(shuffle=False),
    "generator": own(rf.from_generator, user_code.samples),
    "random generator": own(rf.from_generator, user_code.random_samples).loading(shuffle=False),
    "generator, rank 1 of 2": own(rf.from_generator, user_code.samples).loading(rank=1, world_size=2),
    "sharded generator": own(rf.from_generator, user_code.shard_of_samples).loading(rank=0, world_size=2),
    "batched generator": own(rf.from_generator, user_code.batches, batched=True).loading(window=100),
    "batches as they are": own(rf.from_generator, user_code.batches, batched=True).loading(
        shuffle=False, batch_size=None
    ),
    "mix": mix(weights=[0.7, 0.3]),
    "mix, rank 1 of 2": mix().loading(rank=1, world_size=2, batch_size=3),
    "mix with a stream": mix(streaming=True, weights=[2, 1]),
    "mix, repeat": mix(repeat=True),
    "mix with a stream, repeat": mix(streaming=True, repeat=True),
}

KINDS = {
    "csv": CSV,
    "orders": ORDERS,
    "text": TEXT,
    "records": RECORDS,
    "arrays": ARRAYS,
    "images": IMAGES,
    "streams": STREAMS,
    "own": OWN,
}
CASES = {f"{kind}: {name}": case for kind, cases in KINDS.items() for name, case in cases.items()}

# A fresh read may spell or number these labels otherwise. Only what a saved schema gives is pinned.
LABEL_SPELLINGS = {
    "image table, 01 and 02": images("padded_labels.csv", label="kind"),
    "image table, 01 and 02 as classes": images("padded_labels.csv", label="kind", task="classification"),
    "image table, 00 and 01": images("padded_from_zero.csv", label="kind"),
    "image folders, 01 and 02": images("padded_classes"),
    "image folders, 1, 2 and 10": images("numbered_classes"),
    "image folders, NFD": images("nfd_classes"),
    "image table, NFD": images("nfd_labels.csv", label="kind"),
    "hdf5, NFD": hdf5(label="nfd"),
}
