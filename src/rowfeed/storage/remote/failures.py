"""What a library's error means: whether another try may pass, and what to tell the user."""

import errno
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from traceback import walk_tb
from typing import Any, TypeVar

from rowfeed.errors import counted, printable

Failure = TypeVar("Failure", bound=OSError)

LONGEST_WAIT = 300  # seconds that a server may ask for
_BUSY_STATUSES = (202, 408, 425, 429)
_BUSY_CODES = ("RequestTimeout", "Throttling", "ThrottlingException")
_REFUSING_CODES = ("InvalidToken", "ExpiredToken", "TokenRefreshRequired")
_LASTING = (FileNotFoundError, IsADirectoryError, NotImplementedError, TypeError, ValueError)
_ADVICE = {
    "InvalidObjectState": "The object is archived. Restore it first.",
    "RequestTimeTooSkewed": "Set this machine's clock right.",
}
# A URL's user, a query, and what follows a word that announces a secret.
_SECRET = re.compile(
    r"(?<=://)\S*@|\?\S*=\S*|\b(bearer|basic) \S+|\S*(token|key|secret|passw|sig)\w*\W?[=:] ?\S+",
    re.IGNORECASE,
)
_SHOWN_CHARACTERS = 200


class BadReply(Exception):
    """A reply that cannot be used, though the next may be. Its text is rowfeed's own, so it may be shown."""


class StatusError(Exception):
    """A reply whose status says that it is not the file."""

    def __init__(self, status: int, headers: Any = None) -> None:
        self.status, self.headers = status, headers


class BadOptions(ValueError):
    """No store can be made of this URL and these options."""


class StoreError(OSError):
    """A store's failure that no class of Python's names. Decoders raise a bare `OSError` for bad bytes."""


def may_pass(error: BaseException) -> bool:
    if not isinstance(error, Exception) or _is_refusal(error) or asked_wait(error) > LONGEST_WAIT:
        return False
    if status := status_of(error):
        return status >= 500 or status in _BUSY_STATUSES or _code(error) in _BUSY_CODES
    return not isinstance(_real(error), _LASTING)


def was_retried(error: BaseException) -> bool:
    """The Hub's client tries some requests again by itself, which cannot be turned off."""
    return any("http_backoff" in frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__))


def asked_wait(error: BaseException) -> float:
    """The seconds that the server asked to be left alone for, or 0."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        headers = getattr(cause, "headers", None) or getattr(response, "headers", None)
        if not (headers := headers or _boto(cause, "ResponseMetadata", "HTTPHeaders")):
            continue
        if (after := str(headers.get("retry-after", "")).strip()).isdecimal():
            return float(after)
        with suppress(ValueError):
            return max(0, parsedate_to_datetime(after).timestamp() - time.time())
        if used_up := re.search(r"\br=0; ?t=(\d+)", str(headers.get("ratelimit", ""))):
            return float(used_up[1])
    return 0


def status_of(error: BaseException) -> int | None:
    """The HTTP status, which each library keeps in a place of its own."""
    for cause in _causes(error):
        holders = (cause, getattr(cause, "response", None))
        found = [getattr(one, name, None) for one in holders for name in ("status", "status_code")]
        if type(cause).__name__.lower() == "httperror":  # other errors' codes are not a server's
            found.append(getattr(cause, "code", None))
        for status in (*found, _boto(cause, "ResponseMetadata", "HTTPStatusCode")):
            if isinstance(status, int) and 200 < status < 600:
                return status
    return None


def described(error: BaseException, secrets: Collection[str] | None) -> str:
    """The library's own words are added only with `secrets`, which are then taken out of them."""
    if isinstance(error, BadReply):
        return str(error)
    if status := status_of(error):
        return f"HTTP status {status}" + (f", {code}" if (code := _code(error)) else "")
    error = _real(error)
    number = getattr(error, "errno", None)
    words = os.strerror(number) if isinstance(number, int) and number > 1 else ""
    if secrets is not None:
        words = str(error)
        for secret in sorted(secrets, key=len, reverse=True):
            words = words.replace(secret, "...")
        words = printable(_SECRET.sub("...", words)[:_SHOWN_CHARACTERS])
    return type(error).__name__ + (f": {words}" if words else "")


def failure(error: Exception, name: str, tries: int, secrets: Collection[str] | None) -> OSError:
    """The error for a user. It has a class and a number, so that nobody takes it for damage in the file."""
    name, cause = printable(name), described(error, secrets)
    if _is_refusal(error):
        advice = _ADVICE.get(_code(error), "Pass credentials in storage_options=.")
        return _numbered(PermissionError(f"{name}: access was refused ({cause}). {advice}"), errno.EACCES)
    if (wait := asked_wait(error)) > LONGEST_WAIT:
        busy = f"{name}: the server asks for a wait of {wait:,.0f} s ({cause}). Try again then."
        return _numbered(ConnectionError(busy), errno.EIO)
    if may_pass(error):
        often = "repeatedly" if was_retried(error) else counted(tries, "time")
        failed = f"{name}: reading failed {often} ({cause})."
        return _numbered(ConnectionError(failed), errno.EIO)
    if status_of(error) in (404, 410) or (isinstance(error, FileNotFoundError) and not status_of(error)):
        return missing(name)
    failed = f"{name}: reading failed ({cause}). Check the URL and storage_options=."
    return _numbered(StoreError(failed), errno.EIO)


def missing(name: str) -> FileNotFoundError:
    return _numbered(FileNotFoundError(f"{printable(name)}: no such file or folder."), errno.ENOENT)


def _numbered(error: Failure, number: int) -> Failure:
    error.errno = number
    return error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(4):  # a chain may be a ring
        if error is not None:
            yield error
            error = error.__cause__


def _real(error: BaseException) -> BaseException:
    """Some file systems report any failure as a missing file."""
    cause = error.__cause__
    return cause if isinstance(error, FileNotFoundError) and isinstance(cause, OSError) else error


def _boto(error: BaseException, part: str, name: str) -> Any:
    response = getattr(error, "response", None)
    return response.get(part, {}).get(name) if isinstance(response, dict) else None


def _code(error: BaseException) -> str:
    """S3's word for what went wrong."""
    codes = (str(_boto(cause, "Error", "Code") or "") for cause in _causes(error))
    return next((code for code in codes if re.fullmatch(r"[A-Za-z]{1,60}", code)), "")


def _is_refusal(error: BaseException) -> bool:
    if status_of(error) in (401, 403) or _code(error) in _REFUSING_CODES:
        return True
    error = _real(error)
    is_login = re.search("Credentials|Authentication", type(error).__name__)
    return bool(is_login) or isinstance(error, PermissionError)
