"""Running a template that may come from anyone: it reaches no Python object, and its work is bounded."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import wraps
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

_OLDEST_JINJA = (3, 1, 6)  # earlier sandboxes have known ways out
# Work is counted in characters made. Any chat may take the first so many, and a long one more.
_FREE_WORK = 32 << 20
_STEP_WORK = 64  # of a call, or a turn of a loop
_WORK_A_CHARACTER, _MOST_WORK = 256, 1 << 30
_LARGEST_NUMBER_BITS = 1 << 12
_SIZED = (str, bytes, list, tuple)
_PADDING = {
    *("center", "ljust", "rjust", "zfill", "expandtabs", "indent"),
    *("tojson", "batch", "slice", "to_bytes"),
}
_REPEATING = {"replace", "join", "translate", "wordwrap"}
_FORMATTING = {"format", "format_map"}
_WIDE_FIELD = re.compile(r"[%:][^%{}\s]{0,12}?(\d{5}|\*)|:[^{}\s]{0,4}\{")
_DICT_ATTRIBUTES = frozenset(dir(dict))


class _Budget(threading.local):
    left = 0
    variables: Mapping[str, Any] | None = None  # until their size has been allowed for

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0 and self.variables is not None:
            self.left += min(_MOST_WORK, _WORK_A_CHARACTER * len(repr(self.variables)))
            self.variables = None
        if self.left < 0:
            raise SecurityError("it takes far more steps or memory than a chat of this size needs")


_BUDGET = _Budget()


class SandboxedTemplate:
    """With the filters, functions and tags that transformers offers. It is safe on threads."""

    def __init__(self, source: str, variables: Mapping[str, Any], date: str) -> None:
        """`strftime_now` gives the start of `date`."""
        if tuple(map(int, re.findall(r"\d+", jinja2.__version__)[:3])) < _OLDEST_JINJA:
            raise ImportError('Chat templates need a safer Jinja. Run: pip install "jinja2>=3.1.6"')
        _BUDGET.left, _BUDGET.variables = _FREE_WORK, None  # compiling works constants out
        environment = _Environment()
        tree = _Metering().visit(environment.parse(source))
        self._template = environment.from_string(tree.set_environment(environment))
        now = datetime.fromisoformat(date)
        self._variables = {**environment.globals, "strftime_now": now.strftime, **variables}

    def render(self, **variables: Any) -> str:
        _BUDGET.left, _BUDGET.variables = _FREE_WORK, variables
        context = self._template.new_context(self._variables | variables, shared=True)
        return _joined(self._template.root_render_func(context))


class _GenerationTag(Extension):
    """Templates differ in what they put inside it, so it is passed over."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Metering(NodeTransformer):
    """Sends what loops run over, and the values that are put together, through filters that count them."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _filtered(node.iter, "_looped")
        return node

    def visit_Add(self, node: nodes.Expr) -> nodes.Node:
        return _filtered(self.generic_visit(node), "_made")

    visit_Concat = visit_Add

    def visit_List(self, node: nodes.Expr) -> nodes.Node:
        return _filtered(self.generic_visit(node), "_nested")

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        return self.visit_List(node) if node.ctx == "load" else node

    visit_Dict = visit_List

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        return self.visit_Add(node) if isinstance(node.arg, nodes.Slice) else self.generic_visit(node)


def _filtered(node: Any, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _made(value: Any) -> Any:
    if isinstance(value, _SIZED):
        _BUDGET.spend(len(value))
    return value


def _nested(value: Any) -> Any:
    """A list that holds another twice takes no room, but its text does."""
    waiting = [value]
    while waiting:
        if isinstance(item := _made(waiting.pop()), list | tuple | dict):
            _BUDGET.spend(_STEP_WORK * len(item))
            waiting += item.values() if isinstance(item, dict) else item
    return value


def _looped(items: Any) -> Any:
    items = items if hasattr(items, "__len__") else list(items)
    _BUDGET.spend(_STEP_WORK * len(items))
    return items


def _joined(parts: Iterable[str]) -> str:
    pieces = []
    for part in parts:
        _BUDGET.spend(len(part))
        pieces.append(part)
    return "".join(pieces)


def _foresee(name: str, subject: Any, arguments: Iterable[Any]) -> None:
    """Count what a filter or method may make in one go, before it does."""
    if name in _FORMATTING and isinstance(subject, str) and _WIDE_FIELD.search(subject):
        raise SecurityError("it formats a value to a width that may be huge")
    size = len(subject) if isinstance(subject, _SIZED) else 1
    for argument in arguments:
        if name in _PADDING and isinstance(argument, int):
            _BUDGET.spend(max(0, argument) * (1 + size // _STEP_WORK))
        elif name in _REPEATING and hasattr(argument, "__len__"):
            _BUDGET.spend(size * len(argument) // 16)


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))
    may_grow = name in _PADDING | _REPEATING | _FORMATTING

    @wraps(function)
    def metered(*arguments: Any, **options: Any) -> Any:
        if may_grow:
            _foresee(name, arguments[first], (*arguments[first + 1 :], *options.values()))
        result = function(*arguments, **options)
        _BUDGET.spend(_STEP_WORK + (len(result) if isinstance(result, _SIZED) else 0))
        return result

    return metered


class _Namespace(Namespace):
    """Python and Jinja would call what a template stored under a special name."""

    def __init__(self, /, *arguments: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*arguments, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError("a name in a namespace may not start with an underscore")
        super().__setitem__(name, value)

    def __repr__(self) -> str:
        return "<Namespace>"


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _dict(*arguments: Any, **values: Any) -> Any:
    """The class itself would offer its methods that change a dict."""
    return _nested(dict(*arguments, **values))


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "%"])
    concat = staticmethod(_joined)

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        filters = {**self.filters, "tojson": _tojson}
        del filters["random"], self.globals["lipsum"]  # which would differ from run to run
        self.filters = {name: _metered(name, function) for name, function in filters.items()}
        self.filters.update(_made=_made, _nested=_nested, _looped=_looped)
        self.globals.update(raise_exception=_raise_exception, dict=_dict, namespace=_Namespace)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """The usual cases first, since the sandbox's tests take most of a template's time."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is LoopContext and attribute in ("first", "last", "index", "index0"):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if wrapped := super().wrap_str_format(value):
            _foresee("format", value.__self__, ())
        return wrapped

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        _BUDGET.spend(_STEP_WORK)
        if isinstance(subject := getattr(function, "__self__", None), str | bytes | int):
            _foresee(function.__name__, subject, (*arguments, *options.values()))
        return _made(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _LARGEST_NUMBER_BITS:
                raise SecurityError("it works out a huge number")
        elif operator == "%":
            _foresee("format", left, ())
        else:
            for items, times in ((left, right), (right, left)):
                if isinstance(items, _SIZED) and isinstance(times, int):
                    _BUDGET.spend(len(items) * max(0, times))
        return _made(super().call_binop(context, operator, left, right))
