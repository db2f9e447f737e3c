"""The names that a web server's index page links to."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from html.parser import HTMLParser
from typing import TypeAlias
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from rowfeed.storage.remote.failures import StatusError, may_pass

Fetch: TypeAlias = Callable[[str], Awaitable[tuple[str, str | None]]]
"""Gives the URL at which a page was found, and its text if it is HTML."""

_BARE_URL = re.compile(r"https?://[^\s<>\"']+")
_PAGING = re.compile(r"(^|[&;])(page|offset|marker)=", re.IGNORECASE)
_ASKED_AT_ONCE = 32


class _Links(HTMLParser):
    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        self._base = url
        self.links: list[str] = []
        self.next: list[str] = []
        self.feed(text)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        try:
            link = urldefrag(urljoin(self._base, (attributes.get("href") or "").strip())).url
        except ValueError:  # no URL, and so none of this folder's
            return
        if tag == "base":
            self._base = link
        elif tag in ("a", "link") and attributes.get("rel") == "next":
            self.next.append(link)
        elif tag == "a":
            self.links.append(link)

    def handle_data(self, data: str) -> None:
        self.links += _BARE_URL.findall(data)


async def names_on_pages(fetch: Fetch, folder: str, typed: bool) -> list[str]:
    """Each once and unescaped, and a subfolder's with its final slash. `folder` has one too."""
    names = await _linked(fetch, folder)
    # Some pages link to a folder without its slash. A name with a suffix is taken for a file's.
    unsure = [name for name in names if typed and not re.search(r"\.[A-Za-z]\w*$|/$", name)]
    for start in range(0, len(unsure), _ASKED_AT_ONCE):
        some = unsure[start : start + _ASKED_AT_ONCE]
        answers = await asyncio.gather(*(_is_folder(fetch, f"{folder}{quote(name)}/") for name in some))
        folders = {name for name, is_folder in zip(some, answers, strict=True) if is_folder}
        names = names - folders | {f"{name}/" for name in folders}
    return list(names)


async def _linked(fetch: Fetch, folder: str) -> set[str]:
    names: set[str] = set()
    pages, seen = [folder], {folder}
    while pages:
        url, text = await fetch(pages.pop())
        tops = {_place(folder), _place(urljoin(url, "."))}
        page = _Links(url, text or "")
        # Where it was sent to some other page, as for a login, that one's neighbours are not its files.
        tops = {top for top in tops if top.endswith(_place(folder).partition("/")[2]) or url.endswith("/")}
        found = {
            place.removeprefix(top)
            for place in map(_place, page.links)
            for top in tops
            if place.startswith(top)
        }
        found = {name for name in found if name and not {".", ".."} & set(name.split("/"))}
        if not found and not names and (text is None or _place(url) not in tops):
            raise FileNotFoundError
        if found - names:
            paging = [
                link for link in page.links if _PAGING.search(urlsplit(link).query) and _place(link) in tops
            ]
            later = {link for link in (*page.next, *paging) if _place(link).startswith(tuple(tops))} - seen
            pages += sorted(later)
            seen |= later
        names |= found
    return names


async def _is_folder(fetch: Fetch, url: str) -> bool:
    try:
        return bool(await _linked(fetch, url))
    except FileNotFoundError:
        return False
    except StatusError as error:
        if may_pass(error):
            raise
        return False


def _place(url: str) -> str:
    """The host and the path, however they are spelled."""
    try:
        parts = urlsplit(url)
        return f"{parts.hostname}:{'' if parts.port in (None, 80, 443) else parts.port}{unquote(parts.path)}"
    except ValueError:
        return ""
