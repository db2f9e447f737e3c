"""From a sequence of ids or of numbers to a few numbers."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.train.architectures.network import Affine, embedding_tables, softened

_NUMBER_WIDTH = 16


class SequenceSummary(nn.Module):
    """Its length, and its items' vectors pooled: all alike, the recent ones more, and the last alone.

    Ids have an `embedding` of this size. If they share the vocabulary of a `column` of `x["categorical"]`,
    they share its table too. With `one_hot`, that column starts there in `x["numeric"]`.
    """

    def __init__(
        self,
        name: str,
        embedding: Sequence[int] | None = None,
        column: int | None = None,
        one_hot: int | None = None,
    ) -> None:
        super().__init__()
        self._name, self._embedding, self._column, self._one_hot = name, embedding, column, one_hot
        if embedding is None:
            self.inputs, self.items = Affine(1), nn.Linear(1, _NUMBER_WIDTH - 1)
        elif column is None:
            self.table = embedding_tables([embedding])[0]
        size = embedding[1] if embedding else _NUMBER_WIDTH
        self.width = 1 + 3 * size + (0 if column is None and one_hot is None else size + 3)

    def forward(self, x: Mapping[str, Tensor], tables: nn.ModuleList, trust: Tensor) -> Tensor:
        items, mask = x[self._name], x[f"{self._name}_mask"].bool()
        if self._embedding is None:
            values = softened(self.inputs(items.masked_fill(~mask, 0).unsqueeze(2)))
            vectors = torch.cat([values, functional.relu(self.items(values))], 2)  # [B, L, width]
        else:
            table = self.table if self._column is None else tables[self._column]
            vectors = table(items)
        length = mask.sum(1, keepdim=True).to(trust.dtype)
        age = (length - mask.cumsum(1)).clamp_min(0)
        # The vectors of ids start small and unrelated, so their mean would vanish in a long sequence.
        whole = length.clamp_min(1) ** (-0.5 if self._embedding else -1)
        weights = torch.stack([whole.expand_as(age), 0.3 * 0.7**age, (age == 0).to(age.dtype)], 1)
        weights = weights * mask.unsqueeze(1)
        pooled = weights.to(vectors.dtype) @ vectors  # [B, 3, width]
        pooled = pooled if self._column is None else pooled * trust[self._column]
        parts = [length.log1p() / 2, pooled.flatten(1)]
        if (codes := self._codes(x)) is not None:
            same = (items == codes) & mask & (codes > 0)  # 0 is every unknown id
            count = same.sum(1, keepdim=True).to(age.dtype)
            recency = (same * 0.7**age).sum(1, keepdim=True)
            parts += [pooled[:, 0] * table(codes[:, 0]), count.sign(), count.log1p(), recency]
        return torch.cat(parts, 1)

    def _codes(self, x: Mapping[str, Tensor]) -> Tensor | None:
        """`[B, 1]`: those of the column whose vocabulary it shares."""
        if self._column is not None:
            return x["categorical"][:, self._column, None]
        if self._one_hot is None or self._embedding is None:
            return None
        return x["numeric"][:, self._one_hot : self._one_hot + self._embedding[0]].argmax(1, keepdim=True)
