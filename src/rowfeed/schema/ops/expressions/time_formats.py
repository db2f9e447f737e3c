"""Times to and from text. Arrow's own functions take 31 February, lack %f, and follow the locale."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import quoted
from rowfeed.schema.ops.expressions.syntax import Misuse
from rowfeed.schema.ops.expressions.texts import joined
from rowfeed.schema.ops.expressions.times import DAY, END, FIRST, PARTS, SECOND, Wholes, date_of, first_day
from rowfeed.schema.ops.expressions.values import (
    TEXT,
    TIME,
    WHOLE,
    Failing,
    Mask,
    Values,
    failing,
    from_numpy,
    from_python,
    item,
    only,
    scalar,
    to_numpy,
    valid,
)

_MONTHS = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October",
    "November", "December",
]  # fmt: skip
_DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "I": 2, "M": 2, "S": 2}
_NAMES = {"b": _MONTHS, "B": _MONTHS, "a": _DAYS, "A": _DAYS, "p": ["AM", "PM"]}
_ZONE = r"z|utc|[-+]\d\d(?::?\d\d)?"
_PATTERNS = {
    **{letter: rf"\d{{1,{width}}}" for letter, width in _WIDTHS.items()},
    **{letter: "|".join([*names, *(name[:3] for name in names)]) for letter, names in _NAMES.items()},
    "Y": r"\d{4}", "f": r"\d{1,9}", "g": r"\d{1,3}", "z": _ZONE,
}  # fmt: skip
_ISO = (
    r"(?i)^\s*(?P<Y>\d{4})[-/](?P<m>\d\d?)[-/](?P<d>\d\d?)(?:[t ](?P<H>\d\d?)"
    rf"(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:\.(?P<f>\d+))?)?)? ?(?P<z>{_ZONE})?)?\s*$"
)
_SHORTHAND = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%h": "%b"}


def _pieces(form: str, letters: str) -> list[str]:
    """Directives, such as "%Y" and "%-d", and single characters."""
    if len(form) > 200:
        raise Misuse("a format has at most 200 characters.")
    pieces = re.findall(r"%-?.?|.", re.sub("%.", lambda m: _SHORTHAND.get(m[0], m[0]), form), re.DOTALL)
    for piece in pieces:
        if piece[0] == "%" and piece != "%%" and piece[-1] not in letters:
            raise Misuse(f"the format cannot have {quoted(piece)}. It may have %{' %'.join(letters)}.")
    if not any(map(_letter, pieces)):
        raise Misuse(f"{quoted(form)} is not a format. One is written as '%d/%m/%Y %H:%M:%S'.")
    return pieces


def _letter(piece: str) -> str:
    return piece[-1] if piece[0] == "%" and piece != "%%" else ""


class _Layout(NamedTuple):
    pattern: str
    template: bytes | None  # if it has only numbers: the text at full width, with 0 for a digit
    places: dict[str, range]


@lru_cache(64)
def _layout(form: str) -> _Layout:
    pattern, template, places = "", b"", {}
    pieces = _pieces(form.strip(), "".join(_PATTERNS))
    is_number = [False, *(_letter(piece) in _WIDTHS for piece in pieces), False]
    for place, piece in enumerate(pieces):
        if not (letter := _letter(piece)):
            pattern += (
                r"\s+" * (not pattern.endswith(r"\s+")) if piece.isspace() else rf"\x{{{ord(piece[-1]):x}}}"
            )
            template += piece[-1].encode()
            continue
        if letter in places:
            raise Misuse(f"the format has %{letter} twice. The month is %m, and the minute %M.")
        # With no mark between them, only their widths tell numbers apart.
        abuts = letter in _WIDTHS and (is_number[place] or is_number[place + 2])
        pattern += (
            rf"(?P<{letter}>\d{{{_WIDTHS[letter]}}})" if abuts else f"(?P<{letter}>{_PATTERNS[letter]})"
        )
        places[letter] = range(len(template), len(template) + _WIDTHS.get(letter, 0))
        template += bytes(len(places[letter]))
    return _Layout(rf"(?i)^\s*{pattern}\s*$", template if all(places.values()) else None, places)


def _digits(texts: pa.Array) -> Wholes:
    return to_numpy(pc.cast(pc.utf8_lpad(pc.coalesce(texts, scalar("")), 1, "0"), WHOLE))


def _field(letter: str, texts: pa.Array) -> Wholes:
    if letter in _NAMES:
        names = from_python([name[:3].lower() for name in _NAMES[letter]])
        found = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(texts, 0, 3)), value_set=names)
        return to_numpy(pc.coalesce(pc.cast(found, WHOLE), scalar(-2))) + 1
    if letter in "fg":
        return _digits(pc.utf8_rpad(pc.utf8_slice_codeunits(texts, 0, 6), 6, "0"))
    if letter == "z":
        digits = _digits(pc.utf8_rpad(pc.replace_substring_regex(texts, r"\D", ""), 4, "0"))
        west = to_numpy(pc.cast(pc.starts_with(texts, "-"), WHOLE))
        return (digits // 100 * 60 + digits % 100) * (1 - 2 * west)
    return _digits(texts)


def _assembled(fields: dict[str, Wholes], matched: Mask) -> pa.Array:
    def get(letters: str, default: int = 0) -> Wholes:
        return next((fields[letter] for letter in letters if letter in fields), np.array([default]))

    year, hour = get("Yy", 1900), get("HI")
    if "y" in fields and "Y" not in fields:
        year = year + np.where(year < 69, 2000, 1900)
    days, exists = date_of(year, get("mbB", 1), get("d", 1))
    if "j" in fields:
        days = first_day((year - 1970) * 12) + fields["j"] - 1
        exists = exists & (fields["j"] > 0) & (days < first_day((year - 1969) * 12))
    if "p" in fields or "I" in fields:
        exists = exists & (hour <= 12) & ((hour > 0) | ("H" in fields))
    if "p" in fields:
        hour = hour % 12 + 12 * (fields["p"] - 1)
    exists = exists & (hour < 24) & (get("M") < 60) & (get("S") < 60) & (abs(get("z")) < 24 * 60)
    micros = days * DAY + ((hour * 60 + get("M") - get("z")) * 60 + get("S")) * SECOND + get("fg")
    known = matched & exists & (micros >= FIRST) & (micros < END)
    return from_numpy(np.broadcast_to(micros, len(known)), known, TIME)


def _by_pattern(x: pa.Array, pattern: str) -> pa.Array:
    coded = pc.dictionary_encode(x)  # dates repeat, and a pattern is slow
    if not len(coded.dictionary):
        return pa.nulls(len(x), TIME)
    found = pc.extract_regex(coded.dictionary, pattern)
    fields = {f.name: _field(f.name, texts) for f, texts in zip(found.type, found.flatten(), strict=True)}
    return _assembled(fields, valid(found)).take(coded.indices)


def _at_full_width(x: pa.Array, template: bytes, places: dict[str, range]) -> pa.Array:
    edges = np.frombuffer(x.buffers()[1], np.int32, len(x) + 1, 4 * x.offset)
    matched = valid(x) & (np.diff(edges) == len(template))
    if not matched.any():
        return pa.nulls(len(x), TIME)
    data, starts = np.frombuffer(x.buffers()[2], np.uint8), edges[:-1].astype(np.intp)
    columns = [data[place:].take(starts, mode="clip") for place in range(len(template))]
    for column, expected in zip(columns, template, strict=True):
        column -= np.uint8(expected or ord("0"))
        matched &= column <= (0 if expected else 9)
    fields = {}
    for letter, span in places.items():
        number = np.zeros(len(x), np.int16)
        for place in span:
            number = number * np.int16(10) + columns[place]
        fields[letter] = number.astype(np.int64)
    return _assembled(fields, matched)


def strptime(x: pa.Array, form: str) -> Values | Failing:
    pattern, template, places = _layout(form)
    times = _at_full_width(x, template, places) if template else pa.nulls(len(x), TIME)
    if times.null_count > x.null_count:
        times = pc.coalesce(times, _by_pattern(only(x, ~valid(times)), pattern))
    reason = (
        f"is not a time in the format {quoted(form)}. Mend the format, or use try_strptime to make it a gap."
    )
    return failing(times, valid(x) & ~valid(times), lambda row: f"{quoted(item(x, row))} {reason}")


def from_iso(x: pa.Array) -> Values | Failing:
    for kind in (TIME, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            pc.cast(x[:64], kind)  # Arrow is slow to refuse many values
            micros = to_numpy(times := pc.cast(x, kind).view(TIME))
            if micros.min() >= FIRST and micros.max() < END:
                return times
    times = _by_pattern(x, _ISO)
    reason = (
        "is not a time written as 2024-03-07 or 2024-03-07 08:30:00. Use strptime(..., '%d/%m/%Y') for "
        "another format, or try_cast(... as timestamp) to make it a gap."
    )
    return failing(times, valid(x) & ~valid(times), lambda row: f"{quoted(item(x, row))} {reason}")


def _from(part: str, change: Callable[[Wholes], Wholes]) -> Callable[[pa.Array], pa.Array]:
    return lambda x: from_numpy(change(to_numpy(PARTS[part](x))), valid(x))


_WRITTEN = {
    "Y": PARTS["year"], "m": PARTS["month"], "d": PARTS["day"], "j": PARTS["dayofyear"], "H": PARTS["hour"],
    "M": PARTS["minute"], "S": PARTS["second"], "w": PARTS["dayofweek"], "u": PARTS["isodow"],
    "V": PARTS["week"], "G": PARTS["isoyear"], "a": PARTS["dayofweek"], "A": PARTS["dayofweek"],
    **dict.fromkeys("bB", _from("month", lambda month: month - 1)),
    "y": _from("year", lambda year: year % 100),
    "I": _from("hour", lambda hour: (hour + 11) % 12 + 1),
    "p": _from("hour", lambda hour: hour // 12),
    "f": _from("microsecond", lambda micros: micros % SECOND),
    "g": _from("millisecond", lambda millis: millis % 1000),
}  # fmt: skip
_WRITTEN_WIDTHS = {**_WIDTHS, "f": 6, "g": 3, "V": 2, "G": 4}


def strftime(x: pa.Array, form: str) -> pa.Array:
    texts = []
    for piece in _pieces(form, "".join(_WRITTEN)):
        if not (letter := _letter(piece)):
            texts.append(scalar(piece[-1]))
            continue
        part, width = _WRITTEN[letter], _WRITTEN_WIDTHS.get(letter, 1)
        if letter in _NAMES:
            names = [name[:3] if letter.islower() else name for name in _NAMES[letter]]
            texts.append(from_python(names).take(part(x)))
        else:
            texts.append(pc.utf8_lpad(pc.cast(part(x), TEXT), 1 if "-" in piece else width, "0"))
    return joined(*texts)


def to_iso(x: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_rtrim(pc.cast(x, TEXT), "0"), ".")


def to_iso_date(x: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(pc.cast(x, TEXT), 0, 10)
