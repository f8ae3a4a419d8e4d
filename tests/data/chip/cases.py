"""The recorded cases, by name. Each chip has a recording of some of them."""

import itertools

import numpy as np

from .operands import (
    BF16,
    BFP4,
    BFP8,
    F32,
    SHORT,
    SPECIAL,
    Case,
    Operand,
    compute_config,
    draw,
    every_bfloat16,
)

CASES = {}
COMPILED = "HiFi4+acc"
FUNCTIONS = """abs acos asin asinh atan cbrt ceil cos erf erfc exp expm1 floor gelu hardsigmoid
    isfinite log log1p logical_not mish neg reciprocal relu relu6 round rsqrt sigmoid sign silu sin
    sqrt tan tanh""".split()  # noqa: SIM905
OF_TWO = "pow_tensor", "atan2", "remainder", "logical_and", "logical_or", "logical_xor"


def add(name, op, fields, dtype="", config="default", shape=None):
    CASES[name] = Case(op, fields | compute_config(config), dtype, shape)


def drawn(kind, shape, tag, dtype, layout="tile"):
    return Operand(draw(kind, shape, tag), dtype, layout)


def _text(shape):
    return "x".join(map(str, shape))


def product(name, a, b, dtypes=(BF16, BF16), config=COMPILED, kind="normal", **fields):
    """`dtypes` is those of the operands, then of the result and the bias if they differ."""
    left, right, out, of_bias = (*dtypes, dtypes[0], dtypes[0])[:4]
    tensors = {"a": drawn(kind, a, "a", left), "b": drawn(kind, b, "b", right)}
    if bias := fields.pop("bias", None):
        tensors["bias"] = Operand(4 * draw(kind, bias, "bias"), of_bias)
    name = f"{name}/{_text(a)}@{_text(b)}/{'_'.join(map(SHORT.get, dtypes))}/{config}/{kind}"
    add(name, "linear" if bias else "matmul", tensors | fields, out, config)


def program(kind, block, rows, columns, activation=None):
    """A program config for `rows` by `columns` tiles on one core, or one column on each."""
    config = {
        "type": f"MatmulMultiCoreReuse{kind}ProgramConfig",
        "compute_with_storage_grid_size": {"x": columns if kind else 1, "y": 1},
        "in0_block_w": block,
        "out_subblock_h": 1,
        "out_subblock_w": 1,
        "per_core_m": rows,
        "per_core_n": 1 if kind else columns,
    }
    if kind:
        config |= {"out_block_h": rows, "out_block_w": 1, "fuse_batch": True}
        config |= {"mcast_in0": True} if "1D" in kind else {"transpose_mcast": False}
        config |= {"fused_activation": activation} if activation else {}
    return {"matmul_program_config": config}


def plain_products():
    usual = [COMPILED, "default"]
    every = [f + acc for f in ("LoFi", "HiFi2", "HiFi3", "HiFi4") for acc in ("", "+acc")]
    plan = [(d, d, k, usual) for k in (256, 2048, 32) for d in (BF16, F32)]
    plan += [(BF16, BFP8, 256, usual), (BF16, BFP4, 256, usual), (BF16, BF16, 256, every)]
    plan += [(BF16, BF16, 2048, ["LoFi", "HiFi4", "LoFi+acc"]), (BF16, BF16, 32, ["LoFi"])]
    plan += [(F32, F32, 256, ["LoFi+acc", "HiFi4"]), (BF16, BFP8, 2048, usual)]
    for left, right, k, configs in plan:
        for config, kind in itertools.product(configs, ("normal", "positive")):
            product("matmul/plain", (32, k), (k, 32), (left, right), config, kind)
    for config in usual:
        product("matmul/plain", (128, 600), (600, 256), config=config)
    product("matmul/plain", (64, 832), (832, 96), config="default", kind="wide")
    product("matmul/plain", (64, 832), (832, 96), (F32, F32), kind="wide")


def other_products():
    a, b = (64, 192), (192, 64)
    mixed = [(BF16, BF16, F32), (F32, BF16), (BF16, F32), (F32, F32, BF16), (BFP8, BFP8)]
    for dtypes, config in itertools.product([*mixed, (BFP8, BF16, BFP4)], (COMPILED, "default")):
        product("matmul/dtypes", a, b, dtypes, config)
    product("matmul/dtypes", a, b, (BFP8, BFP8), "HiFi2")
    product("matmul/dtypes", a, b, (BF16, BF16, F32), "HiFi2")
    for kind, dtype in itertools.product(("spiked", "tiny", "sparse", "whole"), (BF16, F32)):
        for config in (COMPILED, "default"):
            product("matmul/values", (32, 256), (256, 32), (dtype, dtype), config, kind)
    for dtype, config in itertools.product((BF16, F32), (COMPILED, "default", "HiFi3")):
        product("linear/row", a, b, (dtype, dtype), config, bias=(64,))
    product("linear/row", a, b, (BFP8, BFP8), "default", bias=(1, 64))
    product("linear/row", a, b, (BF16, BF16, BF16, F32), "default", bias=(1, 64))
    product("linear/row", (32, 64), (64, 64), config="default", bias=(64,))
    product("linear/whole", a, b, bias=(64, 64))
    product("linear/tile", (32, 192), b, bias=(32, 64))
    product("linear/batch", (2, 64, 192), (2, 192, 64), bias=(64,))
    product("linear/batch", (2, 64, 192), b, bias=(64,))
    for activation in ("relu", "gelu", "silu"):
        product(f"linear/{activation}", a, b, bias=(64,), activation=activation)
    for config, dtype in ((COMPILED, F32), ("default", BF16), ("HiFi4", F32)):
        dtypes = dtype, dtype
        product("matmul/transpose_a", (192, 64), b, dtypes, config, transpose_a=True)
        product("matmul/transpose_b", a, (64, 192), dtypes, config, transpose_b=True)
    product("matmul/transpose_a", (192, 64), b, (BFP8, BF16, BF16), transpose_a=True)
    for a_batch, b_batch in (((3,), (3,)), ((3,), ()), ((1,), (3,))):
        product("matmul/batch", (*a_batch, 50, 128), (*b_batch, 128, 70), config="default")
    for rows, inner, columns in (256, 832, 416), (384, 512, 96), (1024, 416, 64), (64, 768, 1280):
        product("linear/large", (rows, inner), (inner, columns), config="default", bias=(columns,))
    product("matmul/large", (2, 160, 512), (512, 192), config="default")
    product("matmul/large", (4, 128, 416), (4, 416, 128), config="default")
    product("matmul/vector", (40, 256), (256,), config="default")
    product("matmul/vector", (1, 512), (512, 96), config="default")
    for kind, block in itertools.product(("", "MultiCast", "MultiCast1D"), (3, 2)):
        product(f"matmul/{kind}{block}", a, b, config="HiFi2+l1", **program(kind, block, 2, 2))
    product("matmul/MultiCast2", a, b, config="default", **program("MultiCast", 2, 2, 2))
    product("matmul/MultiCast2", a, b, (F32, F32), "default", **program("MultiCast", 2, 2, 2))
    for name, config in itertools.product(("Relu", "Silu", "Gelu"), (COMPILED, "default")):
        activation = {"op_type": name, "params": [0.0] if name == "Gelu" else []}
        fused = program("MultiCast", 3, 2, 2, activation)
        product(f"linear/fused_{name}", a, b, config=config, bias=(64,), **fused)


def binary(name, op, dtypes, kind, shapes=((64, 64), (64, 64))):
    """`dtypes` is those of the operands, then of the result if it differs."""
    sides = zip(("lhs", "rhs"), shapes, "ab", dtypes, strict=False)
    operands = {side: drawn(kind, shape, tag, dtype) for side, shape, tag, dtype in sides}
    name = f"{name}/{op}/{'_'.join(map(SHORT.get, dtypes))}/{kind}"
    add(name, op, operands, (*dtypes, dtypes[0])[2])


def binaries():
    arithmetic = ("add", "multiply", "subtract", "divide")
    grids = np.meshgrid(np.tile(SPECIAL, 4), np.tile(SPECIAL, 4), indexing="ij")
    for op, dtype in itertools.product((*arithmetic, "maximum", "minimum"), (BF16, F32)):
        for kind in ("normal", "wide", "bits", "tiny"):
            binary("binary", op, (dtype, dtype), kind)
        lhs, rhs = (Operand(grid, dtype) for grid in grids)
        add(f"binary/{op}/{SHORT[dtype]}_{SHORT[dtype]}/special", op, {"lhs": lhs, "rhs": rhs})
    mixed = [(BF16, F32), (F32, BF16), (BF16, BF16, F32), (F32, F32, BF16), (BFP8, BFP8)]
    for op in ("add", "multiply", "divide"):
        for dtypes in (*mixed, (BF16, BFP8), (BF16, BF16, BFP8)):
            binary("binary", op, dtypes, "normal")
        for name, shape in (("row", (1, 64)), ("column", (64, 1)), ("scalar", (1, 1))):
            for dtype in (BF16, F32):
                binary(f"binary/{name}", op, (dtype, dtype), "wide", ((64, 64), shape))


def functions():
    for op in FUNCTIONS:
        add(f"table/{op}", op, {"in": Operand(every_bfloat16(), BF16)})
    mixed = np.concatenate([3 * draw("normal", (64, 64), "u"), draw("wide", (64, 64), "u")])
    mixed[-1, : len(SPECIAL)] = SPECIAL
    for op in FUNCTIONS:
        add(f"function/{op}/f32", op, {"in": Operand(mixed, F32)})
    add("unary/exp/bfp8", "exp", {"in": drawn("normal", (64, 64), "u", BFP8)})
    other = np.concatenate([3 * draw("normal", (96, 64), "v"), np.round(mixed[:32])])
    for dtype in (BF16, F32):
        x, y, z = (Operand(values, dtype) for values in (mixed, other, np.abs(other[::-1])))
        for op, fields in (
            *((op, {"lhs": x, "rhs": y}) for op in OF_TWO),
            *(("pow_scalar", {"lhs": x, "rhs": power}) for power in (2.0, 3.0, -0.5, 5.0)),
            ("leaky_relu", {"in": x, "parameter": 0.01}),
            ("clamp_scalar", {"in": x, "min": -0.3, "max": 1.7}),
            ("clamp_tensor", {"in": x, "min": y, "max": z}),
            ("where", {"first": Operand(mixed[::-1].round(), dtype), "second": x, "third": y}),
            *(("gelu_bw", {"grad": y, "input": x, "approximate": a}) for a in ("none", "tanh")),
        ):
            settings = "".join(f"/{v}" for v in fields.values() if not isinstance(v, Operand))
            add(f"function/{op}/{SHORT[dtype]}{settings}", op, fields)


def casts():
    floats = (BF16, F32, BFP8, BFP4)
    for source, target in itertools.permutations(floats, 2):
        for kind in ("normal", "bits") if source in (BF16, F32) else ("normal",):
            name = f"cast/{SHORT[source]}_{SHORT[target]}/{kind}"
            add(name, "typecast", {"in": drawn(kind, (64, 64), "c", source)}, target)
    ties = Operand(draw("normal", (64, 64), "c"), BF16).values.view(np.uint32) | 0x8000
    add("cast/f32_bf16/ties", "typecast", {"in": Operand(ties.view(np.float32), F32)}, BF16)
    quarters = np.round(draw("normal", (64, 64), "c") * 40) / 4
    quarters[0, : len(SPECIAL)] = SPECIAL
    for source, target in itertools.product((F32, BF16), ("int32", "uint32", "uint16")):
        add(f"cast/{SHORT[source]}_{target}", "typecast", {"in": Operand(quarters, source)}, target)
    whole = draw("bits", (64, 64), "c").view(np.int32) >> np.arange(64) % 32
    for source, target in itertools.product(("int32", "uint32", "uint16"), (F32, BF16, BFP8)):
        add(f"cast/{source}_{SHORT[target]}", "typecast", {"in": Operand(whole, source)}, target)


def reduction(name, op, dtype, shape, dims, config, kind):
    fields = {"in": drawn(kind, shape, "r", dtype), "dim_arg": dims, "keep_dim": True}
    name = f"{name}/{op}/{SHORT[dtype]}/{_text(shape)}/dim{_text(dims)}/{config}/{kind}"
    add(name, op, fields, config=config)


def reductions():
    plan = [(op, d, (64, 768), [1], COMPILED) for op in ("sum", "mean") for d in (BF16, F32)]
    plan += [("sum", d, (64, 768), [1], c) for d in (BF16, F32) for c in ("default", "HiFi4")]
    plan += [("sum", d, (768, 64), [0], COMPILED) for d in (BF16, F32)]
    plan += [("sum", BF16, shape, [dim], "LoFi") for shape, dim in (((64, 768), 1), ((768, 64), 0))]
    plan += [("mean", BF16, (768, 64), [0], COMPILED), ("mean", BF16, (64, 100), [1], COMPILED)]
    for op, dtype in itertools.product(("sum", "mean"), (BF16, F32)):
        plan += [(op, dtype, (24, 32, 32), [0], COMPILED)]
        plan += [(op, dtype, (48, 40, 72), [1, 2], COMPILED)]
    for entry, kind in itertools.product(plan, ("normal", "positive")):
        reduction("reduce", *entry, kind)


def softmax(name, values, dtype, config=COMPILED, dimension=-1, stable=True):
    fields = {"in": Operand(values, dtype), "dimension": dimension, "numeric_stable": stable}
    add(f"{name}/{SHORT[dtype]}/{config}", "softmax", fields, config=config)


def norm(name, op, values, dtype, config="default", terms=("weight", "bias")):
    width = values.shape[-1:]
    affine = {"weight": 1 + draw("normal", width, "w") / 4, "bias": draw("normal", width, "b") / 4}
    fields = {"input": Operand(values, dtype)} | {t: Operand(affine[t], dtype) for t in terms}
    add(f"{name}/{SHORT[dtype]}/{config}", op, fields | {"epsilon": 1e-5}, config=config)


def norms():
    x = draw("normal", (32, 768), "n")
    for dtype in (BF16, F32):
        for kind, values in (("normal", 3 * x), ("offset", x + 100)):
            softmax(f"softmax/{kind}", values, dtype)
            softmax(f"softmax/unstable_{kind}", values, dtype, stable=False)
            norm(f"layer_norm/{kind}", "layer_norm", values, dtype)
            for config in ("HiFi4+acc+l1+exact", "default"):
                norm(f"rms_norm/{kind}", "rms_norm", values, dtype, config, ("weight",))
        for config in ("HiFi4+acc+exact", "default", "LoFi+exact"):
            softmax("softmax/normal", 3 * x, dtype, config)
        softmax("softmax/ragged", 3 * x[:, :100], dtype)
        softmax("softmax/columns", 3 * x.reshape(96, 256), dtype, dimension=0)
        softmax("softmax/batches", 3 * x.reshape(1, 24, 32, 32), dtype, dimension=1)
        norm("layer_norm/bare", "layer_norm", 3 * x[:, :100], dtype, terms=())
        channel = draw("positive", (4, 1, 8, 1, 1), "c") + 0.5
        terms = zip(("running_mean", "running_var", "weight", "bias"), channel, strict=True)
        fields = {"input": Operand(x.reshape(3, 8, 32, 32), dtype), "epsilon": 1e-5}
        fields |= {name: Operand(values, dtype) for name, values in terms}
        add(f"batch_norm/{SHORT[dtype]}", "batch_norm_inference", fields)
    plan = [(1, 64, 128, 4), (2, 256, 64, 8), (1, 1024, 96, 3), (1, 96, 320, 32)]
    for batch, rows, channels, groups in (*plan, (1, 512, 256, 16), (3, 128, 32, 2)):
        shape = batch, 1, rows, channels
        for kind, offset in ("normal", 0), ("offset", 10):
            fields = {"input": Operand(draw("normal", shape, "g") + offset, BF16), "epsilon": 1e-5}
            add(f"group_norm/{_text(shape)}/{kind}", "group_norm", fields | {"num_groups": groups})
    wide = draw("normal", (32, 4096), "n")
    norm("layer_norm/long", "layer_norm", wide, BF16)
    norm("rms_norm/long", "rms_norm", wide, BF16, "HiFi4+acc+l1+exact", ("weight",))
    softmax("softmax/long", 3 * wide, BF16)
    softmax("softmax/unstable_low", x - 100, BF16, stable=False)
    softmax("softmax/unstable_high", x + 80, BF16, stable=False)
    softmax("softmax/unstable_offset", x + 100, F32, "HiFi4+acc+exact", stable=False)


def attention(name, shape, spread=1, **fields):
    tensors = {side: draw("normal", shape, side) for side in ("query", "key", "value")}
    tensors["query"] *= spread
    operands = {side: Operand(values, BF16) for side, values in tensors.items()}
    add(f"{name}/{_text(shape)}", "scaled_dot_product_attention", operands | fields)


def decode(name, heads, length, width, position):
    fields = {"query": drawn("normal", (1, 1, heads, width), "q", BF16)}
    fields |= {s: drawn("normal", (1, 4, length, width), s, BF16) for s in ("key", "value")}
    fields |= {"cur_pos_tensor": Operand([position], "int32", "row_major"), "is_causal": True}
    add(f"{name}/{length}x{width}/{position}", "scaled_dot_product_attention_decode", fields)


def attentions():
    for shape in ((1, 2, 32, 32), (1, 2, 128, 64), (1, 1, 512, 64)):
        attention("attention/causal", shape, is_causal=True)
        attention("attention/full", shape, is_causal=False)
        attention("attention/sharp", shape, 4, is_causal=True)
        attention("attention/flat", shape, 0.05, is_causal=True)
    shape, mask = (1, 2, 64, 32), 2 * draw("normal", (1, 1, 64, 64), "m")
    masked = {"is_causal": False, "scale": 0.25}
    attention("attention/mask", shape, attention_mask=Operand(mask, BF16), **masked)
    mask[..., 5, :] = -np.inf
    attention("attention/blind_row", shape, attention_mask=Operand(mask, BF16), **masked)
    sink = Operand(np.full((1, 2, 1, 1), 6.0), BF16)
    attention("attention/sink", shape, attention_sink=sink, is_causal=True, scale=0.25)
    for position in (40, 250):
        decode("attention/decode", 32, 256, 64, position)
    angles = draw("normal", (1, 1, 64, 64), "angle")
    fields = {"input": drawn("normal", (1, 2, 64, 64), "q", BF16)}
    fields |= {"cos_cache": Operand(np.cos(angles), BF16)}
    add("rotary", "rotary_embedding", fields | {"sin_cache": Operand(np.sin(angles), BF16)})


def convolution(name, dtype, config, channels, size, kernel, groups=1, kind="normal", stride=1):
    inner, outer = channels
    weight = draw(kind, (outer, inner // groups, kernel, kernel), "w") / (kernel * inner**0.5)
    fields = {
        "input": drawn(kind, (1, 1, size * size, inner), "x", dtype),
        "weight": Operand(weight, dtype, "row_major"),
        "bias": drawn(kind, (1, 1, 1, outer), "b", dtype, "row_major"),
        "in_channels": inner,
        "out_channels": outer,
        "batch_size": 1,
        "input_height": size,
        "input_width": size,
        "kernel_size": [kernel] * 2,
        "stride": [stride] * 2,
        "padding": [kernel // 2] * 2,
        "dilation": [1, 1],
        "groups": groups,
    }
    name = f"{name}/{_text(channels)}_k{kernel}_g{groups}/{SHORT[dtype]}/{config}/{kind}"
    add(name, "conv2d", fields, config=config, shape=(1, 1, (-(-size // stride)) ** 2, outer))


def convolutions():
    for dtype, config in ((BF16, COMPILED), (BF16, "default"), (F32, COMPILED)):
        for kind in ("normal", "positive"):
            convolution("conv", dtype, config, (64, 32), 8, 3, kind=kind)
        convolution("conv", dtype, config, (3, 32), 16, 7, stride=2)
        convolution("conv", dtype, config, (128, 64), 8, 1)
        convolution("conv", dtype, config, (32, 32), 8, 3, groups=32)
    for channels, size in ((256, 64), 8), ((128, 128), 14), ((64, 64), 28), ((512, 256), 4):
        convolution("conv", BF16, COMPILED, channels, size, 3)
    convolution("conv", BF16, "HiFi4+acc+l1", (64, 32), 8, 3)
    convolution("conv", BF16, "LoFi+l1", (64, 32), 8, 3)
    convolution("conv", BF16, COMPILED, (16, 32), 12, 5)


for family in (
    *(functions, plain_products, other_products, binaries, casts),
    *(reductions, norms, attentions, convolutions),
):
    family()
