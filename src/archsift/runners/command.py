"""A training command with placeholders, filled in for each trial. No shell is involved."""

import json
import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from archsift.errors import InputError, suggest
from archsift.runners.job import Job
from archsift.runners.trial import Trial
from archsift.spaces import Space
from archsift.spaces.flat import columns_of, flatten

_BUILT_IN = ("arch", "config", "seed", "dir", "number")
_NAME = r"[^\W\d][\w.\-/]*"
# `${...}` is Hydra's and the shell's, and `{{name}}` stands for a literal `{name}`.
_PLACEHOLDER = re.compile(
    rf"\{{(?P<literal>\{{{_NAME}\}})\}}"
    rf"|(?<!\$)\{{(?P<name>{_NAME})(?:\?(?P<yes>[^{{}}:]*):(?P<no>[^{{}}]*))?\}}"
)
_FLAG = re.compile(r"--?[^\W\d][\w.\-]*")
_log = logging.getLogger(__name__)


class CommandJobs:
    def __init__(self, command: Sequence[str], space: Space) -> None:
        if isinstance(command, str) or not command:
            raise InputError("Give the command as a list, such as ['python', 'train.py'].")
        self._command, self._space = [str(argument) for argument in command], space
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
        used = {name for argument in self._command for name in _names_in(argument)}
        for name in sorted(used - set(names)):
            raise InputError(
                f"The command has an unknown placeholder {{{name}}}. {suggest(name, names)} "
                f"For literal braces, write {{{{{name}}}}}."
            )
        unused = [name for name in columns or ["arch"] if name not in used]
        if unused and not used & {"arch", "config"}:
            _log.warning(
                "The command has no {%s}, so only ARCHSIFT_* variables carry it.",
                "}, {".join(unused),
            )

    def __call__(self, trial: Trial) -> Job:
        config = trial.dir / "config.json"
        config.write_text(json.dumps(trial.config, indent=2), "utf-8")
        given = (trial.arch, str(config), trial.seed, str(trial.dir), trial.number)
        values = dict(zip(_BUILT_IN, given, strict=True))
        values |= flatten(self._space, self._space.parse([trial.arch]))[0]
        environment = {_variable(name): _as_text(value) for name, value in values.items()}
        return Job(fill(self._command, values), environment)


def fill(command: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """The arguments for one trial. A name that `values` lacks is an inactive choice."""

    def substitute(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        value = values[match["name"]]
        return _as_text(value) if match["yes"] is None else match["yes" if value else "no"]

    filled: list[str] = []
    for previous, argument in zip(["", *command], command, strict=False):
        alone = _PLACEHOLDER.fullmatch(argument)
        is_plain = alone is not None and alone["yes"] is None
        follows_flag = bool(_FLAG.fullmatch(previous)) and (is_plain or argument[:1] not in "-{")
        if not _names_in(argument) <= values.keys():
            del filled[len(filled) - (follows_flag and "=" not in argument) :]
            continue
        value = values.get(alone["name"]) if alone and is_plain else None
        text = _PLACEHOLDER.sub(substitute, argument)
        if follows_flag and isinstance(value, bool):
            del filled[len(filled) - (not value) :]
        elif follows_flag and isinstance(value, list):
            filled += map(_as_text, value)
        elif is_plain and previous.startswith("--") and follows_flag and text.startswith("-"):
            filled[-1] += f"={text}"  # argparse would take -1e-05 for a flag
        elif text or is_plain or not alone:
            filled.append(text)
    return filled


def _names_in(argument: str) -> set[str]:
    return {match["name"] for match in _PLACEHOLDER.finditer(argument) if match["name"]}


def _variable(name: str) -> str:
    return "ARCHSIFT_" + re.sub(r"\W", "_", name).upper()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
