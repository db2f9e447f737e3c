"""The network for rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from rowfeed.errors import listed
from rowfeed.train.architectures.network import (
    Network,
    dense_layers,
    embedding_tables,
    named_tensors,
    softened,
)
from rowfeed.train.architectures.sequences import SequenceSummary
from rowfeed.train.architectures.text import NamedText, TextBag


class InputNames(TypedDict):
    """Where an `x` of a user's own making has each kind of input. `tokens` are ids, and maybe their mask."""

    numbers: list[str]
    codes: list[str]
    tokens: list[str]
    pad_id: int


class MLP(Network):
    """For tables, texts, sequences and flat arrays. It takes `x` as a tensor, as a dict, or as keywords.

    `texts` and `sequences` have the arguments of each `NamedText` and each `SequenceSummary`.
    """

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
        texts: Sequence[Mapping[str, Any]] = (),
        sequences: Sequence[Mapping[str, Any]] = (),
        extra_width: int = 0,
    ) -> None:
        super().__init__(features, outputs, flat)
        self.arguments = {"features": features, "embeddings": embeddings, "text": text, "hidden": hidden}
        self.arguments |= {"dropout": dropout, "outputs": outputs, "flat": flat}
        rarer = {"names": names, "texts": texts, "sequences": sequences}
        self.arguments |= {name: value for name, value in rarer.items() if value}
        self.embeddings = embedding_tables(embeddings)
        self.register_buffer("trust", torch.ones(len(embeddings)))
        self.text = TextBag(*text) if text else None
        named = [NamedText(**one) for one in texts]
        summaries = [SequenceSummary(**one) for one in sequences]
        self.texts, self.sequences = nn.ModuleList(named), nn.ModuleList(summaries)
        width = features + sum(width for _, width in embeddings) + (text[-1] if text else 0)
        width += sum(one.width for one in named) + sum(one.width for one in summaries) + extra_width
        self.layers = dense_layers(width, hidden, dropout, outputs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of release 0.1 lacks these lists."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for name in {"texts", "sequences"} - self._modules.keys():
            self.add_module(name, nn.ModuleList())

    def forward(self, x: Any = None, **named: Tensor) -> Tensor:
        if named:
            x = named if x is None else {"x": x, **named}
        return self.outputs_for(self.usual_form(x))

    def usual_form(self, x: Any) -> dict[str, Tensor]:
        """`x` by the keys that a table's batch has."""
        if names := self.arguments.get("names"):
            return self._renamed(named_tensors(x), names)
        given = {"numeric": x} if isinstance(x, Tensor) else dict(x)
        return given | {"numeric": _flat(given["numeric"])} if len(self.inputs.scale) else given

    def outputs_for(self, given: Mapping[str, Tensor]) -> Tensor:
        return self.finish(self.layers(self._joined(given)))

    def _joined(self, given: Mapping[str, Tensor]) -> Tensor:
        """What the dense layers take."""
        parts = self._column_parts(given)
        if self.text is not None:
            parts.append(self.text(given["input_ids"], given["attention_mask"]))
        parts += [text(given) for text in self.texts]
        parts += [sequence(given, self.embeddings, self.trust) for sequence in self.sequences]
        parts += self._extra_parts(given)
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def _column_parts(self, x: Mapping[str, Tensor]) -> list[Tensor]:
        parts = [table(x["categorical"][:, k]) * self.trust[k] for k, table in enumerate(self.embeddings)]
        return [*parts, softened(self.inputs(x["numeric"]))] if len(self.inputs.scale) else parts

    def _extra_parts(self, x: Mapping[str, Tensor]) -> list[Tensor]:
        """A subclass's own inputs to the dense layers, which are `extra_width` wide together."""
        return []

    def _renamed(self, tensors: dict[str, Tensor], names: InputNames) -> dict[str, Tensor]:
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
