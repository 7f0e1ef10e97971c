"""Making a pretrained PyTorch model smaller, with no training."""

from archsift.errors import import_extra

for _module in ("torch", "greenlet", "safetensors"):
    import_extra(_module, "torch", "Shrinking a model")

from archsift.shrinking.saving import load_shrunk  # noqa: E402
from archsift.shrinking.searching import Shrunk, shrink  # noqa: E402
from archsift.shrinking.timing import Latency, measure_latency  # noqa: E402

__all__ = ["Latency", "Shrunk", "load_shrunk", "measure_latency", "shrink"]
