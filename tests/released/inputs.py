"""Writes every input into a folder. Those whose bytes depend on a library come from `frozen_inputs`."""

import lzma
import shutil

import numpy as np

from tests.released.recorded import FIXTURES
from tests.released.rows import COUNT, NFD_LABELS, ROWS, csv_text, grid, jsonl_text, labelled_lines, sentence

PICTURES = [f"{number}.png" for number in range(9)]
_CLASS_FOLDERS = {
    "classes": ["bee", "ant", "Wasp"],
    "with_empty_class": ["ant", "wasp"],
    "with_broken_file": ["ant", "bee"],
    "padded_classes": ["01", "02"],
    "numbered_classes": ["1", "2", "10"],
    "nfd_classes": NFD_LABELS,
}
_PERIOD = 1009  # big inputs repeat this many rows: a prime, so that no block or window is a multiple of it


def write_inputs(folder):
    shutil.copytree(FIXTURES / "inputs", folder, dirs_exist_ok=True)
    for packed in list(folder.glob("*.xz")):
        _write(packed.with_suffix(""), lzma.decompress(packed.read_bytes()))
    for name, text in (_texts() | _big_texts() | _image_tables()).items():
        _write(folder / name, text.encode())
    for name, array in _arrays().items():
        _write(folder / name, _npy_bytes(array))
    for name, classes in _CLASS_FOLDERS.items():
        for number, picture in enumerate(PICTURES):
            content = (folder / "pictures" / picture).read_bytes()
            _write(folder / name / classes[number % len(classes)] / picture, content)
    (folder / "with_empty_class" / "bee").mkdir()
    _write(folder / "with_broken_file" / "ant" / "3.png", b"\x89PNG\r\n\x1a\ncut short")
    return folder


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _with_lines(text, *bad_lines):
    lines = text.splitlines(keepends=True)
    for number, line in enumerate(bad_lines):
        lines.insert(4 + 9 * number, line)
    return "".join(lines)


def _texts():
    rows = range(COUNT)
    return {
        "table.csv": csv_text(rows),
        "bad_rows.csv": _with_lines(csv_text(rows), "7,8\n", "99,1,Oslo,u1,2021-01-01,01/01/2020,a,1,,2\n"),
        "parts/a.csv": csv_text(rows[:2]),
        "parts/b.csv": csv_text(rows[2:16]),
        "parts/c.csv": csv_text(rows[16:]),
        "other.csv": csv_text(range(100, 110)),
        "headerless.csv": "".join(f"{row},5;{row * 5 % 7};{row % 3}\r\n" for row in rows),
        "nested.jsonl": jsonl_text(rows),
        "bad_rows.jsonl": _with_lines(jsonl_text(rows), "{not json\n"),
        "labelled.txt": labelled_lines(rows),
        "lines.txt": "".join(f"{sentence(row)}\n" for row in rows),
        "chinese.txt": "".join(
            f"{row % 2}\t{'春眠不觉晓处处闻啼鸟'[row % 7 :][: 1 + row % 3]}\n" for row in rows
        ),
    }


def _big_texts():
    rows = range(_PERIOD)
    numbers = "".join(f"{row},{row % 8}.5,c{row % 5},{'x' * 150},{row % 3}\n" for row in rows)
    wide = "".join(f"{row},{f'{row % 10},' * 62}{row % 3}\n" for row in rows)
    return {
        "big.csv": "id,size,city,unused,y\n" + numbers * 110,
        "wide.csv": wide * 140,
        "big.jsonl": jsonl_text(rows) * 12,
        "big.txt": "".join(f"w{row} {sentence(row)} {sentence(row + 1)}\t{row % 3}\n" for row in rows) * 40,
    }


def _image_tables():
    def table(header, cells):
        return f"file,{header}\n" + "".join(f"pictures/{p},{cells(n)}\n" for n, p in enumerate(PICTURES))

    return {
        "pictures.csv": table("kind,age,a,b", lambda n: f"{'cab'[n % 3]},{n / 2},{n % 2},{n // 2 % 2}"),
        "padded_labels.csv": table("kind", lambda n: ["02", "01"][n % 2]),
        "padded_from_zero.csv": table("kind", lambda n: ["01", "00"][n % 2]),
        "nfd_labels.csv": table("kind", lambda n: NFD_LABELS[n % 3]),
    }


def _arrays():
    return {
        "x.npy": grid(COUNT, 3, dtype="<f4") / 4,
        "y.npy": (ROWS * ROWS % 7 % 3).astype("<i8"),
        "amounts.npy": (ROWS * 11 % 17 / 2).astype("<f8"),
        "big_endian.npy": grid(COUNT, 2, dtype=">i2"),
        "squares.npy": grid(COUNT, 8, 8, dtype="u1"),
        "big_x.npy": grid(70_000, 1000, dtype="u1"),
        "big_y.npy": (np.arange(70_000) % 3).astype("<i8"),
    }


def _npy_bytes(array):
    """The padding of `np.save`'s header has changed between versions, and fingerprints hash it."""
    header = f"{{'descr': '{array.dtype.str}', 'fortran_order': False, 'shape': {array.shape}, }}"
    return b"\x93NUMPY\x01\x00\x76\x00" + header.encode().ljust(117) + b"\n" + array.tobytes()
