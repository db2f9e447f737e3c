"""The trivial guess, beside which a score means something."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rowfeed.loader.delivery.counting import count_rows
from rowfeed.train.provenance import provenance_of, remember

_NEARLY_EVEN = 1e-4  # a model that is drawn the classes evenly never learns their shares


class Guess(NamedTuple):
    words: str
    model: nn.Module


class _Constant(nn.Module):
    answer: Tensor

    def __init__(self, answer: Tensor) -> None:
        super().__init__()
        self.register_buffer("answer", answer.float())

    def forward(self, x: Any) -> Tensor:
        return self.answer.expand(count_rows(x), *self.answer.shape)


def last_value_guess(untrained: Any) -> Guess | None:
    """A forecaster of amounts starts as this guess."""
    return Guess("the last value", deepcopy(untrained)) if untrained.arguments.get("continues") else None


def constant_guess(model: Any, labels: Sequence[Sequence[Tensor]], *, is_balanced: bool) -> Guess | None:
    """The one answer that suits some training rows best. Masks and transcripts have none.

    Each of `labels` is a `y`, and maybe its `w`.
    """
    known = provenance_of(model)
    if not labels or known.task not in ("regression", "multilabel", "classification"):
        return None
    y = torch.cat([part[0].cpu() for part in labels])
    w = torch.cat([part[1].cpu().flatten() if part[1:] else torch.ones(len(part[0])) for part in labels])
    w, classes = w.double() / w.double().mean().clamp_min(1e-30), len(model.outputs.scale)
    total = torch.tensordot(w, y.double(), 1)
    if known.task == "regression":
        guess = Guess("the mean", _Constant(total / len(y)))
    elif known.task == "multilabel" or classes == 1:
        words = "each label's commoner value" if known.task == "multilabel" else "the commonest class"
        guess = Guess(words, _Constant(((total + 0.5) / (len(y) + 1)).logit()))
    else:
        if y.shape[1:] != (classes,):
            total = y.flatten().long().bincount(w.repeat_interleave(y[0].numel()), classes)
        logits = (total + 0.5).log() * (_NEARLY_EVEN if is_balanced else 1)
        steps = y.shape[1:] if "future" in model.arguments else ()
        guess = Guess("the commonest class", _Constant(logits.expand(*steps, classes)))
    remember(guess.model, known)
    return guess
