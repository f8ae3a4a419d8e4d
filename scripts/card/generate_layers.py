"""One-op programs of the layers of networks: products, windows, norms and attention."""

import math
from dataclasses import replace

from scripts.card.draw import DRAM, FLOATS, L1
from ttrt.ir.types import DType, Layout, TensorType, ceil_div

_WEIGHTS = (*FLOATS, "bfloat16", "bfloat8_b", "bfloat4_b")
_ATTENDED = ("bfloat16",) * 5 + ("bfloat8_b", "float32")


def matmul(d):
    m, k, n = (d.long() // 4 if d.chance(0.08) else d.size() for _ in range(3))
    batch = d.pick((), (), (), (1,), (3,), (1, 1), (2, 4), (2, 1), (2, 1, 3))
    other = d.pick(batch, batch, (), d.pick((1,), (3,), (1, 1), (1, 4), (2, 4), (1, 3)))
    flips = {"transpose_a": d.chance(0.1), "transpose_b": d.chance(0.25)}
    left = (*batch, *(m, k)[:: -1 if flips["transpose_a"] else 1])
    right = (*other, *(k, n)[:: -1 if flips["transpose_b"] else 1])
    if d.chance(0.05):
        left, right, flips = (
            *d.pick(((k,), (*other, k, n)), ((*batch, m, k), (k,)), ((k,), (k,))),
            {},
        )
    a = d.tensor(left)
    fields = {"a": a, "b": d.tensor(right, d.pick(a.dtype, *_WEIGHTS)), **flips}
    fields |= {"compute_config": d.compute_config(), "activation": d.usually(None, "relu", "silu")}
    if d.chance(0.6):
        return d.case("matmul", **fields)
    bias = d.tensor(d.pick((n,), (n,), (1, n), (1, 1, 1, n), (m, n), (1,)), a.dtype)
    return d.case("linear", bias=bias, **fields)


def _divisor(d, size, most):
    return d.pick(*(n for n in range(1, min(size, most) + 1) if size % n == 0))


def configured_matmul(d):
    """With a program config as the optimizer writes one, and at times one figure of it wrong."""
    rows, inner, columns = (d.pick(1, 2, 4, 8, 8, 16, 32, 49, 64, 128) for _ in range(3))
    kind = d.pick("block_sharded", "block_sharded", "height_sharded", "width_sharded", "reuse")
    x, y = d.pick((8, 8), (8, 8), (4, 4), (8, 4), (2, 2), d.usually((8, 7), (12, 8), (8, 11)))
    down = {"block_sharded": y, "width_sharded": 1}.get(kind, x * y)
    across = {"block_sharded": x, "width_sharded": x * y}.get(kind, 1)
    per_m, per_n = ceil_div(rows, down), ceil_div(columns, across)
    block_h, block_w = d.pick(per_m, _divisor(d, per_m, 16)), d.pick(per_n, _divisor(d, per_n, 16))
    sub_w = _divisor(d, block_w, 4)
    config = {
        "in0_block_w": _divisor(d, inner, 16),
        "out_subblock_h": d.pick(1, _divisor(d, block_h, 8 // sub_w)),
        "out_subblock_w": sub_w,
        "per_core_m": per_m,
        "per_core_n": per_n,
    }
    if kind != "reuse":
        config |= {"out_block_h": block_h, "out_block_w": block_w}
    if d.chance(d.odd):
        config[d.pick(*config)] = d.pick(1, 2, 3, 5, 16)
    config["compute_with_storage_grid_size"] = {"x": x, "y": y}
    if kind == "block_sharded":
        config |= {"transpose_mcast": False, "fuse_batch": True}
    elif kind != "reuse":
        config |= {"mcast_in0": kind == "width_sharded", "fuse_batch": True, "gather_in0": False}
        config |= {"num_global_cb_receivers": 1, "hop_cores": {"core_ranges": []}}
    a = d.tensor((rows * 32, inner * 32))
    b, place = d.tensor((inner * 32, columns * 32), d.pick(*_WEIGHTS)), ...
    if kind != "reuse" and d.chance(0.4):
        width = ceil_div(inner, across)
        counts = ceil_div(rows, per_m), ceil_div(inner, width)
        a = replace(a, memory=d.spec(kind, (per_m * 32, width * 32), counts))
    if kind != "reuse" and d.chance(0.4):
        counts = ceil_div(rows, per_m), ceil_div(columns, per_n)
        place = d.spec(kind, (per_m * 32, per_n * 32), counts)
    fields = {"matmul_program_config": config, "compute_config": d.compute_config()}
    return d.case("matmul", a=a, b=b, place=place, **fields)


def sparse_matmul(d):
    groups, experts, inner, columns = (
        d.pick(1, 2, 4),
        d.pick(2, 4, 8),
        d.pick(1, 2, 4),
        d.pick(1, 4),
    )
    config = dict.fromkeys(("in0_block_w", "out_subblock_h", "out_subblock_w", "out_block_h"), 1)
    config |= {"out_block_w": 1, "per_core_m": 1, "per_core_n": 1, "mcast_in0": True}
    config |= {"compute_with_storage_grid_size": {"x": columns, "y": 1}, "fuse_batch": False}
    a = d.tensor((1, groups, 32, inner * 32), "bfloat16")
    return d.case(
        "sparse_matmul",
        a=a,
        b=d.tensor((1, experts, inner * 32, columns * 32), d.pick(*_WEIGHTS)),
        sparsity=d.tensor((1, groups, 1, experts), "bfloat16", "row_major"),
        is_input_a_sparse=False,
        is_input_b_sparse=True,
        program_config=config | {"gather_in0": False, "hop_cores": {"core_ranges": []}},
        out=(1, groups, 1, experts, 32, columns * 32),
        layout="tile",
    )


def _image(d, channels, dtype, layout):
    batch = d.pick(1, 1, 1, 2, 8)
    height = d.scaled(d.pick(7, 8, 14, 17, 28, 32, 56, 64, 112, 128, 224))
    width = d.pick(height, height, height, 9, 40)
    shape = d.usually((1, 1, batch * height * width, channels), (batch, height, width, channels))
    sizes = {"batch_size": batch, "input_height": height, "input_width": width}
    return {"input": d.tensor(shape, dtype, layout), **sizes}


def convolution(d):
    name = d.pick("conv2d", "conv2d", "conv2d", "conv2d", "conv_transpose2d", "conv1d")
    inward, outward = (
        d.scaled(d.pick(3, 8, 16, 24, 32, 64, 64, 98, 128, 256, 512)) for _ in range(2)
    )
    groups = d.pick(1, 1, 1, 1, 1, inward, math.gcd(inward, outward, 4))
    outward = inward if groups == inward else outward
    dtype, kernel = d.pick(*FLOATS), d.pick(1, 2, 3, 3, 3, 5, 7)
    stride, dilation, pad = d.pick(1, 1, 2), d.usually(1, 2), d.pick(0, kernel // 2, kernel // 2)
    fields = _image(d, inward, dtype, d.pick(*Layout))
    fields |= {"kernel_size": [kernel] * 2, "stride": [stride] * 2, "dilation": [dilation] * 2}
    fields |= {"padding": [pad] * 2, "in_channels": inward, "out_channels": outward}
    weight = (outward, inward // groups, kernel, kernel)
    if name == "conv_transpose2d":
        weight, fields["output_padding"] = (inward, outward // groups, kernel, kernel), [0, 0]
    if name == "conv1d":
        length = fields.pop("input_height") * fields.pop("input_width")
        fields["input"] = d.tensor((fields["batch_size"], length, inward), dtype, "row_major")
        fields |= {"kernel_size": kernel, "stride": stride, "dilation": dilation}
        weight, fields["input_length"] = weight[:3], length
    place = d.usually(None, None, DRAM)
    fields["weight"] = d.tensor(weight, dtype, "row_major", place)
    fields["bias"] = d.pick(None, d.tensor((1, 1, 1, outward), dtype, "row_major", place))
    config = {"enable_kernel_stride_folding": False, "config_tensors_in_dram": d.chance(0.7)}
    if d.chance(0.3):
        config["shard_layout"] = d.pick("HeightSharded", "BlockSharded", "WidthSharded")
        config["act_block_h_override"] = d.pick(0, 0, 32, 64)
    if d.chance():
        config["weights_dtype"] = "Float32" if dtype == "float32" else "BFloat16"
    slicing = d.pick(None, None, "L1Full", "L1Full", "DramWidth")
    return d.case(
        name,
        groups=groups,
        conv2d_config=d.pick(config, config, None),
        conv2d_slice_config=slicing and {"slice_type": slicing, "num_slices": 0},
        compute_config=d.compute_config(),
        layout="tile",
        **fields,
    )


def pool(d):
    name = d.pick("max_pool2d", "max_pool2d", "avg_pool2d", "avg_pool2d", "max_pool2d_with_indices")
    channels, kernel = d.pick(3, 8, 16, 24, 32, 64, 100, 256, 512, 2048), d.pick(2, 2, 3, 3, 5, 7)
    fields = _image(d, channels, d.usually("bfloat16", "float32"), d.pick(*Layout))
    fields |= {
        "channels": channels,
        "kernel_size": [kernel] * 2,
        "stride": [d.pick(1, 2, 2, kernel)] * 2,
        "padding": [d.usually(d.pick(0, kernel // 2), kernel - 1)] * 2,
        "dilation": [1 if name == "avg_pool2d" else d.usually(1, 2)] * 2,
        "ceil_mode": d.chance(0.2),
        "config_tensors_in_dram": d.chance(0.7),
        "applied_shard_scheme": d.usually(None, "HeightSharded", "BlockSharded", "WidthSharded"),
        "count_include_pad": True if name == "avg_pool2d" else None,
    }
    stored = {"dtype": d.usually("bfloat16", "float32"), "layout": d.usually("row_major", "tile")}
    case = d.case(name, **fields, **stored)
    if name == "max_pool2d_with_indices":
        case.results.append(replace(case.results[0], dtype=DType.UINT16))
    return case


def upsample(d):
    shape = d.pick(1, 2), d.pick(4, 7, 16, 64), d.pick(4, 9, 32), d.pick(3, 8, 32, 48, 64, 256)
    mode = d.pick("nearest", "nearest", "bilinear")
    input = d.tensor((shape[0], *map(d.scaled, shape[1:])), layout="row_major")
    return d.case("upsample", input=input, scale_factor=d.pick(2, 3, [2, 4]), mode=mode)


def softmax(d):
    input = d.tensor(d.shape(at_least=1))
    fields = {"numeric_stable": d.chance(), "compute_config": d.compute_config()}
    return d.case("softmax", input=input, dimension=d.pick(-1, d.dim(input.shape)), **fields)


def row_norm(d):
    shape = d.shape(at_least=1)
    input = d.tensor((*shape[:-1], d.long()) if d.chance(0.15) else shape)
    width, layout = input.shape[-1], d.usually("tile", "row_major")
    folded = (1, 1, width // 32, 32) if width % 32 == 0 and layout == "row_major" else (1, width)
    shape = d.pick((width,), folded)
    weight, bias = (d.pick(None, *[d.tensor(shape, input.dtype, layout)] * 2) for _ in range(2))
    fields = {"input": input, "weight": weight, "bias": bias, "epsilon": 1e-5}
    if d.chance():
        return d.case("layer_norm", **fields)
    return d.case("rms_norm", compute_config=d.compute_config(), **fields)


def channel_norm(d):
    if d.chance():
        input = d.tensor(d.shape(d.usually(4, 2, 3, 5)))
        shape = d.usually((1, input.shape[1], 1, 1), input.shape[1:2])
        names = ("running_mean", "running_var", "weight", "bias")
        fields = {name: d.tensor(shape, input.dtype) for name in names}
        name = d.pick("batch_norm_inference", "batch_norm_training")
        return d.case(name, input=input, epsilon=1e-5, compute_config=d.compute_config(), **fields)
    channels, rows = (
        d.pick(32, 64, 128, 320, 512, 48),
        d.pick(32, 64, 256, 1024, 4096, 16384, 65536, 49),
    )
    input = d.tensor((d.pick(1, 1, 2), 1, rows, channels), d.pick("bfloat16", *FLOATS))
    shape = (1, 1, channels // 32, 32) if channels % 32 == 0 else (channels,)
    weight = d.pick(None, d.tensor(d.usually(shape, (channels,)), input.dtype, "row_major"))
    groups = d.pick(*(n for n in (1, 2, 4, 8, 16, 32, 32) if channels % n == 0))
    return d.case(
        "group_norm", input=input, weight=weight, bias=weight, num_groups=groups, epsilon=1e-5
    )


def _heads(d):
    """A batch, the heads of the queries and of the keys, and the width of a head."""
    shared = d.pick(1, 2, 4, 8)
    width = d.usually(d.pick(32, 64, 64, 128, 128, 256), 16, 40, 80, 512, 1024, 2048)
    return d.pick(1, 1, 2, 4, 32), shared * d.pick(1, 1, 2, 4), shared, d.scaled(width)


def _chunks(d):
    sizes = {f"{name}_chunk_size": d.usually(d.pick(32, 128, 256, 512), 48) for name in "qk"}
    return sizes | {"compute_with_storage_grid_size": {"x": 8, "y": 8}}


def attention(d):
    (batch, heads, shared, width), dtype = _heads(d), d.pick(*_ATTENDED)
    batch, queries, is_causal = min(batch, 4), d.size(), d.chance()
    keys = d.usually(queries, d.size()) if is_causal else d.size()
    mask = (d.pick(1, batch), d.pick(1, heads), d.usually(queries, 1), keys)
    has_mask = d.usually(not is_causal and d.chance(), True)
    fields = {
        "query": d.tensor((batch, heads, queries, width), dtype),
        "key": d.tensor((batch, shared, keys, width), dtype),
        "attention_mask": d.tensor(mask, dtype) if has_mask else None,
        "is_causal": is_causal,
    }
    if d.chance(0.1):
        return d.case("flash_mla_prefill", head_dim_v=d.pick(32, width), **fields)
    return d.case(
        "scaled_dot_product_attention",
        value=d.tensor((batch, shared, keys, d.usually(width, width, 32)), dtype),
        attention_sink=d.usually(None, None, d.tensor((1, heads, 1, 1), dtype)),
        sliding_window_size=d.usually(None, 32),
        program_config=d.pick(None, None, _chunks(d)),
        **fields,
    )


def _positions(d, *shape):
    return d.tensor(shape, d.usually("int32", "uint32"), "row_major")


def cached_attention(d):
    (batch, heads, shared, width), dtype = _heads(d), d.pick(*_ATTENDED)
    block, pages = d.usually(d.pick(32, 64, 128), 16, 48), d.pick(1, 2, 4, 8)
    is_paged, is_causal = d.chance(), d.chance(0.75)
    cache = (
        (batch * pages, shared, block, width) if is_paged else (batch, shared, block * pages, width)
    )
    fields = {name: d.tensor(cache, dtype) for name in ("key", "value")}
    if is_paged:
        fields["page_table"] = _positions(d, batch, pages)
    if is_paged and d.chance(0.2):
        fields |= {"query": d.tensor((batch, heads, d.usually(32, 20), width), dtype)}
        name = "chunked_scaled_dot_product_attention"
        return d.case(name, chunk_start_idx=_positions(d, 1), **fields)
    mask = (d.pick(1, batch, batch), 1, d.usually(heads, 1), block * pages)
    fields |= {
        "query": d.tensor((1, batch, heads, width), d.usually("bfloat16", dtype)),
        "is_causal": is_causal,
        "cur_pos_tensor": _positions(d, batch) if d.usually(is_causal, True) else None,
        "attention_mask": None if d.usually(is_causal, False) else d.tensor(mask, "bfloat16"),
    }
    if is_paged and d.chance(0.15):
        name = "paged_flash_multi_latent_attention_decode"
        return d.case(name, head_dim_v=32, **fields | {"value": None})
    fields["program_config"] = d.pick(None, None, _chunks(d))
    return d.case("paged_" * is_paged + "scaled_dot_product_attention_decode", **fields)


def _one_user_a_core(d, batch, heads, width, dtype):
    shards = d.spec("height_sharded", (ceil_div(heads, 32) * 32, width), (batch, 1))
    return d.tensor((1, batch, heads, width), dtype, place=d.pick(shards, shards, shards, DRAM))


def cache_update(d):
    (batch, _, heads, width), dtype = _heads(d), d.pick(*_ATTENDED)
    name = d.pick("fill_cache", "update_cache", "paged_fill_cache", *["paged_update_cache"] * 2)
    rows, block = d.usually(d.pick(32, 64), 5, 40), d.usually(d.pick(32, 64), 16)
    if not name.startswith("paged"):
        cache = d.tensor((batch, heads, 128, width), dtype)
        if name == "fill_cache":
            input = d.tensor((1, heads, rows, width), dtype)
            return d.case(name, cache=cache, input=input, batch_offset=batch - 1)
        input = d.tensor((1, heads, batch, width), dtype)
        index = TensorType((1,), DType.INT32, Layout.ROW_MAJOR, DRAM)
        return d.case(name, cache=cache, input=input, update_index=index)
    fields = {
        "cache": d.tensor((batch * 4, heads, block, width), dtype),
        "page_table": _positions(d, batch, 4),
    }
    if name == "paged_fill_cache":
        input = d.tensor((1, heads, rows, width), dtype)
        return d.case(name, input=input, batch_idx_tensor=_positions(d, 1), **fields)
    if d.chance(0.3):
        fields = {"cache": d.tensor((batch, heads, 128, width), dtype)}
    input = _one_user_a_core(d, batch, heads, width, d.pick(*FLOATS))
    return d.case(name, input=input, update_index=_positions(d, batch), **fields)


def heads(d):
    (batch, count, shared, width), rows, dtype = _heads(d), d.size(), d.dtype()
    name = d.pick("concatenate_heads", "nlp_concat_heads", "decode", "split")
    if name == "decode":
        input = _one_user_a_core(d, batch, count, width, dtype)
        shards = d.spec("width_sharded", (32, width), (1, count))
        out = (1, 1, batch, count * width)
        return d.case(
            "nlp_concat_heads_decode", input=input, num_heads=count, out=out, place=shards
        )
    batch = min(batch, 4)
    if name == "split":
        input = d.tensor((batch, rows, (count + 2 * shared) * width), dtype)
        like = replace(input, memory=d.usually(DRAM, L1))
        out = [replace(like, shape=(batch, n, rows, width)) for n in (count, shared, shared)]
        fields = {"num_heads": count, "num_kv_heads": shared, "transpose_key": False}
        return d.case("split_query_key_value_and_split_heads", input=input, out=out, **fields)
    input = d.tensor((batch, count, rows, width), dtype)
    joined = (rows, count * width)
    out = (batch, *joined) if name == "concatenate_heads" else (batch, 1, *joined)
    return d.case(name, input=input, out=out, place=d.usually(DRAM, L1))


def sampling(d):
    users, width = d.usually(32, 1, 8, 64), d.scaled(d.usually(d.pick(32, 64, 128), 50, 96))
    return d.case(
        "sampling",
        input_values=d.tensor((1, 1, users, width), "bfloat16"),
        input_indices=d.tensor((1, 1, users, width), "int32", "row_major"),
        k=d.tensor((users,), "uint32", "row_major"),
        p=d.tensor((users,), "bfloat16", "row_major"),
        temp=d.tensor((users,), "bfloat16", "row_major"),
        out=[TensorType((1, 1, 1, users), DType.UINT32, Layout.ROW_MAJOR, DRAM)],
    )


def experts(d):
    count, tokens, width, chosen = d.pick(4, 8), d.pick(8, 32), d.pick(32, 64, 100), d.pick(1, 2)

    def rows(dtype, *shape):
        return d.tensor(shape, dtype, "row_major")

    def result(dtype, *shape):
        return TensorType(shape, DType(dtype), Layout.ROW_MAJOR, DRAM)

    fields = {"expert_mapping": rows("uint16", 1, 1, count, 2), "num_devices": 2, "cluster_axis": 1}
    if d.chance():
        return d.case(
            "all_to_all_dispatch",
            input_tensor=rows("bfloat16", 1, 1, tokens, width),
            expert_indices=rows("uint16", 1, 1, tokens, chosen),
            out=[result("bfloat16", 1, 2, tokens, width), result("uint16", 1, 2, tokens, chosen)],
            **fields,
        )
    return d.case(
        "all_to_all_combine",
        input_tensor=rows("bfloat16", count // 2, 2, tokens, width),
        expert_metadata=rows("uint16", 1, 2, tokens, chosen),
        out=[result("bfloat16", chosen, 1, tokens, width)],
        **{"num_experts_per_tok": chosen, "output_shard_dim": 1, **fields},
    )


FAMILIES = {
    matmul: 8,
    configured_matmul: 4,
    convolution: 6,
    pool: 4,
    upsample: 1,
    softmax: 3,
    row_norm: 4,
    channel_norm: 3,
    attention: 3,
    cached_attention: 3,
    cache_update: 3,
    heads: 3,
    sampling: 1,
    sparse_matmul: 1,
    experts: 1,
}
