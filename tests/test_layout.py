"""The folders stay small enough to take in at a glance. `make lint` checks the direction of imports."""

from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES = 16


@pytest.mark.parametrize("top", ["src", "tests", "cpp", "benchmarks", "fuzz"])
def test_no_folder_is_crowded(top):
    code = [path for path in (ROOT / top).rglob("*") if path.suffix in (".py", ".pyi", ".cpp", ".hpp")]
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in code)
    assert counts
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
