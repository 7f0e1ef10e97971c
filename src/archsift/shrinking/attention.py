"""PyTorch's own attention, in a form that can lose heads.

`nn.MultiheadAttention` ties its heads' total width to that of its input, and hides its projections
in one call.
"""

import math

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """Takes the arguments of `nn.MultiheadAttention`, and gives its results."""

    # The transformer layers read these, and then keep off their fused path.
    _qkv_same_embed_dim, in_proj_bias = False, None

    def __init__(self, source: nn.MultiheadAttention) -> None:
        super().__init__()
        self.num_heads, self.head_dim = source.num_heads, source.head_dim
        self.dropout, self.batch_first = source.dropout, source.batch_first
        apart = source.q_proj_weight, source.k_proj_weight, source.v_proj_weight
        weights = apart if source.in_proj_weight is None else source.in_proj_weight.chunk(3)
        biases = [None] * 3 if source.in_proj_bias is None else source.in_proj_bias.chunk(3)
        self.q_proj, self.k_proj, self.v_proj = map(_linear, weights, biases, strict=True)
        self.out_proj = _linear(source.out_proj.weight, source.out_proj.bias)
        self.train(source.training)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """`is_causal` is only a hint about `attn_mask`, as it is in PyTorch."""
        length_axis = 1 if self.batch_first and query.ndim == 3 else 0
        q, k, v = (
            x.unflatten(-1, (self.num_heads, self.head_dim)).movedim(length_axis, -2)
            for x in (self.q_proj(query), self.k_proj(key), self.v_proj(value))
        )
        mask = None if attn_mask is None else _additive(attn_mask, q)
        if mask is not None and mask.ndim == 3:
            mask = mask.view(*q.shape[:-2], *mask.shape[1:])
        if key_padding_mask is not None:
            padding = _additive(key_padding_mask, q)[..., None, None, :]
            mask = padding if mask is None else mask + padding
        weights, dropout = None, self.dropout * self.training
        if need_weights:
            logits = q @ k.mT / math.sqrt(self.head_dim) + (0 if mask is None else mask)
            weights = nn.functional.dropout(logits.softmax(-1), dropout)
            mixed, weights = weights @ v, weights.mean(-3) if average_attn_weights else weights
        else:
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout)
        return self.out_proj(mixed.movedim(-2, length_axis).flatten(-2)), weights


def open_attention(model: nn.Module) -> None:
    """Put an `Attention` in the place of each of PyTorch's."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            is_plain = type(child) is nn.MultiheadAttention
            if is_plain and child.bias_k is None and not child.add_zero_attn:
                setattr(parent, name, Attention(child))
        if isinstance(parent, nn.TransformerEncoder):
            parent.use_nested_tensor = False


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    linear.weight = nn.Parameter(weight.detach(), weight.requires_grad)
    if bias is not None:
        linear.bias = nn.Parameter(bias.detach(), bias.requires_grad)
    return linear


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    return torch.where(mask, -math.inf, 0).to(like) if mask.dtype == torch.bool else mask
