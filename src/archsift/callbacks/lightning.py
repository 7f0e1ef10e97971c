"""The callback for scripts that import `lightning`."""

from lightning.pytorch import Callback

from archsift.callbacks.lightning_hooks import LightningHooks


class ArchsiftCallback(LightningHooks, Callback):
    """Reports what a module passes to `self.log`. In a search, every `Trainer` gets one itself."""
