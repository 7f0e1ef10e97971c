"""Where the progress bar is drawn: on a terminal, or in one output of a notebook's cell."""

import contextlib
import functools
import html
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TextIO

from archsift.formatting import printable

if TYPE_CHECKING:
    from rich.text import Text

_BAR_WIDTH, _SHORT_BAR_WIDTH = 20, 10
# Drawing costs more than printing, so a training that prints a flood does not get a bar each line.
_LEAST_SECONDS_APART = 0.05

# A terminal has room for one bar, so a search within a search, or in another thread, draws none.
_terminal_in_use = threading.Lock()


class View(NamedTuple):
    share: float
    """How much of the bar is filled, from 0 to 1."""
    heading: str
    details: Sequence[str]
    gist: Sequence[str] = ()
    """A few words that stand for the details where there is only one line."""

    def lines(self) -> list[str]:
        return [f"{self.bar(_BAR_WIDTH)} {self.heading}", *self.details]

    def one_line(self) -> str:
        return f"{self.bar(_SHORT_BAR_WIDTH)} {', '.join([self.heading, *self.gist])}"

    def bar(self, width: int) -> str:
        filled = int(self.share * width)
        return "█" * filled + "░" * (width - filled)


class Screen(Protocol):
    def show(self, view: View) -> None:
        """Replace the view that was shown before."""

    def leave(self, view: View) -> None:
        """Show the last view, which stays."""


@contextlib.contextmanager
def watched_screen(is_shared: bool) -> Iterator[Screen | None]:
    """The notebook or terminal that this process shows in. None in a pipe or a log.

    `is_shared` says whether trainings may write to it too.
    """
    ipython = sys.modules.get("IPython")  # every notebook has imported it
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        yield _Notebook()
    elif _can_draw_on_terminal() and _terminal_in_use.acquire(blocking=False):
        try:
            # What goes into a pipe may come back to the terminal, as it does through `tee`.
            is_piped = not _is_terminal(sys.stdout) and not _is_file(sys.stdout)
            with _Terminal(is_one_line=is_shared or is_piped).opened() as terminal:
                yield terminal
        finally:
            _terminal_in_use.release()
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
    """Rich's live display, which steps aside while Python writes to the terminal.

    Rich's own redirection is off, since it reads a print as markup, wraps it, and gives each update
    of a tqdm bar a line. What a C library or a subprocess writes cannot be seen, and a display of
    several lines would erase it. So where that is likely, the display has one line.
    """

    def __init__(self, is_one_line: bool) -> None:
        from rich.console import Console
        from rich.live import Live

        self._is_one_line = is_one_line
        # A file of its own tells Rich's writes from everyone else's.
        self._file = os.fdopen(
            sys.stderr.fileno(), "w", encoding=sys.stderr.encoding, errors="replace", closefd=False
        )
        self._console = Console(file=self._file, force_terminal=True, force_interactive=True)
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._lock, self._process = threading.RLock(), os.getpid()
        self._view: View | None = None
        self._is_drawn, self._drawn_at = False, 0.0
        self._mid_line: TextIO | None = None
        """The stream whose line is unfinished. Drawing would erase that line."""
        self._missed: View | None = None
        """The latest view that such a line kept from being drawn."""
        self._printed_bar = ""

    @contextlib.contextmanager
    def opened(self) -> Iterator[_Terminal]:
        with contextlib.ExitStack() as stack:
            stack.callback(self._close)
            for stream in {sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__}:
                if isinstance(stream, io.TextIOWrapper) and _is_terminal(stream):
                    stack.enter_context(_writing_through(self._write, stream))
            with self._drawing():
                self._live.start()
                self._console.show_cursor()  # or a kill would leave it hidden
            yield self

    def show(self, view: View) -> None:
        with self._drawing():
            self._view = view
            if self._mid_line:
                self._missed = view
            else:
                self._draw(view)

    def leave(self, view: View) -> None:
        with self._drawing():
            self._view, self._missed, self._is_drawn = None, None, False
            if self._mid_line:
                self._mid_line.flush()
                self._file.write("\n")
            self._live.update(self._as_text(view.lines()))
            self._live.stop()

    def _write(self, stream: TextIO, write: Callable[[str], int], text: str) -> int:
        # A forked process, such as a data loader's, may have inherited the lock while it was held.
        if not text or os.getpid() != self._process:
            return write(text)
        with self._lock:
            if self._is_drawn:
                with self._drawing():
                    self._is_drawn = False
                    self._live.update("", refresh=True)
            if self._mid_line and self._mid_line is not stream:
                self._mid_line.flush()  # or its text would land later, behind the bar
            count = write(text)
            self._mid_line = None if text.endswith("\n") else stream
            if not self._mid_line:
                stream.flush()
                self._come_back()
            return count

    def _come_back(self) -> None:
        missed, self._missed = self._missed, None
        # Behind one tqdm bar after another, ours would never be seen. So it is printed as it grows.
        if missed and missed.bar(_BAR_WIDTH) != self._printed_bar:
            self._printed_bar = missed.bar(_BAR_WIDTH)
            with self._drawing():
                self._console.print(self._as_text([missed.one_line()]))
        if self._view and time.monotonic() - self._drawn_at > _LEAST_SECONDS_APART:
            self.show(self._view)

    def _draw(self, view: View) -> None:
        text = self._as_text([view.one_line()] if self._is_one_line else view.lines())
        if self._is_one_line:
            # After a full line, whatever is written unseen starts a new one.
            text.truncate(self._console.width, overflow="ellipsis", pad=True)
        self._is_drawn, self._drawn_at = True, time.monotonic()
        self._live.update(text, refresh=True)

    def _as_text(self, lines: Sequence[str]) -> Text:
        """Users' names may hold markup or control codes, which must do nothing."""
        from rich.text import Text

        plain = "\n".join(map(printable, lines))
        if self._console.options.ascii_only:
            return Text(plain.translate(str.maketrans("█░", "#-")), no_wrap=True, overflow="crop")
        return Text(plain, no_wrap=True, overflow="ellipsis")

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        with self._lock, contextlib.suppress(OSError):  # a lost terminal must not end the trainings
            yield

    def _close(self) -> None:
        with self._drawing(), self._file:
            self._live.stop()


@contextlib.contextmanager
def _writing_through(through: Callable[..., int], stream: Any) -> Iterator[None]:
    """Meanwhile, `stream.write(text)` calls `through(stream, its earlier write, text)`.

    The stream stays the same object, so this reaches whoever holds it, such as a logging handler.
    """
    write = stream.write
    stream.write = ours = functools.partial(through, stream, write)
    try:
        yield
    finally:
        if stream.write is ours:  # or else another library has wrapped it since
            stream.write = write


def _can_draw_on_terminal() -> bool:
    if not _is_terminal(sys.stderr):
        return False
    from rich.console import Console
    from rich.file_proxy import FileProxy

    if isinstance(sys.stderr, FileProxy):  # another live display has the terminal already
        return False
    console = Console(stderr=True, force_terminal=True)
    return not (console.is_dumb_terminal or console.legacy_windows)


def _is_terminal(stream: TextIO) -> bool:
    try:
        return stream.isatty() and os.isatty(stream.fileno())
    except AttributeError, OSError, ValueError:  # it is None, closed, or no real file
        return False


def _is_file(stream: TextIO) -> bool:
    try:
        return stream.seekable()
    except AttributeError, OSError, ValueError:
        return False
