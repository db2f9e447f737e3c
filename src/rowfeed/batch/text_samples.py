"""Samples of text that were padded apart, and that `default_collate` can still put into one batch."""

from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from rowfeed.schema.features.text import Text

_BY_TOKEN = ("input_ids", "attention_mask", "token_type_ids")


class _Tokens(dict[str, Any]):
    pad_id = 0


def paddable(sample: Any, column: Text, *, strip: bool = False) -> Any:
    """`sample`, marked for `default_collate` to pad. With `strip`, it is left with its own tokens alone.

    Only rowfeed's own padding may be stripped: a user's code may pad or mask on purpose.
    """
    if type(sample) is tuple and sample:
        return (paddable(sample[0], column, strip=strip), *sample[1:])
    if type(sample) is not dict or not isinstance(sample.get("attention_mask"), Tensor) or column.pad_to:
        return sample
    tokens = _Tokens(sample)
    tokens.pad_id = column.pad_id
    if strip:
        real = sample["attention_mask"].bool()
        tokens.update({key: sample[key][real] for key in _BY_TOKEN if key in sample})
    return tokens


def _collate_tokens(samples: Any, *, collate_fn_map: Any = None) -> Any:
    batch = {}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        if key in _BY_TOKEN:
            padding = samples[0].pad_id if key == "input_ids" else 0
            batch[key] = pad_sequence(values, batch_first=True, padding_value=padding)
        else:
            batch[key] = collate(values, collate_fn_map=collate_fn_map)
    return batch


default_collate_fn_map[_Tokens] = _collate_tokens
