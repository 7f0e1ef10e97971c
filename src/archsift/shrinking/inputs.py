"""The batches that a model is shrunk on: reading them, and calling a model with one."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from archsift.errors import InputError, quoted
from archsift.spaces.facts.model_calls import call

type Batch = Tensor | tuple[Any, ...] | dict[str, Any]

# One batch in so many is kept apart to score on, up to the second count.
_HELD_OUT, _MOST_HELD_OUT = 8, 8
_BATCH_IS = "A batch is a tensor, a tuple of arguments or a dict of keyword arguments"


def as_batch(batch: object, place: str) -> Batch:
    if isinstance(batch, Mapping):
        batch = dict(batch)
    elif isinstance(batch, list):  # as a DataLoader gives for tuples
        batch = tuple(batch)
    if not isinstance(batch, Tensor | tuple | dict) or not size_of(batch):
        raise InputError(f"{place} holds no tensor with numbers: {quoted(batch, 60)}. {_BATCH_IS}.")
    return batch


def each_batch(batches: Iterable[object]) -> Iterator[Batch]:
    """Raises `InputError` unless there are two or more."""
    if isinstance(batches, Tensor | Mapping | str) or not isinstance(batches, Iterable):
        raise InputError(
            f"batches must be a list or a loader of batches, not one {type(batches).__name__}. "
            "Split it, as tensor.split(32) does."
        )
    checked = (as_batch(batch, f"Batch {index}") for index, batch in enumerate(batches))
    if len(first := list(itertools.islice(checked, 2))) < 2:
        raise InputError(
            f"Too few inputs: shrinking needs 2 or more batches, since one is kept apart to score "
            f"on, and got {len(first)}. Give some hundreds of typical inputs."
        )
    return itertools.chain(first, checked)


def split(batches: list[Batch]) -> tuple[list[Batch], list[Batch]]:
    """Those to calibrate on, and those that are kept apart."""
    apart = range(1, len(batches), _HELD_OUT)[:_MOST_HELD_OUT]
    return [batch for i, batch in enumerate(batches) if i not in apart], [batches[i] for i in apart]


def tensors_in(value: object) -> list[Tensor]:
    """Through tuples, lists and mappings. An object such as a cache is not looked into."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def size_of(batch: Batch) -> int:
    return sum(tensor.numel() for tensor in tensors_in(batch))


def placed(batch: Batch, model: nn.Module) -> Batch:
    """A copy on the model's device, with reals in its dtype. A model may change its input."""
    like = next((p for p in model.parameters() if p.is_floating_point()), None)

    def place(tensor: Tensor) -> Tensor:
        if like is None:
            return tensor
        dtype = like.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(like.device, dtype, copy=True)

    return tree_map_only(Tensor, place, batch)


def run(model: nn.Module, batch: Batch) -> Any:
    return call(model, placed(batch, model))


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Meanwhile, an error of the user's model is put down to this input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{place} does not fit the model, which raised {type(error).__name__}: {error}. "
            f"{_BATCH_IS}, without labels."
        ) from error


def cut_short(batch: Batch, model: nn.Module) -> Batch:
    """Its first two inputs, if those go through the same modules. They then show the structure."""
    length = max(len(tensor) if tensor.ndim else 0 for tensor in tensors_in(batch)[:1])
    short = tree_map_only(Tensor, lambda t: t[:2] if t.shape[:1] == (length,) else t, batch)
    with contextlib.suppress(Exception):
        if _called(model, short) == _called(model, batch):
            return short
    return batch


@torch.no_grad()
def _called(model: nn.Module, batch: Batch) -> set[nn.Module]:
    called: set[nn.Module] = set()
    with contextlib.ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda m, _: called.add(m)))
        run(model, batch)
    return called
