"""Features and scores in, mean and spread out."""

from archsift.predictors.encoder import Encoder, encoder_for
from archsift.predictors.model import Model, fit

__all__ = ["Encoder", "Model", "encoder_for", "fit"]
