import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

from rowfeed.batch.by_value import sent_by_value


@pytest.mark.parametrize("wrap", [lambda x: (x, "note"), lambda x: {"inner": (x, "note")}])
def test_a_parcel_arrives_plain_with_only_large_or_unusual_tensors_in_shared_memory(monkeypatch, wrap):
    monkeypatch.setattr(torch.utils.data, "get_worker_info", object)
    x = {
        "small": torch.arange(6).view(2, 3).T,
        "large": torch.ones(1 << 17),
        "half": torch.ones(2).bfloat16(),
    }
    arrived = pickle.loads(ForkingPickler.dumps(sent_by_value(wrap(x))))
    assert type(arrived) is type(wrap(x))
    tensors, note = arrived["inner"] if isinstance(arrived, dict) else arrived
    torch.testing.assert_close(tensors, x)
    assert note == "note"
    assert [name for name, tensor in tensors.items() if tensor.is_shared()] == ["large", "half"]
