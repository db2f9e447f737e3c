"""The network for windows of time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.train.architectures.network import Affine, Network, dense_layers, embedding_tables, softened

_SUMMARY_WIDTH = 4  # to which each step's other columns are narrowed
_STEP_WIDTH = 16
_FLAT = 1e-5  # a deviation below this, beside a level of 1, is rounding


class Forecaster(Network):
    """It gives `[B, future, outputs]`, or with `flat` `[B, future]`.

    The last `labels` of the `columns` of `x["past"]` are the history, which each window scales by its own
    level and spread. With `continues`, the outputs are changes from its last value, and start at none.
    With `classes`, the history is class numbers.
    """

    trust: Tensor  # how much each categorical column's embedding counts

    def __init__(
        self,
        *,
        past: int,
        future: int,
        columns: int,
        labels: int,
        known: int,
        embeddings: Sequence[Sequence[int]],
        classes: Sequence[int] | None,
        continues: bool,
        hidden: Sequence[int],
        dropout: float,
        outputs: int,
        flat: bool,
    ) -> None:
        super().__init__(columns, outputs, flat)
        self.arguments = {"past": past, "future": future, "columns": columns, "labels": labels}
        self.arguments |= {"known": known, "embeddings": embeddings, "classes": classes}
        self.arguments |= {"continues": continues, "hidden": hidden, "dropout": dropout}
        self.arguments |= {"outputs": outputs, "flat": flat}
        self._future, self._labels, self._continues = future, labels, continues
        self.known, self.embeddings = Affine(known), embedding_tables(embeddings)
        self.register_buffer("trust", torch.ones(len(embeddings)))
        self.classes = nn.Embedding(classes[0], classes[1]) if classes else None
        history = classes[1] if classes else labels
        self.past_summary = nn.Linear(columns, _SUMMARY_WIDTH)
        self.known_summary = nn.Linear(known + 1, _SUMMARY_WIDTH)
        width = past * (history + _SUMMARY_WIDTH) + future * _SUMMARY_WIDTH + columns + 2 * labels
        width += sum(width for _, width in embeddings)
        self.layers = dense_layers(width, hidden, dropout, future * _STEP_WIDTH)
        self.direct = nn.Linear(past, future)
        self.steps = dense_layers(_STEP_WIDTH + known, [2 * _STEP_WIDTH], 0, outputs)
        self.beside = nn.Linear(history + known, outputs)
        if continues:
            for layer in (self.direct, self.steps[-1], self.beside):
                for weight in layer.parameters():
                    nn.init.zeros_(weight)

    def forward(self, x: Any = None, **named: Tensor) -> Tensor:
        given = named if x is None else x
        past, known = self.inputs(given["past"]), softened(self.known(given["known"]))
        labels = past[:, :, -self._labels :]  # [B, past, labels]
        last, level = labels[:, -1:], labels.mean(1, keepdim=True)
        spread = (labels - level).square().mean(1, keepdim=True).sqrt()
        spread = spread.where(spread > _FLAT * (1 + level.abs()), 1)
        if self.classes is None:
            history = (labels - level) / spread
        else:
            numbers = given["past"][:, :, -1].round().long()
            history = self.classes(numbers.clamp(0, self.classes.num_embeddings - 1))
        past = softened(past)
        parts = [history, past[:, -1], softened(level), spread.log() / 2, self.past_summary(past)]
        parts.append(self.known_summary(functional.pad(known, (0, 1))))  # a layer needs a column
        parts += [
            table(given["categorical"][:, k]) * self.trust[k] for k, table in enumerate(self.embeddings)
        ]
        steps = self.layers(torch.cat([part.flatten(1) for part in parts], 1))
        steps = steps.unflatten(1, (self._future, _STEP_WIDTH))
        changes = history - history[:, -1:] if self._continues else history
        direct = self.direct(changes.transpose(1, 2)).transpose(1, 2)  # [B, future, labels]
        result = self.steps(torch.cat([steps, known], 2)) + self.beside(torch.cat([direct, known], 2))
        return self.finish(last + spread * (result + direct) if self._continues else result)
