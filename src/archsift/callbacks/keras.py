"""The callback for Keras."""

from typing import Any

from keras.callbacks import Callback

from archsift.callbacks.pausing import pauses_at
from archsift.callbacks.reporting import report_restored, report_step, report_test

__all__ = ["ArchsiftCallback"]


class ArchsiftCallback(Callback):
    """Reports each epoch's metrics from `fit`, and those of `evaluate` as `test_loss` and so on.

    Put it last among the callbacks. If an earlier one restores the weights of the best epoch, as
    `EarlyStopping(restore_best_weights=True)` does, that epoch's metrics are then the result.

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
        self._is_paused = False
        self._logs_by_weights: dict[int, dict[str, Any]] = {}
        self._last_weights: int | None = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._training = True
        self._logs_by_weights = {}

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        report_step(logs or {}, epoch + 1)
        self._last_weights = self._weights_hash()
        self._logs_by_weights[self._last_weights] = dict(logs or {})
        self._is_paused = pauses_at(epoch + 1, self._until)
        if self._is_paused:
            self.model.stop_training = True

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._training = False
        weights = self._weights_hash()
        if weights != self._last_weights and not self._is_paused:
            report_restored(self._logs_by_weights.get(weights, {}))

    def on_test_end(self, logs: dict[str, Any] | None = None) -> None:
        # `fit` validates through this hook too. `evaluate` uses the training metrics' names.
        if logs and not self._training:
            report_test({f"test_{name}": value for name, value in logs.items()})

    def _weights_hash(self) -> int:
        """Keras shows no callback to another. The last trained tensor tells the epochs apart."""
        last = self.model.trainable_weights[-1:]
        return hash(tuple(weights.numpy().tobytes() for weights in last))
