"""The trivial guess, beside which a score means something."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rowfeed.loader.delivery.counting import count_rows
from rowfeed.train.provenance import provenance_of, remember


class Guess(NamedTuple):
    words: str
    model: nn.Module


class _Constant(nn.Module):
    answer: Tensor

    def __init__(self, answer: Tensor) -> None:
        super().__init__()
        self.register_buffer("answer", answer)

    def forward(self, x: Any) -> Tensor:
        return self.answer.expand(count_rows(x), *self.answer.shape)


def last_value_guess(untrained: Any) -> Guess | None:
    """A forecaster of amounts starts as this guess."""
    return Guess("the last value", deepcopy(untrained)) if untrained.arguments.get("continues") else None


def constant_guess(model: Any, labels: Sequence[Tensor]) -> Guess | None:
    """The one answer that suits these training `labels` best. Masks and transcripts have none."""
    known = provenance_of(model)
    if not labels or known.task not in ("regression", "multilabel", "classification"):
        return None
    y = torch.cat([part.cpu() for part in labels])
    if known.task == "regression":
        guess = Guess("the mean", _Constant(y.double().mean(0).float()))
    elif known.task == "multilabel":
        guess = Guess("each label's commoner value", _Constant(((y.sum(0) + 0.5) / (len(y) + 1)).logit()))
    else:
        classes = len(model.outputs.scale)
        counts = y.sum(0) if y.shape[1:] == (classes,) else y.flatten().long().bincount(minlength=classes)
        steps = y.shape[1:] if "future" in model.arguments else ()
        guess = Guess("the commonest class", _Constant((counts + 0.5).log().expand(*steps, classes)))
    remember(guess.model, known)
    return guess
