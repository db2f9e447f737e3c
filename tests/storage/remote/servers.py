"""Loopback servers that speak a little of S3, Google Cloud Storage and the Hugging Face Hub.

Each is a handler for `FaultyServer`, and lists two entries a page.
"""

import json
from urllib.parse import parse_qsl, quote, urlsplit
from xml.sax.saxutils import escape

from tests.storage.http_server import Handler

PAGE = 2


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()


def version(path):
    return f"{path.stat().st_mtime_ns}{path.stat().st_size}"


class _Objects(Handler):
    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.path).query))

    def page(self, folder, prefix, flat, token):
        """Some names, where a folder's ends in "/", and the next page's token."""
        keys = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        rests = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        names = sorted({prefix + (rest if flat else "".join(rest.partition("/")[:2])) for rest in rests})
        start = int(self.query.get(token, 0))
        return names[start : start + PAGE], start + PAGE if names[start + PAGE :] else None

    def send_json(self, value, headers=None):
        self.reply(200, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})


class S3(_Objects):
    """The version "1" of "a.csv" is the file "a.csv.1"."""

    def answer(self, name, fault):
        path = self.server.folder / ".".join(filter(None, [name, self.query.get("versionId")]))
        if "list-type" in self.query:
            self._list(path)
        elif path.is_file():
            self.send_file(path, fault)
        elif "/" not in name:
            self.reply(200)
        else:
            self.reply(404, s3_error(404, "NoSuchKey")[2])

    def _list(self, bucket):
        prefix, flat = self.query.get("prefix", ""), not self.query.get("delimiter")
        names, later = self.page(bucket, prefix, flat, "continuation-token")
        parts = [f"<KeyCount>{len(names)}</KeyCount><IsTruncated>{str(bool(later)).lower()}</IsTruncated>"]
        parts += [f"<NextContinuationToken>{later}</NextContinuationToken>"] * bool(later)
        for name in names:
            if name.endswith("/"):
                parts.append(f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>")
            else:
                size = (bucket / name).stat().st_size
                parts.append(f"<Contents><Key>{escape(name)}</Key><Size>{size}</Size></Contents>")
        self.reply(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())


class Gcs(_Objects):
    def answer(self, name, fault):
        bucket, _, key = name.partition("/v1/b/")[2].partition("/o")
        folder = self.server.folder / bucket
        if not key:
            prefix, flat = self.query.get("prefix", ""), not self.query.get("delimiter")
            names, later = self.page(folder, prefix, flat, "pageToken")
            items = [self._facts(folder, name) for name in names if not name.endswith("/")]
            page = {"kind": "storage#objects", "items": items, "nextPageToken": later and str(later)}
            self.send_json({**page, "prefixes": [name for name in names if name.endswith("/")]})
        elif not (folder / key[1:]).is_file():
            self.reply(404)
        elif self.query.get("alt") == "media":
            self.send_file(folder / key[1:], fault)
        else:
            self.send_json(self._facts(folder, key[1:]))

    def _facts(self, folder, key):
        return {"name": key, "size": str((folder / key).stat().st_size), "generation": version(folder / key)}


class Hub(_Objects):
    """One data set, "me/set". As the Hub does, it redirects to where a file is delivered."""

    def answer(self, name, fault):
        folder, inside = self.server.folder / "set", name.partition("/main/")[2]
        if name.startswith("delivery/") and self.path.endswith("?signature=a%2Fb"):
            self.send_file(folder / inside, fault)
        elif "datasets/me/set" not in name:
            self.reply(404, headers={"X-Error-Code": "RepoNotFound"})
        elif "/resolve/" in name and (folder / inside).is_file():
            where = f"/delivery/main/{quote(inside)}?signature=a%2Fb"
            self.reply(302, headers={"Location": where, "X-Linked-ETag": version(folder / inside)})
        elif "/tree/" in name and (folder / inside).is_dir():
            self._list(folder, inside)
        elif "/tree/" in name or "/resolve/" in name:
            self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        else:
            self.send_json({"id": "me/set"})

    def _list(self, folder, inside):
        flat = self.query.get("recursive", "").lower() == "true"
        names, later = self.page(folder, inside and f"{inside}/", flat, "cursor")
        link = f"<{self.server.url()[:-1]}{urlsplit(self.path).path}?recursive={flat}&cursor={later}>"
        entries = [
            {"type": "directory" if name.endswith("/") else "file", "path": name.rstrip("/")}
            | {"size": (folder / name).stat().st_size, "oid": version(folder / name)}
            for name in names
        ]
        self.send_json(entries, {"Link": f'{link}; rel="next"'} if later else None)
