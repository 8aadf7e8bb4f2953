"""Attention, and the layers of a transformer. Sequences are (examples, steps, features)."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.graph import Array, Function, Shape
from ..core.table import with_examples
from ..core.tensor import Tensor, is_tracked
from ..ops.composites import as_floats, cast, operand
from .activations import gelu, relu, softmax
from .layers import Dropout, Linear, affine, uniform_parameter
from .module import Module, Seed, Values
from .normalization import LayerNorm


def _as_mask(mask: ArrayLike, name: str, shape: Shape) -> Array:
    """Booleans, or floats to add to the scores. It must broadcast to `shape`."""
    mask = operand(mask)
    axes = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(n not in (1, wanted) for n, wanted in axes):
        raise ValueError(
            f"{name} must broadcast to {shape}, but has shape {mask.shape}.\n"
            "The keys come last. Add any missing axes, as in mask[:, None, :]."
        )
    is_added = mask.dtype.kind != "b" and not is_tracked(mask)
    if is_added and ((mask == 0) | (mask == 1)).all() & (mask == 1).any():
        raise TypeError(f"{name} would add its ones to the scores. Pass {name}.astype(bool).")
    return mask


def _attention_weights(q: Array, k: Array, masks: list[Array], causal: bool) -> Array:
    """How much each query takes from each key: (..., queries, keys)."""
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    visible: Array = np.tri(q.shape[-2], k.shape[-2], dtype=np.bool_) if causal else None
    for mask in masks:
        if mask.dtype.kind != "b":
            scores, mask = scores + cast(mask, scores.dtype), mask != -np.inf
        visible = mask if visible is None else visible & mask
    if not masks:
        return softmax(scores if visible is None else np.where(visible, scores, -np.inf))
    # The softmax of a row that is all -inf is NaN. So such a row gets zeros, and is then erased.
    sees = np.any(visible, axis=-1, keepdims=True)
    return (
        softmax(np.where(visible, scores, np.where(sees, -np.inf, 0).astype(scores.dtype))) * sees
    )


@with_examples(
    lambda f, r: f(r(2, 3, 2), r(2, 4, 2), r(2, 4, 3), causal=True),
    lambda f, r: f(r(3, 2), r(2, 2), r(2, 2), np.tri(3, 2, -1, dtype=bool)),
)
def attention(
    q: Values, k: Array, v: Array, mask: ArrayLike | None = None, causal: bool = False
) -> Values:
    """softmax(q kᵀ / √d) v, for q of (..., queries, d), k of (..., keys, d), v of (..., keys, e).

    `mask` broadcasts to (..., queries, keys): True is visible, and floats are added to the scores.
    With `causal`, query i sees keys 0 to i. A query that sees nothing gives zeros.
    """
    q, k, v = as_floats(q), as_floats(k), as_floats(v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or (q.shape[-1], v.shape[-2]) != (k.shape[-1], k.shape[-2]):
        raise ValueError(
            "attention needs q of (..., queries, d), k of (..., keys, d) and v of (..., keys, e), "
            f"but got {q.shape}, {k.shape} and {v.shape}."
        )
    shape = (*np.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2])
    masks = [] if mask is None else [_as_mask(mask, "mask", shape)]
    return _attention_weights(q, k, masks, causal) @ v


class MultiheadAttention(Module):
    """`attention` in `num_heads` learned subspaces: `output, weights = layer(query, key, value)`.

    `key` defaults to `query`, and `value` to `key`. As in PyTorch, and unlike in `attention`, True
    in a mask means hidden. `key_padding_mask` is (examples, keys), and `attn_mask` is
    (queries, keys) or (examples * heads, queries, keys).
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = True,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if not batch_first:
            raise ValueError("Sequences come batch first. Pass np.swapaxes(x, 0, 1).")
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"The number of heads must divide {embed_dim}, not be {num_heads}.")
        rng, n = np.random.default_rng(rng), embed_dim
        # The columns for the queries, the keys and the values, side by side.
        self.in_proj_weight = uniform_parameter(rng, (1.5 / n) ** 0.5, (n, 3 * n), dtype)
        self.in_proj_bias = Tensor(np.zeros(3 * n, dtype), requires_grad=True) if bias else None
        self.out_proj = Linear(n, n, rng, bias=bias, dtype=dtype)
        self.embed_dim, self.num_heads, self.dropout = n, num_heads, Dropout(dropout, rng)

    def forward(
        self,
        query: Array,
        key: Array = None,
        value: Array = None,
        key_padding_mask: ArrayLike | None = None,
        need_weights: bool = True,
        attn_mask: ArrayLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        query = as_floats(query)
        key = query if key is None else as_floats(key)
        value = key if value is None else as_floats(value)
        outline = (*query.shape[:-2], *key.shape[-2:-1], self.embed_dim)
        if (
            query.ndim < 2
            or not key.shape == value.shape == outline
            or query.shape[-1] != outline[-1]
        ):
            raise ValueError(
                f"{self} needs (examples, steps, {self.embed_dim}), with key and value of one "
                f"shape, but got {query.shape}, {key.shape} and {value.shape}."
            )
        q, k, v = (self._heads(x, part) for part, x in enumerate((query, key, value)))
        masks, pairs = [], (q.shape[-2], k.shape[-2])
        if key_padding_mask is not None:
            mask = _as_mask(key_padding_mask, "key_padding_mask", key.shape[:-1])
            masks.append(mask[..., None, None, :])
        if attn_mask is not None:
            stacked = (q.size // q.shape[-1] // pairs[0], *pairs)
            mask = _as_mask(attn_mask, "attn_mask", stacked)
            is_stacked = mask.ndim == 3 and len(mask) > 1
            masks.append(mask.reshape(*q.shape[:-2], *mask.shape[1:]) if is_stacked else mask)
        masks = [~mask if mask.dtype.kind == "b" else mask for mask in masks]
        weights = self.dropout(_attention_weights(q, k, masks, is_causal))
        output = self.out_proj((weights @ v).swapaxes(-2, -3).reshape(query.shape))
        if not need_weights:
            return output, None
        return output, weights.mean(axis=-3) if average_attn_weights else weights

    def _heads(self, x: Array, part: int) -> Array:
        """The queries (part 0), keys (1) or values (2), as (examples, heads, steps, features)."""
        own = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        bias = None if self.in_proj_bias is None else self.in_proj_bias[own]
        x = affine(x, self.in_proj_weight[:, own], bias)
        return x.reshape(*x.shape[:-1], self.num_heads, -1).swapaxes(-2, -3)

    def __repr__(self) -> str:
        return f"MultiheadAttention({self.embed_dim}, {self.num_heads})"


class TransformerEncoderLayer(Module):
    """Self-attention and then a hidden layer, each added to its input and normalised.

    With `norm_first`, the normalisation comes before each. The masks are `MultiheadAttention`'s.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = True,
        norm_first: bool = False,
        bias: bool = True,
        *,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        named: dict[object, Function] = {"relu": relu, "gelu": gelu}
        if not callable(activation) and activation not in named:
            raise ValueError(f'activation is "relu", "gelu" or a function, not {activation!r}.')
        rng = np.random.default_rng(rng)
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, rng=rng, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, rng, bias=bias, dtype=dtype)
        self.linear2 = Linear(dim_feedforward, d_model, rng, bias=bias, dtype=dtype)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.activation = activation if callable(activation) else named[activation]
        self.dropout, self.norm_first = Dropout(dropout, rng), norm_first

    def forward(
        self,
        src: Array,
        src_mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Array) -> Tensor:
            return self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, True, is_causal)[
                0
            ]

        def feed_forward(x: Array) -> Tensor:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        x = as_floats(src)
        for block, norm in ((attend, self.norm1), (feed_forward, self.norm2)):
            if self.norm_first:
                x = x + self.dropout(block(norm(x)))
            else:
                x = norm(x + self.dropout(block(x)))
        return x
