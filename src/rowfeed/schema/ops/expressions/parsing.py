"""From the text of an expression to its tree, by sqlglot's grammar of DuckDB."""

from itertools import accumulate
from typing import Any

from rowfeed.errors import DataError, quoted
from rowfeed.schema.ops.expressions import advice
from rowfeed.schema.ops.expressions.syntax import Node, Script
from rowfeed.schema.ops.expressions.words import Outline

MOST_CHARACTERS = 250_000
MOST_DEPTH = 250
MOST_OPERATIONS = 5_000
_COMPARISONS = {
    "eq": "=", "neq": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "like": "like", "ilike": "ilike",
    "nullsafeeq": "is not distinct from", "nullsafeneq": "is distinct from",
}  # fmt: skip
_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "intdiv": "//", "pow": "pow", "dpipe": "||",
    **_COMPARISONS,
}  # fmt: skip
_TESTS = {*_COMPARISONS, "in", "between", "is", "escape"}
_OWN_PIECES = {  # how many a form has before its first argument, and after its last
    "paren": (1, 1), "neg": (1, 0), "cast": (0, 1), "in": (0, 1), "case": (2, 1), "case of": (1, 1),
    "is null": (0, 2), "is true": (0, 2), "is false": (0, 2),
}  # fmt: skip


def parse(script: Script) -> Node:
    if not script.text.strip():
        raise DataError(f"{script.option} is empty. Give an SQL expression, such as: price > 10.")
    if len(script.text) > MOST_CHARACTERS:
        raise DataError(
            f"{script.option} has {len(script.text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Put a long list of values in a table, and use join=."
        )
    try:
        script.text.encode()
    except UnicodeEncodeError as error:
        raise script.mistake(
            Node("", error.start, error.end), "this is not a character of Unicode."
        ) from None
    tree = _Tree(outline := Outline(script))
    try:
        root = tree.node(_parsed(outline), 0)[0]
    except RecursionError:
        raise script.mistake(Node("", 0, 1), advice.TOO_DEEP) from None
    for place in tree.unused.values():  # sqlglot passes over some things in silence
        raise outline.mistake(outline.pieces[place][1], f"this does not belong here. {advice.FORMS}")
    if sum(node.op != "literal" for node in root.walk()) > MOST_OPERATIONS:
        raise DataError(
            f"{script.option} has more than {MOST_OPERATIONS:,} columns and operations. "
            "Use x in (...) for many values, or join= for a table of them."
        )
    return root


def _parsed(outline: Outline) -> Any:
    import sqlglot  # which takes a tenth of a second

    try:
        return sqlglot.parse_one(" ".join(sql for sql, _ in outline.pieces), read="duckdb")
    except sqlglot.errors.ParseError as error:
        column = error.errors[0]["col"] if error.errors else 0
        ends = accumulate(len(sql) + 1 for sql, _ in outline.pieces)
        words = (word for (_, word), end in zip(outline.pieces, ends, strict=True) if end >= column)
        word = next(words, outline.pieces[-1][1])
    raise outline.mistake(word, f"the expression cannot be read at {quoted(word.text)}. {advice.FORMS}")


class _Tree:
    """Puts the outline's leaves back into sqlglot's tree."""

    def __init__(self, outline: Outline) -> None:
        self.script, self.leaves, self.pieces = outline.script, outline.leaves, outline.pieces
        self.unused = {sql.strip("'"): place for place, (sql, _) in enumerate(self.pieces) if sql[0] in "v'"}

    def node(self, found: Any, depth: int) -> tuple[Node, int, int]:
        """The node, and its first and last pieces."""
        if depth > MOST_DEPTH:
            raise RecursionError
        if found.key in ("column", "literal"):
            place = self.unused.pop(found.name)
            return self.leaves[int(found.name[1:])], place, place
        op, parts = self._parts(found)
        made = []
        for part in parts:  # a comprehension would take a frame of the stack
            made.append(self.node(part, depth + 1))
        args = tuple(node for node, _, _ in made)
        if found.key == "anonymous":
            first = self.unused.pop(found.name)
            return (
                self._call(self.leaves[int(found.name[1:])], args),
                first,
                made[-1][2] + 1 if made else first + 2,
            )
        before, after = _OWN_PIECES.get(op, (0, 0))
        first, last = max(made[0][1] - before, 0), min(made[-1][2] + after, len(self.pieces) - 1)
        if op == "paren":  # which sqlglot may have added
            is_typed = (self.pieces[first][0], self.pieces[last][0]) == ("(", ")")
            return (args[0], first, last) if is_typed else made[0]
        if op == "*":  # or %
            op = next(self.pieces[at][1].text for at in range(made[1][1], 0, -1) if self.pieces[at][0] == "*")
        if op == "not" and first and self.pieces[first - 1][0] == "not":
            first -= 1
        node = Node(op, self.pieces[first][1].start, self.pieces[last][1].end, args)
        if not op:
            raise self.script.mistake(node, f"this cannot be read. {advice.FORMS}")
        if found.key in _TESTS and any(part.key in _TESTS or part.key == "not" for part in parts):
            raise self.script.mistake(node, advice.CHAINED)
        if op == "pow" and parts[0].key == "neg":
            raise self.script.mistake(node, advice.SIGNED_POWER)
        if op == "cast":
            node = node._replace(value=found.to.this.name.lower().removesuffix("ntz"))
        negated = found.args.get("negate") or (found.key == "escape" and found.this.args.get("negate"))
        return Node("not", node.start, node.end, (node,)) if negated else node, first, last

    def _call(self, call: Node, args: tuple[Node, ...]) -> Node:
        if call.op not in ("cast", "try_cast"):
            return call._replace(args=args)
        if len(args) != 2 or args[1].op != "type":
            raise self.script.mistake(call, f"a cast is written: {call.op}(x as bigint).")
        return call._replace(args=(args[0],), value=args[1].value)

    def _parts(self, found: Any) -> tuple[str, list[Any]]:
        key, given = found.key, found.args
        if key in _BINARY:
            return _BINARY[key], [found.this, found.expression]
        if key in ("and", "or"):
            return key, list(found.flatten(unnest=False))
        if key in ("paren", "not", "neg", "cast"):
            return key, [found.this]
        if key == "anonymous":
            return key, found.expressions
        if key == "in" and found.expressions:
            return key, [found.this, *found.expressions]
        if key == "between":
            return key, [found.this, given["low"], given["high"]]
        if key == "is" and found.expression.key in ("null", "boolean"):
            return f"is {found.expression.sql().lower()}", [found.this]
        if key == "escape" and found.this.key in ("like", "ilike"):
            return found.this.key, [found.this.this, found.this.expression, found.expression]
        if key == "case":
            branches = [part for branch in given["ifs"] for part in (branch.this, branch.args["true"])]
            parts = [part for part in (found.this, *branches, given.get("default")) if part is not None]
            return "case" if found.this is None else "case of", parts
        return "", [part for part in found.walk(bfs=False) if part.key == "column"]
