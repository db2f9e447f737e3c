"""Files that are one run of ids: bare, under llm.c's header, or as NPY."""

import re
import struct
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray

from rowfeed.errors import DataError, counted
from rowfeed.formats.arrays.npy import open_npy
from rowfeed.formats.tokens.shard import Shard
from rowfeed.storage.file import File
from rowfeed.storage.fingerprint import evenly_spaced

_LLMC_MAGIC, _LLMC_HEADER_BYTES = (20240520, 20240801), 1024  # GPT-2's and Llama 3's
_SAMPLES, _SAMPLE_BYTES = 4, 4096
_FEWEST_JUDGED = 64
_LARGEST_VOCABULARY = 1 << 20
_CONTAINERS = {
    "a file of torch.save": rb"PK\x03\x04.*data\.pkl",
    "an NPZ file": rb"PK\x03\x04.*\.npy",
    "a pickle": rb"\x80[\x02-\x05].*(numpy|torch)",
    "a safetensors file": rb'.{8}\{".*"data_offsets"',
    "an HDF5 file": rb"\x89HDF\r\n\x1a\n",
}
_USUAL = '"uint16" is usual for vocabularies of up to 65,536, and "uint32" for larger ones.'


def open_flat(file: File, dtype: np.dtype[Any] | None, vocab_size: int | None) -> Shard:
    head = file.head(_SAMPLE_BYTES)
    if head.startswith(MAGIC_PREFIX):
        return _of_npy(file, dtype)
    if len(head) >= _LLMC_HEADER_BYTES and struct.unpack_from("<i", head)[0] in _LLMC_MAGIC:
        return _of_llmc(file, head, dtype)
    if kind := next((kind for kind, start in _CONTAINERS.items() if re.match(start, head, re.DOTALL)), None):
        raise DataError(
            f"this is {kind}, which holds more than bare ids. Load them, and save them with numpy.save.",
            path=file.name,
        )
    if (dtype is None or dtype.itemsize > 1) and _is_text(head):
        raise DataError(
            'this is text, not token ids. Open it with read_text and tokenizer=, or pass dtype="uint8" to '
            "take each byte as a token.",
            path=file.name,
        )
    if dtype is None:
        raise DataError(
            "nothing in this file says the type of its ids, and no .idx file lies beside it.\n"
            f"Pass dtype= as it was written. {_USUAL}",
            path=file.name,
        )
    if file.size % dtype.itemsize:
        raise DataError(
            f"its {file.size:,} bytes are not a whole number of {dtype.name} ids, which take "
            f"{dtype.itemsize} each. Was it cut short, or is dtype= wrong?",
            path=file.name,
        )
    shard = Shard(file, dtype, file.size // dtype.itemsize)
    _judge_dtype(shard, vocab_size)
    return shard


def check_stated(file: File, stated: np.dtype[Any], given: np.dtype[Any] | None) -> None:
    """For a file that says its own type."""
    if stated.kind not in "iu":
        raise DataError(f"token ids are whole numbers, and this file holds {stated.name}.", path=file.name)
    if given is not None and given.name != stated.name:
        raise DataError(
            f'the file says that its ids are {stated.name}, and dtype= is "{given.name}". Leave it out.',
            path=file.name,
        )


def _of_npy(file: File, dtype: np.dtype[Any] | None) -> Shard:
    array = open_npy(file, "input_ids")
    check_stated(file, array.dtype, dtype)
    if len(array.shape) > 2:
        raise DataError(
            f"this array has the shape {array.shape}. Tokens are one run, or a document in each row.",
            path=file.name,
        )
    if array.by_column and len(array.shape) == 2 and min(array.shape) > 1:
        raise DataError(
            "this array is stored column by column, so no document's tokens lie together. "
            "Save numpy.ascontiguousarray(array) instead.",
            path=file.name,
        )
    width = array.row_shape[0] if array.row_shape else None
    return Shard(file, array.dtype, array.rows * (1 if width is None else width), array.offset, width)


def _of_llmc(file: File, head: bytes, dtype: np.dtype[Any] | None) -> Shard:
    """The header has the count of ids. Their size follows from it, as forks use either under one magic."""
    magic, _, count = struct.unpack_from("<3i", head)
    size, usual = file.size - _LLMC_HEADER_BYTES, 2 if magic == _LLMC_MAGIC[0] else 4
    if size not in (usual * count, 4 * count):
        raise DataError(
            f"its llm.c header counts {counted(count, 'token')}, which take {usual * count:,} bytes, and "
            f"{size:,} follow it. Was it cut short?",
            path=file.name,
        )
    stated = np.dtype(f"<u{size // count if count else usual}")
    check_stated(file, stated, dtype)
    return Shard(file, stated, count, _LLMC_HEADER_BYTES)


def _is_text(head: bytes) -> bool:
    is_utf8 = "\ufffd" not in head.decode(errors="replace")[:-1]
    return is_utf8 and len({*head}) > 8 and min(head) >= ord("\t") and (b"\n" in head or b" " in head)


def _judge_dtype(shard: Shard, vocab_size: int | None) -> None:
    """Refuse a type that a few samples of the file rule out."""
    length, size = _SAMPLE_BYTES // shard.dtype.itemsize, shard.dtype.itemsize
    if shard.count < _FEWEST_JUDGED:
        return
    starts = np.array(evenly_spaced(max(1, shard.count // length), _SAMPLES)) * length
    ids = shard.read(starts, np.full(len(starts), min(length, shard.count // 8 * 8)))
    stored = ids.astype(shard.dtype)
    fitting = next((name for name in ("uint16", "uint32", "int64") if _are_likely(stored.view(name))), None)
    if size < 8 and _are_halves(ids):
        sign = "every second one is about 0"
    elif size > 2 and not vocab_size and np.mean(ids >= _LARGEST_VOCABULARY) > 0.5:
        sign = f"they reach {ids.max():,}, and vocab_size= does not allow for that"
    elif ids.min() < 0 and fitting:
        sign = "some are negative"
    else:
        return
    advice = f'They look like "{fitting}".' if fitting else _USUAL
    raise DataError(
        f"its ids cannot be {shard.dtype.name}: read so, {sign}.\nPass dtype= as they were written. {advice}",
        path=shard.file.name,
    )


def _are_halves(ids: NDArray[Any]) -> bool:
    """Whether pairs of them look like the low and the high half of one wider id."""
    lows, highs = ids[0::2], ids[1::2]
    most = _LARGEST_VOCABULARY >> 8 * ids.itemsize if ids.itemsize > 1 else 0
    are_small = highs.min() == 0 and highs.max() <= most and np.mean(highs == 0) > 0.02
    return bool(are_small and np.mean(lows > 4 * int(highs.max())) > 0.4)


def _are_likely(ids: NDArray[Any]) -> bool:
    in_range = ids.min() >= 0 and int(ids.max()) < _LARGEST_VOCABULARY
    return bool(in_range and not _are_halves(ids))
