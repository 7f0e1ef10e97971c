"""Readers that turn a training's bytes, printed or logged, into mentions of its metrics."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from archsift.channel import STEP, as_step
from archsift.errors import InputError, quoted
from archsift.runners.metrics.grammar import Mention, bracketed, mentions_in, number_in
from archsift.runners.metrics.tracking import MetricTracker
from archsift.runners.trial import UNNAMED, Form, Metrics, Outcome

MAX_LINE_BYTES = 2**20
"""The longest line that is read whole. More would let a flood of output take more memory."""
# What is still read of a longer line: its end, where a result may follow a flood.
_KEPT_BYTES = 2**12
_CUT_WORD = re.compile(rb"\S*")
# Progress bars go back over their text with these, so what follows is a new line.
_AS_LINE_ENDS = bytes.maketrans(b"\r\b", b"\n\n")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_MESSAGE = re.compile(
    r"(?P<place>\.py:[0-9]++: )\w{0,60}Warning: |\b[A-Z]\w{0,60}(?:Warning|Error): "
)
_FRAME = re.compile(r'File "[^"]{1,500}", line [0-9]')
# How Python indents the source that it quotes.
_WARNING_SOURCE = re.compile(r"  \S")
_FRAME_SOURCE = re.compile(r"(?:\[\w+\]: )?    ")
_SETTINGS = re.compile(r"(?:Namespace|Config|Arguments|Args)\(")
_SETTING = re.compile(r"\s*+\w++=.*,$")
# Keras shows running means in its bar, and the epoch's own values once the count is full.
_KERAS_BAR = re.compile(r"\s*+([0-9]{1,9})/([0-9]{1,9}|Unknown) (?:━|\[[=>.]|[0-9]++s )")
_BAR_TIMES = r"\[[0-9:<?]{2,20}, [^],]{1,20}(?:/s|s/\w)"
_TQDM_BAR = re.compile(rf"(?:^|[|:%]) *+[0-9][\w./]{{0,40}}+ {_BAR_TIMES}")
_PART_OF_BAR = re.compile(rf"{_BAR_TIMES}|[0-9]%\|[^|a-zA-Z=:]{{0,500}}+(?:\||$)|━[^━]*it/s")


class _LineReader(ABC):
    """Fed with bytes as they come, however they are cut up."""

    def __init__(self, scores: MetricTracker) -> None:
        self._scores = scores
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> None:
        """Read the lines that are now whole."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        for line in lines:
            self._read(line.decode(errors="replace"), is_torn=False)
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            self._read(self._unfinished.decode(errors="replace"), is_torn=True)
            end = self._unfinished[-_KEPT_BYTES:]
            self._unfinished = bytearray(_CUT_WORD.sub(b"", end, count=1))

    def finish(self, was_cut_short: bool = False) -> None:
        """Read the last line, which has no end.

        Args:
            was_cut_short: Whether the run was ended from outside, so that the line may be torn.
        """
        self._read(self._unfinished.decode(errors="replace"), is_torn=was_cut_short)
        self._unfinished.clear()

    @abstractmethod
    def _read(self, line: str, is_torn: bool) -> None: ...


class OutputReader(_LineReader):
    """Reads what a training prints, but for progress bars, settings, warnings and tracebacks."""

    _source: re.Pattern[str] | None = None
    """What the next line looks like, if it is quoted source code or one of a list of settings."""

    def feed(self, chunk: bytes) -> None:
        super().feed(chunk.replace(b"\r\n", b"\n").translate(_AS_LINE_ENDS))

    def _read(self, line: str, is_torn: bool) -> None:
        line = line and self._own_words(line)
        if "=" not in line and ":" not in line:
            return
        text = _without_bars_and_settings(line)
        mentions = mentions_in(text)
        if is_torn or _PART_OF_BAR.search(text):
            mentions = (mention._replace(value=None, is_sure=False) for mention in mentions)
        self._scores.add_line(mentions, line)

    def _own_words(self, line: str) -> str:
        line = _TERMINAL_CODE.sub("", line)
        source, self._source = self._source, None
        if source and source.match(line):
            self._source = None if source is _WARNING_SOURCE else source
            return ""
        if (bar := _KERAS_BAR.match(line)) and bar[1] != bar[2]:
            return ""
        if _FRAME.search(line):
            self._source = _FRAME_SOURCE
        elif line.endswith("(") and _SETTINGS.search(line):
            self._source = _SETTING
        elif ": " in line and (message := _MESSAGE.search(line)):
            self._source = _WARNING_SOURCE if message["place"] else None
            # With a mark, since the message may have cut into a value.
            return line[: message.start()] + "<...>"
        return line


def _without_bars_and_settings(line: str) -> str:
    line = line[max((end for _, end in bracketed(_TQDM_BAR, line)), default=0) :]
    kept, done = [], 0
    for start, end in bracketed(_SETTINGS, line):
        kept.append(line[done:start])
        done = end
    return " ".join([*kept, line[done:]])


class ChannelReader(_LineReader):
    """Reads the JSON lines of `archsift.log`."""

    def _read(self, line: str, is_torn: bool) -> None:
        if not line.strip():
            return
        try:
            record = json.loads(line, parse_int=float)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            # It may have held a newer value of any of them.
            names = [*self._scores.names_in(Form.CHANNEL), self._scores.metric]
            record = dict.fromkeys(filter(None, names), line)
        step = as_step(record.pop(STEP, None))
        mentions = [Mention(k, Form.CHANNEL, _logged_number(v)) for k, v in record.items()]
        self._scores.add_line(mentions, line, step)


def _logged_number(value: Any) -> float | None:
    if value is None:  # how most languages write NaN in JSON
        return math.nan
    return value if isinstance(value, float) else None


def read_words(words: Sequence[str]) -> Metrics:
    """The metrics in the words of a command line.

    Args:
        words: Each is a bare score such as "0.93", or a line such as "accuracy=0.93".

    Returns:
        The numbers by name. A bare score has the name `UNNAMED`.

    Raises:
        InputError: A word cannot be read, or two give one name different values.
    """
    metrics: Metrics = {}
    spellings: dict[str, str] = {}
    for word in words:
        for name, value in _read_word(word).items():
            known = spellings.setdefault(name.casefold(), name)
            if known not in metrics:
                metrics[known] = value
            elif metrics[known] != value:
                raise InputError(
                    f"The result gives {name or 'the score'} twice, as {metrics[known]:g} and "
                    f"{value:g}. Give one value."
                )
    return metrics


def _read_word(word: str) -> Metrics:
    word = _TERMINAL_CODE.sub("", word).strip()
    if (number := number_in(word)) is not None:
        return {UNNAMED: number}
    scores = MetricTracker()
    reader = OutputReader(scores)
    reader.feed(word.encode(errors="replace") + b"\n")
    outcome = scores.outcome(Outcome())
    # A colon is also how messages begin, as in "note: 12 warnings generated."
    is_prose = not scores.names_in(Form.EQUALS) and number_in(word.rpartition(":")[2]) is None
    if not outcome.metrics or outcome.unreadable or is_prose:
        raise InputError(f"Cannot read the result {quoted(word)}. Write 0.93, or accuracy=0.93.")
    return outcome.metrics
