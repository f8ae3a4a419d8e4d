"""Cases drawn at random after the model was written, so that it cannot have been fitted to them.

Each draw gives two cases, since other values need no new kernel.
"""

from .cases import FUNCTIONS, add, binary, drawn, product, program
from .operands import BF16, BFP4, BFP8, F32, SHORT, generator

KINDS = ("normal", "positive", "wide", "sparse", "whole")


def _pick(random, choices):
    return choices[random.integers(len(choices))]


def _two(random, choices):
    return [choices[at] for at in random.permutation(len(choices))[:2]]


def _config(random):
    flags = [flag for flag in ("acc", "l1") if random.random() < 0.5]
    return _pick(
        random, ["default", *("+".join([f, *flags]) for f in ("LoFi", "HiFi2", "HiFi3", "HiFi4"))]
    )


def _product(number):
    random = generator("product", number)
    rows, inner, columns = (int(random.integers(1, top)) for top in (100, 520, 130))
    fields, batches = {}, _pick(random, [((), ()), ((), ()), ((2,), ()), ((2, 2), (2, 2))])
    if random.random() < 0.25:
        block, blocks, down, across = (int(random.integers(1, top)) for top in (5, 6, 3, 4))
        rows, inner, columns, batches = 32 * down, 32 * block * blocks, 32 * across, ((), ())
        fields = program(_pick(random, ["MultiCast", "MultiCast1D"]), block, down, across)
    a, b = (rows, inner), (inner, columns)
    if random.random() < 0.2:
        a, fields["transpose_a"] = a[::-1], True
    if random.random() < 0.3:
        b, fields["transpose_b"] = b[::-1], True
    if random.random() < 0.4:
        fields["bias"] = (columns,)
    pairs = [(BF16, BF16)] * 3 + [
        (F32, F32),
        (BF16, BFP8),
        (BF16, BFP4),
        (BFP8, BFP8),
        (BFP8, BF16),
    ]
    dtypes, config = _pick(random, pairs), _config(random)
    for kind in _two(random, KINDS):
        shapes = (*batches[0], *a), (*batches[1], *b)
        product(f"later/product{number}", *shapes, dtypes, config, kind, **fields)


def _binary(number):
    random = generator("binary", number)
    op = _pick(random, ["add", "subtract", "multiply", "multiply", "divide", "maximum"])
    shape = (2, *(int(size) for size in random.integers(2, 70, 2)))
    other = _pick(random, [shape, shape, (1, 1, shape[2]), (2, shape[1], 1), (1, *shape[1:])])
    dtypes = _pick(random, [(BF16, BF16), (BF16, BF16), (F32, F32), (BFP8, BFP8), (BF16, BFP8)])
    for kind in _two(random, ("normal", "wide", "whole", "positive")):
        binary(f"later/binary{number}", op, dtypes, kind, _two(random, [shape, other]))


def _one_operand(number):
    random = generator("one operand", number)
    shape = tuple(int(size) for size in random.integers(2, 70, 2))
    if number % 2:
        op, (source, target) = "typecast", _two(random, [BF16, F32, BFP8, BFP4])
    else:
        op, source, target = _pick(random, FUNCTIONS), BF16, BF16
    for kind in _two(random, KINDS):
        name = f"later/unary{number}/{op}/{SHORT[source]}_{SHORT[target]}/{kind}"
        add(name, op, {"in": drawn(kind, shape, "x", source)}, target)


for family, count in (_product, 44), (_binary, 20), (_one_operand, 16):
    for number in range(count):
        family(number)
