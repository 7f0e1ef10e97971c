"""Which rows belong to one training, where a file has a row for each epoch or step."""

import collections
import itertools
import math
from collections.abc import Hashable, Sequence

Step = tuple[float, ...]
"""A row's value in each column that counts progress, with -inf where it has none."""


def last_rows(
    groups: Sequence[Hashable], steps: Sequence[Step], has_score: Sequence[bool]
) -> list[int]:
    """The row of each training's last step, in the file's order.

    Args:
        groups: For each row, what it shares with the other rows of its training.
        steps: How far the training was, in each row.
        has_score: Whether each row has the score.
    """
    scored = {(g, step) for g, step, has in zip(groups, steps, has_score, strict=True) if has}
    ends, grouped = [], collections.defaultdict(list)
    for row, (group, step) in enumerate(zip(groups, steps, strict=True)):
        if max(step, default=-math.inf) == -math.inf:
            ends.append(row)
        # Loggers write a step's training and validation metrics on separate rows.
        elif has_score[row] or (group, step) not in scored:
            grouped[group].append(row)
    for rows in grouped.values():
        ends += _ends_of_repeats(rows, steps)
    return sorted(ends)


def _ends_of_repeats(rows: list[int], steps: Sequence[Step]) -> list[int]:
    """A step that comes twice belongs to two trainings, as with two seeds."""
    by_step = collections.defaultdict(list)
    for row in rows:
        by_step[steps[row]].append(row)
    restarts = [row for row, later in itertools.pairwise(rows) if steps[later] <= steps[row]]
    if len(restarts) + 1 == max(map(len, by_step.values())):
        return [*restarts, rows[-1]]
    # They do not follow one another, so the nth row of a step is the nth training's.
    ends = {nth: row for step in sorted(by_step) for nth, row in enumerate(by_step[step])}
    return list(ends.values())
