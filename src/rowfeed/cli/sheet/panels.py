"""One row of a batch, drawn on matplotlib's axes."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from rowfeed.cli.report.media import classes_among
from rowfeed.errors import printable
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.mask import Mask

_COVER = 0.5  # of a picture, by its mask
_STRIPES = 40  # across a picture, where its pixels are ignored
_CLASSES_IN_LEGEND, _NAME_LENGTH = 23, 24
_GOLDEN_TURN = 0.618  # hues this far apart never repeat
_STEPS = 300  # along a clip
_WINDOW_SECONDS, _DECIBELS = 0.032, 80


class MaskColours:
    """For the masks `y`, `[B, H, W]`."""

    def __init__(self, y: NDArray[Any], mask: Mask) -> None:
        self._classes = classes_among(mask, np.unique(y).tolist())
        count = len(self._classes)
        self._y = np.where((y < 0) | (y >= count), count, y)  # the last colour is for what is ignored
        usual = np.array(colormaps["tab10"](np.arange(10)))[:, :3]
        hues = np.arange(count) * _GOLDEN_TURN % 1
        many = hsv_to_rgb(np.stack([hues, np.full(count, 0.9), 1 - np.arange(count) % 3 / 5], 1))
        self._colours = np.vstack([usual[:count] if count <= len(usual) else many, np.zeros(3)])

    def over(self, picture: NDArray[Any], row: int) -> NDArray[Any]:
        y = self._y[row]
        stripes = np.indices(y.shape).sum(0) // max(1, max(y.shape) // _STRIPES) % 2
        covered = (1 - _COVER) * picture + _COVER * self._colours[y]
        drawn: NDArray[Any] = np.where((y == len(self._classes))[..., None], stripes[..., None], covered)
        return drawn

    def legend(self) -> list[Patch]:
        """The commonest of the classes that the batch has, in their own order."""
        *pixels, ignored = np.bincount(self._y.ravel(), minlength=len(self._colours))
        shown = sorted(np.argsort(np.negative(pixels), kind="stable")[:_CLASSES_IN_LEGEND])
        names = {at: printable(str(self._classes[at]))[:_NAME_LENGTH] for at in shown if pixels[at]}
        patches = [Patch(color=self._colours[at], label=name) for at, name in names.items()]
        if ignored:
            patches.append(Patch(facecolor="white", edgecolor="black", hatch="////", label="ignored"))
        return patches


def as_picture(pixels: NDArray[Any], recipe: Image) -> NDArray[Any]:
    """From normalised `[3, H, W]` to `[H, W, 3]` in 0..1."""
    picture: NDArray[Any] = (pixels.transpose(1, 2, 0) * recipe.std + recipe.mean).clip(0, 1)
    return picture


def draw_waveform(axes: Any, samples: NDArray[Any], length: int, rate: int) -> None:
    """`samples` are `[C, T]`, and those from `length` on are padding."""
    starts = np.unique(np.linspace(0, length, _STEPS, endpoint=False).astype(np.int64))
    for channel in samples[:, :length]:
        low, high = np.minimum.reduceat(channel, starts), np.maximum.reduceat(channel, starts)
        axes.fill_between(starts / rate, low, high, alpha=0.8, linewidth=0.5, edgecolor="face")
    peak = max(1.0, float(abs(samples).max()))
    axes.set(xlim=(0, samples.shape[1] / rate), ylim=(-peak, peak))
    axes.axvspan(length / rate, samples.shape[1] / rate, color="0.85", linewidth=0)
    axes.text(0.98, 0.95, f"{length / rate:.2f} s", transform=axes.transAxes, ha="right", va="top", size=7)


def draw_spectrogram(axes: Any, samples: NDArray[Any], length: int, rate: int) -> None:
    """From 0 Hz at the bottom to half the rate. Only so many windows are taken, however long the clip."""
    size = max(2, round(_WINDOW_SECONDS * rate))
    places = np.linspace(0, max(0, length - size), _STEPS).astype(np.int64)[:, None] + np.arange(size)
    windows = samples[:, places.clip(max=length - 1)].mean(0) * np.hanning(size)
    levels = 20 * np.log10(abs(np.fft.rfft(windows)) * 4 / size + 1e-10)  # a full-scale tone has 0
    extent = (0, length / rate, 0, rate / 2)
    axes.imshow(levels.T, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=-_DECIBELS, vmax=0)
    axes.set(xlim=(0, samples.shape[1] / rate), facecolor="0.85")
