"""What `fit` returns."""

import json
import math
import os
from importlib import import_module
from typing import Any

from rowfeed.checking import checked
from rowfeed.storage.atomic import replacing

# Figures about the run rather than the model.
RUN_FIGURES = ("epoch", "learning_rate", "rows_per_second", "data_wait", "host_memory", "device_memory")

_COLUMNS = 4


class History(dict[str, list[float]]):
    """Each figure's value in every epoch.

    >>> history["val_loss"]
    [0.61, 0.48, 0.45]
    """

    report: Any = None  # of `models.train`

    def record(self, figures: dict[str, float]) -> None:
        """Add an epoch. A figure that some epochs lack is NaN there."""
        epochs = len(self.get("epoch", ()))
        for name in dict.fromkeys([*self, *figures]):
            self.setdefault(name, [math.nan] * epochs).append(figures.get(name, math.nan))

    @property
    def last(self) -> dict[str, float]:
        """The figures of the last epoch."""
        return {name: values[-1] for name, values in self.items()}

    def to_json(self) -> str:
        """Strict JSON, which has null for NaN."""
        finite = {name: [v if math.isfinite(v) else None for v in values] for name, values in self.items()}
        return json.dumps(finite)

    @checked
    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw each figure's training and validation curves. Returns the matplotlib figure.

        With `path` the picture is saved there, and needs no display. Without, `pyplot.show()` shows it.
        """
        names = list(dict.fromkeys(name.removeprefix("val_") for name in self if name not in RUN_FIGURES))
        if not names:
            raise ValueError("This history has no epochs to draw.")
        rows = math.ceil(len(names) / _COLUMNS)
        columns = math.ceil(len(names) / rows)
        make = (
            import_module("matplotlib.figure").Figure if path else import_module("matplotlib.pyplot").figure
        )
        figure = make(figsize=(4 * columns, 3.2 * rows), layout="constrained")
        for number, name in enumerate(names, 1):
            self._draw(figure.add_subplot(rows, columns, number), name)
        if path:
            with replacing(path) as draft, open(draft, "wb") as file:
                figure.savefig(file, format=draft.suffix[1:] if os.path.splitext(path)[1] else "png", dpi=120)
        return figure

    def _draw(self, axes: Any, name: str) -> None:
        marker = "o" if len(self["epoch"]) <= 30 else None
        for key, label, colour in ((name, "training", "C0"), (f"val_{name}", "validation", "C1")):
            if key in self:
                axes.plot(self["epoch"], self[key], label=label, color=colour, marker=marker, markersize=3)
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
