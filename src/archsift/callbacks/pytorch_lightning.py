"""The callback for scripts that import `pytorch_lightning`."""

from pytorch_lightning import Callback

from archsift.callbacks.lightning_hooks import LightningHooks

__all__ = ["ArchsiftCallback"]


class ArchsiftCallback(LightningHooks, Callback):
    """Reports what a module passes to `self.log`, once a step.

    In a search, every `pytorch_lightning.Trainer` gets this callback by itself. Add your own only
    to give `until`.

    Args:
        until: The step at which to pause, in a resumable study. In a training function, pass
            `trial.until`. A script needs none, since its search tells it.

    Example:
        # Not run: it needs your model.
        trainer = pytorch_lightning.Trainer(callbacks=[ArchsiftCallback(trial.until)])
    """
