"""Takes the first batch, and writes its sheet where no other file is lost."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib

from rowfeed.cli.sheet.layout import sheet_of
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import printable, quoted, warn
from rowfeed.loader.loader import Loader
from rowfeed.storage.atomic import replacing

_MARK = "A sheet from rowfeed inspect"
_MARK_WITHIN = 512  # bytes of a file's start
_JPEG: dict[str, Any] = {"pil_kwargs": {"comment": _MARK, "quality": 90}}
_FORMATS = {".png": {"metadata": {"Software": _MARK}}, ".jpg": _JPEG, ".jpeg": _JPEG}
_DOTS_AN_INCH = 100


def check_destination(path: Path) -> None:
    """Any picture might be one of the data's, and only a pass over all the rows could tell."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--sheet must end in .png or .jpg, not {quoted(path.name)}.")
    if path.exists() and path.stat().st_size:
        with open(path, "rb") as file:
            if _MARK.encode() not in file.read(_MARK_WITHIN):
                raise ValueError(
                    f"--sheet is {printable(str(path))}, which exists and is not a sheet, so it may be an "
                    "input. Choose another file."
                )


def save_sheet(data: Dataset | Stream, path: Path, batch_size: int, seed: int) -> None:
    """Shuffled, as for training."""
    if not (data.schema.image or data.schema.audio):
        raise ValueError(
            "--sheet draws pictures and clips, and this data has neither. If a column holds them or their "
            "paths, name it with --image or --audio."
        )
    with Loader(data, batch_size, shuffle=True, seed=seed, rank=0, world_size=1) as loader:
        batch = next(iter(loader), None)
    if batch is None:
        raise ValueError("--sheet has nothing to draw, as the data gave no rows.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}),
        warnings.catch_warnings(record=True, action="always") as caught,
        replacing(path) as draft,
    ):
        figure = sheet_of(batch, data.schema)
        figure.savefig(
            draft, format=path.suffix[1:].lower(), dpi=_DOTS_AN_INCH, **_FORMATS[path.suffix.lower()]
        )
    if any("missing from" in str(one.message) for one in caught):
        warn(
            "The sheet has boxes for characters that its font lacks. Set font.family in a matplotlibrc file."
        )
