"""Which rows belong to one training, where a file has a row for each epoch or step."""

import collections
import math
import re
from collections.abc import Hashable, Iterable, Sequence

Step = tuple[float, ...]
"""A row's value in each column that counts progress, with -inf where it has none."""

# A training that is cut short by its own early stopping has mostly come further than this share
# of the longest. A higher share would catch more crashes, and drop more runs that ended well.
_WELL_BEFORE = 0.5
_SETS_LENGTH = re.compile("epoch|step|iter|batch|patience|^bs$", re.IGNORECASE)


def split_curves(
    groups: Sequence[Hashable], steps: Sequence[Step], has_score: Sequence[bool]
) -> list[list[int]]:
    """Each training's rows, with its last step last, in the order of those last rows.

    Args:
        groups: For each row, what it shares with the other rows of its training.
        steps: How far the training was, in each row.
        has_score: Whether each row has the score.
    """
    scored = {(g, step) for g, step, has in zip(groups, steps, has_score, strict=True) if has}
    curves, grouped = [], collections.defaultdict(list)
    for row, (group, step) in enumerate(zip(groups, steps, strict=True)):
        if max(step, default=-math.inf) == -math.inf:
            curves.append([row])
        # Loggers write a step's training and validation metrics on separate rows.
        elif has_score[row] or (group, step) not in scored:
            grouped[group].append(row)
    for rows in grouped.values():
        curves += _repeats(rows, steps)
    return sorted(curves, key=lambda curve: curve[-1])


def _repeats(rows: list[int], steps: Sequence[Step]) -> list[list[int]]:
    """A step that comes twice belongs to two trainings, as with two seeds."""
    count = max(collections.Counter(steps[row] for row in rows).values())
    in_turn = [[rows[0]]]
    for row in rows[1:]:
        if steps[row] > steps[in_turn[-1][-1]]:
            in_turn[-1].append(row)
        else:
            in_turn.append([row])
    if len(in_turn) == count:
        return in_turn
    # They do not follow one another, so the nth row of a step is the nth training's.
    curves: list[list[int]] = [[] for _ in range(count)]
    seen: collections.Counter[Step] = collections.Counter()
    for row in sorted(rows, key=steps.__getitem__):
        curves[seen[steps[row]]].append(row)
        seen[steps[row]] += 1
    return curves


def cut_short(lengths: Sequence[float], choices: Iterable[str]) -> list[bool]:
    """Whether each curve is plainly unfinished.

    That takes a full length that most curves share, and no choice that may set the length.
    """
    longest = max(lengths)
    is_usual = 2 * sum(length == longest for length in lengths) > len(lengths)
    can_tell = is_usual and not any(map(_SETS_LENGTH.search, choices))
    return [can_tell and -math.inf < length < _WELL_BEFORE * longest for length in lengths]
