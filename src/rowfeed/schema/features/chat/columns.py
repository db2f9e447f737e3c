"""Which of a table's columns make its chats."""

from collections.abc import Mapping, Sequence

from rowfeed.errors import DataError, listed, quoted
from rowfeed.schema.naming import ColumnNames, as_list

# Each way to store a chat: the parts that it needs, and those that it may have.
_SHAPES = {
    ("messages",): (),
    ("conversations",): (),
    ("prompt", "completion"): (),
    ("instruction", "output"): ("input", "history"),
    ("chosen", "rejected"): ("prompt",),
}
_OF_ANY = ("system", "tools")
_LIKE_A_PROMPT = ("question", "instruction", "query", "input", "context", "conversations", "messages")
PARTS = tuple(dict.fromkeys(part for shape in _SHAPES.items() for own in (*shape, _OF_ANY) for part in own))


def named_parts(columns: str | Sequence[str] | Mapping[str, str | None] | None) -> dict[str, str | None]:
    """`columns=` as a column for each part. None says that a part is not to be read."""
    if isinstance(columns, str) and columns not in PARTS:
        return {"messages": columns}
    named = dict(columns) if isinstance(columns, Mapping) else {part: part for part in as_list(columns)}
    if unknown := [part for part in named if part not in PARTS]:
        raise ValueError(
            f'columns= gives each part of a chat its column, as in {{"prompt": "question", "completion": '
            f'"answer"}}, and {quoted(unknown[0])} is no part. The parts are {listed(PARTS)}.'
        )
    if not _shapes_with(named):
        raise ValueError(f"columns= has {listed(named)}, which do not go together. {_described()}")
    return named


def found_parts(named: Mapping[str, str | None], columns: ColumnNames) -> dict[str, str]:
    """The column of each part of the one shape that fits. It may lack an optional part's."""
    found = {}
    for part, name in {**{part: part for part in PARTS}, **named}.items():
        if name is not None and (own := columns.find(name)):
            found[part] = own
        elif name is not None and part in named:
            raise columns.missing(name, "columns=")
    # A column that is named for one part is not also the part whose name it has.
    taken = {found[part] for part in named if part in found}
    found = {part: name for part, name in found.items() if part in named or name not in taken}
    shapes = [needed for needed in _shapes_with(named) if found.keys() >= {*needed}]
    if not shapes:
        whole = [name for name in columns.names if not name.endswith("]")]
        raise DataError(
            f"the columns {listed(whole, 20)} make no chat. {_described()}\nPass columns= if they have other "
            'names, as in columns={"prompt": "question", "completion": "answer"}.',
            path=columns.path,
        )
    if shapes[1:]:
        calls = (", ".join(map(quoted, needed)) for needed in shapes)
        raise DataError(
            "several sets of columns could make the chats.\n"
            f"Pass {' or '.join(f'columns=[{call}]' for call in calls)} to choose one.",
            path=columns.path,
        )
    if "chosen" in shapes[0] and "prompt" not in {*found, *named}:
        _refuse_other_prompts(columns)
    parts = (*_SHAPES[shapes[0]], *shapes[0], *_OF_ANY)
    return {part: found.get(part, part) for part in parts if part in found or part not in {*named, *taken}}


def _refuse_other_prompts(columns: ColumnNames) -> None:
    """Two answers that start with the same word would pass for texts that hold their own prompt."""
    for name in filter(None, map(columns.find, _LIKE_A_PROMPT)):
        raise DataError(
            f'there is no column "prompt", and {quoted(name)} may be one.\n'
            f'Pass columns={{"prompt": {quoted(name)}}} if so, or columns={{"prompt": None}} if the chosen '
            "and the rejected start with their prompt.",
            path=columns.path,
        )


def _shapes_with(named: Mapping[str, str | None]) -> list[tuple[str, ...]]:
    wanted = {part for part, name in named.items() if name is not None}
    return [needed for needed, others in _SHAPES.items() if wanted <= {*needed, *others, *_OF_ANY}]


def _described() -> str:
    return f"A chat is in {'; or '.join(' and '.join(map(quoted, needed)) for needed in _SHAPES)}."
