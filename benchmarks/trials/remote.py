"""An epoch over HTTP, from a server on loopback that holds each request back."""

import multiprocessing
from contextlib import contextmanager

from benchmarks.harness.measuring import empty_cache, rate, started, timed
from benchmarks.trials.first_pass import opened
from rowfeed import Loader, read_csv
from tests.storage.http_server import FaultyServer

DELAY = 0.030


@contextmanager
def _served(path, delay):
    """The file's URL."""
    with empty_cache():
        server = FaultyServer(path.parent, delay=delay)
        # In a process of its own, so that it shares no GIL with the loader.
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield server.url(path.name)
        finally:
            process.kill()
            server.server_close()


def _rate(path, delay, block_size):
    with _served(path, delay) as url:
        data = read_csv(url, label="label")
        return rate(lambda: Loader(data, 1024, shuffle=True, block_size=block_size), 8)["rows/s"]


def epoch(path, block_size=None):
    """The rate with 30 ms added to each request, and without."""
    return {"rows/s": _rate(path, DELAY, block_size), "undelayed rows/s": _rate(path, 0, block_size)}


def stream_start(path):
    """From the call to the first shuffled batch: in a process that has yet to import fsspec, and again."""
    with _served(path, DELAY) as url:

        def first_batch():
            seconds, batches = timed(lambda: started(Loader(opened(url, streaming=True), 1024, shuffle=True)))
            batches.close()
            return 1e3 * seconds

        with_imports = first_batch()
        return {"first batch ms": first_batch(), "with imports ms": with_imports}
