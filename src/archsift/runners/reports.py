"""Metrics in what a training prints: `accuracy=0.93`, or a JSON object, on a line."""

import json
import math
import re

from archsift.runners.trial import numbers_in

MAX_LINE_BYTES = 2**20
MAX_METRICS = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}[A-Za-z]")
_PROGRESS_BAR = re.compile(r"\d%\||it/s|s/it")
_PAIR = re.compile(
    r"(?<![\w./@-])([^\W\d][\w./@-]{0,99}+) ?= ?(?:tensor\(|np\.float\d\d\()?"
    r"((?>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)|[-+]?(?:nan|inf|infinity)|none|null)"
    r"(?!\w|[.,/:-][0-9])",
    re.IGNORECASE | re.ASCII,
)


class ReportReader:
    """Fed with output as it comes. Each metric's last value wins, and memory stays bounded."""

    def __init__(self) -> None:
        self.metrics: dict[str, float] = {}
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        lines, _, unfinished = (self._unfinished + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        self._unfinished = unfinished[-MAX_LINE_BYTES:]
        if b"=" in lines or b"{" in lines:
            for line in _COLOUR.sub("", lines.decode(errors="replace")).split("\n"):
                for name, value in read_line(line).items():
                    # The newest names are kept, since the result comes last.
                    self.metrics.pop(name, None)
                    self.metrics[name] = value
                    if len(self.metrics) > MAX_METRICS:
                        del self.metrics[next(iter(self.metrics))]

    def finish(self) -> dict[str, float]:
        self.feed(b"\n")
        return self.metrics


def read_line(line: str) -> dict[str, float]:
    if line.rstrip().endswith("}") and "{" in line:
        text = line[line.index("{") :]
        # The second spelling is a printed Python dict.
        for spelling in (text, text.replace("'", '"').replace(": nan", ": NaN")):
            try:
                report = json.loads(spelling)
            except (ValueError, RecursionError):
                continue
            return numbers_in({k: math.nan if v is None else v for k, v in report.items()})
    if "=" not in line or _PROGRESS_BAR.search(line):
        return {}
    return {
        name: math.nan if value.lower() in ("none", "null") else float(value)
        for name, value in _PAIR.findall(line)
    }
