import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._pytree import tree_leaves

import rowfeed as rf
from tests.sources import numbered

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def samples():
    for row in range(500):
        yield np.full(3, row, np.float32), row


def assert_same_on_both(data, size, **options):
    loaders = rf.Loader(data, size, device="cuda", **options), rf.Loader(data, size, **options)
    kept = list(loaders[0])
    assert all(leaf.is_cuda and leaf.is_contiguous() for leaf in tree_leaves(kept))
    torch.testing.assert_close(kept, list(loaders[1]), check_device=False)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (numbered(20_001), {"shuffle": True}),
        (numbered(5000, classes=0), {}),
        (numbered(5000, text=True), {"shuffle": True, "bucket": True}),
        (numbered(500).with_transform(torch.rand_like), {"shuffle": True}),
        (numbered(500).with_transform(torch.rand_like), {"num_workers": 2}),
        ([{"a": row, "b": float(row)} for row in range(100)], {}),
        (samples, {}),
    ],
)
def test_batches_equal_those_on_the_host(data, options):
    assert_same_on_both(data, 33, **options)


def test_images_travel_as_bytes_and_are_normalised_on_the_device(tmp_path, monkeypatch):
    (tmp_path / "cats").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (20, 40, 50, 3), np.uint8)):
        Image.fromarray(pixels).save(tmp_path / "cats" / f"{number}.png")
    copied, to = set(), torch.Tensor.to

    def watched(tensor, *arguments, **options):
        if options.get("non_blocking"):
            copied.add((tensor.dtype, tensor.is_pinned()))
        return to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    assert_same_on_both(rf.read_images(tmp_path, size=32), 6, shuffle=True)
    assert copied == {(torch.uint8, True), (torch.int64, True)}


@pytest.mark.parametrize("delay", [0, 2_000_000])
def test_a_batch_is_neither_used_before_it_arrives_nor_overwritten_while_in_use(delay):
    """With no delay the model would outrun the copies; with one, the copies would outrun the model."""
    data, stream = numbered(60_000, width=2000), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        sums = []
        for x, _ in rf.Loader(data, 500, device="cuda"):
            torch.cuda._sleep(delay)
            sums.append(x[:, -1].double().sum())
        found = torch.stack(sums).cpu()
    assert torch.equal(found, (torch.arange(60_000.0).double() + 1999).view(-1, 500).sum(1))


def test_the_host_never_waits_for_the_device():
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert sum(len(y) for _, y in rf.Loader(numbered(50_000, text=True), 64, device="cuda")) == 50_000
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_device_memory_is_flat_over_epochs():
    loader = rf.Loader(numbered(1_000_000, width=64), 1024, shuffle=True, device="cuda")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    for _ in range(5):
        for x, _ in loader:
            x.sum()
    assert torch.cuda.max_memory_reserved() - before < 100e6  # an epoch is 264 MB


def test_profile_times_the_transfer():
    found = rf.profile(
        rf.Loader(numbered(100_000), 256, device="cuda"), lambda batch: batch[0].sum(), seconds=0.2
    )
    assert found.stages["transfer"] > 0
