"""Which of the tensors in a changed `x` are numbers, categories and tokens, and how large they are."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rowfeed.schema.schema import Schema
from rowfeed.train.changed.sampling import Sample
from rowfeed.train.networks import InputNames, named_tensors

_MOST_CODES = 1 << 20
_MOST_VALUES = 1 << 22
_LIKE_SIZE = 0.25  # of a deviation: augmentation moves a column's mean and deviation less


@dataclass
class Inputs:
    """`tensors` has each name's tensor from every batch. `counts` has a table's size for each code column."""

    tensors: dict[str, list[Tensor]]
    numbers: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)  # the ids, and then their mask if there is one
    counts: list[int] = field(default_factory=list)
    pad_id: int = 0

    @property
    def names(self) -> InputNames:
        return {"numbers": self.numbers, "codes": self.codes, "tokens": self.tokens, "pad_id": self.pad_id}

    def columns(self, names: list[str]) -> Tensor:
        """`[rows, columns]`, for tensors of one width in all batches."""
        return torch.cat([_rows(self.tensors[name]).double() for name in names], 1)

    def values(self, name: str) -> Tensor:
        """`[values, 1]`: all of them, but for the later rows of a batch of large pictures."""
        parts = (tensor[: 1 + _MOST_VALUES // tensor[0].numel()] for tensor in self.tensors[name])
        return torch.cat([part.reshape(-1, 1) for part in parts])

    def has_one_width(self, name: str) -> bool:
        return len({tensor.shape[1:] for tensor in self.tensors[name]}) == 1


def inputs_of(sample: Sample, schema: Schema) -> Inputs:
    inputs, raw = Inputs(_by_name(sample.batches)), _by_name(sample.raw)
    known = _rows(raw["categorical"]) if "categorical" in raw else None
    for name, tensors in inputs.tensors.items():
        may_be_codes = not tensors[0].is_floating_point() and inputs.has_one_width(name)
        if may_be_codes and (counts := _counts(name, _rows(tensors), known, schema.cardinalities)):
            inputs.codes.append(name)
            inputs.counts += counts
        else:
            inputs.numbers.append(name)
    if schema.text and (by_token := _by_token(inputs)):
        masks = sorted(name for name in by_token[1:] if "mask" in name)
        inputs.tokens, inputs.pad_id = [by_token[0], *masks[:1]], schema.text.pad_id
        inputs.numbers = [name for name in inputs.numbers if name not in by_token]
    return inputs


def differs_from_raw(inputs: Inputs, sample: Sample, schema: Schema) -> bool:
    """Whether rows that skip the user's code would be of another form or size, and not just unaugmented."""
    if not sample.raw:
        return False
    raw = inputs_of(Sample(sample.raw, sample.raw), schema)
    if (raw.names, raw.counts) != (inputs.names, inputs.counts):
        return True
    for name in inputs.numbers:
        if raw.tensors[name][0].shape[1:] != inputs.tensors[name][0].shape[1:]:
            return True
        is_table = raw.tensors[name][0].ndim <= 2 and inputs.has_one_width(name)
        before, after = (
            moments(each.columns([name]) if is_table else each.values(name)) for each in (raw, inputs)
        )
        if any(((a - b).abs() > _LIKE_SIZE * before[1]).any() for a, b in zip(before, after, strict=True)):
            return True
    return False


def moments(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation over its finite values. One that is constant has the deviation 1."""
    columns = columns.double().where(columns.isfinite(), torch.nan)
    mean = columns.nanmean(0).nan_to_num()
    deviation = (columns - mean).square().nanmean(0).sqrt()
    return mean, deviation.where(deviation > torch.finfo(torch.float32).eps * mean.abs(), 1)


def _by_name(batches: list[Any]) -> dict[str, list[Tensor]]:
    found = [named_tensors(batch[0]) for batch in batches]
    names = (
        [name for name in found[0] if all(name in each and each[name].numel() for each in found)]
        if found
        else []
    )
    return {name: [each[name].detach().cpu() for each in found] for name in names}


def _rows(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.unsqueeze(-1).flatten(1) for tensor in tensors])


def _counts(name: str, codes: Tensor, known: Tensor | None, cardinalities: list[int]) -> list[int]:
    """Codes are known by their name, or by being the file's own. Else there are no counts."""
    counts = []
    for place, column in enumerate(codes.T):
        same = (
            [] if known is None else [k for k, raw in enumerate(known.T) if torch.equal(raw, column.to(raw))]
        )
        if same:
            counts.append(cardinalities[place if place in same else same[0]])
        elif name == "categorical":
            least = cardinalities[place] if len(cardinalities) == codes.shape[1] else 1
            # Codes that the sample missed get room too, and beyond it they wrap round.
            highest = int(column.max())
            counts.append(least if highest < least else min(_MOST_CODES, 2 * (highest + 1)))
        else:
            return []
    return counts


def _by_token(inputs: Inputs) -> list[str]:
    """The name of the token ids, and then those of all tensors that are shaped as they are."""
    shapes = {name: [tensor.shape for tensor in inputs.tensors[name]] for name in inputs.numbers}
    whole = [
        name
        for name in shapes
        if len(shapes[name][0]) == 2 and not inputs.tensors[name][0].is_floating_point()
    ]
    if not whole:
        return []
    ids = max(whole, key=lambda name: (name.endswith("input_ids"), int(inputs.values(name).max())))
    return [ids, *(name for name in shapes if name != ids and shapes[name] == shapes[ids])]
