"""Pictures in each container, and sound."""

import math

from benchmarks.harness.measuring import empty_cache, epoch_rate, peak_mb, rate, started, timed
from rowfeed import Loader, read_audio, read_images


def _pictures(path, streaming):
    label = {"label": "label"} if path.suffix == ".parquet" else {}
    data = read_images(path, augment=["crop", "flip"], streaming=streaming, **label)
    return Loader(data, 64, shuffle=True)


def pictures(path, streaming=False):
    """From the call on a new file, so any index is made on the clock."""
    with empty_cache():
        wait = timed(lambda: started(_pictures(path, streaming)))[0]
    with empty_cache():
        return {"rows/s": epoch_rate(lambda: _pictures(path, streaming)), "first batch s": wait}


def memory(path, streaming=False):
    """That of the whole process, with torch."""
    with empty_cache():
        speed = epoch_rate(lambda: _pictures(path, streaming))
    return {"rows/s": speed, "peak MB": peak_mb()}


def clips(path):
    return rate(lambda: Loader(read_audio(path, sample_rate=16_000), 32, shuffle=True), math.inf)
