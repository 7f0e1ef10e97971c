"""Features and scores in, mean and spread out."""

from archsift.predictors.encoder import Encoder
from archsift.predictors.model import Model, fit
from archsift.predictors.screening import encoder_for

__all__ = ["Encoder", "Model", "encoder_for", "fit"]
