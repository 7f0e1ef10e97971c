"""The mentions of metrics in one printed line.

Every pattern is bounded or possessive, so that the time for a line is linear in its length.
"""

import math
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from archsift.runners.trial import Form

MAX_NAME = 100
"""The characters of the longest name. More would slow the reading of lines that hold none."""
_MAX_LABEL = 12  # words; each pair pays for them
COUNTER = "#"
"""Ends a word of a label that a number follows, as `epoch` in `epoch 3`."""

# Scripts that put no space between words are left out, since a name may follow them directly.
_LETTER = "A-Za-z_À-ÖØ-öø-ԯ"
_NAME = rf"[{_LETTER}](?:[{_LETTER}0-9/@-]|\.(?!\.)){{0,{MAX_NAME - 1}}}+"
_KEY = re.compile(
    rf"(?<![{_LETTER}])(?P<name>{_NAME})[ \t]*+(?P<sign>=(?!=)|:)[ \t]*+"
    rf"""|(?P<quote>["'])(?P<key>[^"']{{1,{MAX_NAME}}}+)(?P=quote) ?:[ \t]*+"""
)
# A unit, as in `5ms/step` or `12:00 PM`, belongs to its number.
_WORD = re.compile(r"(?<![\w/])(?![AP]M\b)([A-Za-z]{1,40}+-?[0-9]{1,9}|[^\W\d]{1,40})(\W{0,6}+\d)?")

_DIGITS = r"(?>[-+]?(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?)"
_NUMBER = rf"(?:{_DIGITS}|[-+]?(?:nan|infinity|inf)|none|null)"
_VALUE = re.compile(
    rf"""(?P<plain>{_NUMBER})%?
    | ["'](?P<quoted>{_NUMBER})%?["']
    | (?:tensor|array|tf\.tensor|np\.(?:float|u?int)[0-9]+)\(\[?(?P<wrapped>{_NUMBER})\]?
      (?:,\ ?[a-z_]+=(?:[^()]|\(\)){{0,200}}+)?\)""",
    re.IGNORECASE | re.VERBOSE,
)
_NEXT_PAIR = rf"(?:[a-z]{{1,20}}[ ])?{_NAME}[ ]?[=:]"
_ENDS_VALUE = re.compile(rf"""$|[\s,;:()\]}}|'"!&±…]|\.(?!\w)|\+/?-|[/-]{_NEXT_PAIR}|--|\*""")
_CONTINUES_VALUE = re.compile(
    rf"""[,:'][0-9]                                          # 0,93   1,250   12:30
    | \ *+(?:\*\*?|//?|[+^]|x\ )\ *+(?!{_NEXT_PAIR})[\w(]    # 930 / 1000   100 * correct
    | \ -\ (?:{_DIGITS}(?![\w/:])|\()                        # 1 - 0.07
    | \ *+(?:-+>|=>|→|to\ |of\ |out\ of\ )\ *+{_DIGITS}      # 0.5 -> 0.9   93 of 100
    | \ *+\(\ *+{_DIGITS}\)                                  # 0.5 (0.6), a batch and the mean
    | ,?\s++{_DIGITS}(?:\s*+$|[,\]]|\s++[0-9])               # 0.9, 0.8
    | \ [kKMGB]\b                                            # 1.2 M""",
    re.VERBOSE,
)
_CONTINUES_WHOLE_NUMBER = re.compile(rf"\s[0-9]{{3}}\b| - (?!{_NEXT_PAIR}|[0-9])")  # 1 250, 1 - e
_REST_OF_FILE_NAME = re.compile(
    rf"(?:[-_][^\s,;]{{0,200}}?|(?:,{_NAME}=[0-9][^\s,;]{{0,50}}?){{1,4}})??"
    r"(?<!\.)\.[a-z][a-z0-9]{1,11}+(?![\w=:/<])"
)
_HAS_DIGIT = re.compile(r"[^\s,;=:0-9{]{0,40}+[0-9]")

_DICT = re.compile(r"""\{\s*+["']""")
_BRACKET_OR_STRING = re.compile(
    r"""[][(){}]|(?P<string>"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)(?P<colon>\s*+:\s*+)?"""
)

Label = frozenset[str]


class Mention(NamedTuple):
    """One place where a metric's name is given a value.

    Attributes:
        name: The name as it was written.
        form: How it was written.
        value: The number, or None if it cannot be read.
        label: The words before it on its line, in lower case.
        is_sure: If not, it may be no metric at all, as with `act=relu` or `--accuracy=0.9`. It can
            then confirm a value or put it in doubt, but not give one.
    """

    name: str
    form: Form
    value: float | None
    label: Label = Label()
    is_sure: bool = True


def number_in(text: str) -> float | None:
    """The number that is the whole of a text, such as "93%" or "tensor(0.93)", or else None."""
    match = _VALUE.fullmatch(text.strip())
    return _number_of(match) if match else None


def mentions_in(line: str) -> Iterator[Mention]:
    """The mentions of metrics in a line that has no control characters."""
    words: deque[str] = deque(maxlen=_MAX_LABEL)
    done = 0
    for start, end in bracketed(_DICT, line):
        yield from _pairs(line[done:start], words)
        yield from _entries(line[start:end], words)
        done = end
    yield from _pairs(line[done:], words)


def bracketed(opening: re.Pattern[str], line: str) -> Iterator[tuple[int, int]]:
    """The spans from each match of `opening` to the bracket that closes it, until none does."""
    position = 0
    while match := opening.search(line, position):
        depth = 0
        for token in _BRACKET_OR_STRING.finditer(line, match.start()):
            depth += (token[0] in "([{") - (token[0] in ")]}")
            if depth == 0:
                position = token.end()
                break
        else:
            return
        yield match.start(), position


def _pairs(text: str, words: deque[str]) -> Iterator[Mention]:
    """The pairs in a text. Whatever else it says is added to `words`."""
    position = done = 0
    while key := _KEY.search(text, position):
        words.extend(_words_in(text, done, key.start()))
        number, position = _value_at(text, key.end())
        done = key.start() if number is None else position
        value = _VALUE.match(text, key.end())
        if value and _REST_OF_FILE_NAME.match(text, value.end()):
            continue
        # As in `--accuracy=0.9`, or where two writes ran together.
        is_joined = key.start() > 0 and text[key.start() - 1] in "-/@0123456789"
        is_text = number is None and not _HAS_DIGIT.match(text, key.end())
        # A quoted key here is part of a dict that is torn, or spread over several lines.
        is_sure = not (is_joined or is_text or key["key"])
        form = Form.COLON if key["sign"] == ":" else Form.EQUALS
        yield Mention(key["name"] or key["key"], form, number, Label(words), is_sure)
    words.extend(_words_in(text, done, len(text)))


def _entries(text: str, words: deque[str]) -> Iterator[Mention]:
    """The entries of a dict. Its one-word values, as in `"split": "val"`, are added to `words`."""
    entries, name = [], ""
    parents: list[str] = []
    for token in _BRACKET_OR_STRING.finditer(text, 1, len(text) - 1):
        string = (token["string"] or "")[1:-1]
        if token["colon"]:
            # JSON writes "é" as "\u00e9".
            string = string.encode("raw_unicode_escape").decode("raw_unicode_escape", "replace")
            name = ".".join([*parents[-1:], string])[: MAX_NAME + 1]
            entries.append((name, string, token.end()))
        elif token[0] in "([{":
            parents.append(name)
        elif token[0] in ")]}":
            name = parents.pop()
        elif not parents and string.isalpha() and number_in(string) is None:
            words.extend(_words_in(string, 0, len(string)))
    label, names = Label(words), {name for name, _, _ in entries}
    for name, key, start in entries:
        number, _ = _value_at(text, start)
        if key and len(name) <= MAX_NAME:
            is_sure = number is not None or bool(_HAS_DIGIT.match(text, start))
            yield Mention(name, Form.EQUALS, number, label, is_sure)
            if key not in names:  # it lies in an inner dict, and may be meant by its own name
                yield Mention(key, Form.EQUALS, number, label, is_sure=False)


def _words_in(text: str, start: int, end: int) -> Iterator[str]:
    for word in _WORD.finditer(text, start, end):
        yield word[1].casefold() + (COUNTER if word[2] else "")


def _value_at(text: str, start: int) -> tuple[float | None, int]:
    """The number at a place and its end, if it is plainly one number. Else None and the place."""
    value = _VALUE.match(text, start)
    if not value or not _ENDS_VALUE.match(text, end := value.end()):
        return None, start
    if _CONTINUES_VALUE.match(text, end):
        return None, start
    if value[0].isdigit() and _CONTINUES_WHOLE_NUMBER.match(text, end):
        return None, start
    return _number_of(value), end


def _number_of(value: re.Match[str]) -> float:
    text = value["plain"] or value["quoted"] or value["wrapped"]
    return math.nan if text.lower() in ("none", "null") else float(text)
