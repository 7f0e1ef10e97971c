"""Sharing this machine's GPUs and cores among the workers."""

import collections
import itertools
import os
import threading
from collections.abc import Sequence

from archsift.errors import InputError, quoted

_UUID_PREFIXES = ("GPU-", "MIG-")


class GpuPool:
    """Hands out GPUs, named as CUDA_VISIBLE_DEVICES names them. Any thread may call it.

    Args:
        gpus: UUIDs, or places among the GPUs that this process can see. One may come twice.
        workers: How many trainings run at once. Where there are more GPUs, each gets several.

    Raises:
        InputError: A GPU is neither a UUID nor a number of a visible one.
    """

    def __init__(self, gpus: Sequence[int | str], workers: int = 1) -> None:
        names = [_machine_name(str(gpu).strip()) for gpu in gpus]
        bounds = [len(names) * worker // workers for worker in range(workers + 1)]
        shares = (dict.fromkeys(names[start:end]) for start, end in itertools.pairwise(bounds))
        self._room = collections.Counter(",".join(share) for share in shares if share)
        self._lock = threading.Lock()

    def take(self, earlier: str | None = None, *, is_in_use: bool = False) -> str | None:
        """The GPU with most room, unless the trial had one before and can have it again.

        Args:
            earlier: The GPU of the trial's earlier attempt.
            is_in_use: Whether that attempt is being adopted, and so cannot move.

        Returns:
            The GPU's name, or None if the pool has no GPUs.
        """
        with self._lock:
            if not self._room:
                return None
            gpu = self._room.most_common(1)[0][0]
            if earlier and earlier in self._room and (is_in_use or self._room[earlier] > 0):
                gpu = earlier
            self._room[gpu] -= 1
            return gpu

    def give_back(self, gpu: str | None) -> None:
        """Free a GPU for the next training."""
        if gpu is not None:
            with self._lock:
                self._room[gpu] += 1


def threads_for_each(workers: int) -> int | None:
    """A worker's share of the cores that affinity and quota leave us.

    Returns:
        The number of threads, or None for a lone worker, which is not limited.
    """
    if workers == 1:
        return None
    import joblib  # slow to import

    return max(1, joblib.cpu_count() // workers)


def _machine_name(gpu: str) -> str:
    """A training's CUDA_VISIBLE_DEVICES replaces ours, so it must count as the machine does."""
    if gpu.startswith(_UUID_PREFIXES):
        return gpu
    if not gpu.isdecimal():
        raise InputError(
            f"A GPU is a number from 0, or a UUID such as GPU-8f6e, not {quoted(gpu)}."
        )
    place, setting = int(gpu), os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return str(place)
    # A negative entry, as in CUDA_VISIBLE_DEVICES=-1, hides itself and all that follow.
    entries = filter(None, setting.replace(" ", "").split(","))
    visible = list(itertools.takewhile(lambda entry: not entry.startswith("-"), entries))
    if place >= len(visible):
        places = ",".join(map(str, range(len(visible))))
        remedy = (
            f"Count from 0 among those: --gpus {places}." if visible else "Set it, or unset it."
        )
        raise InputError(
            f"There is no GPU {place}: CUDA_VISIBLE_DEVICES={setting} leaves {len(visible)} "
            f"visible. {remedy}"
        )
    return visible[place]
