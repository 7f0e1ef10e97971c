"""Features and scores in, mean and spread out."""

from archsift.surrogates.encoding import Encoder
from archsift.surrogates.model import Model, fit
from archsift.surrogates.screening import encoder_for

__all__ = ["Encoder", "Model", "encoder_for", "fit"]
