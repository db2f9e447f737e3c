"""The last operation of a model that changed its output's values."""

from typing import Any, Literal

from torch import Tensor

_KEEPING_RANGE = {"View", "UnsafeView", "ReshapeAlias", "Squeeze", "Unsqueeze", "Transpose", "Permute", "T"}
_KEEPING_RANGE |= {"Select", "Slice", "Clone", "ToCopy", "Alias", "Mean", "Clamp"}
_UNBOUNDED = {"Addmm", "Mm", "Mv", "Bmm", "Convolution", "Addcmul", "Embedding", "LogSoftmax"}
_UNBOUNDED |= {"NativeBatchNorm", "NativeLayerNorm"}


def ending_of(output: Tensor) -> Literal["Sigmoid", "Softmax", "unbounded"] | None:
    """From the graph for the backward pass. None without one, as in evaluation, or for any other ending."""
    node: Any = output.grad_fn
    is_clamped = False
    while node is not None:
        name = node.name().partition("Backward")[0]
        if name in ("Sigmoid", "Softmax"):
            return name  # type: ignore[no-any-return]
        if name in _UNBOUNDED and not is_clamped:
            return "unbounded"
        is_clamped |= name == "Clamp"
        node = node.next_functions[0][0] if name in _KEEPING_RANGE else None
    return None
