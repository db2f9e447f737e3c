"""The `read_*` call that a user can paste."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from rowfeed.errors import printable
from rowfeed.storage.remote.urls import redacted

_NAMING_COLUMNS = ("label", "features", "drop", "numeric", "categorical", "text", "sample_weight")


def call_text(
    reader: str, path: str | list[str], options: Mapping[str, Any], columns: Collection[str]
) -> str:
    """Credentials are left out: those in a URL, and all of `storage_options`."""
    arguments = [_literal(path)]
    for name, value in options.items():
        spelled = _with_positions(value, columns) if columns and name in _NAMING_COLUMNS else value
        arguments.append(f"{name}={'...' if name == 'storage_options' else _literal(spelled)}")
    return f"rf.{reader}({', '.join(arguments)})"


def _with_positions(value: Any, columns: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_with_positions(item, columns) for item in value]
    return int(value) if value not in columns and re.fullmatch(r"-?\d+", str(value)) else value


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return printable(json.dumps(redacted(value), ensure_ascii=False))
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    return repr(value)
