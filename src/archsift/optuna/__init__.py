"""archsift as an Optuna sampler and pruner, and studies exported to Optuna's storage."""

from archsift.errors import import_extra

import_extra("optuna", "optuna", "Working with Optuna")

from archsift.optuna.exporting import to_optuna  # noqa: E402
from archsift.optuna.pruner import Pruner  # noqa: E402
from archsift.optuna.sampler import Sampler, suggest  # noqa: E402

__all__ = ["Pruner", "Sampler", "suggest", "to_optuna"]
