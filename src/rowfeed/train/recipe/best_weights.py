"""Which weights `models.train` validates, and which it ends with."""

from typing import Any

from rowfeed.train.callbacks import EarlyStopping, Logs

_AVERAGED_STEPS = 200


class BestWeights(EarlyStopping):
    """Early stopping, where there is validation data. Its state marks a checkpoint as `models.train`'s.

    With `averages`, what is validated and kept is a running mean of the weights. That takes the noise out of
    every epoch, as a falling learning rate does only for the last.
    """

    def __init__(self, patience: int, *, averages: bool) -> None:
        super().__init__(patience=patience)
        self._averages = averages

    def on_train_begin(self, logs: Logs) -> None:
        super().on_train_begin(logs)
        self._weights = [weight.detach() for weight in self.model.parameters()] if self._averages else []
        self._means, self._steps = [weight.clone() for weight in self._weights], 0

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._steps += 1
        share = max(1 / _AVERAGED_STEPS, 4 / (self._steps + 3))  # at first, of the last quarter of the steps
        for mean, weight in zip(self._means, self._weights, strict=True):
            mean.lerp_(weight, share)

    def on_test_begin(self, logs: Logs) -> None:
        self._swap()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.monitor in logs:
            super().on_epoch_end(epoch, logs)
            self._swap()

    def on_train_end(self, logs: Logs) -> None:
        self._swap()
        super().on_train_end(logs)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"means": self._means, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = dict(state)
        for mean, saved in zip(self._means, state.pop("means"), strict=True):
            mean.copy_(saved)
        self._steps = state.pop("steps")
        super().load_state_dict(state)

    def _swap(self) -> None:
        for mean, weight in zip(self._means, self._weights, strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)
