"""Batches and other values as JSON that keeps their types, shapes and order, and their comparison."""

import math
import os
from pathlib import PurePath

import numpy as np
import torch
import xxhash


def snapshot(value, *, digest=False):
    if isinstance(value, torch.Tensor):
        return _array_snapshot("torch", value.detach().numpy(), digest)
    if isinstance(value, np.ndarray | np.generic):
        return _array_snapshot("numpy", np.asarray(value), digest)
    if isinstance(value, dict):
        return ["dict", *([key, snapshot(item, digest=digest)] for key, item in value.items())]
    if isinstance(value, tuple | list):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return [kind, *(snapshot(item, digest=digest) for item in value)]
    if isinstance(value, str):
        return PurePath(os.path.relpath(value)).as_posix() if value.endswith(".png") else value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | None) else repr(value)


def _array_snapshot(library, array, digest):
    form = f"{library} {'str' if array.dtype.kind == 'U' else array.dtype.name}{list(array.shape)}"
    if digest:
        return [form, xxhash.xxh3_64_hexdigest(np.ascontiguousarray(array))]
    values = array.ravel().tolist()
    if array.dtype.kind == "f":
        values = [float(f"{value:.7g}") for value in values]
    return [form, *map(snapshot, values)]


def assert_same(found, expected, tolerance=1e-5, where="at "):
    """Floats may differ in their last places, as they do between CPUs. All else must be equal."""
    if isinstance(found, list) and isinstance(expected, list):
        for place, pair in enumerate(zip(found, expected, strict=False)):
            assert_same(*pair, tolerance, f"{where}[{place}]")
        same = len(found) == len(expected)
    elif isinstance(found, float) and isinstance(expected, float):
        same = math.isclose(found, expected, rel_tol=2e-6, abs_tol=tolerance)
    else:
        same = type(found) is type(expected) and found == expected
    assert same, f"{where}: {found!r} where the release gave {expected!r}"
