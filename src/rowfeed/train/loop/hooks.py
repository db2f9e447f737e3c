"""A run's callbacks, called together."""

from collections.abc import Iterable
from typing import Any

from rowfeed.schema.naming import as_list
from rowfeed.train.callbacks import Callback, EarlyStopping, RayCheckpoint

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


class Hooks:
    """`each_batch` says whether any callback listens to batches. Most do not.

    `keeper` is the one that keeps the run's checkpoints elsewhere than in a folder, if there is one.
    """

    def __init__(self, callbacks: Iterable[Callback], **attributes: Any) -> None:
        self._callbacks = as_list(callbacks)
        for callback in self._callbacks:
            if not isinstance(callback, Callback):
                raise TypeError(f"callbacks= takes instances of rf.callbacks.Callback, not {callback!r}.")
            vars(callback).update(attributes)
        self.each_batch = self.listen_to(*_BATCH_HOOKS)
        self.keeper = next((one for one in self._callbacks if isinstance(one, RayCheckpoint)), None)

    @property
    def has_more_patience(self) -> bool:
        """Whether an `EarlyStopping` that ended the saved run would not have, as it is now."""
        return any(isinstance(one, EarlyStopping) and one.goes_on for one in self._callbacks)

    def listen_to(self, *hooks: str) -> bool:
        return any(
            getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
            for callback in self._callbacks
            for hook in hooks
        )

    def call(self, hook: str, *arguments: Any) -> None:
        for callback in self._callbacks:
            getattr(callback, hook)(*arguments)

    def state_dict(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [callback.state_dict() for callback in kind] for name, kind in self._by_kind().items()}

    def load_state_dict(self, state: dict[str, list[dict[str, Any]]]) -> None:
        """Callbacks are matched by class and order, so a resumed run may add or leave out some."""
        for name, kind in self._by_kind().items():
            for callback, saved in zip(kind, state.get(name, ()), strict=False):
                callback.load_state_dict(saved)

    def _by_kind(self) -> dict[str, list[Callback]]:
        kinds: dict[str, list[Callback]] = {}
        for callback in self._callbacks:
            kinds.setdefault(type(callback).__name__, []).append(callback)
        return kinds
