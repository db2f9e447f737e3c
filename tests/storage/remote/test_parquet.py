import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.formats.parquet import format as parquet_file
from rowfeed.formats.parquet import remote
from rowfeed.storage.file import File

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


def epoch(data):
    return torch.cat(list(rf.Loader(data, 500, shuffle=True)))


@pytest.mark.parametrize("prefetched", [0, 1 << 20])
def test_remote_parquet_fetches_only_the_needed_columns(server, tmp_path, monkeypatch, prefetched):
    random, path, fetched = np.random.default_rng(0), tmp_path / "a.parquet", []
    pq.write_table(
        pa.table({name: random.random(20_000) for name in "abcdefghij"}), path, row_group_size=5000
    )
    read_ranges = File.read_ranges

    def counting(file, offsets, lengths, out=None):
        fetched.append(np.sum(lengths))
        return read_ranges(file, offsets, lengths, out)

    monkeypatch.setattr(remote, "_HELD_BYTES", prefetched)
    monkeypatch.setattr(remote, "_LEAST_PIECE_BYTES", 3000)
    monkeypatch.setattr(parquet_file, "_BUFFER_BYTES", 1000)
    near, far = (rf.read_parquet(at, features=["b", "g"]) for at in (path, f"{server.url()}a.parquet"))
    monkeypatch.setattr(File, "read_ranges", counting)
    assert torch.equal(epoch(far), epoch(near))
    assert 0 < sum(fetched) < 0.25 * path.stat().st_size
    assert far.fingerprint == near.fingerprint
