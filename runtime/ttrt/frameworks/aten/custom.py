"""tt-xla's own operators, as the custom calls that its front end makes of them.

Any other operator that is made with `torch.library.custom_op` is traced through its Python.
"""

from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from ttrt.frameworks.aten.table import Array, Out, lowers


def _call(out: Out, name: str, *operands: Array, **attributes: Any) -> Array:
    given = {key: str(value) for key, value in attributes.items() if value is not None}
    with set_xla_metadata(**given):
        call = jax.ffi.ffi_call(f"tt.{name}", jax.ShapeDtypeStruct(out.shape, out.dtype))
        return call(*(each for each in operands if each is not None))


@lowers("tt::scaled_dot_product_attention")
def attention(
    out: Out,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    is_causal: bool = True,
    scale: float | None = None,
    sliding_window_size: int | None = None,
) -> Array:
    settings = {"is_causal": is_causal, "scale": scale, "sliding_window_size": sliding_window_size}
    return _call(out, "scaled_dot_product_attention", query, key, value, attn_mask, **settings)


@lowers("tt::scaled_dot_product_attention_decode")
def attention_decode(
    out: Out,
    query: Array,
    key: Array,
    value: Array,
    cur_pos_tensor: Array,
    attn_mask: Array = None,
    attention_sink: Array = None,
    is_causal: bool = True,
    scale: float | None = None,
) -> Array:
    return _call(
        out,
        "scaled_dot_product_attention_decode",
        *(query, key, value, cur_pos_tensor, attn_mask, attention_sink),
        is_causal=is_causal,
        scale=scale,
        has_attention_mask=attn_mask is not None,
        has_attention_sink=attention_sink is not None,
    )
