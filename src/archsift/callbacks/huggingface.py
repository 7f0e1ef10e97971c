"""The callback for the Hugging Face `Trainer`."""

import math
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from archsift.callbacks.pausing import pauses_at
from archsift.callbacks.reporting import (
    report_restored,
    report_step,
    report_test,
    report_validation,
)

__all__ = ["ArchsiftCallback"]


class ArchsiftCallback(TrainerCallback):
    """Reports what the `Trainer` logs, once a step, and the results of `evaluate` and `predict`.

    Args:
        until: The step at which to pause, in a resumable study. In a training function, pass
            `trial.until`. A script needs none, since its search tells it.

    Example:
        # Not run: it needs your model.
        trainer = transformers.Trainer(model, args, callbacks=[ArchsiftCallback()])
    """

    def __init__(self, until: int | None = None) -> None:
        self._until = until
        self._training = False
        # The step that the latest update belongs to, until that step is reported.
        self._step: int | None = None
        self._unreported: dict[str, Any] = {}

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._training = True
        self._step = None
        self._unreported = {}

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if _counts_updates(args):
            self._step = math.ceil(state.global_step / state.eval_steps)
            if state.global_step % state.eval_steps == 0:
                self._pause_if_due(control)
        else:
            self._step = math.ceil(state.epoch)

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if not _counts_updates(args):
            self._pause_if_due(control)

    def on_log(self, *_: Any, logs: dict[str, Any], **__: Any) -> None:
        # Evaluations are logged too. One that comes before the first update has no step.
        if self._step is not None:
            self._unreported.update(logs)

    # The `Trainer` evaluates after `on_step_end` and `on_epoch_end`, once for each of its data
    # sets. So a step is whole only when the next one begins or the training ends.

    def on_step_begin(
        self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any
    ) -> None:
        if _counts_updates(args) and state.global_step % state.eval_steps == 0:
            self._report()

    def on_epoch_begin(self, args: TrainingArguments, *_: Any, **__: Any) -> None:
        if not _counts_updates(args):
            self._report()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any
    ) -> None:
        is_paused = self._step is not None and pauses_at(self._step, self._until)
        self._report()
        self._training = False
        if args.load_best_model_at_end and state.best_model_checkpoint and not is_paused:
            report_restored(_evaluation_at(state, state.best_global_step))

    def on_evaluate(self, *_: Any, metrics: dict[str, Any], **__: Any) -> None:
        if not self._training:
            report_validation(metrics)

    def on_predict(self, *_: Any, metrics: dict[str, Any], **__: Any) -> None:
        if not self._training:
            report_test(metrics)

    def _pause_if_due(self, control: TrainerControl) -> None:
        if self._step is not None and pauses_at(self._step, self._until):
            # Only the training loop can save the optimizer and the schedule.
            control.should_training_stop = control.should_save = True

    def _report(self) -> None:
        if self._step is not None:
            report_step(self._unreported, self._step)
        self._step = None
        self._unreported = {}


def _evaluation_at(state: TrainerState, update: int) -> dict[str, Any]:
    """The metrics of every data set that was evaluated after that update."""
    entries = [entry for entry in state.log_history if entry["step"] == update]
    return {name: v for entry in entries for name, v in entry.items() if name.startswith("eval_")}


def _counts_updates(args: TrainingArguments) -> bool:
    """Whether both the training's length and its evaluations are set without regard to epochs."""
    return args.max_steps > 0 and args.eval_strategy == "steps"
