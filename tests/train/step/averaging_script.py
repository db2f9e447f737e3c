"""Run by `torchrun FOLDER`, and alone for the expected values: each rank gets a part of every batch."""

import json
import os
import sys
from copy import deepcopy
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import rowfeed as rf
from tests.train.step.thawing import Thaw, frozen_first, with_loss
from tests.training import batched, network, tensors, weights


def rank():
    return int(os.environ.get("RANK", -1))


def trained(model, x=None, **options):
    """The first rank has three rows of each batch, and the second five."""
    own, y = tensors(40, classes=3)
    part = {0: slice(3), 1: slice(3, None), -1: slice(None)}[rank()]
    batches = [(x[part], y[part]) for x, y in batched(own if x is None else x, y, size=8)]
    defaults = {"epochs": 3, "optimizer": partial(torch.optim.SGD, lr=0.1), "verbose": False}
    rf.fit(model, batches, **defaults | options)
    return weights(model).tolist()


def wrapped(model):
    return DistributedDataParallel(model) if rank() >= 0 else model


def thawed(adds_group, **options):
    model, optimizer = frozen_first(adds_group)
    return trained(model, optimizer=optimizer, callbacks=[Thaw(adds_group)], **options)


def thawed_after_wrapping():
    model, optimizer = frozen_first(False)
    parallel = wrapped(model)
    return trained(parallel.requires_grad_(True), optimizer=optimizer)


class SometimesScaled(nn.Sequential):
    """Only the batch that ends each epoch, with an update of its own, uses `scale`."""

    def __init__(self):
        super().__init__(network(3))
        self.scale, self.calls = nn.Parameter(torch.ones(1)), 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) * (1 if self.calls % 5 else self.scale)


def tempered(wrap=lambda model: model):
    model, loss, optimizer = with_loss(2.0 if rank() == 1 else 1.0)
    return [*trained(wrap(model), loss=loss, optimizer=optimizer), loss.temperature.item()]


def with_unused_weight():
    model = network(3)
    model.register_parameter("unused", nn.Parameter(torch.ones(1)))
    optimizer = partial(torch.optim.AdamW, lr=0.01, weight_decay=1)
    return trained(model, optimizer=optimizer, gradient_accumulation_steps=2)


def sparse():
    torch.manual_seed(0)
    return trained(nn.Embedding(7, 3, sparse=True), torch.arange(40) % 7, gradient_accumulation_steps=2)


def partly_wrapped():
    model = network(3)
    model[0] = wrapped(model[0])
    return trained(model)


class Recomputing(nn.Sequential):
    reentrant = False

    def forward(self, x):
        return checkpoint(self[3], self[1](self[0](x)), use_reentrant=self.reentrant)


def with_zero(folder):
    def leg(epochs):
        model, kind = network(3), torch.optim.Adam
        optimizer = ZeroRedundancyOptimizer(model.parameters(), kind) if rank() >= 0 else kind
        return trained(model, optimizer=optimizer, epochs=epochs, checkpoint=folder)

    leg(1)
    return leg(3)


def from_file(folder, sizes=(4, 4), skipped=0, rows=(25, 25), **reading):
    """Returns the weights, and those of one process on the batches of both ranks joined."""
    data = rf.read_csv(folder / "rows.csv", label="y", features=["a", "b"], **reading)

    def loader(own):
        made = rf.Loader(data.subset(range(rows[own])), sizes[own], rank=own, world_size=2)
        first = rf.Loader(made.data, sizes[own], rank=own, world_size=2)
        list(islice(first, skipped))
        made.load_state_dict(first.state_dict())
        return made

    torch.manual_seed(0)
    model = nn.Linear(2, 3)
    plain = deepcopy(model)
    rf.fit(model, loader(rank()), epochs=2, optimizer=partial(torch.optim.SGD, lr=0.1), verbose=False)
    optimizer, loaders = torch.optim.SGD(plain.parameters(), lr=0.1), [loader(0), loader(1)]
    for _ in range(2):
        for parts in zip(*loaders, strict=True):
            x, y, *w = map(torch.cat, zip(*parts, strict=True))
            w = w[0] if w else torch.ones(len(y))
            optimizer.zero_grad()
            (nn.functional.cross_entropy(plain(x), y, reduction="none") @ w / w.sum()).backward()
            optimizer.step()
    return weights(model).tolist(), weights(plain).tolist()


def runs_from_file(folder):
    return {
        "uneven end": from_file(folder),
        "within an epoch": from_file(folder, skipped=2),
        "other sizes": from_file(folder, sizes=(2, 4), rows=(14, 28)),
        "weighted": from_file(folder, sample_weight="w"),
    }


def runs(folder):
    return {
        "thawed": thawed(False),
        "added": thawed(True, gradient_accumulation_steps=2),
        "thawed after wrapping": thawed_after_wrapping(),
        "loss": tempered(),
        "loss beside DDP": tempered(wrapped),
        "compiled DDP": trained(torch.compile(wrapped(network(3)), backend="eager")),
        "partly wrapped": partly_wrapped(),
        "unused": with_unused_weight(),
        "used in the tail": trained(SometimesScaled(), gradient_accumulation_steps=2),
        "sparse": sparse(),
        "class weights": trained(network(3), class_weight=[1, 9, 3]),
        "sum": trained(network(3), loss=nn.CrossEntropyLoss(reduction="sum")),
        "recomputed": trained(Recomputing(*network(3))),
        "ZeRO": with_zero(folder),
    }


def refusal(model):
    try:
        trained(model)
    except (ValueError, RuntimeError) as error:
        return str(error)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.distributed.init_process_group("gloo")
    seen = {"runs": runs(folder / "ranks"), "from a file": runs_from_file(folder)}
    reentrant = Recomputing(*network(3))
    reentrant.reentrant = True
    seen["refusals"] = [
        refusal(FullyShardedDataParallel(network(3), device_id=torch.device("cpu"))),
        refusal(fully_shard(network(3))),
        refusal(reentrant),
    ]
    (folder / f"{rank()}.json").write_text(json.dumps(seen))
    torch.distributed.barrier(torch.distributed.new_group())
    torch.distributed.destroy_process_group()
