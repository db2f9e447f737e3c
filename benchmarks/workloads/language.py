"""What is measured for language models, and what each figure must reach."""

from benchmarks.files.corpora import END_OF_TEXT
from benchmarks.harness.targets import Workload, at_most, growth, times, trial

_PACKED = {"stream": 0.85, "cached": 0.85, "lengths only": 0.45}
_TRL = {"TRL": None, "TRL, 2 processes": 2}
_MEMMAP = {f"memmap {way}": f"language.memmap_{way}" for way in ("usual", "loop", "gather")}
_CORPORA = {
    **dict.fromkeys(_PACKED, "documents.jsonl"),
    **dict.fromkeys(("chats, packed", "chats, max_tokens"), "chats.jsonl"),
    "tokens": "tokens.bin",
}

LANGUAGE_WORKLOADS = {
    "packing": Workload(
        "JSON Lines to shuffled blocks of 1,024 of GPT-2's tokens, from the call on a new file",
        {
            **{way: trial("language.packed", "documents.jsonl", way=way) for way in _PACKED},
            "tokenizer": trial("language.tokenizer_alone", "documents.jsonl"),
        },
        [times(way, ["tokenizer"], least, "tokens/s") for way, least in _PACKED.items()],
    ),
    "chats": Workload(
        "Chats in shuffled batches of 16, from the call on a new file to the end of the first epoch",
        {
            "rowfeed": trial("language.chats", "chats.jsonl"),
            "rowfeed, stream": trial("language.chats", "chats.jsonl", streaming=True),
            **{name: trial("language.chats_by_trl", "chats.jsonl", processes=n) for name, n in _TRL.items()},
        },
        [times("rowfeed", [*_TRL], 1.5), times("rowfeed, stream", [*_TRL])],
    ),
    "token-files": Workload(
        "Shuffled blocks of 1,024 from a flat file of uint16, in batches of 16",
        {
            "rowfeed": trial("language.token_file", "tokens.bin"),
            "rowfeed, eos=": trial("language.token_file", "tokens.bin", eos=END_OF_TEXT),
            **{name: trial(function, "tokens.bin") for name, function in _MEMMAP.items()},
        },
        [
            times("rowfeed", ["memmap loop"], 1),
            times("rowfeed, eos=", ["memmap loop"]),
            *(times("rowfeed", [peer]) for peer in ("memmap usual", "memmap gather")),
        ],
    ),
    "chat-padding": Workload(
        "Padding on chats of skewed lengths, which average a tenth of a block of 2,048",
        {
            way: trial("language.padding", "chats.jsonl", way=way)
            for way in ("plain", "whole", "stream", "max_tokens")
        },
        [at_most(way, "padding %", most) for way, most in (("whole", 1), ("stream", 1), ("max_tokens", 5))],
        once=True,
    ),
    "token-memory": Workload(
        "Memory from the call to the end of an epoch, on a corpus and on ten times as much",
        {
            f"{way}{size}": trial("language.memory", f"{prefix}{file}", way=way)
            for way, file in _CORPORA.items()
            for size, prefix in (("", "small-"), (", tenfold", "tenfold-"))
        },
        [growth("peak MB", way, f"{way}, tenfold", 1.2) for way in _CORPORA],
        once=True,
        fresh=True,
    ),
}
