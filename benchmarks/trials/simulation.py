"""The order alone, for more rows and ranks than one machine could hold."""

import json

from benchmarks.harness.measuring import peak_mb, resident_mb, started, timed
from rowfeed import Loader
from tests.sources import numbered

WORLD_SIZES = (1024, 512, 1000, 768, 1024, 333, 64, 2048, 1023, 900, 1024)


def ten_billion_rows():
    """Plans a rank's epoch up to its first batch, then resumes it on ten other world sizes."""
    data, state, seconds, before = numbered(10**10, width=28, block_rows=245), None, [], resident_mb()
    for world_size in WORLD_SIZES:

        def plan(world_size=world_size, state=state):
            loader = Loader(data, 1024, shuffle=True, rank=world_size // 3, world_size=world_size)
            if state:
                loader.load_state_dict(state)
            return loader, started(loader)

        took, (loader, _) = timed(plan)
        seconds.append(took)
        state = loader.state_dict()
        loader.close()
        data.origin.table.reads.clear()
    return {
        "slowest plan s": max(seconds),
        "peak MB": peak_mb() - before,
        "state bytes": len(json.dumps(state)),
    }
