"""The callback for Keras."""

from typing import Any

from keras.callbacks import Callback

from archsift.callbacks.pausing import pauses_at
from archsift.callbacks.reporting import report_step, report_test

__all__ = ["ArchsiftCallback"]


class ArchsiftCallback(Callback):
    """Reports each epoch's metrics from `fit`, and those of `evaluate` as `test_loss` and so on.

    Args:
        until: The step at which to pause, in a resumable study. In a training function, pass
            `trial.until`. A script needs none, since its search tells it.

    Example:
        # Not run: it needs your model.
        model.fit(x, y, validation_split=0.2, epochs=10, callbacks=[ArchsiftCallback()])
    """

    def __init__(self, until: int | None = None) -> None:
        super().__init__()
        self._until = until
        self._training = False

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        report_step(logs or {}, epoch + 1)
        if pauses_at(epoch + 1, self._until):
            self.model.stop_training = True

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._training = False

    def on_test_end(self, logs: dict[str, Any] | None = None) -> None:
        # `fit` validates through this hook too. `evaluate` uses the training metrics' names.
        if logs and not self._training:
            report_test({f"test_{name}": value for name, value in logs.items()})
