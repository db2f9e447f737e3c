"""Sound inputs for each harness to start from."""

import gzip
import json
import random
import zlib

RANDOM = random.Random(0)

NUMBERS = (
    "0|-1.5|+.5|1e-05|12345678.12345678|0.30000000000000004|9007199254740993|1.2345678901234567e+30|1e400"
)
AMOUNTS = "1,234.5|1.234,5|1 234|1’234|(5)|5-|−3|１２|$ -|$5|5%|3 kg|€2|1.0D+03"
DATES = (
    "2024-03-10|2024-03-10 08:30:00|2024-03-10T08:30:00.123+01:00|Sunday, 10th of March 2024 at 8:30 p.m. GMT"
    "|10/Sept/2024:08:30:00 +0000|3/10/24|10.03.2024 08.30|2024年3月10日|03/2024|10 Mar 2024"
    "|20240310 083000.5Z"
)
WORDS = "a|x|NA|#div/0!|True|false|-inf|007|2.50|12345678901234567890| Ünï ÇA, Привет 世界 e\u0301\u00a0|"
CELLS = [group.split("|") for group in (NUMBERS, AMOUNTS, DATES, WORDS)]
PATTERNS = "%y%j %I%p %a %A %b %B %%\n24070 8pm Sun Sunday Mar March %"
LISTS = r"""[1, 2.5, null]
['a' 'b\x41\U0001f600']
("a\n", "\ud83d\ude00")
{1,2}
a|b;c
1 2 3
[np.int64(3), np.str_('a'), None, nan, <NA>]
[1,5; 2,5]
[1, ..., [2]]"""


def gzipped() -> list[bytes]:
    words = [RANDOM.randbytes(RANDOM.randint(1, 9)) for _ in range(20)]
    texts = [b"".join(RANDOM.choices(words, k=count)) for count in (5, 200, 1000)] + [b"ab" * 30_000]
    members = [gzip.compress(text, level, mtime=0) for text in texts for level in (0, 1, 9)]
    for strategy in (zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE):
        packer = zlib.compressobj(wbits=31, memLevel=1, strategy=strategy)
        members.append(packer.compress(texts[1]) + packer.flush())
    named = b"\x1f\x8b\x08\x1c" + bytes(6) + b"\x02\x00abname\x00note\x00" + members[1][10:]
    return [*members, named, members[1] + members[5]]


def tables() -> list[bytes]:
    rows = [[f'{cell},"a ""b""","c, \\"d"', f"{cell},1,2", f"a,{cell},"] for group in CELLS for cell in group]
    texts = ["\n".join(row[form] for row in rows[at : at + 8]) for form in range(3) for at in range(0, 40, 8)]
    texts += ['a,b,c\r\n1,"two\r\nlines",3\r\n,,\r\n' * 4, "1    2    3\n4         6\n" * 4]
    return [text.replace(",", RANDOM.choice([",", ",", ";", "\t", "::"])).encode() for text in texts]


def json_lines() -> list[bytes]:
    groups = [[1, -2.5, 1e30, 2**63, None, True], *CELLS, [[1, 2], [[1, 2], [3, 4]], [], ["a", None]]]
    rows = [[{"a": value, "b": [1.5, 2], "c": {"a": value}} for value in group[:6]] for group in groups]
    texts = ["\n".join(map(json.dumps, group)) for group in rows]
    texts += [
        json.dumps(rows[0], indent=1),
        json.dumps({"n": [1], "rows": rows[0]}),
        '{"a": "\\ud83d\\ude00"}',
    ]
    return [text.encode() for text in texts]


def with_choices(texts: list[bytes]) -> list[bytes]:
    """A harness takes its choices from the end of an input, where zeros give the usual ones."""
    return [text + tail for text in texts for tail in (bytes(4), bytes(28), RANDOM.randbytes(28))]


SEEDS = {
    "gzip": gzipped(),
    "snappy": [b"\x0cabcd\x01\x04\x0e\x02\x00\x0f\x03\x00\x00\x00\xf0\x03abcd" * 4],
    "levels": [b"\x10\x00\x05\xaa\x55\x80\x01\x01" * 4],
    "json_document": json_lines(),
    "json_rows": json_lines(),
    "delimited": tables(),
    "cutting": tables(),
    "arrow": ["".join(group).encode() + RANDOM.randbytes(size) for group in CELLS for size in (100, 1000)],
    "lists": [LISTS.encode(), *("|".join(group).encode() for group in CELLS)],
    "values": [PATTERNS.encode(), *("\n".join(group).encode() for group in CELLS)],
    "arrays": [RANDOM.randbytes(300) for _ in range(10)],
}
