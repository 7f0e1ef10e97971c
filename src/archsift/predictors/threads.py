"""Small matrices gain nothing from BLAS threads, which collapse when trainings fill the cores."""

import functools
from contextlib import AbstractContextManager

import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")
