"""Telling URLs from paths, and showing them without their credentials."""

import os
import re
from urllib.parse import quote

ARCHIVES = ("zip", "tar")
ESCAPED_COLON = "%3A"  # in a member's name, where it would be taken for the end of a chain's link
_INSIDE = tuple(f"{kind}://" for kind in ARCHIVES)
_COLONS = re.compile(r":(?=:|$)")
_WEB = ("http://", "https://")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::.*://)")
# A password may hold a slash, as an AWS secret does. A port is all digits.
_USER = re.compile(r"(?<=://)([^/]*|[^/:]*:(?![0-9]*/|:)[^@]*)@")
# Outside HTTP, a bare question mark is a glob's.
_HTTP_QUERY, _QUERY = re.compile(r"[?#].*", re.DOTALL), re.compile(r"\?[^/]*=.*", re.DOTALL)
# The links of fsspec's caches hold no path.
_CACHE_LINKS = re.compile(r"((simplecache|filecache|blockcache|cached)(://)?::)*")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_http(url: str) -> bool:
    return links_of(url)[1].startswith(_WEB)


def is_in_archive(url: str) -> bool:
    return url.startswith(_INSIDE) and "::" in url


def own_name(name: str) -> str:
    """`name` without the archive or cache that holds it, where it has a suffix of its own."""
    own = links_of(name)[1] if "::" in name and is_url(name) else name
    return own if os.path.splitext(own)[1] else name


def links_of(url: str) -> tuple[str, str, str]:
    """A chain in three: any caches, the link with the path, and the rest. They add up to `url`.

    >>> links_of("simplecache::zip://a.csv::s3://bucket/a.zip")
    ('simplecache::', 'zip://a.csv', '::s3://bucket/a.zip')
    """
    if "::" not in url:
        return "", url, ""
    own = url if url.startswith(_INSIDE) else _CACHE_LINKS.sub("", url, 1)
    head, link, rest = (own, "", "") if own.startswith(_WEB) else own.partition("::")
    return url.removesuffix(own), head, link + rest


def root_of(url: str) -> str:
    """What all URLs of one store have in common: up to the host, or a chain less its path."""
    caches, head, rest = links_of(url)
    protocol, _, path = head.partition("://")
    is_inside = rest or protocol in ARCHIVES
    return f"{caches}{protocol}://{'' if is_inside else path.partition('/')[0] + '/'}{rest}"


def redacted(path: str) -> str:
    """`path` without the user, password and query that a URL may have: any of them can be a secret."""
    if not is_url(path):
        return path
    if is_in_archive(path):  # a member's name has no secrets, and may have "@" or "?"
        head, link, rest = path.partition("::")
        return head + link + redacted(rest)
    return (_HTTP_QUERY if is_http(path) else _QUERY).sub("", _USER.sub("", path))


def joined_url(folder: str, name: str) -> str:
    """The URL of the file `name` within `folder`, which may be the head of a chain, as in "zip://::s3://"."""
    caches, head, rest = links_of(folder)
    if ":" in name and head.startswith(_INSIDE):
        name = _COLONS.sub(ESCAPED_COLON, name)
    return f"{caches}{head.removesuffix('/')}/{quote(name) if head.startswith(_WEB) else name}{rest}"
