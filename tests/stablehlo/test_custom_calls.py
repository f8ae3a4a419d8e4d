"""The meaning of the compiler's custom calls, against PyTorch and plain indexing."""

import pytest
import torch
from torch.nn import functional

from ttrt.stablehlo import xla
from ttrt.stablehlo.program import Source

torch.manual_seed(0)
Q, K, V = torch.randn(2, 4, 6, 8), torch.randn(2, 2, 6, 8), torch.randn(2, 2, 6, 8)
MASK = torch.randn(2, 1, 6, 6)
TABLE = torch.tensor([[3, 0], [1, 2]], dtype=torch.int32)
AT = torch.tensor([4, 1], dtype=torch.int32)
TOKEN = Q[None, :, :, 0]


def paged(cache):
    pages = torch.empty(4, 2, 3, 8)
    for user in range(2):
        for number in range(2):
            pages[TABLE[user, number]] = cache[user, :, 3 * number : 3 * number + 3]
    return pages


def attend(*operands, **options):
    return functional.scaled_dot_product_attention(*operands, enable_gqa=True, **options)


def decoded(values=V):
    seen = (torch.arange(6) <= AT[:, None])[:, None, None]
    return attend(Q[:, :, :1], K, values, seen)[None, :, :, 0]


def written(cache, place, values):
    cache = cache.clone()
    cache[place] = values
    return cache


def type_of(x):
    element = "f32" if x.is_floating_point() else "i32"
    return f"tensor<{''.join(f'{n}x' for n in x.shape)}{element}>"


def called(target, operands, expected, attributes):
    stated = ", ".join(f'{name} = "{value}"' for name, value in attributes.items())
    names = [f"%a{at}" for at in range(len(operands))]
    types, result = list(map(type_of, operands)), type_of(expected)
    text = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {result} {{
      %y = stablehlo.custom_call @{target}({", ".join(names)})
        {{mhlo.frontend_attributes = {{{stated}}}}} : ({", ".join(types)}) -> {result}
      return %y : {result} }}"""
    return xla.run(Source(text).whole, [x.contiguous() for x in operands])[0]


ALL, USERS = slice(None), torch.arange(2)
WINDOW = torch.ones(6, 6).tril().triu(-1).bool()
SPARSITY = torch.tensor([[[[1.0, 0], [0, 0.5]]]])
AT_POSITIONS = {"is_causal": True, "has_cur_pos_tensor": True}
CASES = [
    (
        "scaled_dot_product_attention",
        (Q, K, V),
        {"is_causal": True},
        attend(Q, K, V, is_causal=True),
    ),
    (
        "scaled_dot_product_attention",
        (Q, K, V, MASK),
        {"is_causal": False, "scale": 0.1},
        attend(Q, K, V, MASK, scale=0.1),
    ),
    (
        "scaled_dot_product_attention",
        (Q, K, V),
        {"sliding_window_size": 2},
        attend(Q, K, V, WINDOW),
    ),
    ("flash_mla_prefill", (Q, K), {"head_dim_v": 4}, attend(Q, K, K[..., :4], is_causal=True)),
    ("scaled_dot_product_attention_decode", (TOKEN, K, V, AT), {}, decoded()),
    (
        "paged_scaled_dot_product_attention_decode",
        (TOKEN, paged(K), paged(V), TABLE, AT),
        AT_POSITIONS,
        decoded(),
    ),
    (
        "paged_flash_mla_decode",
        (TOKEN, paged(K), TABLE, AT),
        {"head_dim_v": 4, **AT_POSITIONS},
        decoded(K[..., :4]),
    ),
    (
        "chunked_scaled_dot_product_attention",
        (Q[:, :, 4:], paged(K), paged(V), TABLE, AT[:1]),
        {},
        attend(Q, K, V, is_causal=True)[:, :, 4:],
    ),
    (
        "fill_cache",
        (K, V[:1, :, :3]),
        {"batch_offset": 1},
        written(K, (1, ALL, slice(3)), V[0, :, :3]),
    ),
    ("update_cache", (K, V[:, :, :1], AT[:1]), {}, written(K, (ALL, ALL, 4), V[:, :, 0])),
    (
        "paged_update_cache",
        (paged(K), V[None, :, :, 0], AT, TABLE),
        {},
        paged(written(K, (USERS, ALL, AT), V[:, :, 0])),
    ),
    (
        "paged_fill_cache",
        (paged(K), V[:1, :, :4], TABLE, AT[1:]),
        {},
        paged(written(K, (1, ALL, slice(4)), V[0, :, :4])),
    ),
    (
        "sparse_matmul",
        (K, V[:1].mT, SPARSITY),
        {"is_input_a_sparse": True, "is_input_b_sparse": False},
        K @ V[0].mT * torch.eye(2)[..., None, None],
    ),
]


@pytest.mark.parametrize(("name", "operands", "attributes", "expected"), CASES)
def test_a_call_computes_what_pytorch_does(name, operands, attributes, expected):
    torch.testing.assert_close(called(f"tt.{name}", operands, expected, attributes), expected)


def test_tokens_come_back_from_their_experts_through_a_tuple():
    tokens, experts = torch.randn(1, 1, 3, 4), torch.tensor([[[[1, 0], [0, 1], [1, 1]]]]).int()
    mapping = torch.ones(1, 1, 2, 2).int()
    x, e, m = map(type_of, (tokens, experts, mapping))
    pair, mesh = (
        "tuple<tensor<1x2x3x4xf32>, tensor<1x2x3x2xi32>>",
        'cluster_axis = "1", num_devices = "2"',
    )
    text = f"""func.func @main(%x: {x}, %e: {e}, %m: {m}) -> tensor<2x3x1x4xf32> {{
      %0 = stablehlo.custom_call @tt.all_to_all_dispatch(%x, %e, %m)
        {{mhlo.frontend_attributes = {{{mesh}}}}} : ({x}, {e}, {m}) -> {pair}
      %1 = stablehlo.get_tuple_element %0[0] : ({pair}) -> tensor<1x2x3x4xf32>
      %2 = stablehlo.get_tuple_element %0[1] : ({pair}) -> tensor<1x2x3x2xi32>
      %3 = stablehlo.reshape %1 : (tensor<1x2x3x4xf32>) -> tensor<1x1x6x4xf32>
      %4 = stablehlo.reshape %2 : (tensor<1x2x3x2xi32>) -> tensor<1x1x6x2xi32>
      %5 = stablehlo.negate %3 : tensor<1x1x6x4xf32>
      %6 = stablehlo.concatenate %3, %5, dim = 0
        : (tensor<1x1x6x4xf32>, tensor<1x1x6x4xf32>) -> tensor<2x1x6x4xf32>
      %7 = stablehlo.custom_call @tt.all_to_all_combine(%6, %4, %m)
        {{mhlo.frontend_attributes = {{{mesh}, num_experts_per_tok = "2"}}}}
        : (tensor<2x1x6x4xf32>, tensor<1x1x6x2xi32>, {m}) -> tensor<2x3x1x4xf32>
      return %7 : tensor<2x3x1x4xf32> }}"""
    (found,) = xla.run(Source(text).whole, [tokens, experts, mapping])
    signs = 1 - 2 * experts[0, 0].T  # Expert 1 negates.
    torch.testing.assert_close(found[:, :, 0], signs[..., None] * tokens[0])


def test_a_distributed_norm_sums_over_its_axis_of_the_mesh():
    split = '<@mesh, [{"x"}, {"y"}]>'
    text = f"""sdy.mesh @mesh = <["x"=2, "y"=2]>
    func.func @main(%x: tensor<6x8xf32>) -> tensor<6x8xf32> {{
      %0 = sdy.manual_computation(%x) in_shardings=[{split}] out_shardings=[{split}]
          manual_axes={{"x", "y"}} (%a: tensor<3x4xf32>) {{
        %1 = stablehlo.custom_call @tenstorrent.distributed_rms_norm(%a)
          {{tt.composite_attributes = {{cluster_axis = 1 : i32, epsilon = 0.5 : f32}}}}
          : (tensor<3x4xf32>) -> tensor<3x4xf32>
        sdy.return %1 : tensor<3x4xf32>
      }} : (tensor<6x8xf32>) -> tensor<6x8xf32>
      return %0 : tensor<6x8xf32> }}"""
    (found,) = xla.run(Source(text).whole, [Q[0, 0]])
    torch.testing.assert_close(found, functional.rms_norm(Q[0, 0], [8], eps=0.5))


LATER = torch.ones(4, 6).triu(3).bool()
SCORES = torch.einsum("hsd,td->hst", Q[0, :, :4], K[0, 0]).relu().mul(Q[1, :, :4, :1]).sum(0)


@pytest.mark.parametrize(
    ("target", "operands", "attributes", "expected"),
    [
        ("tenstorrent.topk_values", [Q], {"k": 3}, Q.topk(3).values),
        (
            "tenstorrent.topk_indices",
            [Q],
            {"k": 2, "dim": 1, "largest": False},
            Q.topk(2, 1, largest=False).indices.int(),
        ),
        ("tenstorrent.argmax", [Q], {"dim": 2, "keepdim": True}, Q.argmax(2, True).int()),
        (
            "tt.indexer_score_dsa",
            [Q[:1, :, :4], K[:1, :1], Q[1:, :, :4, :1]],
            {"chunk_start_idx": 2},
            SCORES.masked_fill(LATER, -torch.inf)[None, None],
        ),
    ],
)
def test_ranking(target, operands, attributes, expected):
    torch.testing.assert_close(called(target, operands, expected, attributes), expected)


@pytest.mark.parametrize(
    "name", ["erf", "tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh"]
)
def test_a_function_that_xla_writes_as_a_call(name):
    x, type = torch.tensor([0.25, 0.5]) + (name == "acosh"), "tensor<2xf32>"
    text = f"""func.func @main(%x: {type}) -> {type} {{
      %y = stablehlo.custom_call @mhlo.{name}(%x) {{mhlo.attributes = {{}}, mhlo.version = 1 : i64}}
        : ({type}) -> {type}
      return %y : {type} }}"""
    torch.testing.assert_close(xla.run(Source(text).whole, [x])[0], getattr(torch, name)(x))
