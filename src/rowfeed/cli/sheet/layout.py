"""A batch as a grid, with each row's picture, its clip and its caption one above another."""

import math
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from rowfeed.cli.sheet.captions import caption
from rowfeed.cli.sheet.panels import MaskColours, as_picture, draw_spectrogram, draw_waveform
from rowfeed.schema.schema import Schema

# In inches.
_WIDTH, _GAP, _LINE, _WAVEFORM, _SPECTROGRAM, _LEGEND = 2.24, 0.12, 0.16, 0.6, 1.0, 2.2
_TALLEST = 2 * _WIDTH


def sheet_of(batch: Any, schema: Schema) -> Figure:
    x, y = batch[:2] if isinstance(batch, tuple) else (batch, None)
    x = x if isinstance(x, Mapping) else {"pixel_values": x}
    image, audio = schema.image, schema.audio
    count = len(x["pixel_values" if image else "input_values"])
    captions = [caption(schema, x, y, row) for row in range(count)]
    colours = MaskColours(y.numpy(), schema.mask) if schema.mask and y is not None else None
    legend = colours.legend() if colours else []

    heights = [min(_TALLEST, _WIDTH * image.size[0] / image.size[1])] if image else []
    heights += [_WAVEFORM, _SPECTROGRAM] if audio else []
    across = math.ceil(math.sqrt(count))
    step = sum(heights) + _LINE * max(map(len, captions)) + _GAP
    width = _GAP + across * (_WIDTH + _GAP) + _LEGEND * bool(legend)
    height = _GAP + max(step * math.ceil(count / across), 1.5 * _LINE * len(legend))
    figure = Figure(figsize=(width, height))

    for row, lines in enumerate(captions):
        left, top = _GAP + row % across * (_WIDTH + _GAP), height - _GAP - row // across * step
        panels = []
        for own in heights:
            top -= own
            place = (left / width, top / height, _WIDTH / width, own / height)
            panels.append(figure.add_axes(place, xticks=[], yticks=[]))
        if image:
            picture = as_picture(x["pixel_values"][row].numpy(), image)
            panels[0].imshow(colours.over(picture, row) if colours else picture)
            panels[0].set_axis_off()
        if audio:
            is_sound = x[audio.mask_key][row]
            clip = x["input_values"][row].reshape(-1, len(is_sound)).numpy(), int(is_sound.sum())
            draw_waveform(panels[-2], *clip, audio.sample_rate)
            draw_spectrogram(panels[-1], *clip, audio.sample_rate)
        middle, below = (left + _WIDTH / 2) / width, (top - _GAP / 3) / height
        figure.text(middle, below, "\n".join(lines), ha="center", va="top", size=9)
    if legend:
        corner = (1 - _LEGEND / width, 1)
        figure.legend(handles=legend, loc="upper left", bbox_to_anchor=corner, frameon=False, fontsize=9)
    return figure
