"""Pinned for good: the calls and commands of release 0.1.0 stay valid. Additions are allowed."""

import pytest

from tests.released.interface.flags import flags_of
from tests.released.interface.signatures import breaks, parameters, public_signatures
from tests.released.recorded import recorded


def test_no_name_or_parameter_is_broken():
    current = public_signatures()
    problems = {
        name: breaks(released, current[name]) if name in current else ["is gone"]
        for name, released in recorded("signatures").items()
    }
    assert {name: found for name, found in problems.items() if found} == {}


@pytest.mark.parametrize("command", recorded("flags"))
def test_no_flag_is_broken(command):
    assert breaks(recorded("flags")[command], flags_of(command)) == []


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda a, b=1, new=0, *, newer=0, c=2: 0, None),
        (lambda a, b=1: 0, "c is gone"),
        (lambda a, renamed=1, *, c=2: 0, "b is gone"),
        (lambda a, b=1, *, c=3: 0, "the default of c was 2 and is 3"),
        (lambda a, *, b=1, c=2: 0, "b was POSITIONAL_OR_KEYWORD and is KEYWORD_ONLY"),
        (lambda a, new=0, b=1, *, c=2: 0, "b has moved"),
        (lambda a, b=1, *, new, c=2: 0, "new is new and required"),
    ],
)
def test_only_an_addition_is_no_break(changed, problem):
    released = parameters(lambda a, b=1, *, c=2: 0)
    assert breaks(released, parameters(changed)) == ([problem] if problem else [])
