"""Fingerprints of the code and the files that a training is given, so that a change is noticed."""

import collections
import contextlib
import functools
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from archsift.runners.base import Fingerprint
from archsift.runners.fingerprints.python_source import Import, read_python

# Every file is looked at before every trial, so higher bounds would slow each one.
MAX_FILES = 500
MAX_CODE_BYTES = 2**20
MAX_HASHED_BYTES = 2**26
"""A larger file is known by its size and the time of its last change."""
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")
_WITH_COMMENTS = (*_SHELL_SUFFIXES, ".r", ".jl", ".pl", ".rb", ".yaml", ".yml", ".toml", ".gin")
_INSTALLED = {"site-packages", "dist-packages"}
_SHELL_WORD = re.compile(r"""[^\s"'`;&|()<>=]+""")

_Stamp = tuple[int, int, int] | None


class _File(NamedTuple):
    path: Path
    base: Path
    """The folder that its name is relative to."""
    script_folder: Path
    """Where its imports are looked for first."""
    given_folder: str | None = None


class _Content(NamedTuple):
    digest: str
    is_code: bool = False
    imports: tuple[Import, ...] = ()
    words: tuple[str, ...] = ()
    """Those of a shell script."""


class FileFingerprints:
    """The files and folders that some words name, and the local files that those run or import."""

    def __init__(self, words: Sequence[str], workdir: Path) -> None:
        self._workdir = workdir
        # An argument is a path, a `key=path`, or a whole command line as after `sh -c`.
        self._words = [*words, *_SHELL_WORD.findall(" ".join(words))]
        self._latest: tuple[Path, dict[str, _Stamp], dict[str, Fingerprint]] | None = None

    def parts(self, study: Path) -> dict[str, Fingerprint]:
        """Each file as it is now, by a name that survives moving the project."""
        # Following the imports takes milliseconds, and this is asked twice for every training.
        if self._latest:
            folder, stamps, parts = self._latest
            if folder == study and all(_stamp(path) == stamp for path, stamp in stamps.items()):
                return parts
        stamps = {path: _stamp(path) for path in (f"{self._workdir / w}" for w in self._words)}
        parts = self._follow(study, stamps)
        self._latest = study, stamps, parts
        return parts

    def _follow(self, study: Path, stamps: dict[str, _Stamp]) -> dict[str, Fingerprint]:
        """`stamps` gets each file and its folder, as they were before they were read."""
        parts: dict[str, Fingerprint] = {}
        queue, seen = collections.deque(self._named_in(self._words)), set[Path]()
        looked_for: set[tuple[Path, Import]] = set()
        while queue and len(seen) < MAX_FILES:
            file = queue.popleft()
            if file.path in seen or file.path.is_relative_to(study):
                continue
            seen.add(file.path)
            for path in map(str, (file.path, file.path.parent)):
                stamps.setdefault(path, _stamp(path))
            name = os.path.relpath(file.path, file.base)
            if file.path.is_dir():
                if not any(folder.is_relative_to(file.path) for folder in (study, self._workdir)):
                    parts[name] = Fingerprint("folder")
                    queue += (file._replace(path=p, given_folder=name) for p in _listed(file.path))
                continue
            with contextlib.suppress(OSError):
                status = file.path.stat()
                content = _content(
                    file.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                )
                # Two folders may share a name.
                digest = parts.get(name, Fingerprint("")).digest + content.digest
                written_at = None if content.is_code else status.st_mtime_ns
                parts[name] = Fingerprint(digest, written_at, file.given_folder)
                queue += self._run_by(file, content.words)
                for wanted in content.imports:
                    queue += self._imported(file, wanted, looked_for)
        return parts

    def _named_in(self, words: Sequence[str]) -> Iterator[_File]:
        for previous, word in zip(["", *words], words, strict=False):
            if previous in ("-m", "--module") and all(map(str.isidentifier, word.split("."))):
                paths = modules(self._workdir, (*word.split("."), "__main__"))
                yield from (_File(path, self._workdir, self._workdir) for path in paths)
                continue
            path = Path(os.path.normpath(self._workdir / word))
            # Unlike the methods of `Path`, these take any argument of a command, however long.
            exists = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113
            if exists and not is_installed(path):
                base = path.parent if Path(word).is_absolute() else self._workdir
                yield _File(path, base, path.parent)

    def _run_by(self, script: _File, words: Sequence[str]) -> list[_File]:
        """The local files that a shell script names."""
        folders = (self._workdir, script.script_folder)
        return [
            file
            for file in self._named_in(words)
            if file.path.is_file() and any(map(file.path.is_relative_to, folders))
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
                for path in modules(folder, wanted.parts):
                    yield _File(path, base, file.script_folder)


def modules(folder: Path, parts: Iterable[str]) -> Iterator[Path]:
    """The files under `folder` that importing a dotted name runs."""
    for part in parts:
        package, module = folder / part / "__init__.py", folder / f"{part}.py"
        if package.is_file():
            yield package
        elif module.is_file():
            yield module
            return
        folder /= part


def is_installed(path: Path) -> bool:
    """Whether a file belongs to a library or an environment, and not to the user's project."""
    is_program = path.parent.name == "bin" and (path.parent.parent / "lib").is_dir()
    return is_program or bool(_INSTALLED & set(path.parts))


def _stamp(path: str) -> _Stamp:
    """It changes when the file does, or when the folder gains or loses one."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` would double the time)
    except OSError, ValueError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _listed(folder: Path) -> list[Path]:
    """None of a folder that has too many, such as a data set of pictures."""
    found = list(itertools.islice(folder.rglob("*"), MAX_FILES))
    hidden = re.compile(r"(^|/)(\.|__pycache__)")
    files = [
        p for p in found if p.is_file() and not hidden.search(p.relative_to(folder).as_posix())
    ]
    return sorted(files) if len(found) < MAX_FILES else []


@functools.lru_cache(2 * MAX_FILES)
def _content(path: Path, size: int, written_at: int, changed_at: int) -> _Content:
    """The times are arguments so that a file is read again once it has changed."""
    if size > MAX_HASHED_BYTES:
        return _Content(f"{size} bytes at {written_at}")
    data = path.read_bytes()
    is_python = path.suffix == ".py" or re.match(rb"#!.*python", data)
    if is_python and size <= MAX_CODE_BYTES and (source := read_python(data)):
        return _Content(source.digest, True, source.imports)
    is_shell = path.suffix in _SHELL_SUFFIXES or data.startswith(b"#!")
    if is_shell or path.suffix.lower() in _WITH_COMMENTS:
        data = _without_comments(data)
    words = _SHELL_WORD.findall(os.fsdecode(data)) if is_shell and size <= MAX_CODE_BYTES else []
    return _Content(hashlib.sha256(data).hexdigest(), bool(is_python) or is_shell, (), tuple(words))


def _without_comments(content: bytes) -> bytes:
    """Only whole lines go. `#!` and `#SBATCH` are instructions."""
    lines = (line.rstrip() for line in content.splitlines())
    return b"\n".join(line for line in lines if not re.match(rb"\s*(?:#(?!!|SBATCH)|$)", line))
