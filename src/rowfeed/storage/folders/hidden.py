"""The files and folders that are not data."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from rowfeed.compat import old_rules

# What macOS, Spark and Delta Lake leave beside the data, under the data's own suffixes.
_BOOKKEEPING = {"__MACOSX", "_temporary", "_delta_log"}


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is left out when a folder is listed."""
    return name.startswith(".") or name in _BOOKKEEPING


def is_hidden_folder(name: str) -> bool:
    """`_key=value` is a Hive partition, whose column's name starts with an underscore."""
    return is_hidden(name) or (name.startswith("_") and "=" not in name and not old_rules())


def visible_to(pattern: str) -> Callable[[str], bool]:
    """A test of paths joined by "/", where a folder's ends in one. A glob shows what it names outright."""
    outright = [part for part in pattern.split("/") if part.startswith(("_", "."))]

    def is_named(name: str) -> bool:
        return any(name == part or fnmatchcase(name, part) for part in outright)

    def is_visible(path: str) -> bool:
        *folders, name = path.split("/")
        hidden = [*filter(is_hidden_folder, folders), *filter(is_hidden, [name])]
        return all(map(is_named, hidden))

    return is_visible
