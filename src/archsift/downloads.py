"""Files fetched once into the user's cache, and checked."""

import os
from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from archsift.errors import ArchsiftError


def cache_folder() -> Path:
    return Path(os.environ.get("ARCHSIFT_CACHE") or pooch.os_cache("archsift"))


def download(url: str, checksum: str) -> Path:
    """`checksum` is like `sha256:...`. A file that fails it is not kept."""
    name, console = url.rpartition("/")[2], Console(stderr=True)
    pooch.get_logger().setLevel("WARNING")
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        downloader = pooch.HTTPDownloader(_PoochBar(bar, name), chunk_size=2**18, timeout=60)
        try:
            return Path(pooch.retrieve(url, checksum, name, cache_folder(), downloader=downloader))
        except (OSError, ValueError) as error:
            raise ArchsiftError(
                f"The download of {url} failed, and nothing was kept: {error}\n"
                "Try again, or fetch the file yourself and give its path."
            ) from None


class _PoochBar:
    """The part of tqdm's interface that Pooch calls."""

    total = 0

    def __init__(self, bar: Progress, name: str) -> None:
        self._bar, self._task = bar, bar.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._bar.update(self._task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None:
        self._bar.stop_task(self._task)
