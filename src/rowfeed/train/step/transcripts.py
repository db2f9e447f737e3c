"""CTC: learning a transcript from a model that gives a token, or a blank, for each moment of a clip."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.data.stock.models import is_encoder_decoder, is_transformers
from rowfeed.errors import warn
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.texts.target import TextTarget
from rowfeed.schema.schema import Schema
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.step.calling import unwrapped

_RATE_NAMES = {"char": "cer", "word": "wer"}
_UNKNOWN = "\ufffd"


def transcript_of(schema: Schema | None) -> TextTarget | None:
    """The target text, where the one input is a clip."""
    is_heard = schema and schema.audio and not schema.has_media_among_others
    return schema.feature(TextTarget) if schema and is_heard else None


def spelled(text: Text, ids: list[int]) -> str:
    """The text that these ids of its tokenizer stand for."""
    if text.is_native:
        first, known = Text.special_ids, text.tokens
        tokens = (known[at - first] if first <= at < first + len(known) else _UNKNOWN for at in ids)
        return (" " if text.tokenizer == "word" else "").join(tokens)
    if text.tokenizer == "huggingface":
        return str(text.backend().decode(ids, skip_special_tokens=True))
    if not hasattr(text.function, "decode"):
        raise ValueError(
            "To write text, predict needs the tokenizer's decode(), and this schema holds no such "
            "tokenizer. Call the model on each batch, and decode its logits yourself."
        )
    return str(text.function.decode(ids, group_tokens=False))  # type: ignore[union-attr]


class Transcripts:
    """The loss and the text for one model's logits, `[B, frames, tokens]`. The padding's id is the blank."""

    def __init__(self, model: nn.Module, text: Text) -> None:
        self.text = text
        # transformers' speech models say how many frames a clip gives only by this name.
        self._frames_of = getattr(model, "_get_feat_extract_output_lengths", None)
        own = getattr(model.config, "pad_token_id", None) if is_transformers(model) else None
        self._blank: int = text.pad_id if own is None else own

    @classmethod
    def of(cls, model: nn.Module, schema: Schema | None) -> Self | None:
        """None for other data, and for a decoder, which is given the labels and writes token by token."""
        if (text := transcript_of(schema)) is None or is_encoder_decoder(model := unwrapped(model)):
            return None
        is_decoder = "labels" in inspect.signature(model.forward).parameters and not is_transformers(model)
        return None if is_decoder else cls(model, text)

    def outcome(self, logits: Tensor, x: Mapping[str, Any], labels: Tensor, *, is_scored: bool) -> Outcome:
        """The loss is a mean over tokens, as is the error rate that comes with `is_scored`."""
        learnt = labels != IGNORED
        if self.text.is_native:
            learnt &= labels != self.text.end_id  # only a decoder must say when to stop
        tokens, counts, frames = labels[learnt], learnt.sum(1), self._frames(logits, x)
        self._check(logits, tokens)
        chances = logits.float().log_softmax(2).transpose(0, 1)
        if chances.is_mps:  # which has no such loss
            chances, tokens, counts, frames = (part.cpu() for part in (chances, tokens, counts, frames))
        repeats = ((labels[:, 1:] == labels[:, :-1]) & learnt[:, 1:]).sum(1).to(counts.device)
        if (counts + repeats > frames).any():  # a blank must part two equal tokens
            warn(
                "Some transcripts have more tokens than the model gives frames for their clips, so those "
                "rows count for nothing in the loss. Check that each transcript belongs to its clip."
            )
        total = functional.ctc_loss(chances, tokens, frames, counts, self._blank, "sum", zero_infinity=True)
        mass, extras = max(1, len(tokens)), {}
        if is_scored:
            pairs = zip(self.ids(logits, x).cpu(), torch.split(tokens.cpu(), counts.tolist()), strict=True)
            errors = sum(_edits(found[found != IGNORED].tolist(), wanted.numpy()) for found, wanted in pairs)
            extras[_RATE_NAMES.get(str(self.text.tokenizer), "token_error_rate")] = errors / mass
        return Outcome(total.to(logits.device) / mass, len(labels), mass, extras=extras)

    def ids(self, logits: Tensor, x: Any) -> Tensor:
        """`[B, frames]`: the likeliest token of each frame that begins one, and else `IGNORED`."""
        frames, best = self._frames(logits, x), logits.argmax(2)
        begins = (best != self._blank) & (best != functional.pad(best[:, :-1], (1, 0), value=-1))
        is_real = torch.arange(best.shape[1], device=best.device) < frames[:, None]
        return best.masked_fill(~(begins & is_real), IGNORED)

    def texts(self, ids: Tensor) -> list[str]:
        return [spelled(self.text, row[row != IGNORED].tolist()) for row in ids]

    def _frames(self, logits: Tensor, x: Any) -> Tensor:
        """Of each row, those that are not of padding."""
        if logits.ndim != 3:
            raise ValueError(
                f"To learn a transcript, the model must give logits of the shape [rows, frames, tokens], not "
                f"{list(logits.shape)}. For another loss than CTC, pass step=."
            )
        rows, most, _ = logits.shape
        if (mask := x.get("attention_mask") if isinstance(x, Mapping) else None) is None:
            return torch.full((rows,), most, device=logits.device)
        lengths = mask.sum(1)
        frames: Tensor = self._frames_of(lengths) if self._frames_of else -(-lengths * most // mask.shape[1])
        return frames.clamp(0, most)

    def _check(self, logits: Tensor, tokens: Tensor) -> None:
        """torch's loss checks neither, and would read past its logits."""
        if len(tokens) and (last := int(tokens.max())) >= logits.shape[2]:
            raise ValueError(
                f"A transcript has the token {last:,}, and the model gives {logits.shape[2]:,} logits for "
                "each frame. Give it as many as schema.vocab_size."
            )
        if (tokens == self._blank).any():
            raise ValueError(
                f"A transcript has the token {self._blank:,}, which the model takes for CTC's blank. Give "
                f"the model the tokenizer's pad_token_id, which is {self.text.pad_id:,}."
            )


def _edits(found: list[int], wanted: Any) -> int:
    """The fewest tokens to add, remove or replace."""
    places = np.arange(len(wanted) + 1)
    costs = places
    for count, token in enumerate(found, 1):
        costs = np.append(count, np.minimum(costs[1:] + 1, costs[:-1] + (wanted != token)))
        costs = np.minimum.accumulate(costs - places) + places
    return int(costs[-1])
