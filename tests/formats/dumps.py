"""MLIR text for tests: two dumps with what they compute, and a way to write small ones."""

import numpy as np

import ttrt
from support import DATA, normal, to_numpy

LAYER = (DATA / "dumps" / "layer.mlir").read_text(encoding="utf-8")
X, W = normal(64, 32), normal(3, 32)
LAYER_RESULT = (X @ W.T + np.float32([1.5, -2, 0.25])).clip(0)
SHARDED = (DATA / "dumps" / "sharded_2025.mlir").read_text(encoding="utf-8")


def load(text):
    return ttrt.load(text if isinstance(text, bytes) else text.encode())


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def results(binary, inputs=()):
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        return [to_numpy(output.shards()[0]) for output in mesh.submit(binary, inputs)]


def assert_is_layer(binary):
    (result,) = results(binary, {"fc.weight": W, "x": X})
    np.testing.assert_allclose(result, LAYER_RESULT, atol=1e-5)


def tensor(shape, element="f32"):
    """The type of a row-major tensor in DRAM. `shape` is as in "2x3"."""
    memref = f"memref<{shape}x{element}, #ttnn.buffer_type<dram>>"
    return f"tensor<{shape}x{element}, #ttnn.ttnn_layout<(d0) -> (d0), <1x1>, {memref}>>"


def one_op(name, operands, result, attributes=""):
    """A function that applies one op to its arguments, whose types are `operands`."""
    names = [f"%arg{index}" for index in range(len(operands))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, operands, strict=True))
    call = f'"ttnn.{name}"({", ".join(names)}) <{{{attributes}}}>'
    return (
        f"func.func @main({arguments}) -> {result} {{\n"
        f"  %0 = {call} : ({', '.join(operands)}) -> {result}\n"
        f"  return %0 : {result}\n}}\n"
    )
