"""The Lightning callback's hooks. Lightning comes as two packages, each with its own base class."""

import contextlib
import re
from typing import Any

from archsift.callbacks.reporting import (
    in_search,
    report_final,
    report_step,
    report_test,
    report_validation,
)
from archsift.callbacks.steps import is_declared, pauses_at, will_pause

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
        self._intervals_done = 0
        self._validated_weights: list[float] | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._start_afresh()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._intervals_done = _count_intervals(trainer, self._until)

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
        self._validated_weights = _fingerprint(trainer)
        if (step := _count_intervals(trainer, self._until)) > self._intervals_done:
            self._intervals_done = step
            self._report(trainer, step)
            self._pause_if_due(trainer, step)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        # The module's hook of this name runs after ours and may log more, so the report waits
        # until the next epoch starts or the training ends.
        if self._is_reporter(trainer) and not _counts_batches(trainer, self._until):
            self._finished_epoch = trainer.current_epoch + 1
            self._pause_if_due(trainer, trainer.current_epoch + 1)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._report_finished_epoch(trainer)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if not (in_search() and self._is_reporter(trainer)):
            return
        is_stale = self._validated_weights != _fingerprint(trainer)
        # Each rank may hold other weights, and all must validate together.
        if trainer.enable_validation and trainer.strategy.reduce_boolean_decision(is_stale, False):
            trainer.validating = True
            trainer.fit_loop.epoch_loop.val_loop.run()
            trainer.training = True
        self._report_finished_epoch(trainer)
        report_final(self._unreported)  # from the batches after the last whole interval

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


def _counts_batches(trainer: Any, until: int | None) -> bool:
    """Whether a step is the interval between two validations, and not an epoch."""
    # An interval that is a time has no number of batches.
    if not trainer.enable_validation or not isinstance(trainer.val_check_batch, int):
        return False
    if trainer.max_steps > 0:
        return isinstance(trainer.val_check_interval, int)
    count = trainer.max_epochs * trainer.num_training_batches / trainer.val_check_batch
    # A training that is set in epochs cannot go on from the middle of one.
    return is_declared(count) and not is_declared(trainer.max_epochs) and not will_pause(until)


def _count_intervals(trainer: Any, until: int | None) -> int:
    """The steps done if they are intervals between validations. 0 for epochs."""
    batches_done = trainer.fit_loop.total_batch_idx + 1
    return batches_done // trainer.val_check_batch if _counts_batches(trainer, until) else 0


def _fingerprint(trainer: Any) -> list[float]:
    """Changes with each batch, and when a callback replaces the weights, as averaging does."""
    numbers = [trainer.fit_loop.total_batch_idx]
    for weights in trainer.lightning_module.parameters():
        with contextlib.suppress(Exception):  # a lazy or quantized tensor may have no sum
            numbers.append(weights.detach().float().sum().item())
    return numbers


def _as_test(name: str) -> str:
    return name if _SAYS_TEST.search(name) else f"test_{name}"
