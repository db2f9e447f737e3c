"""The network that `models.train` fits to a table."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.train.architectures.mlp import MLP
from rowfeed.train.architectures.numbers import BinnedNumbers, Calendar, Timeline


class Ensemble(MLP):
    """The mean of several MLPs that share their hidden layers, after TabM (Gorishniy and others, 2024).

    Each of the `members` has its own scale for each input, and its own last layer. `times` are the places of
    the numbers that are times. With `one_hot`, the categories follow the numbers in `x`.
    """

    familiarity: Tensor  # for each code of each column, how far it has its own embedding or the shared one
    first_codes: Tensor
    column_of: Tensor  # for each place in the joined embeddings

    def __init__(
        self,
        *,
        members: int,
        hidden: Sequence[int],
        dropout: float,
        bins: int,
        knots: int,
        number_width: int,
        times: Sequence[int],
        one_hot: bool,
        **arguments: Any,
    ) -> None:
        super().__init__(hidden=[], dropout=dropout, **arguments)
        self.arguments |= {"members": members, "hidden": hidden, "bins": bins, "knots": knots}
        self.arguments |= {"number_width": number_width, "times": times, "one_hot": one_hot}
        features, outputs = arguments["features"], arguments["outputs"]
        columns = features + Calendar.PARTS * len(times)
        self.calendar = Calendar(times)
        self.numbers = BinnedNumbers(columns, bins, number_width, dropout)
        self.timeline = Timeline(len(times), knots, number_width, dropout)

        counts, widths = ([size[part] for size in arguments["embeddings"]] for part in (0, 1))
        self.shared = nn.Parameter(torch.zeros(sum(widths)))
        self.register_buffer("familiarity", torch.ones(sum(counts)))
        self.register_buffer("first_codes", first_codes(counts), persistent=False)
        column_of = [column for column, width in enumerate(widths) for _ in range(width)]
        self.register_buffer("column_of", torch.tensor(column_of, dtype=torch.int64), persistent=False)

        width = next(self.layers.parameters()).shape[1] - features + (columns + len(times)) * number_width
        self.scales = nn.Parameter(torch.randn(members, 1, width))
        self.layers = nn.Sequential(*(nn.Linear(*sizes) for sizes in pairwise([width, *hidden])))
        bound = hidden[-1] ** -0.5
        self.heads = nn.Parameter(torch.empty(members, hidden[-1], outputs).uniform_(-bound, bound))
        self.head_biases = nn.Parameter(torch.zeros(members, 1, outputs))

    def usual_form(self, x: Any) -> dict[str, Tensor]:
        return with_codes(super().usual_form(x), self.arguments)

    def outputs_for(self, given: Mapping[str, Tensor]) -> Tensor:
        return self.each_member(given).mean(0)

    def each_member(self, given: Mapping[str, Tensor]) -> Tensor:
        """`[members, B, ...]`, for an `x` in its usual form."""
        hidden = self._joined(given) * self.scales
        for layer in self.layers:
            hidden = self._activated(layer(hidden))
        return self.finish(torch.baddbmm(self.head_biases, hidden, self.heads))

    def _activated(self, hidden: Tensor) -> Tensor:
        """ReLU and dropout, as one factor. Torch's own layers would take a third of a step on a CPU."""
        if not self.training:
            return hidden.relu()
        members, rows, width = hidden.shape
        masks = functional.dropout(hidden.new_ones(rows + members - 1, width), self.arguments["dropout"])
        by_member = masks.unfold(0, rows, 1).transpose(1, 2)  # each has the same masks, a row further on
        return hidden * hidden.detach().sign().relu_().mul_(by_member)

    def _column_parts(self, x: Mapping[str, Tensor]) -> list[Tensor]:
        parts = []
        if self.embeddings:
            codes = x["categorical"]
            own = torch.cat([table(codes[:, k]) for k, table in enumerate(self.embeddings)], 1)
            share = self.familiarity[codes + self.first_codes]
            share = share.bernoulli() if self.training else share
            parts.append(torch.lerp(self.shared, own, share[:, self.column_of]))
        if features := self.arguments["features"]:
            numbers = x["numeric"][:, :features].to(self.shared.dtype)
            parts.append(self.numbers(self.calendar(numbers)))
            parts += [self.timeline(numbers[:, self.calendar.columns])] if self.calendar.columns else []
        return parts


def first_codes(counts: Sequence[int]) -> Tensor:
    """Where each column starts in a list of all columns' codes."""
    return torch.tensor([0, *accumulate(counts)][:-1], dtype=torch.int64)


def with_codes(x: dict[str, Tensor], arguments: Mapping[str, Any]) -> dict[str, Tensor]:
    """`x` with a code for each category, if the `Ensemble` of these `arguments` gets them one-hot."""
    if not arguments["one_hot"]:
        return x
    sizes = [arguments["features"], *(count for count, _ in arguments["embeddings"])]
    columns = x["numeric"].split(sizes, 1)[1:]  # type: ignore[no-untyped-call]
    return x | {"categorical": torch.stack([column.argmax(1) for column in columns], 1)}
