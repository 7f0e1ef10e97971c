"""Reading the baseline that a user names, and refusing one that could never have a result."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from archsift.errors import ArchError, InputError, quoted
from archsift.spaces import Config, Space, space_from_description
from archsift.spaces.projection.revision import carry_over
from archsift.study.snapshot import Snapshot
from archsift.study.storage.record import Record

_REMEDY = (
    "Widen the space so that it holds the baseline: a limit can still keep the search from it. "
    'Or name another, or drop it with --baseline "" (baseline="").'
)


def baseline_setting(arch: Any, space: Space | None, record: Record) -> dict[str, Config | None]:
    """What to store. `arch` and `space` are None where they were not given."""
    if arch is None:
        # Without trials, a study keeps no former space from which the baseline could be carried.
        if space is None or record.entries or not (arch := record.settings.get("baseline")):
            return {}
    elif isinstance(arch, str | Mapping) and not arch:
        return {"baseline": None}
    space = space or space_from_description(record.settings["space"])
    try:
        (config,) = space.configs(space.parse([arch]))
    except ArchError as error:
        if (tried := _among_trials(arch, space, record)) is None:
            raise InputError(f"The baseline is not in the space. {error} {_REMEDY}") from None
        config = tried
    return {"baseline": json.loads(json.dumps(config))}


def check_baseline(snapshot: Snapshot) -> None:
    goal = snapshot.goal
    if goal.baseline is None or goal.can_train_baseline or goal.baseline_key in snapshot.keys:
        return
    raise InputError(
        f"The baseline {quoted(goal.cover.format(goal.baseline)[0])} is not in the space: it has a "
        f"value that is not offered, breaks a rule, or has no path from input to output. {_REMEDY}"
    )


def _among_trials(arch: Any, space: Space, record: Record) -> Config | None:
    """A script names its baseline at every resume, also after the space has been narrowed."""
    if not record.entries:
        return None
    configs = [entry.config for entry in record.entries]
    former = [*record.earlier_spaces, record.settings["space"]]
    revision = carry_over(space.without_rules, former, configs)
    with contextlib.suppress(ArchError):
        cover = revision.space
        key = cover.keys(cover.parse([arch])).item()
        return dict(zip(cover.keys(revision.genes).tolist(), configs, strict=True)).get(key)
    return None
