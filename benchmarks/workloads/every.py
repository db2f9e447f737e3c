"""What is measured, and what each figure must reach."""

from benchmarks.files.inputs import SORTED_ROWS, STORED_FORMS
from benchmarks.files.mixed_tables import FORMATS, PUBLIC_DATA
from benchmarks.harness.targets import Target, Workload, at_most, growth, projected, times, trial
from benchmarks.workloads.lanes import LANES_WORKLOAD
from benchmarks.workloads.language import LANGUAGE_WORKLOADS
from benchmarks.workloads.media import MEDIA_WORKLOADS
from benchmarks.workloads.shared_scan import SHARED_SCAN_WORKLOADS

STREAMERS = ["polars", "duckdb", "pyarrow"]
SIZES = {"usual": "dense.csv", "tenfold": "tenfold.csv"}


def beside_streamers(file, **options):
    peers = {name: trial(f"peers.tables.{name}", file, **options) for name in STREAMERS}
    return {"rowfeed": trial("tables.epoch", file, **options), **peers}


def parquet(title, file):
    trials = {
        "rowfeed": trial("tables.epoch", file),
        "pyarrow, unshuffled": trial("peers.tables.pyarrow_parquet", file),
    }
    return Workload(title, trials, [times("rowfeed", ["pyarrow, unshuffled"], least) for least in (0.8, 1)])


# The least multiple of polars in each of `FORMATS`.
PASSES = {
    "first pass": ("first_pass.first_epoch", (1, 1, 0.35)),
    "later epoch": ("first_pass.later_epoch", (3, 2.5, 0.8)),
    "stream": ("first_pass.streamed_epoch", (2, 2, 0.7)),
}


def in_every_format(title, table, share=1):
    trials, targets = {}, []
    for place, (suffix, form) in enumerate(FORMATS.items()):
        trials[f"{form}, polars"] = trial("peers.tables.polars_mixed", f"{table}.{suffix}")
        for name, (function, bounds) in PASSES.items():
            trials[f"{form}, {name}"] = trial(function, f"{table}.{suffix}")
            targets.append(times(f"{form}, {name}", [f"{form}, polars"], round(share * bounds[place], 2)))
    return Workload(title, trials, targets)


def prepared_in_place():
    trials, targets = {}, []
    for suffix, form in FORMATS.items():
        file, peer = f"mixed.{suffix}", f"{form}, polars"
        trials[peer] = trial("peers.tables.polars_mixed", file, prepared=True)
        for name, function in (
            ("epoch", "epoch"),
            ("first pass", "first_epoch"),
            ("stream", "streamed_epoch"),
        ):
            trials[f"{form}, {name}"] = trial(f"preparing.{function}", file)
            targets.append(times(f"{form}, {name}", [peer], 1.5 if name == "epoch" else None))
    return Workload("The mixed table with a filter, two derived columns and a join", trials, targets)


def streams_and_mixes():
    kinds = {
        "Dataset": {},
        "stream": {"streaming": True},
        "mix of two": {"parts": 2},
        "mix of two streams": {"parts": 2, "streaming": True},
    }
    trials = {
        f"{form}, {name}": trial("first_pass.open_epoch", f"mixed.{suffix}", **options)
        for suffix, form in FORMATS.items()
        for name, options in kinds.items()
    }
    pairs = {"stream": "Dataset", "mix of two": "Dataset", "mix of two streams": "stream"}
    targets = [
        times(f"{form}, {a}", [f"{form}, {b}"], 0.8) for form in FORMATS.values() for a, b in pairs.items()
    ]
    return Workload("The mixed table, once it is open, as a stream and in a mix", trials, targets)


def first_pass_memory():
    files = [f"mixed.{suffix}" for suffix in FORMATS] + ["dense.csv", "dense.parquet", "small-groups.parquet"]
    trials = {
        f"{file}{', stream' * streaming}": trial("growth.first_pass_memory", file, streaming=streaming)
        for file in files
        for streaming in (False, True)
    }
    targets = [at_most(name, "peak MB", 300 if ".parquet" in name else 200) for name in trials]
    return Workload(
        "Opening, splitting and two epochs, above `import torch`", trials, targets, once=True, fresh=True
    )


SORTED_FILES = [f"sorted-{size}.{form}" for size in SORTED_ROWS for form in STORED_FORMS]


def shuffled_in_place():
    def ahead(file, full):
        title = f"{file}: points of accuracy above a full shuffle"
        return Target(title, lambda m: m[file]["accuracy %"] - m[full]["accuracy %"], -0.5)

    trials, targets = {}, []
    for size in SORTED_ROWS:
        full = f"sorted-{size}, full shuffle"
        trials[full] = trial("training.on_sorted_file", f"sorted-{size}.polars.parquet", order="full")
        for form in STORED_FORMS:
            file, least = f"sorted-{size}.{form}", 0.97 if form == "csv.gz" else 0.95
            trials[file] = trial("training.on_sorted_file", file, order="rowfeed")
            targets += [
                Target(f"{file}: entropy", lambda m, f=file: m[f]["entropy"], least),
                ahead(file, full),
            ]
    return Workload("One epoch on sorted gzip and Parquet files", trials, targets, once=True)


def speed_in_place():
    trials = {
        "mixed.csv.gz, first pass": trial("first_pass.first_epoch", "mixed.csv.gz"),
        "mixed.csv.gz, polars": trial("peers.tables.polars_mixed", "mixed.csv.gz"),
        **{file: trial("tables.epoch", file) for file in ("dense.csv.gz", "dense.csv")},
        **{f"{file}, later": trial("first_pass.later_epoch", file) for file in ("mixed.csv.gz", "mixed.csv")},
    }
    targets = [
        times("mixed.csv.gz, first pass", ["mixed.csv.gz, polars"], 0.7),
        times("dense.csv.gz", ["dense.csv"], 0.334),
        times("mixed.csv.gz, later", ["mixed.csv, later"], 0.334),
    ]
    for file in (file for file in SORTED_FILES if file.endswith(".parquet")):
        trials[file] = trial("tables.epoch", file)
        trials[f"{file}, peer"] = trial("peers.tables.pyarrow_parquet", file)
        targets.append(times(file, [f"{file}, peer"], 0.4 if "pyarrow" in file else 0.2))
    return Workload("Shuffling gzip and sorted Parquet. The peer is pyarrow, unshuffled", trials, targets)


REMOTE_STREAMS = [f"mixed.{suffix}" for suffix in FORMATS] + ["dense.csv", "dense.parquet"]

WORKLOADS = {
    "mixed": in_every_format(
        "Numbers, categories and a time, standardized, in shuffled batches of 1,024", "mixed"
    ),
    "adult": in_every_format("The same for Adult, repeated to 100 MB", "adult", 0.8),
    "criteo-real": in_every_format("The same for rows of Criteo, repeated to 100 MB", "criteo", 0.8),
    "prepared": prepared_in_place(),
    "sequences": Workload(
        "A table with a history of up to 50 ids, from Parquet, in shuffled batches of 1,024",
        {
            "rowfeed": trial("sequences.epoch", "clicks.parquet"),
            "rowfeed, opened again": trial("sequences.opened_again", "clicks.parquet"),
            "rowfeed, new file": trial("sequences.first_epoch", "clicks.parquet"),
            "rowfeed, CSV": trial("sequences.epoch", "clicks.csv"),
            "pad_sequence": trial("sequences.by_hand", "clicks.parquet", in_numpy=False),
            "padded in NumPy": trial("sequences.by_hand", "clicks.parquet", in_numpy=True),
        },
        [
            times("rowfeed", ["pad_sequence"], 10),
            *(
                times(ours, ["pad_sequence", "padded in NumPy"], 10 if ours == "rowfeed" else None)
                for ours in ("rowfeed", "rowfeed, opened again", "rowfeed, new file", "rowfeed, CSV")
            ),
        ],
    ),
    "windows": Workload(
        "Windows of 56 and 14 rows over 1,000 series, from a CSV, in shuffled batches of 1,024",
        {
            "rowfeed": trial("windows.epoch", "sales.csv"),
            "rowfeed, new file": trial("windows.first_epoch", "sales.csv"),
            "rowfeed, in time order": trial("windows.epoch", "sales-by-time.csv"),
            "by hand": trial("windows.hand_written", "sales.csv"),
            "by hand, 2 workers": trial("windows.hand_written", "sales.csv", workers=True),
        },
        [
            times(ours, ["by hand", "by hand, 2 workers"], 10 if ours == "rowfeed" else None)
            for ours in ("rowfeed", "rowfeed, new file", "rowfeed, in time order")
        ],
    ),
    "windows-memory": Workload(
        "Their memory, from the call to the end of an epoch, above `import torch`",
        {
            "usual": trial("growth.windows_memory", "sales.csv"),
            "tenfold": trial("growth.windows_memory", "tenfold-sales.csv"),
        },
        [growth("peak MB", *SIZES, 1.2)],
        once=True,
        fresh=True,
    ),
    "mixes": streams_and_mixes(),
    "dense": Workload(
        "CSV of 28 floats and a label, shuffled, batches of 1,024",
        {
            **beside_streamers("dense.csv"),
            "pandas": trial("peers.tables.pandas", "dense.csv"),
            "rowfeed, first open": trial("tables.first_epoch", "dense.csv"),
            "rowfeed, cache()": trial("tables.cached_epoch", "dense.csv"),
            "index_select in memory": trial("peers.tables.index_select", "dense.csv"),
            "rowfeed, full shuffle": trial("tables.epoch", "dense.csv", shuffle="full"),
            "rowfeed in DataLoader": trial("tables.stock_loader", "dense.csv"),
            "offset list in DataLoader": trial("peers.tables.offset_list", "dense.csv"),
        },
        [
            times("rowfeed", ["polars"], 4.5),
            times("rowfeed", STREAMERS, 4),
            times("rowfeed, first open", ["polars"], 1.2),
            times("rowfeed, first open", STREAMERS, 1.7),
            times("rowfeed, cache()", ["index_select in memory"], 1),
            times("rowfeed, full shuffle", ["offset list in DataLoader"], 30),
            times("rowfeed in DataLoader", ["offset list in DataLoader"], 10),
        ],
    ),
    "libraries": Workload(
        "The dense CSV beside data libraries",
        {
            "rowfeed": trial("tables.epoch", "dense.csv"),
            "Hugging Face, streaming": trial("peers.libraries.huggingface", "dense.csv", streaming=True),
            "Hugging Face, converted": trial("peers.libraries.huggingface", "dense.csv", streaming=False),
            "LitData, converted": trial("peers.libraries.litdata", "dense.csv"),
            "MosaicML Streaming, converted": trial("peers.libraries.mosaic", "dense.csv"),
            "Ray Data": trial("peers.libraries.ray_data", "dense.csv"),
        },
        [
            times("rowfeed", [peer])
            for peer in (
                "Hugging Face, streaming",
                "Hugging Face, converted",
                "LitData, converted",
                "MosaicML Streaming, converted",
                "Ray Data",
            )
        ],
    ),
    "small-batches": Workload(
        "The dense CSV in batches of 32",
        beside_streamers("dense.csv", batch_size=32),
        [times("rowfeed", STREAMERS, 2.5)],
    ),
    "long": Workload(
        "Numbers written as %.18e", beside_streamers("long.csv"), [times("rowfeed", STREAMERS, 2.5)]
    ),
    "wide": Workload(
        "785 small integers a row", beside_streamers("wide.csv"), [times("rowfeed", STREAMERS, 2.5)]
    ),
    "criteo": Workload(
        "13 integer and 26 categorical columns, with gaps",
        beside_streamers("criteo.tsv"),
        [times("rowfeed", ["polars"], 1.5), times("rowfeed", STREAMERS, 2.5)],
    ),
    "quoted": Workload(
        "The same with its text in quotes", beside_streamers("quoted.tsv"), [times("rowfeed", STREAMERS)]
    ),
    "parquet": parquet("Parquet with pyarrow's default row groups", "dense.parquet"),
    "parquet-small": parquet("Parquet with row groups of 4,096", "small-groups.parquet"),
    "text": Workload(
        "Shuffled and padded characters, batches of 128",
        {
            "rowfeed": trial("texts.epoch", "titles.txt"),
            "line reader": trial("texts.line_reader", "titles.txt"),
        },
        [times("rowfeed", ["line reader"], 30)],
    ),
    "buckets": Workload(
        "Padding on skewed lengths",
        {
            "plain": trial("texts.padding", "titles.txt", bucket=False),
            "bucketed": trial("texts.padding", "titles.txt", bucket=True),
        },
        [at_most("bucketed", "padding %", 10)],
        once=True,
    ),
    **LANGUAGE_WORKLOADS,
    "streams": Workload(
        "A stream's first batch, and memory over generated rows",
        {
            **{size: trial("texts.stream_start", file) for size, file in SIZES.items()},
            "generator": trial("texts.generated"),
        },
        [
            *(at_most(size, "first batch ms", 1000) for size in SIZES),
            Target(
                "peak memory, 100 million rows / 10 million",
                lambda m: m["generator"]["peak MB at 100 million"] / m["generator"]["peak MB at 10 million"],
                most=1.2,
            ),
        ],
        once=True,
    ),
    "images": Workload(
        "JPEGs of about 500 by 375, batches of 64",
        {
            "rowfeed": trial("arrays.images", "photos"),
            "Pillow in DataLoader": trial("arrays.pillow", "photos"),
        },
        [times("rowfeed", ["Pillow in DataLoader"], 1.3)],
    ),
    **MEDIA_WORKLOADS,
    "hdf5": Workload(
        "32x32x3 bytes a row in gzip chunks of 64 rows, batches of 256",
        {
            "rowfeed": trial("arrays.hdf5", "images.h5"),
            "h5py in DataLoader": trial("arrays.h5py_by_row", "images.h5"),
            "h5py in order": trial("arrays.h5py_in_order", "images.h5"),
        },
        [times("rowfeed", ["h5py in DataLoader"], 30), times("rowfeed", ["h5py in order"], 1)],
    ),
    "sorted": Workload(
        "One epoch on a file sorted into ten classes",
        {
            "rowfeed": trial("training.on_sorted_file", "sorted.csv", order="rowfeed"),
            "rowfeed, blocks as for huge data": trial("training.on_sorted_file", "sorted.csv", order="huge"),
            "full shuffle in memory": trial("training.on_sorted_file", "sorted.csv", order="full"),
            "shuffle buffer of 10,000": trial("training.on_sorted_file", "sorted.csv", order="buffer"),
        },
        [
            times(name, ["full shuffle in memory"], 0.98, "entropy")
            for name in ("rowfeed", "rowfeed, blocks as for huge data")
        ],
        once=True,
    ),
    "in-place": shuffled_in_place(),
    "in-place-room": Workload(
        "The cache and memory that those files take",
        {file: trial("growth.in_place", file) for file in SORTED_FILES},
        [
            at_most(file, *bound)
            for file in SORTED_FILES
            for bound in (("cache / file", 0.1), ("peak MB", 400))
        ],
        once=True,
        fresh=True,
    ),
    "in-place-speed": speed_in_place(),
    "training": Workload(
        "A 28-64-1 MLP on one torch thread, batches of 1,024",
        {
            "from the CSV": trial("training.from_file", "dense.csv"),
            "from memory": trial("training.from_file", "dense.csv", in_memory=True),
        },
        [times("from the CSV", ["from memory"], 0.9)],
    ),
    "fit": Workload(
        "fit beside a plain loop, on the same batches",
        {
            f"{name} at {size}": trial(
                "training.loop_or_fit", "dense.csv", batch_size=size, use_fit=name == "fit"
            )
            for size in (32, 1024)
            for name in ("fit", "loop")
        },
        [growth("rows/s", f"fit at {size}", f"loop at {size}", 1.05) for size in (32, 1024)],
    ),
    "opening": Workload(
        "Opening a file again, its first batch, and resuming at 90% of an epoch",
        {
            **{size: trial("tables.opening", file) for size, file in SIZES.items()},
            "resume": trial("tables.resuming", "dense.csv"),
        },
        [
            *(at_most(size, "open ms", 50) for size in SIZES),
            *(at_most(size, "first batch ms", 200) for size in SIZES),
            at_most("resume", "first batch ms", 1000),
        ],
    ),
    "remote": Workload(
        "The dense CSV over HTTP, with 30 ms added to each request",
        {
            "default blocks": trial("remote.epoch", "dense.csv"),
            "blocks of 256 KiB": trial("remote.epoch", "dense.csv", block_size=256 << 10),
        },
        [
            Target(
                f"{name}: delayed / undelayed",
                lambda m, n=name: m[n]["rows/s"] / m[n]["undelayed rows/s"],
                0.5,
            )
            for name in ("default blocks", "blocks of 256 KiB")
        ],
        once=True,
    ),
    "remote-start": Workload(
        "A stream's first shuffled batch over HTTP, with 30 ms added to each request",
        {file: trial("remote.stream_start", file) for file in REMOTE_STREAMS},
        [at_most(file, "first batch ms", 500) for file in REMOTE_STREAMS],
    ),
    "order": Workload(
        "10^10 rows on 1,024 ranks, through ten changes of world size",
        {"rank": trial("simulation.ten_billion_rows")},
        [
            at_most("rank", "slowest plan s", 2),
            at_most("rank", "peak MB", 200),
            at_most("rank", "state bytes", 4000),
        ],
        once=True,
        fresh=True,
    ),
    "memory": Workload(
        "Scanning and one shuffled epoch, with peak memory above `import torch`",
        {size: trial("growth.scan_and_epoch", file) for size, file in SIZES.items()},
        [
            at_most("usual", "peak MB", 300),
            growth("peak MB", *SIZES, 1.2),
            at_most("tenfold", "index bytes/row", 4),
            *(projected("1 TB", figure, "data MB", 1e6, *SIZES) for figure in ("index MB", "scan s")),
        ],
        once=True,
        fresh=True,
    ),
    "formats-memory": first_pass_memory(),
    "files": Workload(
        "Folders of small files",
        {size: trial("growth.scan_and_epoch", f"{size}-files") for size in ("some", "many")},
        [
            projected("100,000 files", figure, "files", 100_000, "some", "many")
            for figure in ("index MB", "scan s", "open again s", "opening peak MB")
        ],
        once=True,
        fresh=True,
    ),
    "global-batch": LANES_WORKLOAD,
    **SHARED_SCAN_WORKLOADS,
    "huge": Workload(
        "A CSV larger than the machine's memory, which is deleted afterwards",
        {
            "warm": trial("growth.under_pressure", "dense.csv"),
            "disk": trial("growth.disk", "huge.csv", cold=True),
            "huge": trial("growth.under_pressure", "huge.csv", cold=True),
        },
        [
            Target(
                "MB/s, huge / the lower of disk and warm",
                lambda m: m["huge"]["MB/s"] / min(m["disk"]["MB/s"], m["warm"]["MB/s"]),
                0.8,
            ),
            growth("anonymous MB", "warm", "huge", 1.2),
        ],
        once=True,
        fresh=True,
    ),
}
OPT_IN = ["huge", "media-memory", *([] if PUBLIC_DATA.is_dir() else ["adult", "criteo-real"])]
