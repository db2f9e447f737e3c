"""Keeping a packed block's documents from attending to each other, in a transformers model.

Whether a model heeds `position_ids` depends on its architecture and on its kind of attention, and it says
nothing where it does not. So each way of telling it is tried on a few tokens, until one works.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from rowfeed.data.stock.models import evaluating, is_causal, is_transformers, logits_of
from rowfeed.errors import warn

Way: TypeAlias = Callable[[Any, Tensor], dict[str, Any]]
"""From a model and `position_ids` to the further arguments that it needs."""

_FIRST, _OTHER, _LAST = [3, 4, 5, 6, 7, 8], [14, 13, 12, 11, 10, 9], [15, 16, 17]
_LEAK = 1e-5  # of the logits' spread. A mask lets nothing through, so this is for rounding alone
_DRIFT = 0.1  # sums in another order differ by less, even in half precision


class DocumentSeparator:
    """For one model, which is tried at the first batch that has several documents in a row."""

    def __init__(self) -> None:
        self._way: Way | None = None

    def __call__(self, model: Any, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments with which each document gets the outputs that it has alone."""
        positions, mask = arguments.get("position_ids"), arguments.get("attention_mask")
        if not (isinstance(positions, Tensor) and positions.ndim == 2 and is_transformers(model)):
            return arguments
        if mask is not None and not (mask.ndim == 2 and mask.all()):
            return arguments  # a user's own. One that hides nothing only makes the model ignore the positions
        if self._way is None:
            if not _begins(positions)[:, 1:].any():
                return arguments
            self._way = _working_way(model, positions.device)
        kept = {name: value for name, value in arguments.items() if name != "attention_mask"}
        return kept | self._way(model, positions)


def warn_of_lost_positions() -> None:
    warn(
        "The model's forward takes no position_ids, which say where each document of a packed block begins. "
        "So it cannot keep them from attending to each other."
    )


def _by_positions(model: Any, positions: Tensor) -> dict[str, Any]:
    return {"use_cache": False}


def _by_boundaries(model: Any, positions: Tensor) -> dict[str, Any]:
    """Flash attention reads positions only in a batch of one row, and recurrent layers read `seq_idx`."""
    starts = _begins(positions).flatten().nonzero().flatten()
    edges = torch.cat([starts, starts.new_tensor([positions.numel()])]).int()
    longest = int(edges.diff().max())
    lengths = {
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges,
        "max_length_q": longest,
        "max_length_k": longest,
    }
    return {"use_cache": False, "seq_idx": _begins(positions).cumsum(1).int() - 1, **lengths}


def _by_mask(model: Any, positions: Tensor) -> dict[str, Any]:
    documents = _begins(positions).cumsum(1)
    sees = (documents[:, None, :, None] == documents[:, None, None, :]).tril()  # [rows, 1, length, length]
    mask = torch.zeros_like(sees, dtype=model.dtype).masked_fill_(~sees, torch.finfo(model.dtype).min)
    return {"use_cache": False, "attention_mask": mask}


def _not_at_all(model: Any, positions: Tensor) -> dict[str, Any]:
    return {}


def _begins(positions: Tensor) -> Tensor:
    """Where a document starts, or a row does."""
    return positions.diff(prepend=positions[:, :1]) != 1


def _working_way(model: Any, device: torch.device) -> Way:
    name = type(model).__name__
    if not is_causal(model):
        warn(
            f"Packed blocks are for a causal language model, and {name} is none. Its tokens will see the "
            "other documents of their block, and the tokens that follow them. Leave pack() out."
        )
        return _not_at_all
    failure: Exception | None = None
    for way in (_by_positions, _by_boundaries, _by_mask):
        try:
            if _keeps_apart(model, way, device):
                return way
        except (TypeError, ValueError, RuntimeError, IndexError, AssertionError) as error:
            failure = failure or error
    raise ValueError(
        f"{name} cannot keep the documents of a block apart: with position_ids, and with a mask too, one "
        "document changes the logits of the next. Leave pack() out and batch with max_tokens=. Or, to let "
        'documents see each other, take "position_ids" out of each batch with map().'
    ) from failure


def _keeps_apart(model: Any, way: Way, device: torch.device) -> bool:
    """Whether a document's logits depend neither on the one before it, nor on its place in the row."""
    rows = [(_FIRST, _LAST), (_OTHER, _LAST), (_LAST, _FIRST), (_FIRST, _LAST)]
    ids = torch.tensor([first + second for first, second in rows], device=device)
    positions = torch.tensor(
        [[*range(len(first)), *range(len(second))] for first, second in rows], device=device
    )
    ids %= getattr(model.config.get_text_config(), "vocab_size", None) or ids.max() + 1
    # A user's hooks are not shown these tokens. A sharded model needs its own to gather its weights.
    run = model if hasattr(model, "unshard") else model.forward
    with evaluating(model):
        found = logits_of(run(input_ids=ids, position_ids=positions, **way(model, positions)))
    torch.clear_autocast_cache()  # which may now hold weights that no gradient would reach
    logits, size = found.float(), len(_LAST)
    last, after_other, alone = logits[0, -size:], logits[1, -size:], logits[2, :size]
    spread = (logits[0, :size] - logits[1, :size]).norm()
    # Two equal rows show how far a kernel's own results vary, as those of experts may on a GPU.
    allowed = _LEAK * spread + 4 * (last - logits[3, -size:]).norm()
    # Logits that are NaN show no leak, and are left for the loss to report.
    return not ((last - after_other).norm() > allowed or (last - alone).norm() > _DRIFT * spread)
