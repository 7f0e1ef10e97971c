"""NASWOT (Mellor et al., 2021): how well an untrained network tells its inputs apart.

An input's code has a bit for each unit, which says whether the unit is active. The score is
log det K, where K counts the bits in which each two inputs agree.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from archsift.spaces.facts.model_calls import ACTIVATIONS, NotApplicable, call, unfused

# The inputs that are compared. It is a prime, so that an axis of this length is the batch's.
BATCH = 31


def naswot(model: nn.Module, example: Any) -> float:
    """The score of a model that may be changed."""
    for module in model.modules():
        # Untrained running statistics normalize nothing, so the batch's own are used.
        module.training = hasattr(module, "running_mean")
    first = next((leaf for leaf in tree_leaves(example) if isinstance(leaf, Tensor)), None)
    if first is None or not first.ndim:
        raise NotApplicable("the example has no tensor with a batch axis")
    # PyTorch's recurrent layers and transformers take (time, batch, ...) by default.
    is_time_first = not all(getattr(module, "batch_first", True) for module in model.modules())
    axes = [1, 0] if is_time_first and first.ndim > 1 and len(first) > 1 else [0]
    for axis in axes[:-1]:
        try:
            return _score(model, example, first, axis)
        except Exception:  # the model may take the batch first, and transpose it
            continue
    return _score(model, example, first, 0)


def _score(model: nn.Module, example: Any, first: Tensor, axis: int) -> float:
    """`first` is the example's first tensor, and `axis` its batch axis."""
    size = first.shape[axis]
    is_real_data = size >= BATCH and bool((first != first.narrow(axis, 0, 1)).any())

    def batched(tensor: Tensor) -> Tensor:
        if tensor.ndim <= axis or tensor.shape[axis] != size:
            return tensor
        rows = tensor.index_select(axis, torch.arange(BATCH) % size)
        return rows if is_real_data else _noise_like(rows)

    codes = _Codes(axis, draws_tokens=not is_real_data)
    batch = tree_map_only(Tensor, batched, example)
    with torch.no_grad(), unfused(), codes:
        call(model, batch)
    if not codes.units:
        raise NotApplicable("the model has no activation function")
    agreements = (codes.units + codes.products) / 2
    if (agreements == codes.units).all():
        raise NotApplicable(
            f"all inputs activate the same units. Give an example of {BATCH} or more real inputs"
        )
    # With fewer units than inputs, K is singular. One more bit on the diagonal keeps it finite.
    return float(torch.logdet(agreements + torch.eye(BATCH)))


def _noise_like(batch: Tensor) -> Tensor:
    """Random images or series. Masks, lengths and tokens stay as they are."""
    if batch.dtype == torch.uint8:
        return torch.randint_like(batch, 256)
    if not batch.is_floating_point():
        return batch
    # Neighbours are alike in real data, so a random walk stands for it better than white noise.
    noise = torch.randn_like(batch)
    for axis in range(2, batch.ndim):
        noise = noise.cumsum(axis)
    return noise / noise.std()


class _Codes(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Compares the inputs' codes at each activation function, without keeping them."""

    supports_higher_order_operators = True

    def __init__(self, axis: int, draws_tokens: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._axis, self._draws_tokens = axis, draws_tokens
        self.units = 0
        self.products = torch.zeros(BATCH, BATCH, dtype=torch.float64)
        """The inner products of the codes, as vectors of 1 and -1."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "overloadpacket", func).__name__.removesuffix("_")
        if name in ACTIVATIONS or name == "glu":
            self._add(args[0])
        elif name == "embedding" and self._draws_tokens and BATCH in args[1].shape:
            # Only here is it known which integers are tokens, and how many tokens there are.
            table, tokens, *rest = args
            args = table, torch.randint_like(tokens, len(table)), *rest
        return func(*args, **kwargs or {})

    def _add(self, values: Tensor) -> None:
        """A unit is active where its input is positive. For a ReLU, that is the paper's rule."""
        if BATCH in values.shape:
            values = values.movedim(values.shape.index(BATCH), 0)
        elif values.ndim and len(values) % BATCH == 0:  # the batch and time share one axis
            values = torch.unflatten(values, 0, (-1, BATCH)).movedim(1, 0) if self._axis else values
        else:  # it is the same for all inputs, like a code of positions
            return
        signs = (values > 0).reshape(BATCH, -1).float().mul_(2).sub_(1)
        self.units += signs.shape[1]
        self.products += signs @ signs.T
