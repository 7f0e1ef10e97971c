"""Files fetched once into the user's cache, and checked."""

import os
from pathlib import Path

import platformdirs
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from archsift.errors import ArchsiftError, import_extra

_CHUNK_BYTES = 2**18  # larger chunks cost less CPU time, and move the bar less often
_SILENCE_SECONDS = 60  # a longer wait suits a slow server, and delays the news of a dead one


def cache_folder() -> Path:
    """The folder that `ARCHSIFT_CACHE` names, or else archsift's in the user's cache."""
    return Path(os.environ.get("ARCHSIFT_CACHE") or platformdirs.user_cache_dir("archsift"))


def download(url: str, checksum: str) -> Path:
    """Fetch a file into the cache, unless it is there already.

    Args:
        url: Its address, whose last part becomes its name.
        checksum: Its digest, such as "sha256:4c39...". A file that fails it is not kept.

    Returns:
        Its path in the cache.

    Raises:
        MissingExtra: The `data` extra is not installed.
        ArchsiftError: The download failed, or the checksum is wrong.
    """
    pooch = import_extra("pooch", "data", f"Downloading {url}")
    name, console = url.rpartition("/")[2], Console(stderr=True)
    pooch.get_logger().setLevel("WARNING")
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        downloader = pooch.HTTPDownloader(
            _PoochBar(bar, name), chunk_size=_CHUNK_BYTES, timeout=_SILENCE_SECONDS
        )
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
