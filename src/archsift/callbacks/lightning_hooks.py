"""The Lightning callback's hooks. Lightning comes as two packages, each with its own base class."""

import re
from typing import Any

from archsift.callbacks.pausing import pauses_at
from archsift.callbacks.reporting import report_step, report_test, report_validation

# As in `test_acc`, `test/acc` and `acc_test`, but not `latest_acc`.
_SAYS_TEST = re.compile(r"(?<![a-z])test", re.IGNORECASE)


class LightningHooks:
    """Reports what a module passes to `self.log`. See `ArchsiftCallback` for the argument."""

    def __init__(self, until: int | None = None) -> None:
        self._until = until
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._seen: dict[str, Any] = {}
        self._unreported: dict[str, Any] = {}
        self._validation_names: set[str] = set()
        self._finished_epoch: int | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._start_afresh()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._collect_training_metrics(trainer)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._is_reporter(trainer):
            return
        metrics = self._new_metrics(trainer)
        if trainer.state.fn != "fit":
            report_validation(metrics)
            return
        self._validation_names.update(metrics)
        if trainer.sanity_checking:
            return
        self._unreported.update(metrics)
        if _counts_batches(trainer):
            batches_done = trainer.fit_loop.total_batch_idx + 1
            step = batches_done // trainer.val_check_interval
            self._report(trainer, step)
            self._pause_if_due(trainer, step)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        # The module's hook of this name runs after ours and may log more, so the report waits
        # until the next epoch starts or the training ends.
        if not _counts_batches(trainer):
            self._finished_epoch = trainer.current_epoch + 1
            self._pause_if_due(trainer, trainer.current_epoch + 1)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._report_finished_epoch(trainer)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._report_finished_epoch(trainer)

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        if self._is_reporter(trainer):
            # A `test_step` often shares its code, and so its names, with `validation_step`.
            metrics = self._new_metrics(trainer)
            report_test({_as_test(name): value for name, value in metrics.items()})

    def _pause_if_due(self, trainer: Any, step: int) -> None:
        if pauses_at(step, self._until):
            trainer.should_stop = True
            # Lightning would go on to a minimum, which is meant for the whole training.
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = None

    def _report_finished_epoch(self, trainer: Any) -> None:
        if self._finished_epoch is not None:
            self._collect_training_metrics(trainer)
            self._report(trainer, self._finished_epoch)
            self._finished_epoch = None

    def _report(self, trainer: Any, step: int) -> None:
        if self._is_reporter(trainer):
            report_step(self._unreported, step)
        self._unreported = {}

    def _collect_training_metrics(self, trainer: Any) -> None:
        for name, value in self._new_metrics(trainer).items():
            # A name that both loops log means the validation's value.
            if name not in self._validation_names:
                self._unreported[name] = value

    def _new_metrics(self, trainer: Any) -> dict[str, Any]:
        """What was logged since the last call.

        Lightning keeps each metric's last value for the whole training, however old, and replaces
        the tensor when the metric is logged again. Every rank must call this, since reading the
        metrics may reduce them across ranks.
        """
        before, self._seen = self._seen, dict(trainer.callback_metrics)
        return {name: value for name, value in self._seen.items() if value is not before.get(name)}

    def _is_reporter(self, trainer: Any) -> bool:
        """Only one callback reports, where a script has added its own beside the entry point's."""
        ours = [callback for callback in trainer.callbacks if isinstance(callback, LightningHooks)]
        return ours[0] is self


def _counts_batches(trainer: Any) -> bool:
    """Whether both the training's length and its validations are set without regard to epochs."""
    by_batches = isinstance(trainer.val_check_interval, int) and trainer.enable_validation
    return trainer.max_steps > 0 and by_batches


def _as_test(name: str) -> str:
    return name if _SAYS_TEST.search(name) else f"test_{name}"
