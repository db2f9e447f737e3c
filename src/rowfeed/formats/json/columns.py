"""The columns that the keys of JSON objects make, and the limits on them."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, dataclass
from difflib import get_close_matches

import xxhash

from rowfeed.errors import DataError, listed
from rowfeed.formats.arrow.leaves import Leaf, Leaves, RequestedColumns
from rowfeed.formats.json.lines import JsonLeaf
from rowfeed.formats.json.shape import DEEPEST, Shape, TooManyKeys
from rowfeed.schema.naming import as_list, loosely
from rowfeed.schema.schema import Schema

MOST_COLUMNS = 100_000
MOST_RARE_COLUMNS = 2_000
_FEW_CELLS = 10_000_000
_DEEPEST_IN_CHATS = 4
_ALIKE, _COMPARED = 0.75, 20  # for a name that may have been changed; names that are tried for that
RARE_SHARE = 0.002  # of the rows
_NAME_THE_COLUMNS = "Pass features= with the names of the columns to read, and the other keys are ignored."


@dataclass(frozen=True)
class JsonChoices:
    """`in_use` has every column that will be read, if the options settle that by name.

    The `optional` ones are gaps if no row has them.
    """

    requested: RequestedColumns = RequestedColumns()  # noqa: RUF009
    in_use: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    skip_rows: int = 0
    field: str | None = None
    by_old_rules: bool = False

    @property
    def deepest(self) -> int:
        """Below this, a chat has its tools' parameters, whose keys are data and may be countless."""
        return _DEEPEST_IN_CHATS if self.requested.chats else DEEPEST


class JsonColumns(Leaves):
    """The columns of objects of one `Shape`."""

    def __init__(self, shape: Shape, choices: JsonChoices) -> None:
        found = list(shape.leaves())
        if sum(leaf.size for leaf, _ in found) > MOST_COLUMNS and choices.requested.raw:
            found = [
                (leaf if _is_single(leaf) else Leaf(leaf.keys[:1], unusable="it is nested"), inner)
                for leaf, inner in found
            ]
        elif sum(leaf.size for leaf, _ in found) > MOST_COLUMNS and not choices.by_old_rules:
            raise TooManyKeys(f"the objects and their lists make more than {MOST_COLUMNS:,} columns.")
        leaves, requested = [leaf for leaf, _ in found], choices.requested
        super().__init__(leaves, requested)
        if absent := _absent(self.names, choices):
            added = requested.leaves_for(absent)
            replaced = {leaf.keys for leaf in added}
            kept = [leaf for leaf in leaves if leaf.keys not in replaced]
            super().__init__([*kept, *added], requested)
        self._floats = {leaf.keys for leaf, inner in found if inner.holds_floats and choices.by_old_rules}
        self._na_values = None if choices.by_old_rules else choices.na_values
        described = [(astuple(leaf), leaf.keys in self._floats) for leaf in self.all]
        self.digest = xxhash.xxh3_128_hexdigest(json.dumps([described, self._na_values]).encode())

    def wanted(self, columns: Collection[int]) -> dict[int, JsonLeaf]:
        leaves = (pair for pair in self.holding(columns).items() if pair[1].stored != "object")
        return {at: JsonLeaf(leaf, leaf.keys in self._floats, self._na_values) for at, leaf in leaves}


def columns_of(shape_of: Callable[[list[str]], Shape], choices: JsonChoices, path: str) -> JsonColumns:
    """`shape_of` takes the only keys to look at, or none for all. Past a limit, those in use are enough."""
    try:
        return _columns(shape_of([]), choices, path)
    except TooManyKeys as error:
        if not choices.in_use:
            raise DataError(f"{error}\n{_NAME_THE_COLUMNS}", path=path) from None
    keys = {name[: end.start()] for name in choices.in_use for end in re.finditer(r"[.\[]|\Z", name)}
    try:
        return _columns(shape_of(sorted(keys)), choices, path)
    except TooManyKeys as error:
        raise DataError(f"even under the keys that are named, {error}", path=path) from None


def _columns(shape: Shape, choices: JsonChoices, path: str) -> JsonColumns:
    if not shape.fields:
        which = f"none of the keys {listed(choices.in_use)}" if choices.in_use else "no keys"
        raise DataError(f"the objects have {which}. Each key must name a column.", path=path)
    if not (choices.in_use or choices.by_old_rules):
        _check_rare_keys(shape, choices)
    return JsonColumns(shape, choices)


def inputs_of(like: Schema) -> Iterator[str]:
    """The file's own columns that become numbers, categories or sequences.

    Where the label is made from other columns, their absence says that there is no label.
    """
    added = {*like.preparation.added}
    own = (name for feature in (like.tabular, *like.sequences) for name in feature.columns)
    yield from (name for name in own if name not in added)
    if added.isdisjoint([*as_list(like.label), like.weight]):
        yield from (column.name for column in like.preparation.inputs)


def _absent(names: Collection[str], choices: JsonChoices) -> list[str]:
    """Writers leave out a key that has no value, so a small file may lack one in every row.

    There are none if the file has no input at all, or if one seems to have been renamed.
    """
    found, trained = {*map(loosely, names)}, {*map(loosely, choices.requested.trained)}
    absent = [name for name in choices.optional if loosely(name) not in found]
    if not absent or len(absent) == len(choices.optional):
        return []
    parents = {name[: end.start()] for name in trained for end in re.finditer(r"[.\[]", name)}
    new = [*(found - trained - parents)]
    is_renamed = any(get_close_matches(loosely(name), new, 1, _ALIKE) for name in absent[:_COMPARED])
    return [] if is_renamed else absent


def _is_single(leaf: Leaf) -> bool:
    return not (leaf.keys[1:] or leaf.depth)


def _check_rare_keys(shape: Shape, choices: JsonChoices) -> None:
    """Every row has a cell for every column. So keys that are data cost the square of the file's size."""
    rare = [
        leaf
        for leaf, inner in shape.leaves()
        if inner.scalars + inner.lengths.total() < RARE_SHARE * shape.objects
        and not (leaf.unusable or leaf.keys[0] in choices.dropped)
        and (_is_single(leaf) or not choices.requested.raw)
    ]
    count, names = sum(leaf.size for leaf in rare), [leaf.name for leaf in rare]
    if count > MOST_RARE_COLUMNS and count * shape.objects > _FEW_CELLS:
        raise TooManyKeys(
            f"{count:,} columns each have a value in under {RARE_SHARE:.1%} of the rows, and the limit is "
            f"{MOST_RARE_COLUMNS:,}. Their keys look like data, not names: {listed(names, 3)}."
        )
