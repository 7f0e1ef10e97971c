"""Which of a run's mentions of each metric counts, and which of them are reports."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable

from archsift.runners.grammar import Mention, is_aside
from archsift.runners.trial import UNNAMED, Form, Metrics, Outcome, Report

MAX_METRICS = 1000
"""The names that are kept. A script that prints ever new ones must not fill the memory."""
MAX_REPORTS = 10_000
"""In each form. A script that prints its score for every batch must not swamp the study."""
MAX_SHOWN = 300
"""The characters that are kept of a line that cannot be read."""


@dataclasses.dataclass
class _Series:
    """What a run has said about one name."""

    name: str
    last: Mention
    """The last mention in the most explicit form."""
    line: str = ""
    extremes: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    """The lowest and highest finite values in that form, by label."""
    latest: dict[str, float | None] = dataclasses.field(default_factory=dict)
    """The last value in any form by label, the newest last."""

    def add(self, mention: Mention, line: str) -> None:
        if not mention.is_sure:
            if _same(mention.value, self.last.value) and self.latest:
                return
            mention = mention._replace(value=None)
        self.latest.pop(mention.label, None)
        self.latest[mention.label] = mention.value
        if mention.form < self.last.form:
            return
        if mention.form > self.last.form:
            self.extremes.clear()
        self.last, self.line = mention, _excerpt(line, mention.name)
        if (value := mention.value) is not None and math.isfinite(value):
            lowest, highest = self.extremes.get(mention.label, (value, value))
            self.extremes[mention.label] = min(lowest, value), max(highest, value)

    @property
    def value(self) -> float | None:
        """None where the last mention cannot be read, or is an aside that another contradicts."""
        if is_aside(self.last.label):
            others = [value for label, value in self.latest.items() if label != self.last.label]
            if others and not _same(others[-1], self.last.value):
                return None
        return self.last.value


class Scores:
    """Takes a run's mentions line by line. Memory stays bounded.

    Args:
        metric: The name of the score. A line that gives it a value is a report.
        on_report: Gets each report, at most one for a line.
        given: The numbers that the training was given. Printed back, they are no metrics.
    """

    def __init__(
        self,
        metric: str | None = None,
        on_report: Callable[[Report], object] = lambda report: None,
        given: Metrics | None = None,
    ) -> None:
        self.metric, self.on_report = metric, on_report
        self._score_name = metric or UNNAMED
        self._watched = self._score_name.casefold()
        self._given = {name.casefold(): value for name, value in (given or {}).items()}
        self._series: dict[str, _Series] = {}
        self._reports: Counter[Form] = Counter()

    def add_line(self, mentions: Iterable[Mention], line: str, step: int | None = None) -> None:
        """Take in one line, and pass on its report if it gives the score a value.

        Args:
            mentions: The line's mentions, from left to right.
            line: Its text, which is kept to show where a value cannot be read.
            step: The step that it names, if any.
        """
        on_line: dict[str, Mention] = {}
        for mention in mentions:
            key = mention.name.casefold()
            if key in on_line:
                on_line[key] = _reconciled(on_line[key], mention)
            elif not mention.is_faint or self._is_metric(key, mention):
                on_line[key] = mention
        for key, mention in on_line.items():
            self._touch(key, mention).add(mention, line)
        if self._watched in on_line and on_line[self._watched].is_sure:
            self._report(on_line[self._watched].form, on_line, step)

    def names_in(self, form: Form) -> list[str]:
        """The names whose most explicit mention has a form.

        Args:
            form: The way of reporting.
        """
        return [series.name for series in self._series.values() if series.last.form == form]

    def _add_returned(self, metrics: Metrics) -> None:
        """What a function returns is its last word, and no report."""
        for name, value in metrics.items():
            is_logged_score = name == UNNAMED and self._watched in self._series
            mention = Mention(self._score_name if is_logged_score else name, Form.CHANNEL, value)
            self._touch(mention.name.casefold(), mention).add(mention, "")

    def outcome(self, ending: Outcome) -> Outcome:
        """Put together all that the run has said.

        Args:
            ending: How it ended, with the metrics that it returned. Those overrule any mention.

        Returns:
            `ending`, with the last, lowest and highest value of every metric.
        """
        if not self._series:
            return ending
        self._add_returned(ending.metrics)
        outcome = Outcome(cause=ending.cause, message=ending.message)
        for series in self._series.values():
            name, value = series.name, series.value
            if value is None:
                outcome.unreadable[name] = series.line
            elif not self._is_echo(series):
                outcome.metrics[name] = value
                lowest, highest = series.extremes.get(series.last.label, (None, None))
                if lowest is not None and lowest != value:
                    outcome.lowest[name] = lowest
                if highest is not None and highest != value:
                    outcome.highest[name] = highest
        return outcome

    def _is_metric(self, key: str, mention: Mention) -> bool:
        """Whether a faint mention counts. One of the score may be all that is left of a report."""
        may_be_torn = mention.form == Form.EQUALS and mention.value is None
        return key in self._series or (key == self._watched and may_be_torn)

    def _touch(self, key: str, mention: Mention) -> _Series:
        """The newest names are kept, since the result comes last, and the score always is."""
        name = self._score_name if key == self._watched else mention.name
        series = self._series.pop(key) if key in self._series else _Series(name, mention)
        self._series[key] = series
        if len(self._series) > MAX_METRICS:
            del self._series[next(old for old in self._series if old != self._watched)]
        return series

    def _report(self, form: Form, keys: Iterable[str], step: int | None) -> None:
        metrics: Metrics = {}
        for key in keys:
            series = self._series.get(key)
            if series is None or series.last.form != form or self._is_echo(series):
                continue
            if (value := series.value) is not None:
                metrics[series.name] = value
        if self._score_name in metrics and self._reports[form] < MAX_REPORTS:
            self._reports[form] += 1
            self.on_report(Report(metrics, step, int(form)))

    def _is_echo(self, series: _Series) -> bool:
        is_printed = series.last.form != Form.CHANNEL
        return is_printed and self._given.get(series.name.casefold()) == series.value


def _reconciled(first: Mention, second: Mention) -> Mention:
    """What two mentions of a name on one line come to."""
    if first.form != second.form:
        return max(first, second, key=lambda mention: mention.form)
    if first.is_sure != second.is_sure and (first.is_faint or second.is_faint):
        sure, unsure = (first, second) if first.is_sure else (second, first)
        if unsure.value is not None:  # a dict's own key, beside the same key in a dict within it
            return sure
    if not _same(first.value, second.value):
        return second._replace(value=None)
    return first if first.is_sure else second


def _same(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return False
    return one == other or (math.isnan(one) and math.isnan(other))


def _excerpt(line: str, name: str) -> str:
    """A long line is cut to the part around the name, if that is near its beginning or end."""
    if len(line) <= MAX_SHOWN:
        return line.strip()
    reach = 10 * MAX_SHOWN  # a search of the whole line for each name would not be linear
    place = max(line.find(name, 0, reach), line.rfind(name, -reach))
    start = max(0, place - MAX_SHOWN // 2)
    return line[start : start + MAX_SHOWN].strip()
