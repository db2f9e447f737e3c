"""Following what a message advises."""

import ast
import re
import warnings

import rowfeed as rf

_OPTION = re.compile(r'\b([a-z_]+)=(\{.*?\}|\[.*?\]|"[^"]*"|True|False|None|-?\d+)')


def warnings_of(reader, *args, **options):
    """The result, and the text of each `DataWarning`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rf.DataWarning)
        return reader(*args, **options), [str(warning.message) for warning in caught]


def advised(message, naming=""):
    """Each option that a message spells out with its value, as keyword arguments."""
    assert naming in str(message)
    return [{name: ast.literal_eval(value)} for name, value in _OPTION.findall(str(message))]
