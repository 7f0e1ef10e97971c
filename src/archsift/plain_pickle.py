"""Reading others' pickles without running their code."""

import collections
import pickle
from typing import IO, Any

import numpy as np

_ADMITTED: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("numpy._core", "numpy.core"), name
        if key not in _ADMITTED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return _ADMITTED[key]


def load_plain(file: IO[bytes]) -> Any:
    """Read a pickle of plain data: containers, numbers, text and NumPy arrays.

    Raises:
        UnpicklingError: It asks for any other class or function.
    """
    return _PlainUnpickler(file, encoding="latin1").load()
