"""An expression whose types are known, and how it is run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from rowfeed.schema.ops.expressions.syntax import Misuse, Node, Script
from rowfeed.schema.ops.expressions.values import (
    TEXT,
    TIME,
    TRUTH,
    WHOLE,
    Failing,
    Failure,
    Mask,
    Values,
    check_growth,
    only,
    spread,
)

Type: TypeAlias = Literal["number", "days", "truth", "text", "time", "date", "null", "unknown"]
"""A "days" is a number that is a length of time, and a "date" a time that is written without its clock."""
Kind = Literal["number", "text", "time"]
KINDS: dict[Type, Kind | None] = {
    "number": "number", "days": "number", "truth": "number", "text": "text", "time": "time", "date": "time",
    "null": None, "unknown": None,
}  # fmt: skip
STORED = {
    "number": WHOLE, "days": WHOLE, "truth": TRUTH, "text": TEXT, "time": TIME, "date": TIME, "null": WHOLE,
}  # fmt: skip


class Read(NamedTuple):
    """A column that a program needs, as its kind has it or else as the text that the file holds."""

    name: str
    as_text: bool


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Term:
    """A column if it has `read`, a constant if it has `constant`, and else `kernel` applied to `args`."""

    op: str
    type: Type
    node: Node
    args: tuple["Term", ...] = ()
    kernel: Any = None
    read: Read | None = None
    constant: Any = None
    can_fail: bool = False
    takes_scalars: bool = False  # whether the kernel does without constants spread to arrays
    needed: Callable[..., Iterable[Mask]] | None = None  # the rows in which each argument counts, if not all

    def walk(self) -> Iterator["Term"]:
        waiting = [self]
        while waiting:
            yield (term := waiting.pop())
            waiting.extend(reversed(term.args))


def evaluate(
    term: Term,
    arrays: Mapping[Read, pa.Array],
    count: int,
    script: Script,
    bad: Mapping[Read, Failure] | None = None,
) -> tuple[Values, Sequence[Failure]]:
    """Every argument is worked out for every row, and failures are then dropped where it does not count.

    `bad` has the cells of the columns that could not be read.
    """
    if term.kernel is None:
        if term.read is None:
            return term.constant, ()
        return arrays[term.read], [bad[term.read]] if bad and term.read in bad else ()
    args, inner, made = [], [], 0
    try:
        for arg in term.args:
            values, failed = evaluate(arg, arrays, count, script, bad)
            args.append(values)
            inner.append(failed)
            if arg.type == "text" and arg.kernel:
                made += values.nbytes
                check_growth(made - 4 * sum(array.nbytes for array in arrays.values()))
            elif term.type == "text" and isinstance(values, pa.StringScalar) and values.is_valid:
                check_growth(values.as_buffer().size * count)
        if not term.takes_scalars or all(isinstance(one, pa.Scalar) for one in args):
            args = [spread(one, count) for one in args]
        values = term.kernel(*args)
    except Misuse as misuse:
        raise script.mistake(term.node, str(misuse)) from None
    failures = []
    if any(inner):
        needed: Iterable[Any] = (
            term.needed(*(spread(one, count) for one in args)) if term.needed else [True] * len(args)
        )
        for failed, rows in zip(inner, needed, strict=True):
            failures += [Failure(kept, one.reason) for one in failed if (kept := one.rows & rows).any()]
    if isinstance(values, Failing):
        failures.append(values.failure)
        values = values.values
    if failures:
        values = only(values, ~np.logical_or.reduce([one.rows for one in failures]))
    return values, failures
