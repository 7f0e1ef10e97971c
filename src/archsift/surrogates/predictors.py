"""The kinds of surrogate, by the names that `predictor=` takes."""

from typing import Any

from archsift.errors import InputError, import_extra, quoted, suggest
from archsift.surrogates.base import Predictor, Surrogate
from archsift.surrogates.gp import GaussianSurrogate


def new_assessor(*arguments: Any, **options: Any) -> Surrogate:
    import_extra("torch", "torch", "The assessor")
    from archsift.surrogates.assessor import Assessor

    return Assessor(*arguments, **options)


DEFAULT_PREDICTOR = "gp"
_BUILT_IN: dict[str, Predictor] = {"gp": GaussianSurrogate, "assessor": new_assessor}
PREDICTORS = dict(_BUILT_IN)


def register_predictor(name: str, surrogate: type[Surrogate]) -> None:
    """Make a model of your own known to `Study`, `fit` and the Optuna sampler, as `predictor=name`.

    A study stores only the name, so register it in each process that goes on with the search.

    Args:
        name: Any but a built-in one. Registering it again replaces the earlier class.
        surrogate: A subclass of `Surrogate`.

    Raises:
        InputError: If the name is built in, or the class is no `Surrogate` with all its methods.

    Example:
        class Flat(archsift.Surrogate):
            def fit(self, x, y, noisiness):
                pass

            def predict(self, x):
                return 0 * x[:, 0], 1 + 0 * x[:, 0]


        archsift.register_predictor("flat", Flat)
    """
    if not isinstance(name, str) or not name or name in _BUILT_IN:
        raise InputError(f"Give the predictor a name of its own, not {quoted(name)}.")
    if not isinstance(surrogate, type) or not issubclass(surrogate, Surrogate):
        raise InputError(f"A predictor is a subclass of archsift.Surrogate, not {surrogate!r}.")
    if missing := sorted(surrogate.__abstractmethods__):
        raise InputError(f"{surrogate.__name__} must define {' and '.join(missing)}.")
    PREDICTORS[name] = surrogate


def predictor_named(name: str) -> Predictor:
    if not isinstance(name, str) or name not in PREDICTORS:
        raise InputError(
            f"Unknown predictor {quoted(name)}. {suggest(name, PREDICTORS)} "
            "For one of your own, call archsift.register_predictor first."
        )
    return PREDICTORS[name]
