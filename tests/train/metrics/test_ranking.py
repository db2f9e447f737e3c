"""Areas under curves rank rows as their logits do, also where probabilities are all 0 or 1."""

from decimal import Decimal, localcontext

import pytest
import torch
from pytest import approx
from torch import nn
from torchmetrics import classification as of_classes

import rowfeed as rf
from tests.training import batched

NAMES = {"auc": "auc", "precision": "average_precision"}


def drawn(*shape):
    draw = torch.Generator().manual_seed(0)
    logits = torch.randn(200, *shape, generator=draw).round(decimals=1)  # with ties
    return logits, logits + torch.randn(200, *shape, generator=draw)


def areas(logits, y, metrics):
    figures = rf.evaluate(nn.Identity(), batched(logits, y, size=37), metrics=metrics)
    return [figures[name] for name in metrics]


def expected(y, scores):
    """Both areas by their definitions, as means over the columns."""
    found = []
    for has, score in zip(y.reshape(len(y), -1).T.bool(), scores.reshape(len(y), -1).T.double(), strict=True):
        leads = score[has, None] - score
        precisions = (leads[:, has] <= 0).sum(1) / (leads <= 0).sum(1)
        found.append([(1 + leads[:, ~has].sign().mean()) / 2, precisions.mean()])
    return torch.tensor(found).mean(0).tolist()


@pytest.mark.parametrize(("scale", "shift"), [(1, 20), (1, -200), (1000, 0), (1e-8, 0), (0.1, 0.5)])
def test_two_classes_and_several_labels(scale, shift):
    logits, noisy = drawn(3)
    logits, y = scale * logits + shift, (noisy > 0).long()
    one, answer = logits[:, 0], y[:, 0]
    objects = {"a": 1 * of_classes.BinaryAUROC(), "b": of_classes.BinaryAveragePrecision()}
    for output in (one, one[:, None], torch.stack([-one / 2, one / 2], 1)):
        assert areas(output, answer, NAMES | objects) == approx(2 * expected(answer, one))
    objects = {"a": of_classes.MultilabelAUROC(3), "b": of_classes.MultilabelAveragePrecision(3)}
    assert areas(logits, y, NAMES | objects) == approx(2 * expected(y, logits))


@pytest.mark.long
@pytest.mark.parametrize("lead", [0, 30, 800])
def test_a_softmax_that_saturates(lead):
    logits, noisy = drawn(3)
    logits, y = logits + torch.tensor([lead, 0, 0]), noisy.argmax(1)
    logits += torch.rand(200, 3, generator=torch.Generator().manual_seed(1)) / 10
    logits[150:] = logits[:50]  # equal rows must tie
    with localcontext(prec=450):
        powers = [[Decimal(value).exp() for value in (row - row.max()).tolist()] for row in logits]
        columns = [[round(row[k] / sum(row), 420) for row in powers] for k in range(3)]
    places = torch.tensor([[sorted(column).index(chance) for chance in column] for column in columns]).T
    objects = {"a": of_classes.MulticlassAUROC(3), "b": of_classes.MulticlassAveragePrecision(3)}
    assert areas(logits, y, NAMES | objects) == approx(
        2 * expected(nn.functional.one_hot(y), places), abs=2e-4
    )
    top = {"top": of_classes.MulticlassAccuracy(3, top_k=2, average="micro")}
    top["top"].update(logits, y)
    assert areas(logits, y, top) == approx([top["top"].compute().item()])


def test_half_precision_logits_rank_as_they_are():
    logits, noisy = drawn()
    logits, y = (logits + 8).bfloat16(), (noisy > 0).long()
    assert areas(logits, y, NAMES) == approx(expected(y, logits.float()))
