"""One-op programs of the rarer ops: 3-D convolutions, rotations, gradients and split norms."""

import math
from dataclasses import replace

from scripts.card.draw import DRAM, FLOATS, L1
from ttrt.ir.types import round_up


def volume_convolution(d):
    """A video's convolution, or a patch embedding, whose windows do not overlap."""
    if d.chance(0.3):
        kernel = d.pick([2, 14, 14], [2, 16, 16], [1, 2, 2], [2, 8, 8], [1, 14, 14])
        batch, sizes, stride, padding = d.pick(1, 64, 1024), kernel, kernel, [0] * 3
    else:
        kernel = d.pick([1, 1, 1], [3, 3, 3], [3, 3, 3], [3, 1, 1], [1, 3, 3], [3, 7, 7], [5, 5, 5])
        batch, sizes = d.pick(1, 2), [d.pick(4, 7, 16), d.pick(7, 16, 30), d.pick(8, 16, 52)]
        stride, padding = [d.pick(1, 1, 2)] * 3, [size // 2 for size in kernel]
    inward = d.usually(d.pick(32, 32, 64, 96, 128, 384), 8, 16, 48)
    outward, dtype = d.pick(8, 32, 64, 96, 192, 384, 1280), d.pick(*FLOATS)
    config = {f"{axis}_out_block": d.pick(1, 1, 1, 2, 3, 4, 6, 8) for axis in "twh"}
    config["c_out_block"] = d.usually(d.pick(32, 32, 32, 64, 96, 0), 16, 160)
    config["c_in_block"] = d.usually(d.pick(32, 32, 16, inward, 0), 8, 64)
    return d.case(
        "conv3d",
        input=d.tensor((batch, *sizes, inward), dtype, "row_major"),
        weight=d.tensor((math.prod(kernel) * inward, outward), dtype),
        bias=d.pick(None, d.tensor((1, outward), dtype)),
        **dict(zip(("input_depth", "input_height", "input_width"), sizes, strict=True)),
        **{"in_channels": inward, "out_channels": outward, "batch_size": batch, "groups": 1},
        **{"kernel_size": kernel, "stride": stride, "padding": padding, "padding_mode": "zeros"},
        conv3d_config=d.pick(config, config, config, config, None),
        compute_config=d.compute_config(),
    )


def rotary(d):
    batch, heads, rows = d.pick(1, 1, 2, 32), d.pick(1, 4, 32), d.size()
    width, dtype = d.scaled(d.usually(d.pick(32, 64, 128, 256), 48, 96)), d.dtype("bfloat16")
    input = d.tensor((batch, heads, rows, width), dtype)
    length = d.pick(rows, rows, rows, rows + 64, 1, 32)
    shape = d.usually(1, batch), d.usually(1, heads), length, d.usually(width, 32, 2 * width)
    tables = {field: d.tensor(shape, dtype) for field in ("cos_cache", "sin_cache")}
    if d.chance():
        index, out = d.pick(None, None, 0, 40), (batch, heads, round_up(rows, 32), width)
        return d.case("rotary_embedding", input=input, token_index=index, out=out, **tables)
    turn = d.tensor((1, 1, 32, 32), dtype)
    if is_decode := d.chance(0.3):
        users = d.pick(1, 8, 32)

        def by_user(*shape):
            shards = d.spec("height_sharded", (32, shape[-1]), (users, 1))
            return d.tensor(shape, dtype, place=shards)

        input, turn = by_user(1, users, heads, width), by_user(1, 1, 32 * users, 32)
        tables = {field: by_user(1, users, 1, width) for field in tables}
    fields = {"trans_mat": turn, "is_decode_mode": is_decode, "compute_config": d.compute_config()}
    return d.case("rotary_embedding_llama", input=input, **tables, **fields)


def decode_heads(d):
    users, shared = d.usually(d.pick(1, 8, 32), 5, 64), d.pick(1, 2, 8)
    heads, width = shared * d.usually(d.pick(1, 4), 16), d.scaled(d.usually(d.pick(64, 128), 48))
    shape = 1, 1, users, (heads + 2 * shared) * width
    input = d.tensor(shape, place=d.pick(DRAM, L1, "width_sharded"))
    shards = d.usually(d.spec("height_sharded", (round_up(heads, 32), width), (users, 1)), DRAM, L1)
    out = [
        replace(input, shape=(1, users, n, width), memory=shards) for n in (heads, shared, shared)
    ]
    fields = {"num_heads": heads, "num_kv_heads": shared, "overlap_qk_coregrid": True}
    return d.case("nlp_create_qkv_heads_decode", input=input, out=out, **fields)


def global_pool(d):
    shape = d.pick(1, 2, 8), *(d.scaled(d.pick(1, 7, 14, 32)) for _ in range(2)), d.size()
    input = d.tensor(shape, layout=d.either_layout())
    out = shape[0], 1, 1, shape[3]
    return d.case("global_avg_pool2d", input=input, out=out, layout=d.either_layout())


def quantization(d):
    name, shape = d.pick("quantize", "dequantize", "requantize"), d.shape(at_least=1)
    input = d.tensor(shape, d.pick(*FLOATS) if name == "quantize" else "int32")
    axis = d.pick(None, None, d.dim(shape))
    fields = {"input": input, "axis": axis}
    for side in ("in_", "out_") if name == "requantize" else ("",):
        fields[f"{side}scale"] = 0.5 if axis is None else d.tensor((shape[axis],), "float32")
        fields[f"{side}zero_point"] = 3 if axis is None else d.tensor((shape[axis],), "int32")
    dtype = d.dtype() if name == "dequantize" else d.usually("int32", "uint8", "uint16", "uint32")
    return d.case(name, dtype=dtype, **fields)


def training(d):
    if d.chance(0.3):
        return d.case("dropout", input=d.tensor(d.shape()), prob=0.1, scale=1.1, seed=1)
    (batch, length), table = (d.pick(1, 2, 8), d.size()), (d.size(), d.size())
    dtype = d.dtype("bfloat16", "bfloat16", "float32")
    weight = d.tensor(table, dtype, d.either_layout())
    return d.case(
        "embedding_bw",
        input=d.tensor((batch, length), "uint32", "row_major"),
        weight=weight,
        in_grad=d.tensor((1, 1, batch * length, table[1]), dtype),
        out=table,
        dtype=dtype,
        layout="tile",
    )


def split_norm(d):
    """The two halves of a norm whose rows are spread over devices."""
    rows, width = d.size(), d.scaled(d.usually(d.pick(64, 512, 1024, 2048), 40, 100))
    input = d.tensor(d.usually((1, 1, rows, width), (rows, width), (2, 3, rows, width)))
    fields, batch = {"input": input, "compute_config": d.compute_config()}, input.shape[:-1]
    name = d.pick("rms_norm_pre", "layer_norm_pre", "layer_norm_post") + "_all_gather"
    if "pre" in name:
        out = *batch, 32 if "rms" in name else 64
        residual = d.pick(None, None, d.tensor(input.shape, input.dtype))
        fields["residual" if "rms" in name else "residual_input"] = residual
        return d.case(name, out=out, dtype=d.dtype("bfloat16"), **fields)
    shape, layout = d.pick(((1, 1, width // 32, 32), "row_major"), ((1, 1, 1, width), "tile"))
    weight = d.pick(None, *[d.tensor(shape, d.pick("bfloat16", input.dtype), layout)] * 2)
    stats = d.tensor((*batch, 64 * d.pick(1, 2, 8)), "bfloat16")
    return d.case(name, stats=stats, weight=weight, bias=d.pick(weight, weight, None), **fields)


FAMILIES = {
    volume_convolution: 3,
    rotary: 3,
    decode_heads: 1,
    global_pool: 1,
    quantization: 2,
    training: 2,
    split_norm: 2,
}
