import pytest
import torch


@pytest.fixture(scope="module", autouse=True)
def without_accelerators(request):
    """`fit` would move each model to a GPU, and these tests compare them with results from the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_cuda.py":
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setattr(torch.backends.mps, "is_available", lambda: False)
        yield
