"""The native core. Arrays are C-contiguous, and every call that loops releases the GIL."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Indices: TypeAlias = NDArray[np.int64]
_Bytes: TypeAlias = NDArray[np.uint8]
_Amount: TypeAlias = tuple[str, str, str, bool]  # decimal mark, thousands mark, unit, whether cells need it

def read_ranges(descriptor: int, offsets: _Indices, lengths: _Indices, out: _Bytes) -> int:
    """Read the ranges end to end into `out`. Returns the bytes read: fewer only if the file ends first."""

def coalesce(starts: _Indices, ends: _Indices, gap: int) -> tuple[_Indices, _Indices, _Indices]:
    """Join ascending ranges that lie within `gap` of each other.

    Returns the joined ranges' offsets and lengths, and where each given range starts once those are
    laid end to end.
    """

def row_extents(
    stored: _Bytes, positions: _Indices, rows: _Indices, wraps: _Indices, base: int, size: int
) -> tuple[_Indices, _Indices]:
    """Where ascending rows start and end, from their entries at `positions` in a stored row index."""

def expand_ranges(starts: _Indices, lengths: _Indices) -> _Indices:
    """`arange(start, start + length)` for each range, concatenated."""

def row_starts(levels: NDArray[np.uint8], width: int, count: int) -> tuple[int, bool]:
    """How many of `count` repetition levels of a Parquet page are 0, and whether the first is."""

def snappy_blocks(stored: NDArray[np.uint8], block: int, left: int) -> NDArray[np.int64]:
    """Where Snappy's whole blocks of `block` unpacked bytes end. `ValueError` if one needs another."""

GZIP_ENTRY_BYTES: int
GZIP_OVERRUN_BYTES: int

def inflate_next(
    stored: NDArray[np.uint8], buffer: NDArray[np.uint8], portable: bool
) -> tuple[int, int, _Indices, NDArray[np.uint8], NDArray[np.uint8], bool]:
    """`buffer` has an entry, room for text, and room to overrun that. An entry of zeros is a file's start.

    Returns the whole bytes used, the size of the text, (end, CRC-32, size) of each member that ended, the
    entry with zeros for what was not needed of it, the next entry, and whether that lies between members.
    """

def inflate_each(
    stored: Sequence[NDArray[np.uint8]], buffers: Sequence[NDArray[np.uint8]], portable: bool
) -> list[int]:
    """Fills several such buffers, and returns the size of each one's text."""

def copy_overlaps(source: NDArray[np.uint8], origin: int, ranges: _Indices, out: NDArray[np.uint8]) -> None:
    """`source` is a file's bytes from `origin` on. A range is a start, an end and a place in `out`."""

def gather(source: NDArray[Any], rows: _Indices, out: NDArray[Any]) -> None:
    """`out[:] = source[rows]`."""

def gather_runs(source: NDArray[Any], starts: _Indices, length: int, out: NDArray[Any], /) -> None:
    """`out[i] = source[starts[i] : starts[i] + length]`."""

def scatter(source: NDArray[Any], places: _Indices, out: NDArray[Any]) -> None:
    """`out[places] = source`, along the first axis."""

def pad(
    values: NDArray[Any],
    starts: _Indices,
    lengths: _Indices,
    filler: int,
    out: NDArray[Any],
    mask: NDArray[Any],
) -> None:
    """Lay ragged rows into `out` and `mask`, both `[rows, width]`, cutting those that are too long.

    int32 values become int64, with a mask of int64 or bool. float32 values stay so, with a mask of bool.
    """

def best_fit(sizes: _Indices, capacity: int) -> _Indices:
    """Each document's block. Blocks are tightly filled, and in the order of their first documents."""

def place_spans(
    values: NDArray[Any], starts: _Indices, counts: _Indices, places: _Indices, out: NDArray[np.int32]
) -> None:
    """Copy `counts[i]` values from `starts[i]` to `places[i]` of `out`, taken as flat."""

def model_inputs(
    tokens: tuple[NDArray[Any], _Indices, _Indices],
    begins: tuple[NDArray[np.int32], _Indices, _Indices],
    pad_id: int,
    shifts: bool,
    out: _Indices,
    portable: bool,
) -> None:
    """From blocks as `Packing` decodes them, each part as a `Ragged`'s, to ids, positions and labels."""

def memory_file_callbacks() -> list[int]:
    """The addresses of libsndfile's size, seek, read and tell for an `int64[3]`: address, size, position."""

def normalize_pixels(
    pixels: _Bytes, scale: Sequence[float], shift: Sequence[float], out: NDArray[np.float32]
) -> None:
    """`[B, H, W, 3]` bytes to `[B, 3, H, W]` floats, as `pixel * scale + shift` by channel."""

def resample(
    pixels: _Bytes,
    box: Sequence[float],
    colours: Sequence[Sequence[float]] | None,
    transposed: bool,
    out: _Bytes,
    portable: bool = False,
) -> None:
    """Resize `box` (left, top, right, bottom) of `[H, W, 3]` bytes to fill `out`, as Pillow's BILINEAR does.

    Edges given in reverse mirror the picture. `colours` is a 3 x 4 affine map of red, green and blue.
    """

def shuffled(count: int, seed: int) -> _Indices:
    """A uniform permutation of `range(count)`. Here and below, a seed has 64 bits and no sign."""

def permute(indices: _Indices, count: int, seed: int) -> _Indices:
    """Where a seeded permutation of `range(count)` sends `indices`, computed without a table."""

def hash_indices(indices: _Indices, seed: int) -> NDArray[np.uint64]:
    """A random 64-bit number for each index, which depends on that index and the seed alone."""

def choose_rows(indices: _Indices, total: int, chosen: int, seed: int, rest: bool) -> _Indices:
    """The `indices`-th rows, counted in ascending order, of `chosen` rows drawn from `range(total)`.

    Each stratum of 64 rows gives its share. With `rest`, the rows that were not chosen are counted instead.
    """

def marked_rows(indices: _Indices, words: NDArray[np.uint64], before: _Indices, /) -> _Indices:
    """The places of the `indices`-th set bits, lowest first. `before` counts those before each word."""

_Fault: TypeAlias = tuple[int, int, str, str]
_ListRule: TypeAlias = tuple[str, int, bool]  # separators, most items, whether the loops are portable
_ArrowColumn: TypeAlias = tuple[str, _Bytes, _Bytes | None, _Bytes | None, int, int, _Bytes | None]

def is_marker(text: str, /) -> bool:
    """Whether `text` is a usual spelling of a missing number, such as NA."""

def parse_number(text: str, decimal: str, thousands: str, /) -> float:
    """The number, or NaN."""

def parse_date(text: str, pattern: str, /) -> float:
    """Days since 1970, or NaN. `pattern` is "iso" or as for strptime."""

class Conventions:
    """The words and numbers that a user calls missing, and the columns that hold amounts."""

    def __init__(
        self, words: Sequence[str], numbers: Sequence[float], amounts: Sequence[tuple[int, _Amount]], /
    ) -> None: ...

def parse_amount(text: str, amount: _Amount, /) -> float:
    """NaN if `text` is no such amount."""

class Rows:
    """Rows of delimited text or of Arrow arrays, as a `Summary` or an `Encoder` takes them."""

    def __len__(self) -> int: ...
    def marks(self) -> tuple[str, str]:
        """The decimal mark and the thousands mark of its numbers."""

    def numbers(self, column: int, conventions: Conventions, /) -> NDArray[np.float64] | None:
        """The column with NaN for gaps, or None if it holds a word."""

    def texts(self, column: int, conventions: Conventions, /) -> list[str]:
        """The column as categories are compared: trimmed and in NFC, with "" for gaps and bad rows."""

def arrow_rows(
    columns: Sequence[_ArrowColumn | None],
    stored: int,
    picks: _Indices | None,
    decimal: str,
    thousands: str,
    portable: bool,
    lists: Sequence[tuple[int, _Bytes, _Bytes | None, int, int]] = (),
    /,
) -> Rows:
    """The `stored` rows of these columns, or those of them that `picks` names.

    Each column is (type, values or offsets, string bytes, validity bits, first element, step, indices).
    The type is "float", "double", "int32", "int64" or "string". With 32-bit indices, the strings are a
    dictionary. None stands for a column of nulls. Each of `lists` is (column, 32-bit offsets, validity
    bits, first element, count of items), and `columns` then has the items at that place.
    """

def json_rows(
    text: _Bytes,
    starts: _Indices,
    limits: _Indices,
    width: int,
    leaves: Sequence[tuple[int, Sequence[str], Sequence[int], int | None, bool, bool]],
    read_odd: Callable[[list[int]], Sequence[tuple[Sequence[str], str]]],
    portable: bool,
    /,
) -> Rows:
    """Each leaf is (first column, keys, shape, place, whether to round whole numbers, whether it is a list).

    `read_odd` gets the lines that the core leaves alone, and gives each one's cells and its problem or "".
    """

def json_shape(
    text: _Bytes,
    starts: _Indices,
    limits: _Indices,
    most_keys: int,
    most_inner_keys: int,
    most_in_all: int,
    deepest: int,
    only: Sequence[str],
    portable: bool,
    /,
) -> tuple[tuple[Any, ...] | None, _Indices]:
    """What the lines hold, in the form of `Shape.to_json`, and the lines that this leaves out.

    None if they have too many keys in all. Where `only` has keys, the others at the top are passed over.
    """

def json_as_lines(
    text: _Bytes, starts: _Indices, limits: _Indices, place: int, field: str | None, /
) -> tuple[int, bool]:
    """Rewrite ranges that each begin at `place`, as `cpp/inputs/json/document.hpp` explains.

    Gives the place after the last, and whether that lies between the rows of a list.
    """

def with_constants(rows: Rows, texts: Sequence[str], /) -> Rows:
    """`rows`, followed by a column for each text."""

def typed_columns(
    rows: Rows, requests: Sequence[tuple[int, str, str]], conventions: Conventions, /
) -> tuple[list[tuple[str, list[NDArray[Any]]]], list[_Fault]]:
    """Each request is (column, type, date format); `cpp/table/typed.hpp` explains the types.

    Returns each column's type and Arrow buffers, and each bad row's first fault.
    """

def beside(rows: Rows, added: Rows, places: Sequence[int], /) -> Rows:
    """`rows` with each column of `added`, from `arrow_rows`, at its place: after the others, or in one's."""

class KeyIndex:
    """A key is all the cells of a row from `arrow_rows`. One that has a gap matches nothing."""

    def __init__(self, keys: Rows, /) -> None: ...
    def find(self, keys: Rows, /) -> _Indices:
        """The first row that has each key, or -1."""

class Splitter:
    """One dialect of delimited text. `cpp/inputs/delimited.hpp` explains the arguments."""

    def __init__(
        self,
        separator: str,
        quote: str,
        decimal: str,
        thousands: str,
        lines: bool,
        cut_at_first: bool,
        fields: int,
        written_fields: int,
        ragged: bool,
        doubts_quotes: bool,
        header: Sequence[str],
        order: Sequence[int],
        escape: str,
        end_mark: str,
        keeps_gap_rows: bool,
        spans: Sequence[tuple[int, int]],
        portable: bool,
    ) -> None: ...
    def doubtful(self, text: _Bytes, begin: int, /) -> tuple[_Indices, _Indices]:
        """The starts of the rows of empty fields, and of the rows whose lines could each be a row."""

    def widths(self, text: _Bytes, starts: _Indices, limits: _Indices, /) -> _Indices:
        """Each row's count of fields."""

    def find(self, text: _Bytes, begin: int, stop: int, is_final: bool, /) -> tuple[_Indices, int, int, bool]:
        """The rows that start from `begin` up to `stop`, less blank ones and one that `text` cuts short.

        Returns their starts, where the next row starts, the line ends before that, and whether the text
        ran out inside quotes.
        """

    def cut(self, text: _Bytes, pieces: _Indices, proof: str) -> tuple[_Indices, _Indices, _Indices]:
        """The starts and limits of the rows that start in some ranges, and each range's count of them.

        Each piece is (first, start, stop, last, whether a row starts at first, whether the file ends at
        last). The count is -1 where the piece lacks the end of its last row, or the `proof`: "whole lines",
        "unquoted" or "" (see `cpp/inputs/cutting.hpp`). All other bytes of `text` become spaces.
        """

    def rows(self, text: _Bytes, starts: _Indices, limits: _Indices, /) -> Rows:
        """Each row ends at its line end, or at its limit if that comes first."""

    def fields(self, text: _Bytes, starts: _Indices, limits: _Indices, /) -> list[tuple[list[str], bool]]:
        """Each row's unquoted fields, and whether its quotes are in order."""

class Summary:
    """Each request is (column, distinct values to count, date format, tokenizer, their most bytes, lists)."""

    def __init__(
        self,
        requests: Sequence[tuple[int, int, str, str, int, _ListRule | None]],
        conventions: Conventions,
        /,
    ) -> None: ...
    @property
    def rows(self) -> int: ...
    def blank(self) -> Summary: ...
    def add(self, rows: Rows, /) -> list[_Fault]:
        """Returns (row, column, problem, text) for each row that cannot be split into columns."""

    def marks(self, rows: Rows, /) -> NDArray[np.float64]:
        """A number for each cell, request after request: its value, or a hash of its text. NaN for prose."""

    def merge(self, later: Summary, /) -> None: ...
    def adopt(self, part: Summary, places: Sequence[int], /) -> None:
        """Take in a summary of the same rows for some of the requests, whose numbers `places` gives."""

    def describe(self, request: int, /) -> dict[str, Any]: ...
    def dump(self) -> bytes: ...
    def load(self, dumped: bytes, /) -> None: ...

class Encoder:
    """`cpp/table/encoder.hpp` explains the rules."""

    one_hot: bool
    labels_are_classes: bool
    def __init__(self, conventions: Conventions, /) -> None: ...
    def add_number(
        self, column: int, date_format: str, shift: float, scale: float, fill: float | None
    ) -> None: ...
    def add_category(
        self, column: int, values: Sequence[str], buckets: int, all_numbers: bool, /
    ) -> None: ...
    def add_text(
        self, field: str, column: int, tokenizer: str, tokens: Sequence[str], most_tokens: int, /
    ) -> None: ...
    def add_id_sequence(
        self,
        field: str,
        lists: _ListRule,
        column: int,
        values: Sequence[str],
        buckets: int,
        all_numbers: bool,
        /,
    ) -> None: ...
    def add_number_sequence(
        self, field: str, lists: _ListRule, column: int, shift: float, scale: float, fill: float | None
    ) -> None: ...
    def add_label(
        self,
        column: int,
        texts: Sequence[tuple[str, float]],
        values: Sequence[tuple[float, float]],
        low: float,
        high: float,
        refusal: str,
        numeric: bool,
        is_weight: bool,
    ) -> None: ...
    def encode(
        self, rows: Rows, out: dict[str, Any], /
    ) -> tuple[list[_Fault], list[tuple[str, Any, _Indices]]]:
        """Fills `out`. Returns each bad row's first fault, and each ragged field, values and lengths."""
