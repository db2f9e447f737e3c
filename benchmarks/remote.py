"""An epoch over HTTP, from a server on loopback that holds each request back."""

import multiprocessing

from benchmarks.measuring import empty_cache, rate
from rowfeed import Loader, read_csv
from tests.storage.http_server import FaultyServer


def _rate(path, delay, block_size):
    with empty_cache():
        server = FaultyServer(path.parent, delay=delay)
        # In a process of its own, so that it shares no GIL with the loader.
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            data = read_csv(server.url(path.name), label="label")
            return rate(lambda: Loader(data, 1024, shuffle=True, block_size=block_size), 8)["rows/s"]
        finally:
            process.kill()
            server.server_close()


def epoch(path, block_size=None):
    """The rate with 30 ms added to each request, and without."""
    return {"rows/s": _rate(path, 0.030, block_size), "undelayed rows/s": _rate(path, 0, block_size)}
