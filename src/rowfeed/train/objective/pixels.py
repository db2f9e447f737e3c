"""A model's scores for each pixel, and the classes that they are held against."""

import torch
from torch import Tensor
from torch.nn import functional

from rowfeed.errors import counted
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.media.mask import UNLABELLED
from rowfeed.train.objective.outcome import at_least_float32


def pixel_scores(output: Tensor, size: tuple[int, ...] | None, classes: int) -> Tensor:
    """`[B, C, *size]`, where one channel serves two classes. Many models answer at a lower resolution."""
    scores = output.unsqueeze(1) if output.ndim == 3 else output
    if scores.ndim != 4 or max(2, scores.shape[1]) < classes:
        wanted = f"[batch, {classes or 'classes'}, height, width]"
        raise ValueError(
            f"For masks the model must give a score for each class at each pixel, as {wanted}, and its "
            f"output has the shape {list(output.shape)}."
        )
    scores = at_least_float32(scores)
    return (
        scores if size in (None, scores.shape[2:]) else functional.interpolate(scores, size, mode="bilinear")
    )


def pixel_classes(y: Tensor) -> Tensor:
    """int64 `[B, H, W]`, as a user's map may have given it a channel or another type."""
    classes = y.squeeze(1) if y.ndim == 4 else y
    if classes.ndim != 3 or (y.is_floating_point() and (y != y.round()).any()):
        raise ValueError(
            "A batch of masks must hold a class number for each pixel, as [batch, height, width], and this "
            f"one is {y.dtype} of the shape {list(y.shape)}. For labels of another kind, pass step=."
        )
    return classes.long()


def with_ignored(y: Tensor, classes: int, also: int | None) -> Tensor:
    """`IGNORED` wherever a pixel is not to count."""
    ignored = y < 0
    for value in {also, UNLABELLED if classes <= UNLABELLED else None} - {None, IGNORED}:
        ignored |= y == value
    return y.masked_fill(ignored, IGNORED)


def check_pixels(target: Tensor, outputs: int) -> None:
    if (highest := int(target.max())) >= max(2, outputs):
        raise ValueError(
            f"A mask holds {highest}, but the model has {counted(outputs, 'output channel')}. Give it one "
            "for each class, or read the data with label_map= or ignore_index=."
        )


def likeliest(scores: Tensor, gives_probabilities: bool) -> Tensor:
    """`[B, H, W]`."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > 0.5 * gives_probabilities).long()
    return torch.max(scores, 1).indices  # several times faster than `argmax`
