"""Whether a run finished, by what its row says."""

from collections.abc import Sequence

from archsift.errors import quoted
from archsift.tables.sheets import fold

STATE_COLUMNS = ("state", "status")
# Any other word counts as unfinished, so that a state that is new to us cannot win.
FINISHED = (
    *("complete", "completed", "finished", "done", "ok"),
    *("success", "successful", "succeeded"),
)
_TRUE = ("true", "1", "1.0", "yes")


def by_state(cells: Sequence[str], is_export: bool, is_ray: bool) -> list[str | None]:
    """Why each row's run is unfinished, or None. Only people leave a good run's state empty."""
    finished = set(FINISHED)
    if is_ray:
        finished.add("terminated")
    if not is_export:
        finished.add("")
    words = [fold(cell).removeprefix("trialstate.") for cell in cells]
    return [
        None if word in finished else quoted(word or "with no state", 40).strip("'")
        for word in words
    ]


def by_done(cells: Sequence[str], iterations: Sequence[float] | None) -> list[str | None]:
    """The same from Ray Tune's `done`, for the last row of each run.

    Ray sets it when Ray ends a trial: by a stopping rule, or by a scheduler that prunes it. A
    function that returns by itself keeps False, like one that crashed. So where the longest runs
    all have False, they are the ones that finished.
    """
    done = [fold(cell) in _TRUE for cell in cells]
    if iterations is not None:
        longest = max(iterations)
        is_full = [count == longest for count in iterations]
        if longest > 0 and not any(d and full for d, full in zip(done, is_full, strict=True)):
            return [None if full else "ended early" for full in is_full]
    return [None if is_done else "not done" for is_done in done]
