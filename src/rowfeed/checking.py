"""Refusing an option of the wrong kind, by its annotation."""

import inspect
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, wraps
from itertools import islice
from numbers import Real
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    Unpack,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from rowfeed.errors import WrongKind, quoted

Function = TypeVar("Function", bound=Callable[..., Any])

# These take more forms than an annotation tells, and the code that uses each has advice of its own.
_CHECKED_WHERE_USED = {
    *("path", "like", "header", "sep", "dates", "na_values", "tokenizer", "size", "mean", "std"),
    *("label", "labels", "features", "drop", "numeric", "categorical", "text", "sample_weight"),
    *("join", "function", "parts", "fractions", "loss", "metrics", "callbacks", "optimizer"),
}
_ADVICE = {"balance": " For a number for each row, pass weights=."}
_ITEMS_CHECKED = 1000


class Kind(NamedTuple):
    """One alternative of an annotation."""

    words: str
    fits: Callable[[Any], bool]


def checked(function: Function) -> Function:
    """`function`, which refuses an argument that its annotation rules out.

    Where a boolean is allowed, 0, 1, None and NumPy's booleans arrive as one.
    """
    parameters = inspect.signature(function).parameters.values()
    positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def checking(*arguments: Any, **options: Any) -> Any:
        hints = _annotations(function)
        named = [_accepted(name, value, hints) for name, value in zip(positional, arguments, strict=False)]
        options = {name: _accepted(name, value, hints) for name, value in options.items()}
        return function(*named, *arguments[len(named) :], **options)

    return cast(Function, checking)


@cache
def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """By parameter, with the keys of `**options: Unpack[...]` among them."""
    hints: dict[str, Any] = {}
    for name, hint in get_type_hints(function).items():
        hints |= get_type_hints(get_args(hint)[0]) if get_origin(hint) is Unpack else {name: hint}
    return hints


def _accepted(option: str, value: Any, hints: Mapping[str, Any]) -> Any:
    if option not in hints:
        return value
    alternatives, scalar = _alternatives(hints[option]), _scalar(value)
    # True would pass those checks as the number 1.
    if option in _CHECKED_WHERE_USED and scalar is not True:
        return False if scalar is False else value
    if bool in alternatives and (NoneType not in alternatives if value is None else _is_bit(scalar)):
        return bool(scalar)
    if not (kind := _kind(hints[option])).fits(value):
        raise WrongKind(f"{option}= must be {kind.words}, not {_shown(value)}.{_ADVICE.get(option, '')}")
    return value


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _kind(hint: Any) -> Kind:
    kinds = [kind for one in _alternatives(hint) for kind in _kinds(one)]
    *others, last = dict.fromkeys(kind.words for kind in kinds)
    words = f"{', '.join(others)} or {last}" if others else last
    origins = {get_origin(one) or one for one in _alternatives(hint)}
    if origins - {bool, NoneType} == {Literal}:
        words = f"one of {words}"
    return Kind(words, lambda value: any(kind.fits(value) for kind in kinds))


def _kinds(hint: Any) -> list[Kind]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return [*map(_exactly, arguments)]
    if origin is bool:
        return [_exactly(True), _exactly(False)]
    if origin in (Sequence, Iterable, Collection, list):
        return [_list_of(_kind(arguments[0]))]
    if origin is Mapping:
        return [_dict_of(_kind(arguments[1]))]
    if origin in _PLAIN:
        return [_PLAIN[origin]]
    if getattr(origin, "_is_protocol", False):
        members = [name for name in vars(origin) if not name.startswith("_")]
        words = f"an object with {' and '.join(members)}"
        return [Kind(words, lambda value: all(hasattr(value, name) for name in members))]
    if isinstance(origin, type):
        library = origin.__module__.partition(".")[0]
        return [Kind(f"a {library} {origin.__name__}", lambda value: isinstance(value, origin))]
    return [_PLAIN[Any]]


def _exactly(choice: object) -> Kind:
    def fits(value: Any) -> bool:
        return isinstance(scalar := _scalar(value), str | Real) and scalar == choice

    return Kind(quoted(choice), fits)


def _list_of(item: Kind) -> Kind:
    def fits(value: Any) -> bool:
        if isinstance(_scalar(value), str | bytes) or not isinstance(_scalar(value), Iterable):
            return False
        # A dict that numbers its keys in order, as `class_to_idx` does, says what the list of them says.
        if isinstance(value, Mapping) and list(value.values()) != list(range(len(value))):
            return False
        # A look at an iterator would use it up. HDF5 gives names as bytes.
        items = islice(value, _ITEMS_CHECKED) if isinstance(value, Collection) else ()
        return all(item.fits(str(one) if isinstance(one, bytes) else one) for one in items)

    return Kind(_holding("a list", item), fits)


def _dict_of(item: Kind) -> Kind:
    def fits(value: Any) -> bool:
        return isinstance(value, Mapping) and all(map(item.fits, islice(value.values(), _ITEMS_CHECKED)))

    return Kind(_holding("a dict", item), fits)


def _holding(container: str, item: Kind) -> str:
    return container if item.words == _PLAIN[Any].words else f"{container} (each value {item.words})"


def _scalar(value: Any) -> Any:
    """Python's own number for one of NumPy's, or for an array or tensor without axes."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


def _is_bit(scalar: Any) -> bool:
    return isinstance(scalar, Real) and scalar in (0, 1)


def _is_number(value: Any) -> bool:
    scalar = _scalar(value)
    return isinstance(scalar, Real) and not isinstance(scalar, bool) and scalar == scalar


def _is_whole(value: Any) -> bool:
    """Infinity counts, as in `patience=math.inf`."""
    return _is_number(value) and (abs(scalar := _scalar(value)) == math.inf or scalar % 1 == 0)


def _shown(value: object) -> str:
    if value is None or isinstance(_scalar(value), str | Real):
        return quoted(value)
    text = quoted(repr(value), 60)[1:-1] if isinstance(value, list | tuple | dict) else ""
    return text or type(value).__name__


_PLAIN: dict[Any, Kind] = {
    Any: Kind("anything", lambda value: True),
    NoneType: Kind("None", lambda value: value is None),
    int: Kind("a whole number", _is_whole),
    float: Kind("a number", _is_number),
    str: Kind("a string", lambda value: isinstance(value, str)),
    os.PathLike: Kind("a path", lambda value: isinstance(value, os.PathLike)),
    Callable: Kind("a function", callable),
}
