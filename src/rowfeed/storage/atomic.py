"""Writes that a crash or a full disk cannot leave half done."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write, which is then synced and renamed to `path`.

    If the block raises, `path` stays as it was. The temporary path is hidden, and ends as `path` does.

    >>> with replacing("history.json") as draft:
    ...     draft.write_text("{}")
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.stem[:48]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        yield draft
        sync_file(draft)
        os.replace(draft, target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make a rename in `folder` last. Windows and some network file systems have no such call."""
    if os.name == "nt":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
