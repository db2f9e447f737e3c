"""A schema's JSON. Format 1 has a key for each usual kind of feature, and format 2 a list of any."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from rowfeed.errors import DataError, check_format, quoted
from rowfeed.schema.features import chat, packing, tokens, windows  # noqa: F401  (for their kinds)
from rowfeed.schema.features.feature import KINDS, Feature
from rowfeed.schema.features.label_lists import LabelLists
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.tabular import CategoryColumn, NumberColumn, Tabular
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.tensor import Tensor
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.text_pair import TextPair
from rowfeed.schema.features.texts import target  # noqa: F401
from rowfeed.schema.ops.preparation import Preparation
from rowfeed.schema.values import DATE_ORDERS, UNAMBIGUOUS_DATES

NEWEST_FORMAT = 2
_PARTS = {
    "numbers": NumberColumn,
    "categories": CategoryColumn,
    "ids": CategoryColumn,
    "number": NumberColumn,
    "text": Text,
    "image": Image,
    "array": Tensor,
    "target": Target,
}
# The fields that format 1 lacks, with the values that it implies.
_IMPLIED: dict[type, dict[str, Any]] = {
    Text: {"prefix": ""},
    Image: {"name": Image.name, "bits": Image.bits, "transparency": Image.transparency},
    Tensor: {"unpacked": False},
    LabelLists: {"width": 0},  # which none has, as with the next
    SequenceFeature: {"name": None},
}
# Fields that came after format 2, and are written only where they are not at their defaults.
# A kind that is not named here has those of its nearest base.
_OPTIONAL: dict[type, tuple[str, ...]] = {
    Text: (
        *("truncation_side", "padding_side", "min_width", "width_multiple"),
        *("split_special_tokens", "cuts_itself", "end_id", "shares"),
    ),
    TextPair: ("shares",),
    Image: ("whole",),
}


def fits_format_1(feature: Feature) -> bool:
    if isinstance(feature, Tabular):
        return {UNAMBIGUOUS_DATES, *DATE_ORDERS}.isdisjoint(column.date_format for column in feature.numbers)
    if isinstance(feature, Text) and type(feature) is not Text:
        return False
    implied = _IMPLIED.get(type(feature), {}) | _defaults(feature)
    return all(getattr(feature, key) == value for key, value in implied.items())


def written(stored: Mapping[str, Any]) -> str:
    def plain(part: Any) -> dict[str, Any]:
        values = {field.name: getattr(part, field.name) for field in fields(part) if field.compare}
        for name, default in _defaults(part).items():
            if values[name] == default:
                del values[name]
        if stored["format"] > 1:
            return {"kind": part.kind, **values} if isinstance(part, Feature) else values
        return {name: value for name, value in values.items() if name not in _IMPLIED.get(type(part), ())}

    return json.dumps(stored, ensure_ascii=False, default=plain)


def parsed(text: str | bytes) -> dict[str, Any]:
    """The arguments of the `Schema`."""
    stored = json.loads(text)
    if (version := stored.pop("format")) != 1:
        check_format("schema", version, NEWEST_FORMAT)
    prepared = (
        {"preparation": Preparation.restored(stored.pop("preparation"))} if "preparation" in stored else {}
    )
    return {name: _restored(value, name) for name, value in stored.items()} | prepared


def _defaults(part: Any) -> dict[str, Any]:
    names = next((_OPTIONAL[kind] for kind in type(part).__mro__ if kind in _OPTIONAL), ())
    return {name: getattr(type(part), name) for name in names}


def _restored(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return tuple(_restored(item, key) if isinstance(item, list | dict) else item for item in value)
    if not isinstance(value, dict):
        return value
    if key == "features" and value["kind"] not in KINDS:
        raise DataError(f"this schema has a feature of the kind {quoted(value['kind'])}. Upgrade rowfeed.")
    part: Any = KINDS[value.pop("kind")] if key == "features" else _PARTS[key]
    return part(**{name: _restored(item, name) for name, item in value.items()})
