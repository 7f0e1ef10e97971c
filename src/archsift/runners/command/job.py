"""A training command with placeholders, filled in for each trial. No shell is involved."""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archsift.errors import InputError, suggest
from archsift.runners.base import Assignment, Fingerprint
from archsift.runners.command.arguments import Blocks, as_text, check_overrides, fill, names_in
from archsift.runners.fingerprints.files import FileFingerprints
from archsift.runners.local.attempt_files import write_config
from archsift.runners.local.job import Job, Launch
from archsift.runners.trial import Trial, as_number
from archsift.spaces import Options, Space
from archsift.spaces.flat import columns_of, fields_of, flatten

_BUILT_IN = ("arch", "config", "seed", "dir", "number")
# A choice with one of these names keeps it.
_OF_STEPS = ("step", "until", "steps", "checkpoint")
_log = logging.getLogger(__name__)


class CommandJobs:
    """Makes a command's job for each trial.

    Raises:
        InputError: A placeholder is unknown, or two values would share an environment variable.
    """

    def __init__(self, command: Sequence[str], space: Space) -> None:
        if isinstance(command, str) or not command:
            raise InputError("Give the command as a list, such as ['python', 'train.py'].")
        self._command = [str(argument) for argument in command]
        self.source = f"the command {shlex.join(self._command)}"
        columns = list(columns_of(space))
        names = [*_BUILT_IN, *columns]
        variables = [_variable(name) for name in names]
        for name in columns:
            if variables.count(_variable(name)) > 1:
                raise InputError(
                    f"The choice {name!r} clashes with another value that the command gets as "
                    f"{_variable(name)}. Rename the choice."
                )
        used = {name for argument in self._command for name in names_in(argument)}
        self._needs_steps = sorted(used.intersection(_OF_STEPS) - set(columns))
        self.reads_until = None if "until" in self._needs_steps else False
        for name in sorted(used - {*names, *_OF_STEPS}):
            raise InputError(
                f"The command has an unknown placeholder {{{name}}}. {suggest(name, names)} "
                f"For literal braces, write {{{{{name}}}}}."
            )
        check_overrides(self._command, space)
        self._scripts = FileFingerprints(_spellings(self._command, space), Path.cwd())
        unused = _not_carried(space, used) if columns else ["arch"]
        if unused and not used & {"arch", "config"}:
            _log.warning(
                "The command has no {%s}, so only ARCHSIFT_* variables carry it.",
                "}, {".join(unused),
            )

    def job_for(self, assignment: Assignment) -> Job:
        """The command with one trial's choices.

        Raises:
            InputError: The command has a placeholder for steps, and the study has none.
        """
        space = assignment.space
        if self._needs_steps and not assignment.trial.steps:
            raise InputError(
                f"The command has {{{self._needs_steps[0]}}}, but the study has no steps. "
                "Give --steps N (steps=N): the epochs of a full training."
            )
        (choices,) = flatten(space, space.parse([assignment.trial.arch]))
        fields = fields_of(space)
        choices = {k: Blocks(v) if fields[k].repeat else v for k, v in choices.items()}
        plain_choices = {name for name, field in fields.items() if field.choice}
        apart = {*_BUILT_IN, *_OF_STEPS, *fields} - plain_choices
        return _CommandJob(self._command, choices, apart, assignment.metric)

    def task(self, study: Path) -> dict[str, Fingerprint]:
        return self._scripts.parts(study)


@dataclass(frozen=True)
class _CommandJob:
    command: list[str]
    choices: dict[str, Any]
    apart: set[str]
    metric: str | None

    def prepare(self, trial: Trial) -> Launch:
        config = write_config(trial.dir, trial.config)
        built_in = (trial.arch, str(config), trial.seed, str(trial.dir), trial.number)
        of_steps = {name: getattr(trial, name) for name in _OF_STEPS if trial.steps}
        if trial.steps:
            of_steps["checkpoint"] = str(trial.checkpoint)
        values = dict(zip(_BUILT_IN, built_in, strict=True)) | of_steps | self.choices
        environment = {_variable(name): as_text(value) for name, value in values.items()}
        given = {
            name: number
            for name, value in ({"seed": trial.seed} | self.choices).items()
            if name != self.metric and (number := as_number(value)) is not None
        }
        arguments = fill(self.command, values, self.apart)
        return Launch(arguments, environment, metric=self.metric, given=given)


def _spellings(command: Sequence[str], space: Space) -> list[str]:
    """The arguments, and what those with a choice of texts can become, as `{model}.yaml` does."""
    words, fields = list(command), fields_of(space)
    for argument in command:
        for name in names_in(argument) & fields.keys():
            choice = fields[name].choice
            options = choice.options if isinstance(choice, Options) else ()
            words += [
                argument.replace(f"{{{name}}}", option)
                for option in options
                if isinstance(option, str)
            ]
    return words


def _not_carried(space: Space, used: set[str]) -> list[str]:
    """The choices that are in no placeholder, neither by themselves nor with their repeat."""
    fields = fields_of(space)
    carried = {fields[name] for name in used & fields.keys()}
    return [
        name
        for name, field in fields.items()
        if not field.repeat and carried.isdisjoint([field, *field.repeats])
    ]


def _variable(name: str) -> str:
    return "ARCHSIFT_" + re.sub(r"\W", "_", name).upper()
