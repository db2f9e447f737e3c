"""Keeping a reader's call with its data, so that another host can fill its own cache folder."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, KeysView, Sequence, ValuesView
from contextlib import chdir, nullcontext, suppress
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from threading import RLock
from typing import Any, TypeVar, cast

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError
from rowfeed.storage.remaking import Remake

Reader = TypeVar("Reader", bound=Callable[..., Any])

_CHANGING_FOLDER = RLock()


def reopenable(reader: Reader) -> Reader:
    """`reader`, whose data calls it again if it is unpickled where its cache entries are missing."""

    @wraps(reader)
    def read(*arguments: Any, **options: Any) -> Any:
        arguments = tuple(map(_lasting, arguments))
        options = {name: _lasting(value) for name, value in options.items()}
        data = reader(*arguments, **options)
        # Neither decides what is cached, and `like=` may be a whole model.
        options.pop("transform", None)
        if "like" in options:
            options["like"] = getattr(options["like"], "schema", options["like"])
        name = reader.__module__, reader.__name__
        remake = Remake(_parts(data), _ReaderCall(name, (arguments, options), _folder(), _content(data)))
        object.__setattr__(data.source if isinstance(data, Stream) else data.origin, "remake", remake)
        return data

    return cast(Reader, read)


@dataclass(frozen=True)
class _ReaderCall:
    """`given` is the arguments and options; once pickled, their bytes, or why they have none."""

    reader: tuple[str, str]
    given: tuple[Sequence[Any], dict[str, Any]] | bytes | str
    folder: str
    content: object

    def __call__(self) -> Sequence[object]:
        if isinstance(self.given, str):
            raise DataError(f"the options of {self.reader[1]} could not be pickled: {self.given}")
        reader = getattr(import_module(self.reader[0]), self.reader[1])
        # A path may be in any option, and its spelling decides names and partitions.
        with _CHANGING_FOLDER, chdir(self.folder) if os.path.isdir(self.folder) else nullcontext():
            arguments, options = pickle.loads(self.given) if isinstance(self.given, bytes) else self.given
            data = reader(*arguments, **options)
        if _content(data) != self.content:
            name = data.source.name if isinstance(data, Stream) else data.origin.name
            raise DataError("its content differs from that which was first opened.", path=name)
        return _parts(data)

    def __getstate__(self) -> dict[str, Any]:
        """Options are pickled apart: few processes need them, and one that fails must not stop the others."""
        if not isinstance(self.given, tuple):
            return vars(self)
        pickler = sys.modules.get("ray.cloudpickle") or sys.modules.get("cloudpickle") or pickle
        try:
            return vars(self) | {"given": pickler.dumps(self.given)}
        except Exception as error:
            return vars(self) | {"given": str(error)}


def _parts(data: Dataset | Stream) -> Sequence[object]:
    return data.source.remade if isinstance(data, Stream) else [data.origin.table]


def _content(data: Dataset | Stream) -> object:
    return (
        data.source.fingerprint if isinstance(data, Stream) else (data.origin.fingerprint, len(data.origin))
    )


def _lasting(value: Any) -> Any:
    """An iterator would be used up, and its owner may change a list or a dict."""
    is_iterator = isinstance(value, Iterator) and not hasattr(value, "read")
    if is_iterator or type(value) is list or isinstance(value, KeysView | ValuesView):
        return list(value)
    return value.copy() if type(value) in (dict, set) else value


def _folder() -> str:
    with suppress(FileNotFoundError):  # it has been removed
        return os.getcwd()
    return ""
