"""Options that several commands share."""

import contextlib
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import option

import archsift
from archsift.errors import InputError, given

NOTHING_LEFT = 3
"""The exit code of `ask` and `report` when there is no more to train."""
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
_OBJECTIVE = re.compile(r"(min|max)(?:imi[sz]e)?\s*:\s*([^,]+)", re.IGNORECASE)

_DURATION = re.compile(r"(?:([0-9.]+)d)?(?:([0-9.]+)h)?(?:([0-9.]+)m(?:in)?)?(?:([0-9.]+)s)?")
_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])")
_UNIT_SECONDS = (86_400, 3600, 60, 1)

SPACE_HELP = "A TOML file, FILE.py:NAME, nasbench101 or nasbench201."
space = partial(option, "--space", metavar="SPACE", help=SPACE_HELP)
metric = partial(option, "--metric", metavar="NAME", help="The name of the score.")
seed = partial(option, "--seed", type=int, help="The same seed gives the same choices.")
budget = partial(option, "--budget", type=COUNT, help="The study's total of full trainings.")
minimize = option(
    "--minimize/--maximize", default=None, help="Whether lower or higher scores are better."
)
score = option(
    "--score",
    type=click.Choice(["last", "best", "mean"]),
    help="Which of a training's reports counts: the last (default), the best, or the mean of its "
    "--steps, which are then folds or seeds.",
)
steps = option(
    "--steps", type=COUNT, help="The steps, such as epochs, of a full training. Stops poor ones."
)
resumable = option(
    "--resumable/--no-resumable",
    default=None,
    help="A training can end at {until}, and go on from its checkpoint in {checkpoint}.",
)
shorten = option(
    "--shorten/--no-shorten",
    default=None,
    help="Screen by short trainings. Each call is a whole schedule of {steps} steps.",
)
warmup = option(
    "--warmup", type=click.IntRange(0), help="The steps within which no training is judged."
)
limits = option(
    "--limit", "limits", multiple=True, metavar="RULE", help='Such as "params<=5e6"; repeat it.'
)
objectives = option(
    "--objective",
    "objectives",
    multiple=True,
    metavar="min:NAME",
    help="A further objective: min:NAME or max:NAME.",
)
priors = option(
    "--prior",
    "priors",
    multiple=True,
    metavar="RUN",
    help="An earlier study that guides this one; repeat it.",
)
baseline = option(
    "--baseline",
    metavar="ARCH",
    help="Your present model. It is trained first, and the winner is compared with it.",
)
strategy = option(
    "--strategy", help="guided (default), published, evolution, genetic, annealing or random."
)
predictor = option("--predictor", help="gp (default), assessor, or one of your own.")
part_name = option(
    "--study",
    "--sheet",
    "name",
    metavar="NAME",
    help="Which study of an Optuna storage, or which sheet of a workbook.",
)
finished = option(
    "--finished",
    metavar="all|none|ROWS",
    help="Which runs finished, of those that the source leaves in doubt.",
)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
run = click.argument("run", type=PATH)


def seconds_in(text: str) -> float:
    """A duration such as 8h, 1h30m or 8:00:00. A bare number is seconds, as for --timeout."""
    bare = "".join(text.lower().split())
    match = _CLOCK.fullmatch(bare) or _DURATION.fullmatch(
        bare + "s" * bare.replace(".", "").isdigit()
    )
    with contextlib.suppress(ValueError):
        parts = zip(match.groups("0"), _UNIT_SECONDS, strict=True) if match else ()
        if seconds := sum(float(count) * unit for count, unit in parts):
            return seconds
    raise InputError(f"Cannot read the time {text!r}. Write it like 8h, 1h30m, 90s or 8:00:00.")


def goal_options(
    run: Path | None,
    metric: str | None,
    minimize: bool | None,
    objectives: Sequence[str] = (),
    limits: Sequence[str] = (),
    priors: Sequence[str] = (),
) -> dict[str, Any]:
    """A study's arguments. What is not given keeps its stored value, and `""` lifts them all."""
    from archsift.study.settings import check_direction

    direction = None if minimize is None else "minimize" if minimize else "maximize"
    options: dict[str, Any] = {"metric": metric, "direction": direction}
    if objectives:
        stored = stored_settings(run)
        score = {"direction": "maximize"} | stored | given(**options)
        if metric and not direction and metric != stored.get("metric"):
            check_direction(metric, score["direction"])
        if not score.get("metric"):
            raise InputError("--objective adds to the score. Name that too, with --metric.")
        options["objectives"] = {score["metric"]: score["direction"]}
    for objective in filter(None, objectives):
        match = _OBJECTIVE.fullmatch(objective.strip())
        if not match or match[2] in options["objectives"]:
            raise InputError(
                "Give each further objective once, with an --objective of its own, "
                f"as min:NAME or max:NAME, not {objective!r}."
            )
        options["objectives"][match[2]] = f"{match[1].lower()}imize"
    lists = {"limits": limits, "prior": priors}
    return options | {name: list(filter(None, texts)) for name, texts in lists.items() if texts}


def stored_study(run: Path | None) -> archsift.Study | None:
    from archsift.study.storage.sqlite import FILE_NAME

    return archsift.Study.load(run) if run and (run / FILE_NAME).is_file() else None


def stored_settings(run: Path | None) -> dict[str, Any]:
    """Empty where the folder holds no study."""
    return vars(study.settings) if (study := stored_study(run)) else {}


def open_study(run: Path, space: str | None, **settings: Any) -> archsift.Study:
    """The study in `run`. With a space, it is created if need be."""
    if space is None:
        return archsift.Study.load(run, **settings)
    return archsift.Study(archsift.load_space(space), path=run, **settings)
