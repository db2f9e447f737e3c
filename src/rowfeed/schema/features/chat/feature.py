"""The features of chats, and of pairs of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import xxhash

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Indices, Ragged, Seeds
from rowfeed.schema.faults import SKIP_ROWS, Fault, FaultMessage
from rowfeed.schema.features.chat.labelling import learnt_counts, plain_ids
from rowfeed.schema.features.chat.messages import ROLES, BadChat, ChatRow
from rowfeed.schema.features.feature import IGNORED, Padding, Positions
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.texts.rows import cut_rows
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.records import value_at
from rowfeed.schema.values import unsplit_rows

if TYPE_CHECKING:
    from rowfeed.schema.features.chat.encoding import ChatEncoder


@dataclass(frozen=True)
class Chat(Text, kind="chat"):
    """Decoded as the int32 ids of the whole chat, uncut, with `~id` for a token that is not learnt.

    `parts` pairs each part of a chat with its column. The table has no column for those in `lacking`, though
    a stream's later rows may. With no `templates`, a prompt and its completion are plain text.
    """

    marks_answers: ClassVar[bool] = True
    sides: ClassVar[tuple[str, ...]] = ("",)  # the prefix of each chat of a row
    parts: tuple[tuple[str, str], ...] = ()
    lacking: tuple[str, ...] = ()
    roles: tuple[tuple[str, str], ...] = ()  # besides the usual ones
    templates: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # "default" and "tool_use"
    variables: str = field(default="{}", repr=False)  # for the templates, as JSON
    today: str = "2024-07-26"  # for templates, so that ids never depend on when they are made

    @property
    def columns(self) -> list[str]:
        return [name for part, name in self.parts if part not in self.lacking]

    @property
    def field_names(self) -> list[str]:
        return [f"{side}text" for side in self.sides]

    @property
    def mask_key(self) -> str:
        return f"{self.sides[0]}attention_mask"

    @property
    def paddings(self) -> dict[str, Padding]:
        fillers = {"input_ids": self.pad_id, "attention_mask": 0, "labels": IGNORED}
        return {
            side + key: self.padding._replace(pad_id=filler)
            for side in self.sides
            for key, filler in fillers.items()
        }

    @property
    def runs_user_code(self) -> bool:
        return False

    @property
    def limit(self) -> str:
        """The option that cuts its rows, as the user would write it."""
        return f"{'pad_to' if self.most_tokens == self.pad_to else 'max_length'}={self.most_tokens}"

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = int(stored_row_bytes / 4 / len(self.sides)) + 1
        return dict.fromkeys(self.field_names, Field(np.dtype(np.int32), (size,), ragged=True))

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        """The core reads no nested values."""

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        if cells.records is None:
            raise TypeError("The schema of chats cannot encode records. Read them with read_chat(like=).")
        records, roles = cells.records(), ROLES | {own: ROLES[role] for own, role in self.roles}
        values = (
            {
                part: one.get(name) if part in self.lacking else value_at(one, name)
                for part, name in self.parts
            }
            for one in records
        )
        sides, bad = self.encoder().encode([ChatRow(one, roles) for one in values], len(self.sides))
        out.update(zip(self.field_names, sides, strict=True))
        for side, ids in zip(self.sides, sides, strict=True):
            for row in np.flatnonzero(learnt_counts(self.cut(ids)) == 0).tolist():
                bad.setdefault(row, self._unlearnable(ids[row : row + 1].compact(), side))
        if bad:  # the core says why a line is no object, or has too few fields
            for row in unsplit_rows(cells.native):
                bad.pop(row, None)
        return [Fault(row, -1, "chat", "", message=self._message(why)) for row, why in bad.items()]

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        for side, name in zip(self.sides, self.field_names, strict=True):
            marked, mask = self.padded(self.cut(others.pop(name)), ~self.pad_id)
            labels = np.where(marked < 0, IGNORED, marked)
            inputs = {"input_ids": plain_ids(marked), "attention_mask": mask, "labels": labels}
            others.update({side + key: value for key, value in inputs.items()})
        return others

    def with_ids(self, arrays: Arrays) -> Arrays:
        return arrays

    def cut(self, ids: Ragged) -> Ragged:
        """No token is spared, as none was added to the template's text."""
        return cut_rows(ids, self.most_tokens, self.truncation_side)

    def partly_cut(self, arrays: Arrays) -> Indices:
        """The places of the decoded rows whose answers lose some of their tokens to `cut`, but not all."""
        is_cut, is_left = [], []
        for ids in (arrays[name] for name in self.field_names):
            if not self.most_tokens or ids.lengths.max(initial=0) <= self.most_tokens:
                continue
            left = learnt_counts(self.cut(ids))
            is_cut.append(left < learnt_counts(ids))
            is_left.append(left > 0)
        return np.flatnonzero(np.any(is_cut, axis=0) & np.all(is_left, axis=0))

    def encoder(self) -> "ChatEncoder":
        from rowfeed.schema.features.chat.encoding import encoder_of  # Jinja is slow to import

        return encoder_of(self.stored_tokenizer(), self.templates, self.variables, self.today, self.end_id)

    def for_checking(self, skips: bool) -> Self:  # type: ignore[override]
        return self

    def for_digest(self) -> Self:
        return self

    def traits(self) -> dict[str, Any]:
        """Chats are alike whichever columns they come from."""
        traits = {what: value for what, value in super().traits().items() if what != "the text column"}
        return traits | {
            "the kind of rows": self.kind,
            "the chat template, by its hash": xxhash.xxh3_64_hexdigest(ascii(self.templates).encode()),
            "the template's variables": (self.variables, self.today),
        }

    def _unlearnable(self, ids: Ragged, side: str) -> BadChat:
        if not learnt_counts(ids)[0]:
            return BadChat("there is no answer to learn: it has no token after those of the prompt.")
        learnt, count = np.flatnonzero(ids.values[1:] >= 0) + 2, len(ids.values)
        limit = f"{self.limit}{', the limit of the tokenizer' * self.limit_is_tokenizers}"
        return BadChat(
            f"the {side.replace('_', ' ')}answer is lost to {limit}: it lies in tokens {learnt[0]:,} to "
            f"{learnt[-1]:,} of {count:,}.",
            f"a larger {self.limit.partition('=')[0]}=",
        )

    def _message(self, bad: BadChat) -> FaultMessage:
        advice: Iterable[str] = filter(None, (bad.advice, SKIP_ROWS))
        return FaultMessage(bad.reason, ", or ".join(advice), dict(self.parts).get(bad.part))


@dataclass(frozen=True)
class Preferences(Chat, kind="preferences"):
    """Two chats a row, which start alike."""

    sides: ClassVar[tuple[str, ...]] = ("chosen_", "rejected_")
