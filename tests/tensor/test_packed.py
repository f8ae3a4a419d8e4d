"""Large block floats stay packed, and nothing shows it but the memory that they take."""

import numpy as np
import pytest
import torch

import ttrt
from support import normal, submit
from ttrt.arithmetic import packed_products


def decoded(shared, code, bits):
    """The float32 bits of a code, step by step as ttnn's host code finds them."""
    width = bits - 1
    shared, code = shared.astype(np.int64), code.astype(np.int64)
    magnitude, sign = code % (1 << width), code >> width << 31
    zeros = width - np.frexp(magnitude)[1]
    fraction = (magnitude << (zeros + 24 - width)) & 0x7FFFFF
    word = np.where(zeros > shared, 0, sign | (shared - zeros) << 23 | fraction)
    return np.where(magnitude == 0, sign, word).astype(np.uint32).view(np.int32)


@pytest.mark.parametrize(("dtype", "bits"), [("bfloat8_b", 8), ("bfloat4_b", 4)])
def test_every_code_under_every_exponent_is_widened(dtype, bits):
    exponents = np.arange(256, dtype=np.uint8).repeat(16).reshape(64, 64)
    codes = np.resize(np.arange(1 << bits, dtype=np.uint8), (64, 1024))
    data = np.hstack([exponents, codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4])
    values = ttrt.Tensor.from_bytes(data.tobytes(), (64, 32, 32), dtype, "tile").to_torch()
    faces = values.view(torch.int32).reshape(64, 2, 16, 2, 16).transpose(2, 3).reshape(64, -1)
    wanted = decoded(exponents.repeat(16, axis=1), codes, bits)
    np.testing.assert_array_equal(faces, wanted)


@pytest.mark.parametrize("dtype", ["bfloat8_b", "bfloat4_b"])
@pytest.mark.parametrize("activations", ["float32", "bfloat16"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_a_product_with_a_packed_weight(monkeypatch, dtype, activations, transposed, biased):
    monkeypatch.setattr(packed_products, "_ROWS_AT_ONCE", 64)
    x, bias = (
        torch.from_numpy(normal(*s)).to(getattr(torch, activations)) for s in ((2, 37, 277), (301,))
    )
    weight = ttrt.Tensor.from_torch(normal(301, 277) if transposed else normal(277, 301))
    weight = weight.to_layout("tile").typecast(dtype)
    b = ttrt.Builder()
    operands = [
        b.input(x.shape, activations),
        b.input(weight.shape, dtype),
        b.input((301,), activations),
    ]
    b.output(b.op("linear", *operands[: 2 + biased], transpose_b=transposed))
    matrix = weight.to_torch().double()
    wanted = x.double() @ (matrix.T if transposed else matrix) + biased * bias.double()
    result = submit(b, x, weight, bias)[0].to_torch()
    rtol = 2**-8 if activations == "bfloat16" else 0
    torch.testing.assert_close(result.double(), wanted, rtol=rtol, atol=1e-4)
    assert torch.equal(result, submit(b, x, weight, bias, hooks=[ttrt.Hook()])[0].to_torch())


def test_other_ops_see_the_values_of_a_packed_tensor():
    b = ttrt.Builder()
    packed = b.typecast(b.input((2, 256, 256)), "bfloat8_b")
    b.output(packed, b.op("concat", packed, packed, dim=0, dtype="float32"), b.op("neg", packed))
    x = np.sign(normal(2, 256, 256)) * np.float32(96)  # Any rounding leaves these alone.
    results = [output.to_torch() for output in submit(b, x)]
    for result, wanted in zip(results, (x, np.concatenate([x, x]), -x), strict=True):
        assert type(result) is torch.Tensor
        np.testing.assert_array_equal(result, wanted)


def test_a_cached_weight_takes_the_bytes_that_it_takes_on_a_card():
    b = ttrt.Builder()
    prepare = b.function("prepare")
    prepare.output(prepare.typecast(prepare.input((1024, 1024), place="host"), "bfloat8_b"))
    x, weight = b.input((1, 1024)), b.input((1024, 1024), place="host")
    b.output(b.op("matmul", x, *b.load_cached(prepare, weight)))

    class Weigh(ttrt.Hook):
        def before_op(self, event):
            if event.op.name == "matmul":
                held = event.frame.pool[event.op["b"].id]
                self.bytes = len(held.blocks.data) + held.untyped_storage().nbytes()

    submit(b, normal(1, 1024), normal(1024, 1024), hooks=[weigh := Weigh()])
    assert weigh.bytes == pytest.approx(1024 * 1024 * 17 / 16, abs=16)
