"""Which of two classes a metric takes for the positive one, where their names may not suggest it."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from rowfeed.errors import listed, quoted, warn
from rowfeed.train.objective.meaning import Meaning

_ONE_SIDED = ("average_precision", "f1", "precision", "recall", "specificity")
_SURPRISING_SHARE = 0.75  # of the rows. It is the rare class that such figures are mostly wanted for


class PositiveClass:
    """`note` is None unless the classes are two words, and some metric tells them apart."""

    def __init__(self, meaning: Meaning, metrics: Mapping[str, Any]) -> None:
        names = [name for name, choice in metrics.items() if _is_one_sided(choice)]
        classes = meaning.classes if meaning.task == "classification" else ()
        self.note, self._positives, self._labels = None, 0, 0
        if names and len(classes) == 2 and isinstance(classes[1], str):
            self.note = (
                f"For {listed(names)}, the positive class is {quoted(classes[1])}. To make it "
                f"{quoted(classes[0])}, read the training data with classes=[{listed(classes[::-1])}]."
            )

    def see(self, y: Tensor) -> None:
        if self.note and y.ndim <= 2 and y.numel() == len(y):
            self._positives += int((y > 0.5).sum())
            self._labels += int((y >= 0).sum())

    def name_doubt(self) -> None:
        """Once, after a pass."""
        if self.note and self._positives > _SURPRISING_SHARE * self._labels:
            warn(f"{self._positives / self._labels:.0%} of the rows count as positive. {self.note}")
        self.note = None


def _is_one_sided(choice: object) -> bool:
    if isinstance(choice, str):
        return choice in _ONE_SIDED
    words = ("F1", "FBeta", "Precision", "Recall", "Specificity")
    return (name := type(choice).__name__).startswith("Binary") and any(word in name for word in words)
