import pytest

from rowfeed.formats.lines import table
from rowfeed.recent import Recent, per_process
from rowfeed.storage.packed import bzip2, file, gzip, spans, xz, zstd


@pytest.fixture(scope="module", autouse=True)
def small_spans():
    """So that a few hundred kilobytes have many spans, of which few stay in memory."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (file, gzip, spans):
            patch.setattr(module, "FRAME_BYTES", 8192)
        patch.setattr(zstd, "_LEAST_STORED_BYTES", 1000)
        patch.setattr(bzip2, "_SEARCH_BYTES", 5000)
        patch.setattr(xz, "MOST_FRAME_BYTES", 150_000)
        patch.setattr(table, "KEPT_BYTES", 20_000)
        patch.setattr(file, "_recent", per_process(lambda: Recent(20_000)))
        yield
