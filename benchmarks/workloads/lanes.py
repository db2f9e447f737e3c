"""What is measured for `global_batch_size=`, and what each figure must reach."""

from benchmarks.harness.targets import Target, Workload, at_most, trial


def _held_to_targets(name):
    def figure(key):
        return lambda medians: medians[name][key]

    return [
        Target(f"{name}: of the plain loader's rate", figure("of plain"), 0.9),
        at_most(name, "most of a share", 1.3),
        Target(f"{name}: mean entropy", figure("mean entropy"), 0.97),
    ]


_TRIALS = {
    "CSV": trial("lanes.beside_plain", "sorted.csv"),
    "cached": trial("lanes.beside_plain", "sorted.csv", form="cached"),
    "mix": trial("lanes.beside_plain", "sorted.csv", form="mix"),
    "gzip": trial("lanes.beside_plain", "sorted-2m.csv.gz"),
    "polars' Parquet": trial("lanes.beside_plain", "sorted-2m.polars.parquet"),
    "pyarrow's Parquet": trial("lanes.beside_plain", "sorted-2m.pyarrow.parquet"),
    "polars' Parquet, tenfold": trial("lanes.beside_plain", "sorted-20m.polars.parquet"),
    "unsorted, small groups": trial("lanes.beside_plain", "small-groups.parquet"),
    "unsorted, large groups": trial("lanes.beside_plain", "dense.parquet"),
}
_PLANS = {
    "plan for text": trial("lanes.planning", block_rows=655, whole_blocks=False),
    "plan for row groups": trial("lanes.planning", block_rows=125_000, whole_blocks=True),
}
LANES_WORKLOAD = Workload(
    "global_batch_size= beside a plain loader, and on 8 ranks",
    _TRIALS | _PLANS,
    [
        *(target for name in _TRIALS for target in _held_to_targets(name)),
        *(at_most(name, *bound) for name in _PLANS for bound in (("plan s", 1), ("plan MB", 200))),
    ],
    once=True,
)
