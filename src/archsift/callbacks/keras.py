"""The callback for Keras."""

import inspect
import traceback
from typing import Any

from keras.callbacks import Callback
from keras.utils import unpack_x_y_sample_weight

from archsift.callbacks.reporting import in_search, report_final, report_step, report_test
from archsift.callbacks.steps import pauses_at

__all__ = ["ArchsiftCallback"]


class ArchsiftCallback(Callback):
    """Reports each epoch's metrics from `fit`, and those of `evaluate` as `test_loss` and so on.

    If the training ends with other weights than it last validated, as with `use_ema` or
    `restore_best_weights`, their metrics are the result.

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
        self._fit: dict[str, Any] = {}
        self._logs_by_weights: dict[int, dict[str, Any]] = {}
        self._last_weights: int | None = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._training, self._logs_by_weights, self._last_weights = True, {}, None
        self._fit = _arguments_of_fit()
        if callbacks := self._fit.get("callbacks"):
            # Go last, to see the metrics that the others add and the weights that they restore.
            callbacks.callbacks = sorted(callbacks.callbacks, key=lambda other: other is self)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if pauses_at(epoch + 1, self._until):
            self.model.stop_training = True
        if not in_search():
            return
        metrics = dict(logs or {})
        if self.model.stop_training or epoch + 1 == self._fit.get("epochs"):
            metrics = self._with_validation(metrics)
        report_step(metrics, epoch + 1)
        self._last_weights = self._weights_hash()
        self._logs_by_weights[self._last_weights] = metrics

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._training = False
        if self._logs_by_weights and (weights := self._weights_hash()) != self._last_weights:
            report_final(self._with_validation(self._logs_by_weights.get(weights, {})))
        self._fit = {}

    def on_test_end(self, logs: dict[str, Any] | None = None) -> None:
        # `fit` validates through this hook too. `evaluate` uses the training metrics' names.
        if logs and not self._training:
            report_test({f"test_{name}": value for name, value in logs.items()})

    def _with_validation(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """The metrics of the present weights. If `fit` has not validated them, this does."""
        data = self._fit.get("validation_data")
        if data is None or any(name.startswith("val_") for name in metrics):
            return metrics
        # Under JAX, `evaluate` frees the weights' arrays, which an averaging optimizer shares.
        self.model.set_weights(self.model.get_weights())
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        logs = self.model.evaluate(
            x=x,
            y=y,
            sample_weight=sample_weight,
            batch_size=self._fit["validation_batch_size"] or self._fit["batch_size"],
            steps=self._fit["validation_steps"],
            verbose=0,
            return_dict=True,
        )
        return metrics | {f"val_{name}": value for name, value in logs.items()}

    def _weights_hash(self) -> int:
        return hash(tuple(hash(weights.numpy().tobytes()) for weights in self.model.weights))


def _arguments_of_fit() -> dict[str, Any]:
    """Keras passes a callback neither the validation data nor the other callbacks.

    By now `fit` has turned a `validation_split` into `validation_data`, and `callbacks` into the
    list that it calls. The answer is empty in a training loop of the user's own.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "fit" and frame.f_globals["__name__"].startswith("keras."):
            return dict(frame.f_locals)
    return {}
