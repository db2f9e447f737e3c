"""The part of a report that is about pictures, masks and clips."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.text import Text

from rowfeed.cli.report.bars import CLASSES_SHOWN, bar_chart
from rowfeed.errors import counted, quoted

Section = dict[str, Any]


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
    if len(classes) > CLASSES_SHOWN:
        classes = sorted(classes, key=lambda entry: -entry["share"])
    bars = [(str(one["label"]), one["share"], [f"{one['share']:.1%}"]) for one in classes[:CLASSES_SHOWN]]
    yield bar_chart(["class", "pixels"], bars)
    if rest := classes[CLASSES_SHOWN:]:
        yield f"and {len(rest):,} more, with {sum(entry['share'] for entry in rest):.1%} together."
