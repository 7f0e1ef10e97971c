"""Features and scores in, mean and spread out."""

from archsift.surrogates.base import Surrogate
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.model import Model, fit
from archsift.surrogates.predictors import register_predictor
from archsift.surrogates.screening import encoder_for
from archsift.surrogates.signals import Signal
from archsift.surrogates.space_signals import encoder_with_signals

__all__ = [
    "Encoder",
    "Model",
    "Signal",
    "Surrogate",
    "encoder_for",
    "encoder_with_signals",
    "fit",
    "register_predictor",
]
