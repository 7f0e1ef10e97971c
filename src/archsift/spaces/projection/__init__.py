"""Carrying results from one space into another.

`nearest.project` finds the architecture that is most like each result, for priors and for changed
spaces. A study whose space has changed must also keep the true values of the results that it no
longer holds. `cover` builds a space for those, and `revision` joins it to the present one.
"""
