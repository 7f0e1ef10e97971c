"""Where progress is drawn: the last rows of a terminal, or one output of a notebook's cell.

Neither replaces `sys.stdout` or `sys.stderr`, so a training's own output goes where it always did.
"""

import contextlib
import html
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

_BAR_WIDTH = 20
# What a terminal is taken to have if it does not know its size.
_USUAL_COLUMNS, _USUAL_ROWS = 80, 24

# Control sequences of the VT100.
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
_DOWN, _UP = "\x1bD", "\x1b[A"  # down scrolls at the last row, and both keep the column
_ERASE_ROW, _ERASE_BELOW = "\x1b[2K", "\x1b[J"
_PLAIN_STYLE, _SCROLL_ALL_ROWS = "\x1b[m", "\x1b[r"
_RELEASE = _SAVE_CURSOR + _SCROLL_ALL_ROWS + _RESTORE_CURSOR + _ERASE_BELOW

# A terminal has one foot, so a search within a search, or beside it in a thread, draws nothing.
_foot = threading.Lock()


class View(NamedTuple):
    share: float
    """How much of the bar is filled, from 0 to 1."""
    heading: str
    details: Sequence[str]

    def lines(self) -> list[str]:
        filled = int(self.share * _BAR_WIDTH)
        return [f"{'█' * filled}{'░' * (_BAR_WIDTH - filled)} {self.heading}", *self.details]


class Screen(Protocol):
    def show(self, view: View) -> None:
        """Replace the view that was shown before."""

    def leave(self, view: View) -> None:
        """Show the last view, which stays."""


@contextlib.contextmanager
def watched_screen() -> Iterator[Screen | None]:
    """The notebook or terminal that this process shows in. None in a pipe or a log."""
    ipython = sys.modules.get("IPython")  # every notebook has imported it
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        yield _Notebook()
    elif _is_on_terminal() and _foot.acquire(blocking=False):
        try:
            with _released_if_killed(sys.stderr.fileno()):
                yield _Terminal(sys.stderr.fileno(), sys.stderr.encoding)
        finally:
            _foot.release()
    else:
        yield None


class _Notebook:
    """One output that is updated in place, which needs no widgets."""

    def __init__(self) -> None:
        self._output: Any = None
        self._shown: View | None = None

    def show(self, view: View) -> None:
        from IPython.display import display

        if view == self._shown:
            return
        text = "<br>".join(map(html.escape, [view.heading, *view.details]))
        bar = f'<progress value="{view.share:.3f}" aria-label="Search"></progress>'
        forms = {"text/plain": "\n".join(view.lines()), "text/html": as_output(f"{bar} {text}")}
        if self._output:
            self._output.update(forms, raw=True)
        else:
            self._output = display(forms, raw=True, display_id=True)
        self._shown = view

    leave = show


def as_output(content: str) -> str:
    """HTML for a notebook, in which text between dollar signs is not set as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


class _Terminal:
    """The view has the last rows to itself, and only the rows above them scroll.

    So the terminal keeps the two apart, whoever writes: print, tqdm, a C library or a subprocess.
    """

    def __init__(self, descriptor: int, encoding: str) -> None:
        self._descriptor, self._encoding = descriptor, encoding
        self._height = 0
        self._layout: tuple[int, int, int] | None = None

    def show(self, view: View) -> None:
        columns, rows = self._size()
        lines = view.lines()
        # It never shrinks while there is room, so that the text above it does not jump.
        self._height = height = min(max(self._height, len(lines)), rows // 2)
        codes = []
        if self._layout != (columns, rows, height):
            self._layout = columns, rows, height
            codes += [_RELEASE, _DOWN * height, _UP * height]
        codes += [_SAVE_CURSOR, _PLAIN_STYLE, f"\x1b[1;{rows - height}r"]
        for row, line in enumerate([*lines, *[""] * height][:height], rows - height + 1):
            codes += [f"\x1b[{row};1H", _ERASE_ROW, self._fitted(line, columns)]
        self._write("".join([*codes, _RESTORE_CURSOR]))

    def leave(self, view: View) -> None:
        columns, _ = self._size()
        # A row's worth of spaces wraps only if a training has left its line unfinished.
        fresh_line = " " * columns + "\r" + _ERASE_ROW
        text = "".join(f"{self._fitted(line, columns)}\n" for line in view.lines())
        self._write(_RELEASE + fresh_line + text)

    def _size(self) -> tuple[int, int]:
        columns = rows = 0
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(self._descriptor)
        return columns or _USUAL_COLUMNS, rows or _USUAL_ROWS

    def _fitted(self, line: str, columns: int) -> str:
        from rich.text import Text

        text = Text("".join(sign if sign.isprintable() else " " for sign in line))
        text.truncate(max(columns - 1, 1), overflow="ellipsis")
        is_unicode = self._encoding.lower().startswith("utf")
        return text.plain if is_unicode else text.plain.translate(str.maketrans("█░…", "#-~"))

    def _write(self, text: str) -> None:
        """In one call, so that nobody's output lands while the cursor is away."""
        with contextlib.suppress(OSError):  # a lost terminal must not end the trainings
            os.write(self._descriptor, text.encode(self._encoding, "replace"))


def _is_on_terminal() -> bool:
    try:
        if not (sys.stderr.isatty() and os.isatty(sys.stderr.fileno())):
            return False
    except (AttributeError, OSError, ValueError):  # it is None, closed, or no real file
        return False
    from rich.console import Console
    from rich.file_proxy import FileProxy

    if isinstance(sys.stderr, FileProxy):  # a live display of rich's has the terminal already
        return False
    console = Console(stderr=True, force_terminal=True)
    return not (console.is_dumb_terminal or console.legacy_windows)


@contextlib.contextmanager
def _released_if_killed(descriptor: int) -> Iterator[None]:
    """A crash, or a kill for lack of memory, would leave the shell without its last rows.

    So a small process waits for its input to close, as it does when this one dies.
    """
    program = f"import os; os.read(0, 1); os.write(1, {_RELEASE.encode()!r})"
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", program],
        stdin=subprocess.PIPE,
        stdout=descriptor,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of the reach of Ctrl-C
    ) as guard:
        try:
            yield
        finally:
            guard.kill()
