"""Fingerprints of the code that a command runs, so that a study can notice when it changes."""

import collections
import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from archsift.runners.python_source import Import, read_python

# Fingerprints are taken before every trial, so higher bounds would slow each one. Code that is
# written by hand stays well within these.
MAX_FILES = 500
MAX_FILE_BYTES = 2**20
MAX_TOTAL_BYTES = 2**23
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")
_SCRIPT_SUFFIXES = (".py", ".r", ".jl", ".lua", ".js", ".pl", ".rb", *_SHELL_SUFFIXES)
_CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".gin")
_INSTALLED = {"site-packages", "dist-packages"}
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")
_SHELL_WORD = re.compile(r""">|[^\s"'`;&|()<>=]+""")
# In a flag, or in a config's name, these words mean a file that the training writes.
_OUTPUT = re.compile(
    r"^(?:-o|>|tee)$|(?<![a-z])(?:out|outputs?|outfile|save|dump|write|export|log|logfile"
    r"|results?|metrics|scores?|report|summary|stats|history)(?![a-z])",
    re.IGNORECASE,
)


class _File(NamedTuple):
    path: Path
    base: Path
    """The folder that its name is relative to."""
    script_folder: Path
    """Where its imports are looked for first."""


class Scripts:
    """The scripts and configs that a command names, and the local files that those run or import.

    Args:
        command: The command, with its placeholders.
        workdir: The folder that it runs in.
    """

    def __init__(self, command: Sequence[str], workdir: Path) -> None:
        self._workdir = workdir
        # An argument is a path, a `key=path`, or a whole command line as after `sh -c`.
        spellings = (command, _SHELL_WORD.findall(" ".join(command)))
        # Found once: a file that appears later is one that a training wrote.
        self._named = [file for words in spellings for file in self._named_in(words)]

    def fingerprints(self) -> dict[str, str]:
        """A digest of each file as it is now, by a name that survives moving the project."""
        digests: dict[str, str] = {}
        queue, seen, room = collections.deque(self._named), set[Path](), MAX_TOTAL_BYTES
        looked_for: set[tuple[Path, Import]] = set()
        while queue and len(seen) < MAX_FILES and room > 0:
            file = queue.popleft()
            if file.path in seen or (content := _read(file.path)) is None:
                continue
            seen.add(file.path)
            room -= len(content)
            if source := _is_python(file.path, content) and read_python(content):
                digest = source.digest
                for wanted in source.imports:
                    queue += self._imported(file, wanted, looked_for)
            else:
                text = _without_comments(content)
                digest = hashlib.sha256(text).hexdigest()
                if file.path.suffix in _SHELL_SUFFIXES or content.startswith(b"#!"):
                    queue += self._run_by(file, os.fsdecode(text))
            name = os.path.relpath(file.path, file.base)
            digests[name] = digests.get(name, "") + digest  # two folders may share a name
        return digests

    def _named_in(self, words: Sequence[str]) -> Iterator[_File]:
        for previous, word in zip(["", *words], words, strict=False):
            if previous in ("-m", "--module") and all(map(str.isidentifier, word.split("."))):
                modules = _modules(self._workdir, (*word.split("."), "__main__"))
                yield from (_File(path, self._workdir, self._workdir) for path in modules)
                continue
            path = Path(os.path.normpath(self._workdir / word))
            if _is_code(path) and not _is_output(previous, path):
                base = path.parent if Path(word).is_absolute() else self._workdir
                yield _File(path, base, path.parent)

    def _run_by(self, script: _File, text: str) -> list[_File]:
        """The local scripts that a shell script names. A config there may well be its output."""
        folders = (self._workdir, script.script_folder)
        return [
            file
            for file in self._named_in(_SHELL_WORD.findall(text))
            if file.path.suffix not in _CONFIG_SUFFIXES
            and any(map(file.path.is_relative_to, folders))
        ]

    def _imported(
        self, file: _File, wanted: Import, looked_for: set[tuple[Path, Import]]
    ) -> Iterator[_File]:
        # Each folder to look in, with the folder that the names of its files are relative to.
        local = {self._workdir: self._workdir, file.script_folder: file.base}
        if wanted.level:
            package = file.path.parents[wanted.level - 1 : wanted.level]  # none above the root
            places = dict.fromkeys(package, file.base)
        else:
            places = dict(reversed(local.items()))  # the script's folder first, as in Python
        for folder, base in places.items():
            if (folder, wanted) not in looked_for and any(map(folder.is_relative_to, local)):
                looked_for.add((folder, wanted))
                for path in _modules(folder, wanted.parts):
                    yield _File(path, base, file.script_folder)


def _modules(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """The files under `folder` that importing a dotted name runs."""
    for part in parts:
        package, module = folder / part / "__init__.py", folder / f"{part}.py"
        if _is_file(package):
            yield package
        elif _is_file(module):
            yield module
            return
        folder /= part


def _is_code(path: Path) -> bool:
    if not _is_file(path):
        return False
    if path.suffix.lower() in (*_SCRIPT_SUFFIXES, *_CONFIG_SUFFIXES):
        return True
    is_launcher = path.parent.name == "bin" and any(
        (path.parent.parent / sign).exists() for sign in _ENVIRONMENT_SIGNS
    )
    with contextlib.suppress(OSError), path.open("rb") as file:
        return not is_launcher and file.read(2) == b"#!"
    return False


def _is_output(previous: str, path: Path) -> bool:
    """Whether the word before a file, or a config's own name, says that it is written."""
    if path.suffix.lower() in _CONFIG_SUFFIXES:
        is_key = previous.startswith("-") or not Path(previous).suffix
        return bool((is_key and _OUTPUT.search(previous)) or _OUTPUT.search(path.stem))
    # A launcher's switch may come just before the script, so only the plainest signs count.
    return previous in (">", "-o", "--out", "--output", "--export")


def _is_python(path: Path, content: bytes) -> bool:
    return path.suffix == ".py" or bool(re.match(rb"#!.*python", content))


def _is_file(path: Path) -> bool:
    # Unlike `Path.is_file`, this takes any argument of a command, however long.
    return os.path.isfile(path) and not _INSTALLED & set(path.parts)  # noqa: PTH113


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return path.read_bytes() if path.stat().st_size <= MAX_FILE_BYTES else None
    return None


def _without_comments(content: bytes) -> bytes:
    """Only whole lines go. `#!` and `#SBATCH` are instructions."""
    lines = (line.rstrip() for line in content.splitlines())
    return b"\n".join(line for line in lines if not re.match(rb"\s*(?:#(?!!|SBATCH)|$)", line))
