"""Files whose rows are numbered, and the numbers that come back."""

import torch

import rowfeed as rf


def csv_text(rows):
    return "x\n" + "".join(f"{row}.5\n" for row in rows)


def put(folder, *names):
    """Ten rows in each file. Returns all their numbers."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(csv_text(range(10 * number, 10 * number + 10)))
    return list(range(10 * len(names)))


def numbers(data, **options):
    """The first value of each row of a shuffled epoch, sorted."""
    batches = rf.Loader(data, 1000, shuffle=True, **options)
    return sorted(torch.cat([batch[:, 0] for batch in batches]).long().tolist())


def rows_at(url, options=None):
    return numbers(rf.read_csv(url, storage_options=options, standardize=False))
