"""The networks behind `models.default`. Each keeps its `arguments`, from which `rf.load` builds it again."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.errors import listed


class InputNames(TypedDict):
    """Where an `x` of a user's own making has each kind of input. `tokens` are ids, and maybe their mask."""

    numbers: list[str]
    codes: list[str]
    tokens: list[str]
    pad_id: int


def named_tensors(x: Any, name: str = "") -> dict[str, Tensor]:
    """Each tensor with rows by its path, such as "a/0". A lone one is "x", which is `forward`'s own name."""
    if isinstance(x, Tensor):
        return {name or "x": x} if x.ndim else {}
    items = x.items() if isinstance(x, Mapping) else enumerate(x) if isinstance(x, tuple | list) else ()
    parts = (named_tensors(part, f"{name}/{key}" if name else str(key)) for key, part in items)
    return {path: tensor for part in parts for path, tensor in part.items()}


class Affine(nn.Module):
    """`x * scale + shift` in float32, with constants that are saved with the weights."""

    scale: Tensor
    shift: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("shift", torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x.to(self.scale.dtype), self.scale)


class Network(nn.Module):
    """`inputs` brings the numbers near 1, and `outputs` takes a result near 1 to a target's size."""

    arguments: dict[str, Any]

    def __init__(self, inputs: int, outputs: int, flat: bool) -> None:
        super().__init__()
        self.inputs, self.outputs, self._flat = Affine(inputs), Affine(outputs), flat

    def finish(self, result: Tensor) -> Tensor:
        """`[B, K]`, or `[B]` for one regression target, as its `y` is."""
        scaled: Tensor = self.outputs(result)
        return scaled.squeeze(1) if self._flat else scaled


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


class MLP(Network):
    """For tables, text and flat arrays. It takes `x` as a tensor, as a dict, or as keywords."""

    trust: Tensor  # how much each categorical column's embedding counts

    def __init__(
        self,
        *,
        features: int,
        embeddings: Sequence[Sequence[int]],
        text: Sequence[int] | None,
        hidden: Sequence[int],
        dropout: float,
        outputs: int,
        flat: bool,
        names: InputNames | None = None,
    ) -> None:
        super().__init__(features, outputs, flat)
        self.arguments = {"features": features, "embeddings": embeddings, "text": text, "hidden": hidden}
        self.arguments |= {"dropout": dropout, "outputs": outputs, "flat": flat}
        self.arguments |= {"names": names} if names else {}
        self.embeddings = nn.ModuleList(nn.Embedding(count, width) for count, width in embeddings)
        for weight in self.embeddings.parameters():
            # Small, so that a code which training never met stays near no effect.
            nn.init.normal_(weight, std=0.05)
        self.register_buffer("trust", torch.ones(len(embeddings)))
        self.text = TextBag(*text) if text else None
        width = features + sum(width for _, width in embeddings) + (text[-1] if text else 0)
        self.layers = nn.Sequential()
        for size in hidden:
            self.layers.extend([nn.Linear(width, size), nn.ReLU(), nn.Dropout(dropout)])
            width = size
        self.layers.append(nn.Linear(width, outputs))

    def forward(self, x: Any = None, **named: Tensor) -> Tensor:
        if names := self.arguments.get("names"):
            given = self._usual_form(named_tensors({"x": x, **named} if named else x), names)
        else:
            given = {"numeric": x} if isinstance(x, Tensor) else x or named
        parts = [table(given["categorical"][:, k]) * self.trust[k] for k, table in enumerate(self.embeddings)]
        if len(self.inputs.scale):
            numbers = self.inputs(given["numeric"].reshape(len(given["numeric"]), -1))
            # Near the identity for usual values, and a logarithm for outliers.
            parts.append(3 * torch.asinh(numbers / 3))
        if self.text is not None:
            parts.append(self.text(given["input_ids"], given["attention_mask"]))
        return self.finish(self.layers(torch.cat(parts, 1) if len(parts) > 1 else parts[0]))

    def _usual_form(self, tensors: dict[str, Tensor], names: InputNames) -> dict[str, Tensor]:
        wanted = [*names["numbers"], *names["codes"], *names["tokens"]]
        if not tensors.keys() >= set(wanted):
            raise ValueError(
                f"This model takes an x with {listed(wanted)}, and this one has {listed(list(tensors))}. "
                "Give the data the same transform, maps and collate_fn as the training data."
            )
        given = {}
        if names["numbers"]:
            dtype = self.inputs.scale.dtype
            given["numeric"] = torch.cat([_flat(tensors[name]).to(dtype) for name in names["numbers"]], 1)
        if names["codes"]:
            codes = torch.cat([_flat(tensors[name]).long() for name in names["codes"]], 1).unbind(1)
            sizes = (count for count, _ in self.arguments["embeddings"])
            given["categorical"] = torch.stack([*map(torch.remainder, codes, sizes)], 1)
        if names["tokens"]:
            ids, *mask = (tensors[name].long() for name in names["tokens"])
            given |= {
                "input_ids": ids,
                "attention_mask": mask[0] if mask else (ids != names["pad_id"]).long(),
            }
        return given


def _flat(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor), -1)


class Pool(nn.AdaptiveAvgPool2d):
    """MPS pools only sides that are multiples of the result's, so there the host does it."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.cpu() if x.is_mps else x).to(x.device)


class CNN(Network):
    """For pictures of any size: `[B, C, H, W]`, `[B, H, W]`, or with `channels_last` `[B, H, W, C]`."""

    def __init__(
        self, *, channels: int, channels_last: bool, widths: Sequence[int], outputs: int, flat: bool
    ) -> None:
        super().__init__(1, outputs, flat)
        self.arguments = {"channels": channels, "channels_last": channels_last, "widths": widths}
        self.arguments |= {"outputs": outputs, "flat": flat}
        self.layers = nn.Sequential()
        for width in widths:
            # Not BatchNorm, whose running statistics lag far behind in a run of few steps.
            self.layers.extend([nn.Conv2d(channels, width, 3, 2, 1), nn.GroupNorm(4, width), nn.ReLU()])
            channels = width
        self.layers.extend([Pool(4), nn.Flatten(), nn.Dropout(0.3)])
        self.layers.append(nn.Linear(16 * channels, outputs))

    def forward(self, x: Any) -> Tensor:
        if not isinstance(x, Tensor):
            x = next(iter(named_tensors(x).values()))
        if x.ndim == 3:
            x = x.unsqueeze(1)
        elif self.arguments["channels_last"]:
            x = x.permute(0, 3, 1, 2)
        return self.finish(self.layers(self.inputs(x)))


NETWORKS: dict[str, type[Network]] = {"MLP": MLP, "CNN": CNN}
