"""Kernels for text. Positions count characters, from 1."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import quoted
from rowfeed.schema.ops.expressions.syntax import Misuse
from rowfeed.schema.ops.expressions.values import (
    TEXT,
    WHOLE,
    Values,
    check_growth,
    from_numpy,
    only,
    row_count,
    scalar,
    spread,
    to_numpy,
    valid,
)
from rowfeed.schema.values import TRIMMED

MOST_PADDING = 1_000
_FAR = 2**31 - 2  # past the end of any text
_EMPTY, _ZERO, _ONE = scalar(""), scalar(0), scalar(1)
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def by_settings(function: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
    """Arrow takes a pattern or a position as a constant. So rows are grouped by those that they have."""

    def kernel(x: Values, *settings: Values) -> pa.Array:
        count = row_count([x, *settings])
        x, varying = spread(x, count), [one for one in settings if not isinstance(one, pa.Scalar)]

        def apply(rows: pa.Array, first: int) -> pa.Array:
            given = [(one if isinstance(one, pa.Scalar) else one[first]).as_py() for one in settings]
            if None not in given:
                return function(rows, *given)
            return pa.nulls(
                len(rows), function(rows[:0], *("a" if one.type == TEXT else 1 for one in settings)).type
            )

        if not varying:
            return apply(x, 0)
        codes = np.array(
            [to_numpy(pc.cast(pc.dictionary_encode(one, "encode").indices, WHOLE)) for one in varying]
        )
        order = np.lexsort(codes)
        starts = [0, *(np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1).tolist()]
        x, parts, grown = x.take(from_numpy(order)), [], 0
        for start, end in zip(starts, [*starts[1:], count], strict=True):
            parts.append(apply(x[start:end], order[start]))
            check_growth((grown := grown + parts[-1].nbytes) - x.nbytes)
        return pa.concat_arrays(parts).take(from_numpy(np.argsort(order)))

    return kernel


def length(x: pa.Array) -> pa.Array:
    return pc.cast(pc.utf8_length(x), WHOLE)


def as_column(x: pa.Array) -> pa.Array:
    """Trimmed as a file's values are, and null where that leaves nothing."""
    x = pc.utf8_trim(x, TRIMMED)
    return only(x, filled) if not (filled := to_numpy(length(x)) > 0).all() else x


def joined(*args: Values, nulls: str = "emit_null") -> pa.Array:
    count = row_count(args)
    sizes = [one.nbytes if isinstance(one, pa.Array) else len(one.as_py() or "") * count for one in args]
    check_growth(sum(sizes) - 4 * max(one.nbytes for one in args if isinstance(one, pa.Array)))
    return pc.binary_join_element_wise(*args, _EMPTY, null_handling=nulls)


def concat(*args: Values) -> pa.Array:
    return joined(*args, nulls="replace")


def _cut(x: pa.Array, start: int, stop: int = _FAR) -> pa.Array:
    return pc.utf8_slice_codeunits(x, min(max(start, -_FAR), _FAR), min(max(stop, -_FAR), _FAR))


def substring(x: pa.Array, start: int, size: int = 2**64) -> pa.Array:
    first = start - (start >= 0)
    low, high = sorted((first, first + size))
    return _cut(x, max(low, 0), max(high, 0)) if start >= 0 else _cut(x, low, high if high < 0 else _FAR)


def left(x: pa.Array, size: int) -> pa.Array:
    return _cut(x, 0, size)


def right(x: pa.Array, size: int) -> pa.Array:
    return _cut(x, -size if size else _FAR)


def trimming(name: str) -> Callable[..., pa.Array]:
    return lambda x, characters=_SPACES: getattr(pc, name)(x, characters)


def _total(counts: pa.Array) -> int:
    return int(pc.sum(counts).as_py() or 0)


def replace(x: pa.Array, old: str, new: str) -> pa.Array:
    if not old:
        return x
    if (extra := len(new.encode()) - len(old.encode())) > 0:
        check_growth(_total(pc.count_substring(x, old)) * extra)
    return pc.replace_substring(x, old, new)


def position(x: pa.Array, part: str) -> pa.Array:
    if not part:
        return pc.add(pc.multiply(length(x), _ZERO), _ONE)
    before = split_part(x, part, 1)  # `find_substring` counts bytes
    return pc.if_else(pc.match_substring(x, part), pc.add(length(before), _ONE), _ZERO)


def split_part(x: pa.Array, mark: str, number: int) -> pa.Array:
    if not mark or not number:
        return substring(x, number, 1)
    lists = pc.split_pattern(x, mark, max_splits=min(number, _FAR) if number > 0 else None)
    edges, number = to_numpy(pc.cast(lists.offsets, WHOLE)), min(max(number, -_FAR), _FAR)
    places = edges[:-1] + number - 1 if number > 0 else edges[1:] + number
    parts = lists.values.take(from_numpy(places, (places >= edges[:-1]) & (places < edges[1:])))
    return only(pc.coalesce(parts, _EMPTY), valid(x))


def padding(on_left: bool) -> Callable[..., pa.Array]:
    def kernel(x: pa.Array, width: int, fill: str = " ") -> pa.Array:
        if width > MOST_PADDING or not fill:
            raise Misuse(f"padding needs some text to pad with, and a width of at most {MOST_PADDING:,}.")
        x = _cut(x, 0, width := max(width, 0))
        if len(fill) == 1:
            return (pc.utf8_lpad if on_left else pc.utf8_rpad)(x, width, fill)
        pads = by_settings(left)(
            scalar((fill[:width] * width)[:width]), pc.subtract(scalar(width), length(x))
        )
        return joined(pads, x) if on_left else joined(x, pads)

    return kernel


def like_parts(pattern: str, escape: str = "") -> list[tuple[str, bool]]:
    """Each character of a pattern, and whether it is a wildcard."""
    if len(escape) > 1:
        raise Misuse("an escape is one character.")
    parts, characters = [], iter(pattern)
    for char in characters:
        if char != escape:
            parts.append((char, char in "%_"))
        elif following := next(characters, ""):
            parts.append((following, False))
        else:
            raise Misuse("a pattern cannot end with its escape.")
    return parts


def like(x: pa.Array, pattern: str, escape: str = "") -> pa.Array:
    parts = like_parts(pattern, escape)
    core = "".join("\0" + char if wild else char for char, wild in parts)
    text = core.removeprefix("\0%").removesuffix("\0%")
    if "\0" not in text:
        ends = (core.startswith("\0%"), core.removeprefix("\0%").endswith("\0%"))
        tests = {(True, True): pc.match_substring, (True, False): pc.ends_with, (False, True): pc.starts_with}
        return tests[ends](x, text) if any(ends) else pc.equal(x, scalar(text))
    pieces = ({"%": ".*", "_": "."}[char] if wild else rf"\x{{{ord(char):x}}}" for char, wild in parts)
    return _regex(pc.match_substring_regex, x, f"(?s)^{''.join(pieces)}$")


def ilike(x: pa.Array, pattern: str, escape: str = "") -> pa.Array:
    parts = like_parts(pattern, escape)
    escaped = "".join(char if wild else "\\" + char for char, wild in parts)
    return like(pc.utf8_lower(x), pc.utf8_lower(scalar(escaped)).as_py(), "\\")


def _regex(function: Callable[..., Any], x: pa.Array, pattern: str, *more: Any, **options: Any) -> Any:
    try:
        return function(x, pattern, *more, **options)
    except pa.ArrowInvalid as error:
        raise Misuse(
            f"the pattern cannot be used ({quoted(str(error), 100)}). Its syntax is RE2's."
        ) from None


def _flagged(pattern: str, options: str, allowed: str = "cis") -> str:
    if set(options) - set(allowed):
        raise Misuse(f"the options here are the letters {allowed}, not {quoted(options)}.")
    return "(?i)" * (options.rfind("i") > options.rfind("c")) + "(?s)" * ("s" in options) + pattern


def regexp_matches(x: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return _regex(pc.match_substring_regex, x, _flagged(pattern, options))


def regexp_full_match(x: pa.Array, pattern: str, options: str = "") -> pa.Array:
    regexp_matches(x[:1], pattern)
    return regexp_matches(x, rf"\A(?:{pattern})\z", options)


def _named_groups(pattern: str) -> tuple[str, int]:
    """Arrow extracts only groups that have names. The whole match is g0."""
    count = 0

    def name(found: re.Match[str]) -> str:
        nonlocal count
        return f"(?P<g{(count := count + 1)}>" if found[0][0] == "(" else found[0]

    inert = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*+\]"
    named = re.sub(rf"{inert}|\(\?P?<\w+>|\((?!\?)", name, pattern, flags=re.DOTALL)
    return f"(?P<g0>{named})", count


def regexp_extract(x: pa.Array, pattern: str, group: int = 0, options: str = "") -> pa.Array:
    regexp_matches(x[:1], pattern)
    named, count = _named_groups(pattern)
    if not 0 <= group <= count:
        raise Misuse(f"the pattern has no group {group}. A group is a part in round brackets.")
    found = _regex(pc.extract_regex, x, _flagged(named, options)).flatten()[group]
    return only(pc.coalesce(found, _EMPTY), valid(x))


def regexp_replace(x: pa.Array, pattern: str, new: str, options: str = "") -> pa.Array:
    regexp_matches(x[:1], pattern)
    flagged, size = _flagged(pattern, options, "cisg"), _total(pc.binary_length(x))
    copies = size * max(len(re.findall(r"\\\d", new)) - 1, 0)
    if "g" in options:
        if (size + len(x)) * len(new) > 1 << 26:  # only then is it worth counting
            copies += (
                size + len(x) - _total(pc.binary_length(_regex(pc.replace_substring_regex, x, flagged, "")))
            ) * len(new)
        check_growth(copies)
        return _regex(pc.replace_substring_regex, x, flagged, new)
    check_growth(copies + len(x) * len(new))
    # Arrow's own limit on replacements matches again without the context, which \b and ^ need.
    groups = _named_groups(pattern)[1]
    if any(int(digit) > min(groups, 6) for digit in re.findall(r"\\(?:\\|(\d))", new) if digit):
        raise Misuse(f"the replacement may use groups up to {min(groups, 6)}.")
    moved = re.sub(r"\\(\d)|\\.", lambda m: rf"\{int(m[1]) + 2}" if m[1] else m[0], new)
    return _regex(pc.replace_substring_regex, x, rf"\A((?s:.*?))({flagged})", rf"\1{moved}")
