"""Metrics in what a training prints: `accuracy=0.93`, or a JSON object, on a line."""

import contextlib
import json
import math
import re
from collections.abc import Callable

from archsift.runners.trial import Metrics, metrics_in

MAX_LINE_BYTES = 2**20
MAX_METRICS = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}[A-Za-z]")
_PROGRESS_BAR = re.compile(r"\[[0-9:<?]{2,20}, [^],]{1,20}(?:/s|s/\w+)[^]]{0,500}\]")
_PAIR = re.compile(
    r"(?<![\w./@-])([^\W\d][\w./@-]{0,99}+) ?= ?(?:tensor\(|np\.float\d\d\()?"
    r"((?>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)|[-+]?(?:nan|inf|infinity)|none|null)"
    r"(?!\w|[.,/:-][0-9])",
    re.IGNORECASE | re.ASCII,
)


class ReportReader:
    """Fed with output as it comes. Each metric's last value wins, and memory stays bounded.

    Args:
        on_line: Gets the metrics of each line that has any.
    """

    def __init__(self, on_line: Callable[[Metrics], object] = lambda metrics: None) -> None:
        self.metrics: Metrics = {}
        self._on_line = on_line
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        lines, _, unfinished = (self._unfinished + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        self._unfinished = unfinished[-MAX_LINE_BYTES:]
        if b"=" in lines or b"{" in lines:
            for line in _COLOUR.sub("", lines.decode(errors="replace")).split("\n"):
                if metrics := read_line(line):
                    self._keep(metrics)
                    self._on_line(metrics)

    def finish(self) -> Metrics:
        self.feed(b"\n")
        return self.metrics

    def _keep(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            # The newest names are kept, since the result comes last.
            self.metrics.pop(name, None)
            self.metrics[name] = value
            if len(self.metrics) > MAX_METRICS:
                del self.metrics[next(iter(self.metrics))]


def read_line(line: str) -> dict[str, float]:
    before, report = _split_off_object(line)
    if "=" not in before:
        return report
    # What a script prints may follow an unfinished progress bar on its line.
    pairs = _PAIR.findall(_PROGRESS_BAR.split(before)[-1])
    return {k: math.nan if v.lower() in ("none", "null") else float(v) for k, v in pairs} | report


def _split_off_object(line: str) -> tuple[str, dict[str, float]]:
    if line.rstrip().endswith("}") and (start := line.find("{")) >= 0:
        # The second spelling is a printed Python dict.
        for text in (line[start:], line[start:].replace("'", '"').replace(": nan", ": NaN")):
            with contextlib.suppress(ValueError, RecursionError):
                report = {k: math.nan if v is None else v for k, v in json.loads(text).items()}
                return line[:start], metrics_in(report)
    return line, {}
