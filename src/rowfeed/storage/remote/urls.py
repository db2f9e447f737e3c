"""Telling URLs from paths, and showing them without their credentials."""

import re
from urllib.parse import quote

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::.*://)")
# A password may hold a slash, as an AWS secret does. A port is all digits.
_USER = re.compile(r"(?<=://)([^/]*|[^/:]*:(?![0-9]*/|:)[^@]*)@")
# Outside HTTP, a bare question mark is a glob's.
_HTTP_QUERY, _QUERY = re.compile(r"[?#].*", re.DOTALL), re.compile(r"\?[^/]*=.*", re.DOTALL)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def redacted(path: str) -> str:
    """`path` without the user, password and query that a URL may have: any of them can be a secret."""
    if not is_url(path):
        return path
    return (_HTTP_QUERY if is_http(path) else _QUERY).sub("", _USER.sub("", path))


def joined_url(folder: str, name: str) -> str:
    """The URL of the file `name` within `folder`, which may be the head of a chain, as in "zip://::s3://"."""
    if is_http(folder):
        return f"{folder.removesuffix('/')}/{quote(name)}"
    head, link, rest = folder.partition("::")
    return f"{head.removesuffix('/')}/{name}{link}{rest}"
