"""A built network as one Python file, or as ONNX."""

import ast
import contextlib
import copy
import inspect
import io
import logging
import os
import sys
import textwrap
import warnings
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import nn

from archsift.errors import InputError, import_extra

# A list that takes more characters is written with one item on each line.
_LONGEST_ARGUMENT = 72
_FILE = '''\
"""A network found by archsift. It needs only PyTorch.

network = build()
network.load_state_dict(safetensors.torch.load_file("weights.safetensors"))  # if there are any
scores = network.eval()(images)  # shape (n, channels, height, width)
"""

{imports}

ARCH = {arch!r}


def build():
    return {call}


{definitions}
'''


def to_python(network: nn.Module) -> str:
    """Write a network as Python source that needs only PyTorch.

    Args:
        network: A module from `build`. Your own operations must be functions or classes at the top
            level of a file.

    Returns:
        The source of a module whose `build()` makes the same network, without its weights.

    Raises:
        InputError: If the source of an operation cannot be found, or two things in it share a name.

    Example:
        source = archsift.nets.to_python(archsift.nets.build("conv3x3|mb3k3"))
    """
    plan, source = vars(network)["plan"], _Source()
    arguments = ""
    for name, value in plan.keywords.items():
        code = source.code(value)
        if len(code) > _LONGEST_ARGUMENT:
            code = "[\n" + "".join(f"            {source.code(v)},\n" for v in value) + "        ]"
        arguments += f"        {name}={code},\n"
    call = f"{source.code(plan.func)}(\n{arguments}    )"
    return _FILE.format(
        imports="\n".join(sorted(source.imports)),
        arch=vars(network)["arch"],
        call=call,
        definitions="\n\n".join(source.definitions).rstrip(),
    )


class _Source:
    """Collects the imports and the definitions that some values need."""

    def __init__(self) -> None:
        self.imports = {"from __future__ import annotations"}
        self.definitions: list[str] = []
        self._known: dict[str, Any] = {"build": None, "ARCH": None}

    def code(self, value: Any) -> str:
        """An expression for a value. What it names is imported or defined too."""
        if isinstance(value, partial):
            named = [f"{name}={self.code(item)}" for name, item in value.keywords.items()]
            arguments = [*map(self.code, (value.func, *value.args)), *named]
            return f"{self.code(partial)}({', '.join(arguments)})"
        if isinstance(value, list):
            return f"[{', '.join(map(self.code, value))}]"
        if isinstance(value, tuple):
            items = ", ".join(map(self.code, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, int | float | str | None):
            return repr(value)
        name = getattr(value, "__name__", repr(value))
        self._provide(name, value)
        return name

    def _provide(self, name: str, value: Any) -> None:
        """Make `name` stand for `value` in the exported file."""
        if name in self._known:
            if self._known[name] is not value:
                raise InputError(
                    f"Cannot export two different things called {name!r}. Rename yours."
                )
            return
        self._known[name] = value
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if isinstance(value, int | float | str | list | tuple | partial | None):
            self.definitions.append(f"{name} = {self.code(value)}\n")
        elif home.partition(".")[0] not in {"torch", *sys.stdlib_module_names}:
            self._copy(name, value)
        elif isinstance(value, ModuleType):
            parent, _, last = home.rpartition(".")
            statement = _import(last, name)
            self.imports.add(f"from {parent} {statement}" if parent else statement)
        else:
            self.imports.add(f"from {home} {_import(value.__name__, name)}")

    def _copy(self, name: str, value: Any) -> None:
        """Copy the source of a function or class, after all that it uses from its module."""
        text = ""
        if getattr(value, "__qualname__", None) == name:
            with contextlib.suppress(OSError, TypeError):
                text = textwrap.dedent(inspect.getsource(value))
        if not text:
            raise InputError(
                f"Cannot export {name}. Define each operation as a function or a class at the top "
                "level of a file, using only PyTorch."
            )
        scope = vars(sys.modules[value.__module__])
        nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name | ast.arg)]
        local = {n.arg if isinstance(n, ast.arg) else n.id for n in nodes if _is_binding(n)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in scope.keys() - local:
                self._provide(node.id, scope[node.id])
        self.definitions.append(text)


def _is_binding(node: ast.Name | ast.arg) -> bool:
    return isinstance(node, ast.arg) or isinstance(node.ctx, ast.Store)


def _import(name: str, alias: str) -> str:
    return f"import {name}" if alias == name else f"import {name} as {alias}"


def to_onnx(network: nn.Module, path: str | os.PathLike[str], shape: tuple[int, int, int]) -> None:
    """Save a network with its weights as ONNX, for batches of any size.

    The model's input is called `images`, and its output `scores`.

    Args:
        network: A module from `build`. A copy of it is exported, in evaluation mode.
        path: The file to write.
        shape: One image's `(channels, height, width)`, the last two in pixels.

    Example:
        archsift.nets.to_onnx(archsift.nets.build("conv3x3", stages=1), "model.onnx", (3, 32, 32))
    """
    import_extra("onnxscript", "torch", "Export to ONNX")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            copy.deepcopy(network).cpu().eval(),
            (torch.zeros(2, *shape),),
            path,
            input_names=["images"],
            output_names=["scores"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            dynamo=True,
        )
