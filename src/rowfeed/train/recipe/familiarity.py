"""How far each category gets an embedding of its own, and not the one that rare and unseen ones share.

The more alike the labels within a column's categories are, the fewer rows it takes to know one of them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rowfeed.train.recipe.neighbours import Neighbours
from rowfeed.train.recipe.survey import Survey

_HALF_FAMILIAR = 12  # other rows of the same category, where the column says little
_MOST_FAMILIAR = 0.995  # so that the shared embedding is learnt even where no category is rare
_SHARED_BY_SINGLES = 0.25  # at least, since unseen categories are most like them
_COMMON = 64  # rows, which make a category familiar in any column
_BINS = 16
_CLASSES = 4


def familiarity(found: Survey, cardinalities: Sequence[int]) -> Tensor:
    """From 0 to 1, for each code of each column."""
    if not cardinalities:
        return found.counts
    # What a column says may show only once the others' share of the label is taken out.
    left = _amounts(found.y)
    for column in found.numbers.T.contiguous():
        bins = torch.bucketize(column, column.sort().values[:: len(column) // _BINS + 1].contiguous())
        left = left - _means(left, bins)[bins]
    means = []
    for codes in found.codes.T:
        means.append(_means(left, codes))
        left = left - means[-1][codes]
    shares = []
    every_count = found.counts.split(list(cardinalities))  # type: ignore[no-untyped-call]
    for codes, own, counts in zip(found.codes.T, means, every_count, strict=True):
        rare = counts[codes] < _COMMON
        both = (found.y, left + own[codes]) if rare.any() else ()
        alike = max((Neighbours(labels[rare]).likeness_within(codes[rare]) for labels in both), default=0)
        half = min(_HALF_FAMILIAR, (1 - alike) / alike) if alike else _HALF_FAMILIAR
        others = (counts - 1 + alike).clamp_min(0).square()
        most = _MOST_FAMILIAR - _SHARED_BY_SINGLES / counts.clamp_min(1).square()
        shares.append(most * others / (others + half**2))
    return torch.cat(shares)


def _amounts(y: Tensor) -> Tensor:
    """Centred. Classes become a 0 or 1 for each of the commonest."""
    if y.ndim == 1 and not y.is_floating_point():
        classes, counts = y.unique(return_counts=True)  # type: ignore[no-untyped-call]
        y = y.unsqueeze(1) == classes[counts.argsort(descending=True)[:_CLASSES]]
    amounts = y.reshape(len(y), -1)[:, :_CLASSES].double()
    return amounts - amounts.mean(0)


def _means(amounts: Tensor, groups: Tensor) -> Tensor:
    """Those of small groups are drawn towards 0."""
    sizes = groups.bincount() + _HALF_FAMILIAR
    return amounts.new_zeros(len(sizes), amounts.shape[1]).index_add_(0, groups, amounts) / sizes.unsqueeze(1)
