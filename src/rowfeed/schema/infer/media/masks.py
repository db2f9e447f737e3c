"""The recipe for masks, from `classes=`, `label_map=` and `ignore_index=`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any

from rowfeed.errors import WrongKind, listed, quoted, whole_number
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.mask import MOST_CLASSES, UNLABELLED, Mask
from rowfeed.schema.features.target import Label
from rowfeed.schema.naming import as_list, classes_given

_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_WHOLE = re.compile(r"-?[0-9]{1,10}")


def mask_of(name: str, choices: Mapping[str, Any], image: Image, like: Mask | None) -> Mask:
    """That of the column `name`. Under `like=`, the options may spell the same classes in another way."""
    like = like and like.with_classes()
    given = {_stored("label_map", old): new for old, new in (choices.get("label_map") or {}).items()}
    classes, stored = _classes(choices.get("classes"))
    if like and classes and len(classes) != len(like.classes):
        raise ValueError(f"classes= contradicts like=, which has {listed(like.classes)}. Leave it out.")
    if like and classes and not stored and set(classes) == set(like.classes) and classes != like.classes:
        raise ValueError(f"classes= has another order than like=, which has {listed(like.classes)}.")
    names = tuple(dict.fromkeys(new for new in given.values() if _is_name(new)))
    classes = like.classes if like else classes or names
    numbers = {old: number for number, old in enumerate(stored)}
    label_map = numbers | {old: _number(new, classes, numbers) for old, new in given.items()}
    by_colour = {isinstance(old, str) for old in label_map}
    if len(by_colour) > 1:
        raise ValueError("classes= and label_map= take a mask's values or its colours, but not both.")
    keeps_others = not (stored or names or True in by_colour)
    if like and by_colour <= {like.by_colour}:
        label_map, keeps_others = dict(like.label_map) | label_map, like.keeps_others and keeps_others
    if (ignored := choices.get("ignore_index")) is not None:
        label_map = _ignoring(_stored("ignore_index", ignored), label_map, given)
    if not (classes or keeps_others):
        counted = (number for number in label_map.values() if number != UNLABELLED)
        classes = tuple(range(max([1, *counted]) + 1))
    mask = Mask(name, image.size, classes, tuple(label_map.items()), keeps_others)
    return replace(mask, blurred=True) if like and like.blurred and mask.label_map == like.label_map else mask


def check_mask_options(choices: Mapping[str, Any], *, has_mask: bool) -> None:
    """The options about labels take some forms that only masks have a use for."""
    task, classes = choices.get("task"), choices.get("classes")
    if has_mask and task not in (None, "segmentation"):
        raise ValueError(f"mask= makes the task segmentation, not {task}. Leave task= out.")
    if has_mask:
        return
    if task == "segmentation":
        raise ValueError('task="segmentation" needs a mask for each picture. Pass mask=.')
    has_colours = isinstance(classes, Collection) and any(isinstance(one, list | tuple) for one in classes)
    if isinstance(classes, Integral) or has_colours:
        raise WrongKind(f"classes= must be a list of labels or a path, not {quoted(classes)}, without mask=.")
    if any(new is None for new in (choices.get("label_map") or {}).values()):
        raise WrongKind("label_map= must be a dict of labels. Only a mask's value can be given None.")


def _classes(given: Any) -> tuple[tuple[Label, ...], list[int | str]]:
    """The classes, and what the files hold for each, if the option lists values or colours."""
    if isinstance(given, Integral) or (isinstance(given, str) and _WHOLE.fullmatch(given)):
        given = range(min(whole_number("classes", int(given), 2), MOST_CLASSES + 1))
    elif given is not None and not isinstance(given, str | PathLike):
        given = [one if _is_name(one) else _stored("classes", one) for one in as_list(given)]
    classes = classes_given(given)
    if len(classes) == 1 or len(classes) > MOST_CLASSES:
        raise ValueError(f"masks have from 2 to {MOST_CLASSES:,} classes, and the background is one of them.")
    if classes == tuple(range(len(classes))) or any(map(_is_name, classes)):
        return classes, []
    return classes, [_stored("classes", one) for one in classes]


def _is_name(given: object) -> bool:
    return isinstance(given, str) and not (_COLOUR.fullmatch(given) or _WHOLE.fullmatch(given))


def _stored(option: str, given: Any) -> int | str:
    """A whole number, or a colour as "#rrggbb"."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, int) or (isinstance(given, str) and _WHOLE.fullmatch(given)):
        if abs(int(given)) <= 1 << 31:
            return int(given)
    elif isinstance(given, str) and _COLOUR.fullmatch(given):
        return given.lower()
    elif isinstance(given, Sequence) and len(given) == 3 and all(part in range(256) for part in given):
        return "#" + bytes(map(int, given)).hex()
    raise ValueError(
        f'{option}= takes a mask\'s values, or colours such as (128, 0, 0) or "#800000", not {quoted(given)}.'
    )


def _number(new: Any, classes: tuple[Label, ...], numbers: Mapping[int | str, int]) -> int:
    """The `y` for a value of `label_map=`."""
    if new is None:
        return IGNORED
    found = classes.index(new) if _is_name(new) and new in classes else None
    if not _is_name(new):
        value = _stored("label_map", new)
        found = numbers.get(value) if numbers and value != UNLABELLED else numbers.get(value, value)  # type: ignore[arg-type]
        if isinstance(value, int) and value < 0:
            return IGNORED
    if not isinstance(found, int) or (found >= (len(classes) or MOST_CLASSES) and found != UNLABELLED):
        known = f"among {listed(classes)}" if classes else f"a number below {MOST_CLASSES:,}"
        raise ValueError(f"label_map= gives the class {quoted(new)}, which is not {known}.")
    return found


def _ignoring(
    ignored: int | str, label_map: dict[int | str, int], given: Mapping[int | str, Any]
) -> dict[int | str, int]:
    if label_map.get(ignored, IGNORED) not in (IGNORED, UNLABELLED) and ignored in given:
        raise ValueError(
            f"ignore_index= names a value as the files have it, and label_map= gives {quoted(ignored)} a "
            "class. Leave it out of one of them."
        )
    if ignored == UNLABELLED:
        label_map = {old: IGNORED if new == UNLABELLED else new for old, new in label_map.items()}
    if any(isinstance(old, str) != isinstance(ignored, str) for old in label_map):
        if ignored == UNLABELLED:
            return label_map
        raise ValueError("To ignore a colour, give it None in label_map=.")
    return label_map | {ignored: IGNORED}
