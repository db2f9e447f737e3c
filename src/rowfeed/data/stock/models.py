"""What kind of model this is, and whether it suits the data. transformers is not imported."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rowfeed.schema.features.packing import Packing
from rowfeed.schema.schema import Schema

_CAUSAL_NAMES = ("ForCausalLM", "LMHeadModel")


def is_transformers(model: Any) -> bool:
    """Also within an adapter, which passes on what it is asked."""
    return hasattr(model, "can_generate") and hasattr(model, "config")


def is_encoder_decoder(model: Any) -> bool:
    return is_transformers(model) and bool(getattr(model.config, "is_encoder_decoder", False))


def is_causal(model: Any) -> bool:
    """Whether it is a transformers model whose output at each token is for the next one."""
    if not is_transformers(model) or is_encoder_decoder(model):
        return False
    return bool(model.can_generate()) or type(model).__name__.endswith(_CAUSAL_NAMES)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each module then gets its own mode back."""
    # Parents come first, and a shared module after each of its parents, since `train` reaches all below.
    modes = [(module, module.training) for _, module in model.named_modules(remove_duplicate=False)]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            if module.training != training:
                module.train(training)
                module.training = training  # an override may decline


def logits_of(output: Any) -> Any:
    main = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if main is None and isinstance(output, tuple | list) and output:
        return output[0]
    return output if isinstance(output, Tensor) else main


def check_model(model: Any, schema: Schema | None) -> None:
    """Refuse a model that would train on this data without complaint, and learn nothing of use."""
    if schema is None or schema.text is None:
        return
    name = type(model).__name__
    if is_encoder_decoder(model) and (schema.text.marks_answers or schema.feature(Packing)):
        raise ValueError(
            f"{name} is an encoder-decoder, whose encoder would see the very tokens that it is to predict. "
            "Chats and packed blocks are for a causal model. For this one, read with text= and text_target=."
        )
    if is_causal(model) and has_target_text(schema):
        raise ValueError(
            f"text_target= is for an encoder-decoder, and {name} is a causal model, which reads the text and "
            'its answer as one. Read the columns as "prompt" and "completion", with rowfeed.read_chat.'
        )


def has_target_text(schema: Schema) -> bool:
    """Whether `labels` are the tokens of another text than `input_ids`."""
    return not all(text.is_input for text in schema.texts)


def needs_language_model(schema: Schema | None) -> bool:
    return labels_tokens(schema) or bool(schema and schema.feature(Packing))


def labels_tokens(schema: Schema | None) -> bool:
    """Whether its batches are dicts that hold their own labels: chats, or texts with a target."""
    return schema is not None and (has_target_text(schema) or any(t.marks_answers for t in schema.texts))
