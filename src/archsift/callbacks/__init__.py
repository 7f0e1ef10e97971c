"""Callbacks that report a training's metrics: a module for each framework.

Lightning calls the two functions below, as entry points, for every `Trainer` that any program
makes. So they add nothing outside a search, and this module imports no framework.
"""

from archsift.callbacks.reporting import in_search


def for_lightning() -> list[object]:
    """The callbacks to add to a `lightning.Trainer`."""
    if not in_search():
        return []
    from archsift.callbacks.lightning import ArchsiftCallback

    return [ArchsiftCallback()]


def for_pytorch_lightning() -> list[object]:
    """The callbacks to add to a `pytorch_lightning.Trainer`."""
    if not in_search():
        return []
    from archsift.callbacks.pytorch_lightning import ArchsiftCallback

    return [ArchsiftCallback()]
