"""`read_hdf5` and `read_npy`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, Unpack

import numpy as np

from rowfeed.checking import checked
from rowfeed.compat import old_rules
from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.arrays import hdf5, npy
from rowfeed.formats.arrays.library import Shapes
from rowfeed.formats.arrays.packing import doubt_packing, unpacked
from rowfeed.formats.arrays.pairing import paired
from rowfeed.formats.arrays.stored import StoredArray
from rowfeed.formats.arrays.table import ArrayTable, tensor_of
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import choices_of, on_error_of
from rowfeed.readers.options import ArrayOptions, HasSchema, check_names, like_schema
from rowfeed.schema.features.target import Task
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.files import Options, Paths, all_spelled, find_files
from rowfeed.storage.unpacking import readable_in_place
from rowfeed.table.media.opening import open_media
from rowfeed.table.source import TableSource

Result = TypeVar("Result")


@checked
@takes_compat
def read_hdf5(
    path: Paths,
    *,
    features: str | Sequence[str] | None = None,
    label: str | None = None,
    unpack: bool | None = None,
    task: Task | None = None,
    like: HasSchema | Schema | None = None,
    transform: Callable[[Any], Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[ArrayOptions],
) -> Dataset:
    """The rows of an array in one HDF5 file or many, in the stored type.

    `features` and `label` are keys, such as "train/images". `features` may be left out where only one
    array could be meant. `unpack=True` applies netCDF's `scale_factor`, `add_offset` and `_FillValue`.

    >>> train = read_hdf5("train.h5", features="images", label="labels")
    >>> test = read_hdf5("test.h5", like=train)
    """
    check_names(read_hdf5, options, ArrayOptions)
    schema = like_schema(like)
    files = _found(path, hdf5.SUFFIXES, storage_options)
    features_key, label_key = _one_key("features", features), _one_key("label", label)
    if features_key is None or schema:
        first = files[0]
        has = hdf5.list_arrays(first).__contains__ if old_rules() else partial(hdf5.has_array, first)
        known_key = schema.array.name if schema and schema.array else None
        if known_key and features_key in (None, known_key) and has(known_key):
            features_key = known_key if features_key or known_key != label_key else None
        elif known_key and features_key == known_key:
            # The training file's keys, given again, say no more than like= does.
            features_key, label_key = None, label_key if label_key and has(label_key) else None
        features_key = features_key or _implied_features(first, label_key, schema, storage_options)
        label_key = label_key or _implied_label(has, features_key, schema)
    if features_key == label_key:
        raise ValueError(f"features= and label= both name {quoted(label_key)}.")
    open_array = partial(hdf5.open_hdf5, storage_options=storage_options)
    arrays = _each(partial(open_array, key=features_key), files)
    labels = _each(partial(open_array, key=label_key), files) if label_key else []
    known = schema.array if schema else None
    if known and unpack not in (None, known.unpacked):
        raise ValueError(f"unpack= comes from like=, which has {known.unpacked}. Leave it out.")
    if unpack or (known and known.unpacked):
        as_floats = bool(known and np.dtype(known.dtype).kind == "f")
        arrays, labels, unpack = unpacked(arrays, as_floats), unpacked(labels), True
    elif unpack is None:
        doubt_packing([*arrays, *labels], is_alike=bool(known))
    source = _opened(arrays, labels, schema, {"task": task, **options}, bool(unpack))
    return Dataset(source, transform=transform)


@checked
@takes_compat
def read_npy(
    path: Paths,
    *,
    label: Paths | None = None,
    task: Task | None = None,
    like: HasSchema | Schema | None = None,
    transform: Callable[[Any], Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[ArrayOptions],
) -> Dataset:
    """The rows of one `.npy` file or many, in the stored type.

    `label` is a path too: a file of labels for each file of features, matched by name, or one for all.

    >>> train = read_npy("shards/x-*.npy", label="shards/y-*.npy")
    """
    check_names(read_npy, options, ArrayOptions)
    if isinstance(label, int | np.ndarray):
        raise TypeError(
            f"label= takes the path of a .npy file of labels, not {type(label).__name__}. Save them with "
            'numpy.save("labels.npy", labels).'
        )
    paths, label_paths = all_spelled(path), [] if label is None else all_spelled(label)
    label_files = _found(label_paths, npy.SUFFIXES, storage_options) if label_paths else []
    # A folder may hold the labels beside the features.
    taken = {file.location for file in label_files}
    files = [file for file in _found(paths, npy.SUFFIXES, storage_options) if file.location not in taken]
    if not files:
        raise ValueError("label= names the same files as the path does.")
    listed_by_hand = (len(paths) == len(files), len(label_paths) == len(label_files))
    label_files = paired(files, label_files, *listed_by_hand) if label_files else []
    arrays = _each(partial(npy.open_npy, name="features"), files)
    labels = _each(partial(npy.open_npy, name="label"), label_files)
    source = _opened(arrays, labels, like_schema(like), {"task": task, **options})
    return Dataset(source, transform=transform)


def _opened(
    features: Sequence[StoredArray],
    labels: Sequence[StoredArray],
    like: Schema | None,
    options: Any,
    unpack: bool = False,
) -> TableSource:
    choices, on_error = choices_of(options, None), on_error_of(options)
    tensor = tensor_of(features, like, unpack)
    for option in () if labels else filter(choices.get, choices):
        raise ValueError(f"{option}= describes the label, so it needs label= too.")
    return open_media(ArrayTable(features, labels), tensor, choices, like, on_error)


def _found(path: Paths, suffixes: Collection[str], storage_options: Mapping[str, Any] | None) -> list[File]:
    return _each(readable_in_place, find_files(path, suffixes, storage_options))


def _each(function: Callable[[File], Result], files: list[File]) -> list[Result]:
    return list(overlapped(function, files, files[0].concurrency)) if files else []


def _one_key(option: str, given: object) -> str | None:
    key = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    if key is not None and not isinstance(key, str):
        raise TypeError(f'{option}= takes the key of one array, such as "images", not {quoted(given)}.')
    return key and key.lstrip("/")


def _implied_features(file: File, label: str | None, like: Schema | None, storage_options: Options) -> str:
    own = hdf5.list_arrays(file)
    shapes = own if old_rules() else own | hdf5.linked_arrays(file, storage_options)
    keys, own_keys = _candidates(shapes, label, like), _candidates(own, label, like)
    if len(keys) > 1 and len(own_keys) == 1 and own_keys[0] in keys:
        warn(
            f"{printable(file.name)}: {quoted(own_keys[0])} is read, though the file also links to "
            f"{listed([key for key in keys if key not in own], 4)}. Pass features= to say which is meant."
        )
        return own_keys[0]
    if len(keys) != 1:
        raise DataError(
            "pass features= and label= to say which arrays to read. "
            f"The file has {hdf5.describe_arrays(shapes)}.",
            path=file.name,
        )
    return keys[0]


def _candidates(shapes: Shapes, label: str | None, like: Schema | None) -> list[str]:
    """The keys that could be those of the features. A broken link has no shape, and could be anything."""
    keys = [key for key in shapes if key != label]
    if like and like.array:
        keys = [key for key in keys if not shapes[key] or shapes[key][1:] == like.array.shape] or keys
    return [key for key in keys if len(shapes[key]) != 1] if len(keys) > 1 else keys


def _implied_label(has: Callable[[str], bool], features: str, like: Schema | None) -> str | None:
    """The label of `like`, renamed as the features were: "test_y" if "train_x" became "test_x"."""
    if not (like and like.array and like.target):
        return None
    label = like.target.names[0].removesuffix("[0]")
    words = partial(re.split, r"([\W_])")
    renames = dict(zip(words(like.array.name), words(features), strict=False))
    renamed = "".join(renames.get(word, word) for word in words(label))
    return renamed if has(renamed) else None
