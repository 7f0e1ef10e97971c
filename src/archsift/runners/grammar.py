"""The mentions of metrics in one printed line. docs/scores.md gives this grammar in words.

Every pattern is bounded or possessive, so that the time for a line is linear in its length.
"""

import ast
import bisect
import contextlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from archsift.runners.trial import Form

MAX_NAME = 100
"""The characters of the longest name. More would slow the reading of lines that hold none."""
# Python's parser takes some hundred bytes of memory for each character.
_MAX_REPR = 2**16
# How far back from a name its qualifier is looked for, in characters. Each name pays for it.
_QUALIFIER_REACH = 40

# Scripts that put no space between words are left out, since a name may follow them directly.
_LETTER = "A-Za-z_À-ÖØ-öø-ԯ"
_NAME = rf"[{_LETTER}](?:[{_LETTER}0-9/@-]|\.(?!\.)){{0,{MAX_NAME - 1}}}+"
_NEXT_PAIR = rf"(?:[a-z]{{1,20}}[ ])?{_NAME}[ ]?[=:]"
_DIGITS = r"(?>[-+]?(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?)"
_NUMBER = rf"(?:{_DIGITS}|[-+]?(?:nan|infinity|inf)|none|null)"
_KEY = re.compile(
    rf"(?<![{_LETTER}])(?P<name>{_NAME})[ \t]*+(?P<sign>=(?!=)|:)[ \t]*+"
    rf"""|(?P<quote>["'])(?P<key>[^"']{{1,{MAX_NAME}}}+)(?P=quote) ?:[ \t]*+"""
)
_VALUE = re.compile(
    rf"""(?P<plain>{_NUMBER})%?
    | ["'](?P<quoted>{_NUMBER})%?["']
    | (?:tensor|array|tf\.tensor|np\.(?:float|u?int)[0-9]+)\(\[?(?P<wrapped>{_NUMBER})\]?
      (?:,\ ?[a-z_]+=(?:[^()]|\(\)){{0,200}}+)?\)""",
    re.IGNORECASE | re.VERBOSE,
)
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
    rf"(?:[-_.][^\s,;]{{0,200}}?|(?:,{_NAME}=[0-9][^\s,;]{{0,50}}?){{1,4}})??"
    r"\.?(?<=\.)(?:ckpt|pth?|h5|hdf5|keras|safetensors|bin|pkl|np[yz]|onnx|json|csv|png)\b"
)
_TEXT = re.compile(r"""[A-Za-z_./-]{2,200}+(?:$|[\s,;)|}])|["'][^"'0-9]{0,200}+["']|\{""")
_HAS_DIGIT = re.compile(r"[^\s,;=:0-9]{0,40}+[0-9]")

_BAR_TIMES = re.compile(r"\[[0-9:<?]{2,20}, [^],]{1,20}(?:/s|s/\w)")
_BAR_DESCRIPTION = re.compile(r": ++[0-9.]++(?:%\||[\w/]*+ $)")
_BAR_SHAPE = re.compile(r"[0-9]%\|[^|a-zA-Z=:]{0,500}+(?:\||$)")
SETTINGS = re.compile(r"(?:Namespace|Config|Arguments|Args)\(")
_DICT = re.compile(r"""\{\s*+["']""")
_BRACKET_OR_STRING = re.compile(r"""[][(){}]|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?""")

_SECTION = re.compile(
    r"""(?<![\w./-])(?:
        (?P<train>train(?:ing(?='s|\ ?[]:|]|\ (?:set|epoch|step|[\w/@-]+\ ?[=:])))?)
        | (?P<val>val|valid|validation|eval|dev) | (?P<test>test) | (?P<final>final)
        | (?P<best>best(?=(?:\ \w++){0,4}\ ?[:,(]))
        | (?P<settings>(?:config|args|arguments|hparams|hyperparameters)(?=:|\ ?=?\ ?\{))
    )(?![\w./-]|["']\ ?:|\ ?[=:]\ ?[0-9]+\.)""",
    re.IGNORECASE | re.VERBOSE,
)
_QUALIFIER = re.compile(
    r"\b(best|max|min|std|baseline|target|previous|top-?5|class(?= \w+))"
    r"(?<![0-9] min)(?:(?<=class) \w+| (?:val|validation|eval|test))?:? +$",
    re.IGNORECASE,
)
_OTHER_RANK = re.compile(r"\brank[ _=:]{0,2}[1-9]", re.IGNORECASE)
_MAIN_LABELS = ("", "val", "test")


class Mention(NamedTuple):
    """One place where a metric's name is given a value.

    Attributes:
        name: The name as it was written.
        form: How it was written.
        value: The number, or None if it cannot be read.
        label: What the words before it say that it is, such as "train" or "best".
        is_sure: If not, it may be something else. It can then confirm a value, but not give one.
        is_faint: Whether it matters only if the name is a metric, as with `accuracy=unknown`.
    """

    name: str
    form: Form
    value: float | None
    label: str = ""
    is_sure: bool = True
    is_faint: bool = False


def is_aside(label: str) -> bool:
    """Whether a value with this label is not the score, where the name is also used without.

    Args:
        label: A mention's label, such as "train" or "best".
    """
    return label not in _MAIN_LABELS


def number_in(text: str) -> float | None:
    """The number that is the whole of a text, or None.

    Args:
        text: Such as "0.93", "93%" or "tensor(0.93)".
    """
    match = _VALUE.fullmatch(text.strip())
    return _number_of(match) if match else None


def mentions_in(line: str) -> Iterator[Mention]:
    """Find the mentions of metrics in a line.

    Args:
        line: What a training printed, without control characters.

    Yields:
        Each mention, from left to right.
    """
    broken_bar, line = _split_off_bar(line)
    for mention in _pairs(broken_bar, _Labels(broken_bar), 0, len(broken_bar)):
        yield mention._replace(value=None, is_sure=False, is_faint=True)
    line = _without_settings(line)
    labels, done = _Labels(line), 0
    for start, end in _bracketed(_DICT, line):
        if (entries := _parse_dict(line[start:end])) is not None:
            yield from _pairs(line, labels, done, start)
            yield from _dict_mentions(entries, labels.at(end))
            done = end
    yield from _pairs(line, labels, done, len(line))


class _Labels:
    """Tells `train accuracy=` from `val accuracy=`, and one rank's line from another's."""

    def __init__(self, line: str) -> None:
        self._line = line
        self._ends, self._sections = [0], [""]
        for match in _SECTION.finditer(line):
            self._ends.append(match.end())
            self._sections.append("" if match["final"] else str(match.lastgroup))
        self._rank = "rank " if _OTHER_RANK.search(line) else ""

    def at(self, position: int) -> str:
        if qualifier := _QUALIFIER.search(self._line, position - _QUALIFIER_REACH, position):
            return self._rank + qualifier[1].lower()
        return self._rank + self._sections[bisect.bisect_right(self._ends, position) - 1]


def _pairs(line: str, labels: _Labels, position: int, end: int) -> Iterator[Mention]:
    while key := _KEY.search(line, position, end):
        value = _VALUE.match(line, key.end(), end)
        position = key.end()
        if value and _REST_OF_FILE_NAME.match(line, value.end(), end):
            continue
        number = None
        if value and _stands_alone(value, line, end):
            number, position = _number_of(value), value.end()
        if key["sign"] == ":":  # most colons are those of prose
            is_text = number is None and not _HAS_DIGIT.match(line, key.end(), end)
        else:
            is_text = number is None and bool(_TEXT.match(line, key.end(), end))
        # As in `--accuracy=0.9`, or where two writes ran together.
        is_joined = key.start() > 0 and line[key.start() - 1] in "-/@0123456789"
        yield Mention(
            key["name"] or key["key"],
            Form.COLON if key["sign"] == ":" else Form.EQUALS,
            number,
            labels.at(key.start()),
            # A quoted key here is part of a dict that is torn, or spread over several lines.
            is_sure=not is_joined and not key["key"],
            is_faint=is_text or is_joined,
        )


def _stands_alone(value: re.Match[str], line: str, end: int) -> bool:
    after = (line, value.end(), end)
    if value[0].isdigit() and _CONTINUES_WHOLE_NUMBER.match(*after):
        return False
    return bool(_ENDS_VALUE.match(*after)) and not _CONTINUES_VALUE.match(*after)


def _number_of(value: re.Match[str]) -> float:
    text = value["plain"] or value["quoted"] or value["wrapped"]
    return math.nan if text.lower() in ("none", "null") else float(text)


def _split_off_bar(line: str) -> tuple[str, str]:
    """Text that cannot be told from a progress bar, and the text that follows the last bar."""
    doubtful, done = [], 0
    for start, end in _bracketed(_BAR_TIMES, line):
        if not _BAR_DESCRIPTION.search(line, done, start):
            doubtful.append(line[done:start])
        done = end
    rest = line[done:]
    if _BAR_TIMES.search(rest) or ("━" in rest and "it/s" in rest) or _BAR_SHAPE.search(rest):
        return " ".join([*doubtful, rest]), ""
    return " ".join(doubtful), rest


def _without_settings(line: str) -> str:
    kept, done = [], 0
    for start, end in _bracketed(SETTINGS, line):
        kept.append(line[done:start])
        done = end
    return " ".join([*kept, line[done:]])


def _bracketed(opening: re.Pattern[str], line: str) -> Iterator[tuple[int, int]]:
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


_Entries = tuple[tuple[str, Any], ...]
"""A dict's keys, repeated ones too. A value is its text, or further entries."""


def _parse_dict(text: str) -> _Entries | None:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=tuple, parse_int=str)
    with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        if len(text) <= _MAX_REPR:
            node = ast.parse(text, mode="eval").body
            return _entries_of(node) if isinstance(node, ast.Dict) else None
    return None


def _entries_of(node: ast.Dict) -> _Entries:
    return tuple(
        (str(key.value), _entries_of(value) if isinstance(value, ast.Dict) else ast.unparse(value))
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant)
    )


def _dict_mentions(entries: _Entries, label: str, prefix: str = "") -> Iterator[Mention]:
    for key, value in entries:
        if not key or len(prefix + key) > MAX_NAME:
            continue
        if isinstance(value, tuple):
            yield Mention(prefix + key, Form.EQUALS, None, label, is_faint=True)
            yield from _dict_mentions(value, label, f"{prefix}{key}.")
            continue
        text = str(value)
        number = number_in(text)
        is_text = number is None and not _HAS_DIGIT.match(text)
        yield Mention(prefix + key, Form.EQUALS, number, label, is_faint=is_text)
        if prefix:
            yield Mention(key, Form.EQUALS, number, label, is_sure=False, is_faint=True)
