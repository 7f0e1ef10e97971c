"""Running a method once: quietly, on one thread, and not again if the run was kept."""

import contextlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from archsift.benchmarks.summaries import Row
from archsift.surrogates.threads import one_thread


def kept(file: Path | None, run: Callable[[], Row]) -> Row:
    """What `run` returns, unless `file` has it already. Without a file, nothing is kept."""
    if file and file.exists():
        return json.loads(file.read_text())
    result = run()
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part")  # an interruption must not leave half a file to be read
        partial.write_text(json.dumps(result))
        partial.replace(file)
    return result


@contextlib.contextmanager
def quiet_on_one_thread() -> Iterator[None]:
    """Thousands of replayed trials would each have something to say."""
    log = logging.getLogger("archsift")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with one_thread(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)
