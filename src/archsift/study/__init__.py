"""Ask and tell, the loop over them, the budget, uniqueness and the store."""

from archsift.study.study import Study

__all__ = ["Study"]
