"""Small tables for the tests of the readers."""

import warnings

import rowfeed as rf


def lines(header, rows, sep=","):
    return "".join(
        f"{sep.join(map(str, row))}\n" for row in ([header.split(",")] if header else []) + list(rows)
    )


def quietly(reader, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.DataWarning)
        return reader(*args, **options)


def plain(batch):
    """A batch as nested lists."""
    if isinstance(batch, dict):
        return {name: plain(value) for name, value in batch.items()}
    if isinstance(batch, tuple):
        return [plain(part) for part in batch]
    return batch.tolist() if hasattr(batch, "tolist") else batch


def streamed(path, **options):
    """The rows of a stream of features, in order."""
    stream = rf.read_csv(path, streaming=True, **options)
    return [row for batch in rf.Loader(stream, batch_size=512, shuffle=False) for row in batch.tolist()]
