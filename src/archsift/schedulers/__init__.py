"""Which trainings go on, pause or stop, and how far."""

from archsift.schedulers.base import Budget, Mode, Move, Observations, Scheduler
from archsift.schedulers.halving import AuditedHalving

__all__ = ["AuditedHalving", "Budget", "Mode", "Move", "Observations", "Scheduler"]
