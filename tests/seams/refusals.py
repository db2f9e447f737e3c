"""All the combinations that rowfeed may refuse, each with the way that its message names."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tests.seams.draws import ARRAYS


class Refusal(NamedTuple):
    message: str  # a pattern, with the reason and the advice
    applies: Callable
    followed: Callable


def has(draw, *formats):
    return any(part.format in formats for part in draw.parts)


def with_parts(draw, formats=None, **changes):
    parts = (
        replace(part, **changes) if not formats or part.format in formats else part for part in draw.parts
    )
    return replace(draw, parts=tuple(parts))


def streams(draw):
    return draw.pack == "option" or any(part.streaming for part in draw.parts)


def is_stream(draw):
    return streams(draw) or draw.mix


def without_streams(draw):
    """A compressed shard can only be streamed, so it is unpacked."""
    draw = with_parts(with_parts(draw, ["generator"], format="dataset"), ["tar"], compression=None)
    return replace(
        with_parts(draw, streaming=False), pack="end to end" if draw.pack == "option" else draw.pack
    )


def as_dataset(draw):
    if streams(draw):
        return without_streams(draw)
    if draw.cache == "last" and draw.last != "mix":
        return replace(draw, last="mix")
    return replace(draw, mix=None, parts=draw.parts[:1])


def same_resume(draw):
    return replace(draw, resume="same")


REFUSALS = [
    # Readers
    Refusal(
        r"'streaming'.*read in place.*Leave it out|binary token files are read in place.*Leave it out",
        lambda draw: has(draw, *ARRAYS, "frame", "bin"),
        lambda draw: with_parts(draw, (*ARRAYS, "frame", "bin"), streaming=False),
    ),
    Refusal(
        r"'where'.*no columns.*\.subset|where= is for Parquet, Arrow and JSON",
        lambda draw: has(draw, *ARRAYS, "bin"),
        lambda draw: replace(draw, ops=None, view="mask"),
    ),
    Refusal(
        r"'pack'.*call \.pack\(n\)|is packed\. Split that first.*pack\(\) in place of pack=",
        lambda draw: draw.pack == "option" and (draw.content != "text" or draw.view),
        lambda draw: replace(draw, pack="end to end"),
    ),
    Refusal(
        r"shard is compressed.*Pass streaming=True",
        lambda draw: has(draw, "tar"),
        lambda draw: with_parts(draw, ["tar"], streaming=True),
    ),
    # What a stream cannot do
    Refusal(
        r"^(cache|subset|folds|windows|stratify|shuffle|weights|bucket)\b.* needs a Dataset.*without these",
        is_stream,
        as_dataset,
    ),
    Refusal(r"like= has windows.*Leave streaming= out", streams, without_streams),
    Refusal(
        r"global_batch_size= needs rows that can be found.*Or pass batch_size=",
        lambda draw: streams(draw) or (draw.mix and draw.pack and draw.last != "mix"),
        lambda draw: replace(draw, size="batch_size"),
    ),
    Refusal(
        r"BatchSampler draws rows by index.*use rowfeed\.Loader",
        is_stream,
        lambda draw: replace(draw, through="loader"),
    ),
    # Others
    Refusal(
        r"bucket=True orders texts as they are decoded.*max_tokens= too",
        lambda draw: draw.through == "sampler",
        lambda draw: replace(draw, size="max_tokens"),
    ),
    Refusal(
        r"cache\(\) keeps what rowfeed decodes.*Save them as NPY",
        lambda draw: has(draw, "dataset"),
        lambda draw: with_parts(draw, ["dataset"], format="npy"),
    ),
    Refusal(
        r"(cannot give \d ranks equally many steps|cannot take a batch of none)\. Pass drop_last=True",
        lambda draw: draw.ranks > 1 or draw.resume == "other ranks",
        lambda draw: replace(draw, drop_last=True),
    ),
    # Resuming within an epoch
    Refusal(
        r"a stream resumes only on as many ranks",
        lambda draw: is_stream(draw) and draw.resume == "other ranks",
        same_resume,
    ),
    Refusal(
        r"global_batch_size was.*Resume with the same data and options",
        lambda draw: draw.resume == "other size",
        same_resume,
    ),
    Refusal(
        r"(data|layout) was.*Resume with the same data and options",
        lambda draw: draw.resume in ("other columns", "other cache"),
        same_resume,
    ),
]
