"""The part of a report that is about pictures, masks and clips."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from rowfeed.errors import counted, printable, quoted

Section = dict[str, Any]

_CLASSES_SHOWN, _BAR_WIDTH = 20, 24


def container_line(container: Section) -> str:
    kind, files = container["kind"], container["files"]
    if "members" in container:
        members = (f"{quoted(name)} ({held})" for name, held in container["members"].items())
        return f"From {counted(files, 'tar shard')}, with the members {', '.join(members)}."
    if kind in ("files", "zip", "tar"):
        return "From separate files." if kind == "files" else f"From a {kind}, in place."
    return f"From a table in {counted(files, f'{kind} file')}."


def media_lines(report: Section) -> Iterator[Any]:
    media = report.get("media", {})
    if image := media.get("image"):
        kinds = "; ".join(_counts(image[name], str) for name in ("formats", "modes"))
        crop = "Each is cropped to a height of {:,} and a width of {:,}.".format(*image["crop"])
        yield Text.assemble(("Pictures", "bold"), f", of {image['sampled']:,} sampled: {kinds}. {crop}")
    if audio := media.get("audio"):
        rate, seconds, mono = audio["read_as"].values()
        rates = _counts(audio["sample_rates"], "at {} Hz".format)
        channels = _counts(audio["channels"], lambda count: f"with {counted(int(count), 'channel')}")
        reading = f"Each is read at {rate} Hz{', mixed to one channel' * mono}"
        reading += f", and cropped or padded to {seconds:g} s." if seconds else "."
        yield Text.assemble(
            ("Clips", "bold"), f", of {audio['sampled']:,} sampled: {rates}; {channels}. {reading}"
        )
    if mask := media.get("mask"):
        count = len(mask["classes"])
        yield Text.assemble(
            ("Masks", "bold"),
            f": segmentation, {counted(count, 'class')}. Of the pixels of {mask['sampled']:,} "
            f"sampled, {mask['ignored_share']:.1%} are ignored.",
        )
        yield from _class_shares(mask["classes"])


def _counts(counts: dict[str, int], worded: Callable[[str], str]) -> str:
    return ", ".join(f"{count:,} {worded(value)}" for value, count in counts.items())


def _class_shares(classes: list[Section]) -> Iterator[Any]:
    if len(classes) > _CLASSES_SHOWN:
        classes = sorted(classes, key=lambda entry: -entry["share"])
    columns = Column("class", max_width=28, overflow="fold"), Column("pixels", justify="right")
    table = Table(*columns, Column(style="cyan"), box=None, pad_edge=False, header_style="dim")
    most = max((entry["share"] for entry in classes), default=0) or 1
    for entry in classes[:_CLASSES_SHOWN]:
        bar = "▇" * math.ceil(_BAR_WIDTH * entry["share"] / most)
        table.add_row(printable(str(entry["label"])), f"{entry['share']:.1%}", bar)
    yield table
    if rest := classes[_CLASSES_SHOWN:]:
        yield f"and {len(rest):,} more, with {sum(entry['share'] for entry in rest):.1%} together."
