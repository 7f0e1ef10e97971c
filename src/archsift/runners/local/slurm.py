"""Starting a training through Slurm's `srun`, and understanding how it ended.

The supervisor stays on the search's machine, with `srun` as its child. So only that machine locks
a file, and a killed search adopts the training like any other. `srun` passes on three streams:
its input is the training's, its error output is all that the training prints, and its output is
ours, for the id of the job step and then a function's outcome.
"""

import contextlib
import dataclasses
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import Self

from archsift.channel import FILE_VARIABLE
from archsift.errors import InputError, quoted
from archsift.runners.trial import Cause, Outcome

OUTCOME_DESCRIPTOR = 3
"""Where a function writes its outcome, on its node."""
REFUSED = Outcome(cause=Cause.LOST, message="Slurm did not start it.")
# It runs on the node, in bash since other shells drop exported functions such as `module`.
_ON_THE_NODE = f"""
folder=${{{FILE_VARIABLE}%/*}}
if [ ! -d "$folder" ]; then
    echo "$HOSTNAME cannot see $folder. Keep the study on a disk that the nodes share." >&2
    exit 1
fi
[ "$SLURM_PROCID" = 0 ] || exec >/dev/null
echo "archsift started $SLURM_JOB_ID.$SLURM_STEP_ID"
exec "$@" {OUTCOME_DESCRIPTOR}>&1 >&2
"""
_STARTED = re.compile(rb"archsift started ([0-9]+\.[0-9]+)\n")
_MESSAGE = re.compile(rb"^(?:srun|slurmstepd\S*): .*", re.MULTILINE)
_REFUSED_OPTIONS = {
    r"-[oeilu]|--(output|error|input|label|unbuffered|pty)\b": (
        "archsift reads what a training prints, and keeps it in the trial's log.txt"
    ),
    r"--export(?!=ALL)": "a training gets its trial through variables, so all are passed on",
    r"-M|--clusters?(=|$)": "set SLURM_CLUSTERS, so that scancel finds the jobs too",
}
_SCANCEL_SECONDS = 3  # then a busy controller is given up on, and ending `srun` has to do


@dataclasses.dataclass(frozen=True)
class Srun:
    """How `srun` is called for each training.

    Attributes:
        options: The user's options, one word each.
        is_in_allocation: Whether a training is a step of an existing job, and not a job itself.
    """

    options: Sequence[str]
    is_in_allocation: bool

    @classmethod
    def parse(cls, options: str) -> Self:
        """Read options that are written as for a shell.

        Raises:
            InputError: They are not options, one would hide the training from the search, or Slurm
                is not installed.
        """
        words = _words_of(options)
        for word in words:
            for pattern, why in _REFUSED_OPTIONS.items():
                if re.match(pattern, word):
                    raise InputError(f"Leave {word} out of the options for Slurm: {why}.")
        for program in ("srun", "scancel"):
            if not shutil.which(program):
                raise InputError(
                    f"Trials on Slurm need {program}, which is not on the PATH. Run the search "
                    "on a login node of the cluster, or inside a job."
                )
        has_job = os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")
        return cls(words, bool(has_job) or _has_option(words, "--jobid"))

    @property
    def asks_for_gpus(self) -> bool:
        """Whether the options name GPUs."""
        return _has_option(self.options, r"-G|--gpus|(--gres=)?(\S+,)?gpu:|--gres=gpu$")

    def prefix(self, number: int) -> list[str]:
        """What goes before the command of trial `number`. The user's options overrule ours."""
        ours = [f"--job-name=archsift-{number}", "--export=ALL"]
        if _has_option(self.options, "-[nN]|--ntasks|--nodes"):
            ours.append("--kill-on-bad-exit=1")  # or the other tasks would wait for a dead one
        else:
            ours += ["--nodes=1", "--ntasks=1"]  # or it would run once for each task of the job
        if self.is_in_allocation and not _has_option(self.options, "--whole"):
            ours.append("--exact")  # or it would take whole nodes, and the others would wait
        return ["srun", *ours, *self.options, "bash", "-c", _ON_THE_NODE, "archsift"]

    def job_of(self, step: str) -> str:
        """What to give `scancel` to end a training, and nothing else."""
        return step if self.is_in_allocation else step.partition(".")[0]

    def ending_in(self, output: bytes, step: str) -> Outcome | None:
        """Why Slurm says that it ended a step. The exit code may be 0 all the same.

        Args:
            output: The end of what `srun` printed.
            step: The step's id, as JOB.STEP.

        Returns:
            None if the training ended by itself.
        """
        text, own = output.decode(errors="replace"), re.escape(step)
        if re.search(rf"srun: error: .*: Out Of Memory|={own} exceeded .*memory limit", text):
            return Outcome(cause=Cause.MEMORY, message="Slurm ended it: it ran out of memory.")
        if "srun: error: Node failure on" in text:
            return Outcome(cause=Cause.LOST, message="Its Slurm node failed.")
        notice = re.search(rf"\*\*\* STEP {own} ON \S+ CANCELLED AT \S+ (.*?)\*\*\*", text)
        reason = notice[1].lower() if notice else ""
        # The end of a whole allocation is no fault of the training that it hits.
        has_own_limit = not self.is_in_allocation or _has_option(self.options, "-t|--time")
        if "time limit" in reason and has_own_limit:
            return Outcome(cause=Cause.TIMEOUT, message="Slurm ended it at its time limit.")
        # When one task fails, `srun` itself cancels the others, and says so first. The node's
        # notice may be lost when a training dies at once, so `srun`'s own counts too.
        earlier = re.split(rf"srun: .*Terminating StepId={own}\b", text)[0]
        if (notice and notice[0] in earlier) or "srun: Job step aborted" in earlier:
            return Outcome(cause=Cause.LOST, message=f"Slurm cancelled it {reason}".rstrip() + ".")
        return None


def without_messages(output: bytes) -> bytes:
    """What a training printed. Slurm's own lines have words such as `StepId=7.0`."""
    return _MESSAGE.sub(b"", output)


def step_in(output: bytes) -> str | None:
    """The id that a job step has announced, as JOB.STEP, or None if it has not started."""
    started = _STARTED.search(output)
    return started[1].decode() if started else None


def scancel(job: str, *options: str) -> None:
    """End or signal a job or a step, if it still runs."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            ["scancel", *options, job],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SCANCEL_SECONDS,
            check=False,
        )


def _words_of(options: str) -> list[str]:
    with contextlib.suppress(ValueError):  # a quote is left open
        if isinstance(options, str) and (options.lstrip() or "-").startswith("-"):
            return shlex.split(options)
    raise InputError(
        'Give the options of srun as one text, such as "--partition=gpu --gpus=1", or "" for '
        f"none, not {quoted(options)}."
    )


def _has_option(words: Sequence[str], pattern: str) -> bool:
    return any(re.match(pattern, word) for word in words)
