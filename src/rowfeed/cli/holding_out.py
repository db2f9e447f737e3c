"""Which rows `rowfeed train` learns from, and which it validates on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import rowfeed
from rowfeed.cli.flag_table import WINDOW_FLAGS
from rowfeed.cli.language import apparent_format
from rowfeed.cli.model_flags import has_label
from rowfeed.cli.reader_flags import flag_name, one_or_all, open_data, reader_call
from rowfeed.cli.report.overlooked_files import note_of_files, with_note_of_files
from rowfeed.errors import DataError, printable, warn
from rowfeed.storage.remote.urls import redacted

HELD_OUT = 0.1

Parts = tuple[Any, Any]  # for training and for validation


class HoldingOut(NamedTuple):
    """The flags of these names."""

    val: list[str] | None
    val_label: str | None
    hold_out: float | None
    split_by: str | None
    split_at: str | None
    split_groups: str | None
    folds: int | None
    seed: int

    def check(self) -> None:
        for others in (("hold_out", "folds"), ("split_groups",)):
            ways = ("val", "split_at", *others)
            if len(given := [flag_name(name) for name in ways if getattr(self, name) is not None]) > 1:
                raise ValueError(f"{' and '.join(given)} each choose the rows to validate on. Give one.")
        if self.hold_out is not None and not 0 <= self.hold_out < 1:
            raise ValueError(f"--hold-out is a share from 0 up to 1, such as 0.2, and not {self.hold_out:g}.")
        if self.split_by is not None and self.split_at is None:
            raise ValueError("--split-by needs --split-at, the first value to validate on.")

    def opened(self, path: list[str], reader: dict[str, Any]) -> Sequence[Parts]:
        """One pair, or one for each fold."""
        if reader.get("raw"):
            raise ValueError("--raw rows have no label to learn. Leave it out, and name one with --label.")
        _refuse_language_data(path, reader)
        try:
            data = open_data(path, reader, training=True)
        except DataError as error:
            raise with_note_of_files(error, one_or_all(path), reader) from None
        if "past" not in reader and (note := note_of_files(data, reader)):
            warn(f"{printable(redacted(path[0]))}: {note}")
        if not has_label(data.schema):
            others = ", or masks with --mask" if data.schema.image else ""
            others = ", or a transcript with --text-target" if data.schema.audio else others
            raise ValueError(f"There is nothing to learn without a label. Name it with --label{others}.")
        if self.val is not None:
            return [(data, self._validation(self.val, data, reader))]
        if self.folds is None:
            return [self._split(data, reader)]
        if not isinstance(data, rowfeed.Dataset):
            raise ValueError("--folds counts the rows, and cannot go with --streaming. Try --hold-out.")
        return data.folds(self.folds, seed=self.seed, groups=self.split_groups)

    def _validation(self, path: list[str], training: Any, reader: dict[str, Any]) -> Any:
        # These describe the training file alone; `like` finds their counterparts.
        own = ("features", "label") if training.schema.array else ("augment", *WINDOW_FLAGS)
        flags = {name: value for name, value in reader.items() if name not in own}
        schema = training.schema
        label = "mask" if schema.mask else "label" if schema.target else "text_target"
        data = open_data(path, flags | ({label: self.val_label} if self.val_label else {}), like=training)
        if not has_label(data.schema):
            raise ValueError(f"No label was found in {path[0]}. Name it with --val-label.")
        return data

    def _split(self, data: Any, reader: dict[str, Any]) -> Any:
        if self.split_at is not None:
            if (by := self.split_by or reader.get("time")) is None:
                raise ValueError("--split-at needs --split-by, the column that has this value.")
            return data.split(by=by, at=self.split_at)
        has_length = isinstance(data, rowfeed.Dataset)
        # Validating on part of a stream reads all of it again, so that waits to be asked for.
        usual = HELD_OUT if has_length or self.split_groups else 0
        share = usual if self.hold_out is None else self.hold_out
        if not share or (has_length and len(data) < 2):
            return data, None
        whole = len(data) if has_length else 1
        held_out = min(whole - 1, max(1, round(share * whole))) if has_length else share
        return data.split(whole - held_out, held_out, seed=self.seed, groups=self.split_groups)


def _refuse_language_data(path: list[str], reader: dict[str, Any]) -> None:
    """Before it is opened, which may take long."""
    read, _ = reader_call(one_or_all(path), reader)
    is_asked = read in (rowfeed.read_chat, rowfeed.read_tokens) or reader.keys() & {"pack", "text_target"}
    is_of_clips = read is rowfeed.read_audio or "audio" in reader
    if is_of_clips and not reader.keys() & {"pack", "text"}:
        return  # a transcript has a model
    if is_asked or (read is not rowfeed.read_images and apparent_format(path, reader)):
        raise ValueError(
            "This data trains a language model, and `rowfeed train` has none. In Python, pass yours to "
            "rf.fit or to rf.hf.Trainer. `rowfeed inspect` gives the call that reads the data."
            + " To predict one of its columns instead, name that with --label."
            * (not is_asked)
        )
