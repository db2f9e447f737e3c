"""A synchronous store of the kind that users write. `plain://` and a path is that file on the disk."""

import os
import time

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem


class PlainFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.fail("read", self.path)
        self.fs.position = start  # as a store with one cursor has
        time.sleep(0)
        with open(self.path, "rb") as file:
            data = os.pread(file.fileno(), end - start, self.fs.position)
        PlainStore.fetched += len(data)
        return data


class PlainStore(AbstractFileSystem):
    """It counts the bytes that are `fetched`. `failures` has errors to raise, by action and path."""

    protocol, root_marker = "plain", "/"
    fetched, failures = 0, None

    def fail(self, action, path):
        if errors := (PlainStore.failures or {}).get((action, path)):
            raise errors.pop()

    def ls(self, path, detail=True, **_):
        self.fail("list", self._strip_protocol(path))
        return LocalFileSystem().ls(self._strip_protocol(path), detail=detail)

    def info(self, path, **_):
        return LocalFileSystem().info(self._strip_protocol(path))

    def _open(self, path, mode="rb", **options):
        return PlainFile(self, path, mode, **options)


class DeafStore(PlainStore):
    """It drops the options that a file is opened with, as fsspec's FTP does."""

    protocol = "deaf"

    def _open(self, path, mode="rb", **_):
        return PlainFile(self, path, mode)


class StrictStore(PlainStore):
    """It refuses those that it does not know, as fsspec's SFTP does."""

    protocol = "strict"

    def __init__(self):
        super().__init__()

    def _open(self, path, mode, block_size, autocommit, cache_options):
        return PlainFile(self, path, mode)


for kind in (PlainStore, DeafStore, StrictStore):
    fsspec.register_implementation(kind.protocol, kind, clobber=True)
