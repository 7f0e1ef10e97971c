"""Scores from a Python function: in this process, or in one of its own for each trial."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle

from archsift.errors import InputError
from archsift.runners.base import Runner
from archsift.runners.job import Job
from archsift.runners.trial import Outcome, Trial, as_number, numbers_in

Train = Callable[[Trial], Any]
_RESULT_FILE = "returned.json"


class InlineRunner(Runner):
    def __init__(self, train: Train) -> None:
        self._train, self.source = train, getattr(train, "source", None)

    def run(self, trial: Trial) -> Outcome:
        try:
            return Outcome(self._train(trial))
        except Exception as error:
            trial.dir.mkdir(parents=True, exist_ok=True)
            with trial.log.open("a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
            return Outcome(failed=f"{type(error).__name__}: {error}")


class FunctionJobs:
    """Sends the function down a pipe, so that notebooks and unguarded scripts work."""

    def __init__(self, train: Train) -> None:
        self.source = getattr(train, "source", None)
        try:
            self._pickled: bytes = cloudpickle.dumps(train)
        except Exception as error:
            raise InputError(
                f"The training function cannot be sent to a process of its own: {error}. "
                "Create that object inside the function, or use one worker and no timeout."
            ) from error
        self._import_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)  # noqa: PTH100

    def __call__(self, trial: Trial) -> Job:
        return Job(
            [sys.executable, "-P", "-m", __name__],
            {"PYTHONPATH": self._import_path},
            stdin=cloudpickle.dumps(trial) + self._pickled,
            result_file=_RESULT_FILE,
        )


def _call_from_stdin() -> None:
    trial, train = cloudpickle.load(sys.stdin.buffer), cloudpickle.load(sys.stdin.buffer)
    outcome = InlineRunner(train).run(trial)
    result = outcome.result
    plain = numbers_in(result) if isinstance(result, Mapping) else as_number(result)
    (trial.dir / _RESULT_FILE).write_text(json.dumps({"result": plain, "failed": outcome.failed}))


if __name__ == "__main__":
    _call_from_stdin()
