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
    "add": "+", "sub": "-", "mul": "*", "div": "/", "intdiv": "//", "mod": "%", "pow": "pow", "dpipe": "||",
    **_COMPARISONS,
}  # fmt: skip
_TESTS = {*_COMPARISONS, "in", "between", "is", "escape"}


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
    outline = Outline(script)
    try:
        root = _Tree(outline).node(_parsed(outline), 0)
    except RecursionError:
        raise script.mistake(Node("", 0, 1), advice.TOO_DEEP) from None
    nodes = list(root.walk())
    places = {node.start for node in nodes}
    for leaf in outline.leaves:
        if leaf.start not in places and leaf.op != "type":  # sqlglot passes over some things in silence
            raise script.mistake(leaf, "this does not belong here.")
    if sum(node.op != "literal" for node in nodes) > MOST_OPERATIONS:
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
    outline.refuse(word, f"the expression cannot be read at {quoted(word.text)}. {advice.FORMS}")


class _Tree:
    def __init__(self, outline: Outline) -> None:
        self.script, self.leaves = outline.script, outline.leaves

    def node(self, found: Any, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise RecursionError
        while found.key == "paren":
            found = found.this
        if found.key == "column":
            return self.leaves[int(found.name[1:])]
        op, parts = self._parts(found)
        args = []
        for part in parts:  # a comprehension would take a frame of the stack
            args.append(self.node(part, depth + 1))
        if found.key == "anonymous":
            return self._call(self.leaves[int(found.name[1:])], args)
        node = Node(op, args[0].start, args[-1].end, tuple(args))
        if not op:
            raise self.script.mistake(node, f"this cannot be read. {advice.FORMS}")
        if found.key in _TESTS and any(part.key in _TESTS or part.key == "not" for part in parts):
            raise self.script.mistake(node, advice.CHAINED)
        if op == "pow" and parts[0].key == "neg":
            raise self.script.mistake(
                node, "SQL and Python read -x ** 2 differently. Write -(x ** 2) or (-x) ** 2."
            )
        if op == "cast":
            node = node._replace(value=found.to.this.name.lower().removesuffix("ntz"))
        negated = found.args.get("negate") or (found.key == "escape" and found.this.args.get("negate"))
        return Node("not", node.start, node.end, (node,)) if negated else node

    def _call(self, call: Node, args: list[Node]) -> Node:
        if call.op not in ("cast", "try_cast"):
            return call._replace(args=tuple(args))
        if len(args) != 2 or args[1].op != "type":
            raise self.script.mistake(call, f"a cast is written: {call.op}(x as bigint).")
        return call._replace(args=(args[0],), value=args[1].value)

    def _parts(self, found: Any) -> tuple[str, list[Any]]:
        key, given = found.key, found.args
        if key in _BINARY:
            return _BINARY[key], [found.this, found.expression]
        if key in ("and", "or"):
            return key, list(found.flatten(unnest=False))
        if key in ("not", "neg", "cast"):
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
