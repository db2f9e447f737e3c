"""From a text's tokens to a few numbers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.schema.features.text import Text


class TextBag(nn.Module):
    """The embeddings of a row's tokens and of its hashed pairs of neighbours, pooled."""

    def __init__(self, vocab_size: int, pairs: int, width: int) -> None:
        super().__init__()
        self._vocab_size, self._pairs = vocab_size, pairs
        self.table = nn.Embedding(vocab_size + pairs, width)
        nn.init.normal_(self.table.weight, std=0.01)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = input_ids.cpu() if input_ids.is_mps else input_ids  # the hash needs all 64 bits, exactly
        pairs = (tokens[:, :-1] * 1_000_003 + tokens[:, 1:]) * 40_503 % 2_147_483_647 % self._pairs
        ids = torch.cat([tokens, pairs + self._vocab_size], 1).to(input_ids.device)  # [B, 2L - 1]
        mask = torch.cat([attention_mask, attention_mask[:, :-1] * attention_mask[:, 1:]], 1)
        weights = functional.dropout(mask.to(self.table.weight.dtype), 0.5, self.training)
        weights = weights * mask.sum(1, keepdim=True).clamp_min(1).rsqrt()
        if ids.is_mps:  # where older releases of torch have no `embedding_bag`
            return (functional.embedding(ids, self.table.weight) * weights.unsqueeze(2)).sum(1)
        return functional.embedding_bag(ids, self.table.weight, mode="sum", per_sample_weights=weights)


class NamedText(nn.Module):
    """The text whose keys in `x` start with `prefix`. A pair gives a bag of each, and how far they agree."""

    def __init__(self, prefix: str, bag: list[int], is_pair: bool) -> None:
        super().__init__()
        self._prefix, self._is_pair, self.bag = prefix, is_pair, TextBag(*bag)
        self.width = 3 * bag[-1] + 2 if is_pair else bag[-1]

    def forward(self, x: Mapping[str, Tensor]) -> Tensor:
        ids, mask = x[f"{self._prefix}input_ids"], x[f"{self._prefix}attention_mask"]
        if not self._is_pair:
            pooled: Tensor = self.bag(ids, mask)
            return pooled
        is_second = x[f"{self._prefix}token_type_ids"] > 0
        ours, theirs = mask * ~is_second, mask * is_second
        first, second = self.bag(ids, ours), self.bag(ids, theirs)
        shares = [_shared(ids, ours, theirs), _shared(ids, theirs, ours)]
        return torch.cat([first, second, first * second, *shares], 1)


def _shared(ids: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    """`[B, 1]`: the share of our tokens that they have too."""
    others = ids.masked_fill(theirs == 0, -1).sort(1).values
    places = torch.searchsorted(others, ids.contiguous()).clamp_max(ids.shape[1] - 1)
    found = (others.gather(1, places) == ids) & (ids >= Text.special_ids)
    return (found * ours).sum(1, keepdim=True) / ours.sum(1, keepdim=True).clamp_min(1)
