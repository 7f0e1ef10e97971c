"""PyTorch networks from architectures, their export, and the built-in trainer."""

from archsift.errors import import_extra

import_extra("torch", "torch", "Building networks")

from archsift.nets.building import build  # noqa: E402
from archsift.nets.data import Dataset, load_data  # noqa: E402
from archsift.nets.exporting import to_onnx, to_python  # noqa: E402
from archsift.nets.trainer import Trainer  # noqa: E402

__all__ = ["Dataset", "Trainer", "build", "load_data", "to_onnx", "to_python"]
