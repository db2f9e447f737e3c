"""One job on two ranks. Each rank notes what every call gave, warned of or refused."""

import json
import os
import sys
import warnings
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    Subset,
    TensorDataset,
)

import rowfeed as rf


class Shared(IterableDataset):
    def __iter__(self):
        return iter(torch.arange(12.0)[int(os.environ["RANK"]) :: 2, None])


class LosesRowSeven(nn.Module):
    def forward(self, x):
        return x[x[:, 0] != 7]


def outcome(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call()
        except ValueError as error:
            result = str(error)
    warned = [str(one.message) for one in caught if one.category is rf.DataWarning]
    return {"result": result.flatten().tolist() if torch.is_tensor(result) else result, "warned": warned}


def main(folder):
    rank = int(os.environ["RANK"])
    even, odd = (TensorDataset(torch.arange(float(n))[:, None], torch.zeros(n)) for n in (12, 11))
    stream, same = rf.read_csv(folder / "rows.csv", streaming=True), nn.Identity()

    own = range(rank, 12, 2)

    def shared(data, **options):
        return DataLoader(
            data, batch_sampler=BatchSampler(DistributedSampler(data, 2, rank, **options), 4, False)
        )

    calls = {
        "fit shared": lambda: rf.fit(nn.Linear(1, 1), shared(even), verbose=False)["epoch"],
        "fit whole": lambda: rf.fit(nn.Linear(1, 1), DataLoader(even, 4), verbose=False)["epoch"],
        "evaluate even": lambda: rf.evaluate(same, shared(even))["mae"],
        "evaluate padded": lambda: rf.evaluate(same, shared(odd))["mae"],
        "evaluate held": lambda: rf.evaluate(same, iter(shared(odd)))["mae"],
        "evaluate on one": lambda: rf.evaluate(same, [] if rank else DataLoader(odd, 4))["mae"],
        "evaluate whole": lambda: rf.evaluate(same, DataLoader(odd, 4))["mae"],
        "evaluate sampler": lambda: rf.evaluate(same, DataLoader(odd, batch_sampler=rf.BatchSampler(odd, 4)))[
            "mae"
        ],
        "predict shared": lambda: rf.predict(same, shared(even, shuffle=False)),
        "predict subsets": lambda: rf.predict(same, Subset(even, own)),
        "predict loader of subsets": lambda: rf.predict(same, DataLoader(Subset(even, own), 2)),
        "predict own subsets": lambda: rf.predict(same, rf.from_dataset(even).subset(list(own))),
        "predict lists": lambda: rf.predict(same, DataLoader(even, 2, sampler=list(own))),
        "predict stream": lambda: rf.predict(same, DataLoader(stream, 4)),
        "predict own shares": lambda: rf.predict(same, rf.from_dataset(Shared(), sharded=True)),
        "predict wrapped": lambda: rf.predict(same, iter(rf.Loader(even, 4))),
        "predict short": lambda: rf.predict(LosesRowSeven(), even),
        "predict short on one": lambda: rf.predict(
            LosesRowSeven(), DataLoader(even, 4), out=folder / "p.csv"
        ),
        "predict whole": lambda: rf.predict(same, DataLoader(even, 4)),
        "predict data": lambda: rf.predict(same, even),
    }
    (folder / f"{rank}.json").write_text(json.dumps({name: outcome(call) for name, call in calls.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
