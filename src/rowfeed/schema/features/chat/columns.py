"""Which of a table's columns make its chats."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.cells import ColumnType

# Each way to store a chat: the parts that it needs, and those that it may have.
_SHAPES = {
    ("messages",): (),
    ("conversations",): (),
    ("prompt", "completion"): ("input", "history"),
    ("instruction", "output"): ("input", "history"),
    ("chosen", "rejected"): ("prompt", "input", "history"),
}
_OF_ANY = ("system", "tools")
_LIKE_A_PROMPT = ("question", "instruction", "query", "input", "context", "conversations", "messages")
PARTS = tuple(dict.fromkeys(part for shape in _SHAPES.items() for own in (*shape, _OF_ANY) for part in own))
# As Dolly, OpenOrca, LMSYS and OpenAI's preference files have them. An "answer" is often an index.
_OTHER_NAMES = {
    "messages": ("conversation",),
    "prompt": ("question", "input.messages"),
    "completion": ("response",),
    "output": ("response",),
    "input": ("context",),
    "chosen": ("preferred_output",),
    "rejected": ("non_preferred_output",),
    "system": ("system_prompt",),
    "tools": ("input.tools",),
}
NAMES = tuple(dict.fromkeys([*PARTS, *(name for names in _OTHER_NAMES.values() for name in names)]))
_ON_REQUEST = ("input", "history")  # beside a prompt, which may hold them already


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
    # Other names never compete with a shape that has its own.
    for renamed in (("input", *_OF_ANY), PARTS):
        found = _found(named, columns, renamed)
        if shapes := [needed for needed in _shapes_with(named) if found.keys() >= {*needed}]:
            break
    else:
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
    unasked = {*_ON_REQUEST} - {*named} if "instruction" not in shapes[0] else ()
    parts = (part for part in (*_SHAPES[shapes[0]], *shapes[0], *_OF_ANY) if part not in unasked)
    taken = {*named, *found.values()}
    return {part: found.get(part, part) for part in parts if part in found or part not in taken}


def _found(named: Mapping[str, str | None], columns: ColumnNames, renamed: Collection[str]) -> dict[str, str]:
    """Each part that has a column. Those in `renamed` may go by another name."""
    found = {}
    for part, name in named.items():
        if name is not None:
            if (own := columns.find(name)) is None:
                raise columns.missing(name, "columns=")
            found[part] = own
    taken = {*found.values()}  # a column that is named for one part is not also the part whose name it has
    for part in (part for part in PARTS if part not in named):
        names = map(columns.find, (part, *_OTHER_NAMES.get(part, ()) * (part in renamed)))
        if own := next((name for name in names if name and name not in taken), None):
            found[part] = own
    return found


def make_chats(names: Collection[str]) -> bool:
    """Whether these columns are those of chats, of one shape or of several."""
    with suppress(DataError):
        return bool(found_parts({}, ColumnNames(dict.fromkeys(names, ColumnType()), "")))
    return not {*names}.isdisjoint(("messages", "conversations", "chosen", "preferred_output"))


def warn_of_unread(parts: Mapping[str, str], named: Mapping[str, str | None], columns: ColumnNames) -> None:
    """For a column that an answer may depend on. Messages are a whole chat."""
    if parts.keys().isdisjoint(("completion", "chosen")):
        return
    for part, name in _found(named, columns, ("input",)).items():
        is_read = any(own == name or own.startswith(f"{name}.") for own in parts.values())
        if part in _ON_REQUEST and not is_read:
            warn(
                f"{printable(columns.path)}: the model does not see the column {quoted(name)}. Add "
                f"{quoted(part)}: {quoted(name)} to columns={{...}} to read it with the prompt, or "
                f"{quoted(part)}: None if it is not needed."
            )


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
