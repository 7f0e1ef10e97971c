"""The callback for the Hugging Face `Trainer`."""

import math
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from archsift.callbacks.reporting import (
    in_search,
    report_final,
    report_step,
    report_test,
    report_validation,
)
from archsift.callbacks.steps import declared_steps, is_declared, pauses_at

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
        self._is_step_whole = False
        self._unreported: dict[str, Any] = {}

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._training = True
        self._step, self._is_step_whole, self._unreported = None, False, {}

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if last := _count_intervals(args, state):
            # Updates that are left over belong to the last interval.
            self._step = min(math.ceil(state.global_step / state.eval_steps), last)
            is_whole = state.global_step % state.eval_steps == 0 and self._step < last
            if is_whole or state.global_step == state.max_steps:
                self._end_step(control)
        else:
            self._step = math.ceil(state.epoch)

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if not _count_intervals(args, state):
            self._end_step(control)
        # A training that stops within an epoch comes here too, with the weights that it ends with.
        if control.should_training_stop and args.eval_strategy != "no" and in_search():
            control.should_evaluate |= not _evaluation_at(state, state.global_step)

    def on_log(self, *_: Any, logs: dict[str, Any], **__: Any) -> None:
        # Evaluations are logged too. One that comes before the first update has no step.
        if self._step is not None:
            self._unreported.update(logs)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        # The `Trainer` evaluates after `on_step_end` and `on_epoch_end`, once for each of its data
        # sets. So a step is reported only when the next one begins or the training ends.
        if self._is_step_whole:
            self._report()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any
    ) -> None:
        self._report()
        self._training = False
        if args.load_best_model_at_end and state.best_model_checkpoint:
            # The checkpoint that it loaded: the best evaluation may be of weights never saved.
            update = int(state.best_model_checkpoint.rpartition("-")[2])
            report_final(_evaluation_at(state, update))

    def on_evaluate(self, *_: Any, metrics: dict[str, Any], **__: Any) -> None:
        if not self._training:
            report_validation(metrics)

    def on_predict(self, *_: Any, metrics: dict[str, Any], **__: Any) -> None:
        if not self._training:
            report_test(metrics)

    def _end_step(self, control: TrainerControl) -> None:
        self._is_step_whole = True
        if self._step is not None and pauses_at(self._step, self._until):
            # Only the training loop can save the optimizer and the schedule.
            control.should_training_stop = control.should_save = True

    def _report(self) -> None:
        if self._step is not None:
            report_step(self._unreported, self._step)
        self._step, self._is_step_whole, self._unreported = None, False, {}


def _evaluation_at(state: TrainerState, update: int) -> dict[str, Any]:
    """The metrics of every data set that was evaluated after that update."""
    entries = [entry for entry in state.log_history if entry["step"] == update]
    return {name: v for entry in entries for name, v in entry.items() if name.startswith("eval_")}


def _count_intervals(args: TrainingArguments, state: TrainerState) -> int:
    """How many steps there are if each is the interval between two evaluations. 0 for epochs."""
    if args.eval_strategy != "steps":
        return 0
    # Below 1, `eval_steps` is a share of the training.
    count = 1 / args.eval_steps if args.eval_steps < 1 else state.max_steps / args.eval_steps
    if args.max_steps > 0:
        return declared_steps() if is_declared(count) else math.ceil(count)
    return declared_steps() if is_declared(count) and not is_declared(args.num_train_epochs) else 0
