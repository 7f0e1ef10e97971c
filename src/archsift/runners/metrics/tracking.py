"""Which of a run's mentions of each metric counts, and which of them are reports."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable

from archsift.runners.metrics.grammar import COUNTER, Label, Mention
from archsift.runners.trial import UNNAMED, Form, Metrics, Outcome, Report

MAX_METRICS = 1000
"""The names that are kept. A script that prints ever new ones must not fill the memory."""
MAX_REPORTS = 10_000
"""In each form. A script that prints its score for every batch must not swamp the study."""
MAX_SHOWN = 300
"""The characters that are kept of a line that cannot be read."""
_MAX_LABELS = 20  # that are remembered for each name
_MAY_BE_ANOTHER_QUANTITY = re.compile(r"(train|best|max|min|std|baseline|target|config)#?|class#")
"""Words that put a closing line in doubt. They only ask, and never choose a value."""


class _Series:
    """What a run has said about one name, in the most explicit form that it used for it."""

    def __init__(self, name: str) -> None:
        self.name, self.form = name, Form.COLON
        self.last: float | None = None
        self.line = ""
        self.rival: Label | None = None
        """A label that gave another value, for as long as it is open which of the two is meant."""
        self.rival_line = ""
        self.label = Label()
        """That of the last line that could be read."""
        self.source: Label | None = None
        """The label that gave the last value. Lines that only repeat the value leave it."""
        self._overruled = 0
        """How many lines of a loop have come since the last value, in a less explicit form."""
        self.counts: Counter[Label] = Counter()
        self.extremes: dict[Label | None, tuple[float, float]] = {}

    @property
    def value(self) -> float | None:
        return self.last if self.rival is None else None

    def add(self, mention: Mention, line: str) -> None:
        value, label = mention.value if mention.is_sure else None, mention.label
        repeats = _same(mention.value, self.last)
        if mention.form < self.form:
            # The more explicit form wins, but `target acc=1` does not speak for a later `acc: 0.9`.
            has_own_words = not all(word.endswith(COUNTER) for word in self.label - label)
            if value is not None and not repeats:
                # Nor does one line speak for a whole loop that follows it.
                self._overruled += _has_counter(label)
                if has_own_words or self._overruled > 1:
                    self.last, self.line = None, _after(line, self.line)
            return
        if repeats and not mention.is_sure:
            return
        if mention.form > self.form:
            self.form, self.source, self.extremes = mention.form, None, {}
        if value is not None:
            self._take(value, label, repeats)
        self.last, self.line, self._overruled = value, line, 0

    def _take(self, value: float, label: Label, repeats: bool) -> None:
        if not self.counts or self._gives_way_to(label) or (repeats and label == self.rival):
            self.rival, self.rival_line = None, ""
        elif not repeats and label not in (self.label, self.source):
            self.rival, self.rival_line = self.label, self.line
        if not repeats or self.source is None:
            self.source = label
        if math.isfinite(value):
            lowest, highest = self.extremes.get(label, (value, value))
            self.extremes[label] = min(lowest, value), max(highest, value)
        self.label = label
        self.counts[label] = self.counts.pop(label, 0) + 1
        if len(self.counts) > _MAX_LABELS:
            del self.counts[oldest := next(iter(self.counts))]
            self.extremes.pop(oldest, None)

    def _gives_way_to(self, label: Label) -> bool:
        """Whether a line with this label settles the value. Labels that take turns do not."""
        if label < self.label:  # the same, said more plainly
            return True
        if label in self.counts or any(map(_MAY_BE_ANOTHER_QUANTITY.fullmatch, label - self.label)):
            return False
        if self.counts[self.label] > 1:  # what follows a loop
            return True
        # After the very first line: a loop of one round has ended, or a loop begins.
        is_one_a_loop = _has_counter(self.label - label) != _has_counter(label - self.label)
        return len(self.counts) == 1 and (is_one_a_loop or self.label < label)


class MetricTracker:
    """Takes a run's mentions line by line. Memory stays bounded.

    Args:
        metric: The name of the score. A line that gives it a value is a report. Words before the
            name, as in "val acc", pick the mentions that have them in their label.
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
        """Take in one line, and pass on its report if it gives the score a value."""
        on_line: dict[str, Mention] = {}
        for mention in mentions:
            key = self._key_of(mention)
            if key in on_line:
                on_line[key] = _reconciled(on_line[key], mention)
            elif mention.is_sure or key in self._series or key == self._watched:
                on_line[key] = mention
        for key, mention in on_line.items():
            self._touch(key, mention.name).add(mention, _excerpt(line, mention.name))
        if self._watched in on_line and on_line[self._watched].is_sure:
            self._report(on_line[self._watched].form, on_line, step)

    def names_in(self, form: Form) -> list[str]:
        """The names whose most explicit mention has a form."""
        return [series.name for series in self._series.values() if series.form == form]

    def outcome(self, ending: Outcome) -> Outcome:
        """Put together all that the run has said.

        Args:
            ending: How it ended, with the metrics that it returned. Those overrule any mention.

        Returns:
            `ending`, with the last, lowest and highest value of every metric.
        """
        if not self._series:
            return ending
        for name, returned in ending.metrics.items():
            is_logged_score = name == UNNAMED and self._watched in self._series
            key = self._watched if is_logged_score else name.casefold()
            self._touch(key, name).add(Mention(name, Form.CHANNEL, returned), "")
        outcome = Outcome(cause=ending.cause, message=ending.message)
        for series in self._series.values():
            name, value = series.name, series.value
            if value is None:
                outcome.unreadable[name] = _after(series.line, series.rival_line)
            elif not self._is_echo(series):
                outcome.metrics[name] = value
                lowest, highest = series.extremes.get(series.source, (None, None))
                if lowest is not None and lowest != value:
                    outcome.lowest[name] = lowest
                if highest is not None and highest != value:
                    outcome.highest[name] = highest
        return outcome

    def _key_of(self, mention: Mention) -> str:
        key = mention.name.casefold()
        *words, name = self._watched.split(" ")
        is_picked = key == name and all({word, word + COUNTER} & mention.label for word in words)
        return self._watched if is_picked else key

    def _touch(self, key: str, name: str) -> _Series:
        """The newest names are kept, since the result comes last, and the score always is."""
        name = self._score_name if key == self._watched else name
        series = self._series.pop(key, None) or _Series(name)
        self._series[key] = series
        if len(self._series) > MAX_METRICS:
            del self._series[next(old for old in self._series if old != self._watched)]
        return series

    def _report(self, form: Form, keys: Iterable[str], step: int | None) -> None:
        metrics: Metrics = {}
        for series in filter(None, map(self._series.get, keys)):
            if series.form == form and series.value is not None and not self._is_echo(series):
                metrics[series.name] = series.value
        if self._score_name in metrics and self._reports[form] < MAX_REPORTS:
            self._reports[form] += 1
            self.on_report(Report(metrics, step, int(form)))

    def _is_echo(self, series: _Series) -> bool:
        is_printed = series.form != Form.CHANNEL
        return is_printed and self._given.get(series.name.casefold()) == series.value


def _reconciled(first: Mention, second: Mention) -> Mention:
    """What two mentions of a name on one line come to."""
    if first.form != second.form:
        return max(first, second, key=lambda mention: mention.form)
    if not _same(first.value, second.value):
        return second._replace(value=None)
    return first if first.is_sure else second


def _same(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return False
    return one == other or (math.isnan(one) and math.isnan(other))


def _has_counter(words: Label) -> bool:
    return any(word.endswith(COUNTER) for word in words)


def _after(line: str, earlier: str) -> str:
    return f"{line} (after: {earlier[:MAX_SHOWN]})" if earlier else line


def _excerpt(line: str, name: str) -> str:
    """A long line is cut to the part around the name, if that is near its beginning or end."""
    reach = 10 * MAX_SHOWN  # a search of the whole line for each name would not be linear
    place = max(line.find(name, 0, reach), line.rfind(name, -reach))
    start = max(0, min(place - MAX_SHOWN // 2, len(line) - MAX_SHOWN))
    return line[start : start + MAX_SHOWN].strip()
