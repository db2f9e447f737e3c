"""What is measured for a scan that ranks share, and what each figure must reach."""

from benchmarks.harness.targets import Target, Workload, projected, trial

_JOBS = {
    "one rank": {"ranks": 1},
    "each alone": {"ranks": 2, "folder_each": True, "alone": True},
    "one folder": {"ranks": 2},
    "two folders": {"ranks": 2, "folder_each": True},
}
_DENSE, _FILES = ("dense.csv", "tenfold.csv"), ("some-files", "many-files")


def _against_one_rank(title, files, least=None):
    def speedup(file, job, least=None, scans=1):
        def value(m):
            return scans * m[f"{file}, one rank"]["open s"] / m[f"{file}, {job}"]["open s"]

        return Target(f"{file}: two ranks, {job} / one rank", value, least)

    trials = {
        f"{file}, {job}": trial("shared_scan.first_open", file, **options)
        for file in files
        for job, options in _JOBS.items()
    }
    targets = [
        target
        for file in files
        for target in (
            speedup(file, "one folder", least),
            speedup(file, "two folders", least),
            speedup(file, "each alone", scans=2),  # the most that the machine allows
        )
    ]
    return Workload(title, trials, targets)


SHARED_SCAN_WORKLOADS = {
    "shared-scan": _against_one_rank(
        "The first open of a large CSV and of many, by ranks of one core each",
        ["tenfold.csv", "large-parts"],
        1.7,
    ),
    "shared-small": _against_one_rank(
        "The same for less data and smaller files", ["dense.csv", "medium-parts", "small-parts", "many-files"]
    ),
    "shared-formats": _against_one_rank(
        "The same for other data",
        ["gzip-parts", "mixed.jsonl", "small-groups.parquet", "criteo.tsv"],
    ),
    "shared-growth": Workload(
        "What more ranks do not shorten: one rank's merging, every rank's opening, and the store",
        {
            **{file: trial("shared_scan.serial_parts", file) for file in (*_DENSE, *_FILES, "large-parts")},
            "store": trial("shared_scan.store_rates"),
        },
        [
            *(
                projected("100 TB", figure, "data MB", 1e8, *_DENSE)
                for figure in ("divided s", "merging s", "sent MB", "index MB")
            ),
            projected("100,000 files", "open again s", "files", 100_000, *_FILES),
        ],
        once=True,
    ),
}
