"""`read_images` and `read_audio`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, get_type_hints, overload

from numpy.typing import ArrayLike

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.formats.media.kinds import CLIPS, IMAGES, MediaKind
from rowfeed.formats.media.lists import FileList
from rowfeed.readers.media.columns import with_columns
from rowfeed.readers.media.containers import find_container, listed_with_masks
from rowfeed.readers.media.labelled import labelled_images, needs_no_columns
from rowfeed.readers.media.tables import streamed, table_at, table_of_files
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import choices_of
from rowfeed.readers.options import CsvOptions, HasSchema, JsonlOptions, check_names, like_schema
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.target import Task
from rowfeed.schema.infer.media.audio import AudioChoices
from rowfeed.schema.infer.media.images import ImageChoices, image_of
from rowfeed.schema.infer.options import Columns
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import PathLike
from rowfeed.table.bad_rows import MAX_BAD_FRACTION


class MediaOptions(CsvOptions, JsonlOptions, total=False):
    """Those of the table readers, and `labels` for files that no table lists."""

    labels: ArrayLike | None


# `read_images` has always shown the defaults of these, which a TypedDict cannot hold.
_WITH_DEFAULTS = (
    *("labels", "features", "label", "root", "encoding", "size", "mean", "std", "augment", "task", "like"),
    *("transform", "on_error", "max_bad_fraction", "storage_options"),
)
_OTHERS = {name: hint for name, hint in get_type_hints(MediaOptions).items() if name not in _WITH_DEFAULTS}
_OtherOptions = TypedDict("_OtherOptions", _OTHERS, total=False)  # type: ignore[misc]


@overload
def read_images(
    path: Any, *, streaming: Literal[False] = False, **options: Unpack[MediaOptions]
) -> Dataset: ...
@overload
def read_images(path: Any, *, streaming: bool = False, **options: Unpack[MediaOptions]) -> Stream: ...
@checked  # type: ignore[misc]
@takes_compat
def read_images(
    path: Any,
    *,
    labels: ArrayLike | None = None,
    features: Columns | None = None,
    label: Columns | None = None,
    root: PathLike | None = None,
    encoding: str | None = None,
    size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    augment: bool | str | Sequence[str] = False,
    task: Task | None = None,
    like: HasSchema | Schema | None = None,
    transform: Callable[[Any], Any] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    max_bad_fraction: float = MAX_BAD_FRACTION,
    storage_options: Mapping[str, Any] | None = None,
    streaming: bool = False,
    **options: Unpack[_OtherOptions],
) -> Any:
    """Images as float32 `[3, H, W]`: resized, cropped to `size` (224) and normalised as for ImageNet.

    `path` is a folder, zip or tar with a subfolder for each class; a glob or a list of paths, with `labels`;
    WebDataset's tar shards; or a table whose column `features` holds the images, or their paths from `root`.
    Other columns are used where an option names them, as for `read_csv`. `mask` is a column, or a folder
    or glob of masks that are named as the images are. `transform` gets an upright RGB `PIL.Image`, and
    replaces the recipe.

    >>> train, val = read_images("photos", augment=True).split(0.9, 0.1)
    >>> test = read_images("test-{00..15}.tar", like=train)
    """
    given = locals()
    check_names(read_images, options, MediaOptions)
    named = {name: given[name] for name in _WITH_DEFAULTS if given[name] is not None}
    return _read(IMAGES, path, {**named, **options}, streaming)


@overload
def read_audio(
    path: Any, *, streaming: Literal[False] = False, **options: Unpack[MediaOptions]
) -> Dataset: ...
@overload
def read_audio(path: Any, *, streaming: bool = False, **options: Unpack[MediaOptions]) -> Stream: ...
@checked
@takes_compat
def read_audio(path: Any, *, streaming: bool = False, **options: Unpack[MediaOptions]) -> Any:
    """Clips as `x["input_values"]`, float32 `[B, T]` at `sample_rate`, padded with `x["attention_mask"]`.

    `path` is any that `read_images` takes, with WAV, FLAC, Ogg or MP3 files in place of pictures.
    `duration` crops each clip to so many seconds, and `text_target` names a column of transcripts.

    >>> train, val = read_audio("clips", sample_rate=16_000).split(0.9, 0.1)
    >>> speech = read_audio("metadata.csv", text_target="transcript", tokenizer="char")
    """
    check_names(read_audio, options, MediaOptions)
    return _read(CLIPS, path, options, streaming)


def _read(kind: MediaKind, path: Any, options: Mapping[str, Any], streaming: bool) -> Dataset | Stream:
    if (like := like_schema(options.get("like"))) and not getattr(like, kind.option):
        raise ValueError(
            f"This data holds {kind.noun}s, and the training data has none: like= must be a data set of "
            f"{kind.noun}s, or its schema."
        )
    ours, theirs = (ImageChoices, AudioChoices) if kind == IMAGES else (AudioChoices, ImageChoices)
    has_both = like or options.get("audio" if kind == IMAGES else "image") is not None
    for name in sorted(theirs.__annotations__.keys() - ours.__annotations__.keys()) if not has_both else ():
        if options.get(name) is not None:
            raise ValueError(f"{name}= does not apply to {kind.noun}s, which {kind.reader} reads.")
    if kind == IMAGES:
        image_of(Image.name, choices_of(options, None), like.image if like else None)  # mistakes come first
    found = find_container(kind, path, {**options, "streaming": streaming})
    if not isinstance(found, FileList) and (files := listed_with_masks(found)):
        found, options = files, {**options, "features": None, "encoding": None}
    if kind == IMAGES and needs_no_columns(found, options, streaming):
        return streamed(labelled_images(found, options), streaming)
    table = table_of_files(found, options) if isinstance(found, FileList) else table_at(kind, found)
    return table.read(with_columns(kind, table, options), streaming)
