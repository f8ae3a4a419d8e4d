"""The rules for attention, its caches, experts and training. Most are TTNN's ops already."""

from collections.abc import Sequence
from typing import Any

from ttrt.formats.ttir.rules import lowers, refuse, same_as
from ttrt.formats.ttir.site import Site
from ttrt.ir.specs import SPECS
from ttrt.ir.types import TILE, TensorRef

same_as("""
    concatenate_heads split_query_key_value_and_split_heads scaled_dot_product_attention_decode
    paged_flash_multi_latent_attention_decode sampling sdpa_bw sdpa_fw topk_router_gpt
    flash_mla_prefill all_to_all_combine all_to_all_dispatch moe_expert_token_remap
""")
refuse(
    "all_to_all_dispatch_metadata moe_compute moe_gpt selective_reduce_combine",
    str(SPECS["moe_compute"].refusal),
)
refuse("tt_lang_op", str(SPECS["generic"].refusal))


@lowers("scaled_dot_product_attention")
def _attention(
    site: Site,
    query: TensorRef,
    key: TensorRef,
    value: TensorRef,
    mask: TensorRef | None = None,
    sink: TensorRef | None = None,
    **attributes: Any,
) -> TensorRef:
    if sink:  # ttnn scales it with the scores.
        scale = attributes.get("scale", query.shape[-1] ** -0.5)
        sink = site.wide(sink)
        sink = site.op("divide", sink, site.scalar(scale, sink.dtype))
    return site.result("scaled_dot_product_attention", query, key, value, mask, sink, **attributes)


@lowers("paged_scaled_dot_product_attention_decode")
def _paged_attention(site: Site, *operands: TensorRef, **attributes: Any) -> TensorRef:
    """Its fifth operand is only a place for the result."""
    return site.result(site.model.name, *operands[:4], *operands[5:], **attributes)


@lowers("chunked_scaled_dot_product_attention")
def _chunked_attention(site: Site, *operands: TensorRef, **attributes: Any) -> TensorRef:
    return site.result(site.model.name, *operands[:5], **attributes)


@lowers("update_cache", "paged_update_cache", "paged_fill_cache")
def _write_cache(
    site: Site, cache: TensorRef, *operands: TensorRef, **attributes: Any
) -> Sequence[TensorRef]:
    """In the older form, the cache is also the result."""
    site.add(site.model.name, (cache, *operands), [], attributes)
    return [cache for _ in site.result_types]


@lowers("fill_cache")
def _fill_cache(
    site: Site, cache: TensorRef, input: TensorRef, *, batch_offset: int
) -> Sequence[TensorRef]:
    """ttnn clears the rest of the last tile, so what lies there is written again."""
    users, _, length, _ = input.shape
    rest = {0: slice(batch_offset, batch_offset + users), 2: slice(length, length + -length % TILE)}
    if length % TILE and length < cache.shape[2]:
        input = site.op("concat", input, site.slice(cache, rest), dim=2)
    return _write_cache(site, cache, input, batch_offset=batch_offset)


@lowers("adamw")
def _adamw(
    site: Site, parameter: TensorRef, gradient: TensorRef, *moments: TensorRef, **attributes: Any
) -> Sequence[TensorRef]:
    """ttnn updates its operands in place, so it is given copies."""
    copies = [site.op("assign", ref) for ref in (parameter, *moments) if ref]
    site.add("adamw", (copies[0], gradient, *copies[1:]), [], attributes)
    return copies
