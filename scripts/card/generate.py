"""One-op programs of every family."""

import math
from collections.abc import Iterator
from itertools import count

from scripts.card import generate_layers, generate_rare
from scripts.card.draw import DRAM, FLOATS, INTEGERS, L1, Draw, Lopsided
from scripts.card.records import Case
from ttrt import Error
from ttrt.ir.types import Layout

_UNARY = """abs ceil cos floor gelu isfinite logical_not neg relu sqrt rsqrt sigmoid sin reciprocal
    sign tan tanh atan exp erf erfc log expm1 bitwise_not relu6 silu hardsigmoid mish acos asin
    asinh round cbrt log1p leaky_relu"""
_BINARY = """add add multiply multiply subtract eq ne ge gt le lt divide logical_and logical_or
    logical_xor maximum minimum remainder pow_tensor atan2 bitwise_and bitwise_or bitwise_xor
    logical_left_shift logical_right_shift bitwise_right_shift"""


def unary(d):
    name = d.pick(*_UNARY.split())
    input = d.tensor(d.shape(), d.any_dtype(), d.either_layout())
    return d.case(name, input=input, parameter=0.1 if name == "leaky_relu" else None)


def with_scalars(d):
    input, (low, high) = d.tensor(d.shape(), d.any_dtype()), d.pick((0, 2), (0.5, 2.5))
    if d.chance():
        return d.case("clamp_scalar", input=input, min=low, max=high)
    return d.case("pow_scalar", lhs=input, rhs=high)


def _broadcastable(d, like, dtype=None):
    shape = like.shape
    if d.chance(0.4):
        shape = tuple(1 if d.chance(0.4) else size for size in shape)[d.pick(0, 0, 1, 2) :]
    place = like.memory if shape == like.shape else DRAM
    return d.tensor(shape, dtype or like.dtype, like.layout, place)


def binary(d):
    name = d.pick(*_BINARY.split())
    dtype = d.pick(*INTEGERS) if "bit" in name or "shift" in name else d.any_dtype()
    lhs = d.tensor(d.shape(), dtype, d.usually("tile", "row_major"))
    lhs, rhs = d.random.sample([lhs, _broadcastable(d, lhs)], 2)
    return d.case(name, lhs=lhs, rhs=rhs, dtype=d.usually(None, *FLOATS, "int32", None, None))


def ternary(d):
    first = d.tensor(d.shape(), d.any_dtype())
    second, third = _broadcastable(d, first), _broadcastable(d, first)
    if d.chance(0.25):
        return d.case("clamp_tensor", input=first, min=second, max=third)
    first, second, third = d.random.sample([first, second, third], 3)
    return d.case("where", first=first, second=second, third=third)


def conversion(d):
    name = d.pick(
        *("to_layout", "typecast", "to_memory_config") * 3,
        *("to_device", "from_device", "bitcast_convert", "assign", "copy"),
    )
    place = None if name == "to_device" else d.pick(DRAM, DRAM, DRAM, "sharded")
    input = d.tensor(d.shape(), d.any_dtype(), d.either_layout(), place)
    same = input.memory if d.chance(0.7) or not input.on_device else ...
    if name == "to_layout":
        layout = d.usually(*(["tile"] if input.layout == "row_major" else ["row_major"]), *Layout)
        dtype = "bfloat16" if input.dtype.is_block_float else d.usually(None, *FLOATS)
        return d.case(name, input=input, layout=layout, dtype=dtype, place=same)
    if name in ("typecast", "bitcast_convert"):
        return d.case(name, input=input, dtype=d.any_dtype(), place=same)
    if name == "copy":
        target = d.tensor(input.shape, input.dtype, input.layout, input.memory)
        return d.case(name, src=input, dst=target)
    place = None if name == "from_device" else d.pick(DRAM, L1, "sharded", "sharded")
    return d.case(name, input=input, place=... if name == "assign" else place)


def creation(d):
    name = d.pick("full", "zeros", "ones", "empty", "arange", "rand")
    shape = (d.size(),) if name == "arange" else d.shape()
    type = d.tensor(shape, d.any_dtype(), d.either_layout())
    fields = {
        "full": {"shape": shape, "fill_value": 2},
        "arange": {"start": 0, "end": math.prod(shape), "step": 1},
        "rand": {"size": shape, "low": 0.0, "high": 1.0},
    }
    return d.case(name, out=[type], **fields.get(name, {"shape": shape}))


def _movable(d, at_least=1):
    dtype = d.pick(*FLOATS, d.any_dtype())
    return d.tensor(d.shape(at_least=at_least), dtype, d.either_layout())


def reshape(d):
    input, sizes = _movable(d, 0), []
    rest = input.volume
    if d.chance(0.3) and input.shape:
        sizes, rest = [input.shape[-1]], rest // input.shape[-1]
    for _ in range(d.between(0, 3)):
        sizes.append(d.pick(*(n for n in (1, 2, 3, 4, 5, 8, 16, 32, 64) if rest % n == 0)))
        rest //= sizes[-1]
    return d.case("reshape", input=input, shape=d.pick([rest, *sizes[::-1]], [*sizes, rest]))


def permute(d):
    input = _movable(d)
    if d.chance(0.3):
        return d.case("transpose", input=input, dim0=d.dim(input.shape), dim1=d.dim(input.shape))
    order = d.random.sample(range(len(input.shape)), len(input.shape))
    return d.case("permute", input=input, permutation=order)


def concat(d):
    first = _movable(d)
    dim, inputs = d.dim(first.shape), [first]
    for _ in range(d.pick(1, 1, 1, 2, 3)):
        shape = list(first.shape)
        shape[dim] = d.pick(shape[dim], shape[dim], d.size())
        place = first.memory if tuple(shape) == first.shape or first.memory == L1 else DRAM
        inputs.append(d.tensor(shape, first.dtype, first.layout, place))
    return d.case("concat", inputs=inputs, dim=dim)


def slices(d):
    input = _movable(d)
    begins = [d.pick(0, 0, d.between(0, size - 1), (size - 1) // 32 * 32) for size in input.shape]
    ends = [d.pick(n, d.between(at + 1, n)) for at, n in zip(begins, input.shape, strict=True)]
    step = [d.usually(1, 1, 2, 3) for _ in begins]
    if d.chance(0.05):
        begins[-1], ends[-1], step[-1] = ends[-1] - 1, begins[-1], -1
    return d.case("slice_static", input=input, begins=begins, ends=ends, step=step)


def pad(d):
    input = _movable(d)
    sides = [(d.usually(0, 1, 2, 32), d.pick(0, 0, 1, 3, 32)) for _ in input.shape]
    padding = [size for pair in sides for size in pair]
    return d.case("pad", input=input, padding=padding, value=0.0, use_multicore=d.chance(0.8))


def repeat(d):
    input = _movable(d)
    if d.chance():
        return d.case("repeat", input=input, repeat_dims=[d.pick(1, 1, 2, 3) for _ in input.shape])
    return d.case("repeat_interleave", input=input, repeats=d.pick(1, 2, 4), dim=d.dim(input.shape))


def indexing(d):
    input = _movable(d)
    dim, shape = d.dim(input.shape), list(input.shape)
    shape[dim] = d.between(1, min(shape[dim], 600))
    index = d.tensor(shape, d.pick("uint32", "uint32", "int32", "uint16"), input.layout)
    if d.chance():
        return d.case("gather", input=input, index=index, dim=dim)
    source = d.tensor(shape, input.dtype, input.layout)
    reduce = d.pick("Invalid", "Invalid", "Sum", "Prod", "Max")
    return d.case(
        "scatter", input=input, index=index, source=source, dim=dim, scatter_reduce_type=reduce
    )


def embedding(d):
    shape = d.usually((d.pick(1, 2, 8), d.size()), (d.size(),), (2, 3, 32), (2, 1, 1, d.size()))
    indices = d.tensor(shape, d.usually("uint32", "int32", "bfloat16"), "row_major")
    width = d.usually(d.size(), 4096, 16384)
    weight = d.tensor((d.size(), width), d.usually("bfloat16", "float32"), d.either_layout())
    layout = d.either_layout()
    return d.case("embedding", input=indices, weight=weight, dtype=weight.dtype, layout=layout)


def reduction(d):
    name = d.pick(
        "sum", "sum", "mean", "max", "min", "prod", "argmax", "argmax", "cumsum", "cumprod"
    )
    layout = d.either_layout() if name == "argmax" else "tile"
    input = d.tensor(d.shape(at_least=1), d.pick(*FLOATS, d.any_dtype()), layout)
    dim, keep = d.pick(-1, d.dim(input.shape)), d.chance()
    if name.startswith("cum"):
        return d.case(name, input=input, dim=dim)
    if name == "argmax":
        dim = d.pick(dim, dim, dim, None)
        return d.case(name, input=input, dim=dim, keep_dim=keep, layout="row_major")
    if name == "prod":
        return d.case(name, input=input, dim_arg=d.pick(dim, dim, None), keep_dim=keep)
    rank = len(input.shape)
    dims = d.pick([dim], [dim], sorted(d.random.sample(range(rank), d.between(1, rank))), None)
    return d.case(name, input=input, dim_arg=dims, keep_dim=keep, compute_config=d.compute_config())


def ordering(d):
    input = d.tensor(d.shape(at_least=1), d.pick(*FLOATS, d.any_dtype()))
    dim = d.pick(-1, d.dim(input.shape))
    if d.chance():
        return d.case("sort", input=input, dim=dim, descending=d.chance(), stable=d.chance())
    k = min(input.shape[dim], d.pick(1, 4, 8, 32, 50, 100))
    return d.case("topk", input_tensor=input, k=k, dim=dim, largest=d.chance(0.8), sorted=True)


def collective(d):
    name = d.pick("all_gather", "all_reduce", "reduce_scatter", "mesh_partition", "point_to_point")
    input = _movable(d)
    if name == "point_to_point":
        return d.case(
            name, input=input, sender_coord=[0, 0], receiver_coord=[0, 1], place=input.memory
        )
    axis, dim = d.usually(1, 1, 0), d.dim(input.shape) % len(input.shape)
    doubled = tuple(size * 2 if at == dim and axis else size for at, size in enumerate(input.shape))
    if name == "all_gather":
        return d.case(name, input=input, all_gather_dim=dim, cluster_axis=axis, out=doubled)
    if name == "all_reduce":
        return d.case(name, input=input, cluster_axis=axis)
    whole = d.tensor(doubled, input.dtype, input.layout)
    along = {"scatter_dim" if name == "reduce_scatter" else "dim": dim}
    return d.case(name, input=whole, cluster_axis=axis, out=input.shape, **along)


FAMILIES = {
    unary: 8,
    with_scalars: 2,
    binary: 12,
    ternary: 3,
    conversion: 9,
    creation: 2,
    reshape: 3,
    permute: 3,
    concat: 3,
    slices: 3,
    pad: 2,
    repeat: 2,
    indexing: 4,
    embedding: 3,
    reduction: 8,
    ordering: 3,
    collective: 3,
    **generate_layers.FAMILIES,
    **generate_rare.FAMILIES,
}
_MOST_ELEMENTS = 1 << 26


def cases(seed: str, families: list[str] | None = None, *, large: bool = False) -> Iterator[Case]:
    """An endless series of programs that ttrt loads. Each family has its share of them."""
    chosen = [f for f, share in FAMILIES.items() for _ in range(share)]
    chosen = [f for f in chosen if not families or f.__name__ in families]
    for number in count():
        choice = Draw(f"{seed} family {number}", "n150")
        family = choice.pick(*chosen)
        has_peers = family in (collective, generate_layers.experts)
        system = "n300" if has_peers else choice.pick("n150", "n150", "n150", "p150")
        try:
            case = family((Lopsided if large else Draw)(f"{seed} {number}", system))
            program = case.builder().build().programs[0]
        except Error:
            continue
        if all(ref.type.volume <= _MOST_ELEMENTS for ref in program.inputs + program.outputs):
            yield Case.from_json(case.to_json())
