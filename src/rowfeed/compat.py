"""`compat="0.1"`: open data by that release's rules, which its saved runs depend on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

FIRST_RELEASE = "0.1"
COMPAT_ADVICE = (
    f"If release {FIRST_RELEASE} saved it from these files, open all of the run's data with "
    f'compat="{FIRST_RELEASE}", which chooses files, rows and columns as that release did.'
)
_compat: ContextVar[str | None] = ContextVar("compat", default=None)


def old_rules() -> bool:
    """Whether files, rows and columns are to be chosen as release 0.1 chose them.

    It holds only on the thread that opens the data, and while it does. Whatever reads later keeps the answer.
    """
    return _compat.get() is not None


@contextmanager
def rules_of(release: str | None) -> Iterator[None]:
    token = _compat.set(release or _compat.get())
    try:
        yield
    finally:
        _compat.reset(token)
