"""Small matrices gain nothing from BLAS threads, which collapse when trainings fill the cores."""

import functools
import importlib
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController


@functools.cache
def _controller() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # its own BLAS must be loaded to be found
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")
