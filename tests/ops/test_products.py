"""Each route that a product can take, whichever this CPU would choose."""

import numpy as np
import pytest
import torch

from support import normal
from ttrt.arithmetic import products
from ttrt.tensor.threads import threads_for

SHAPES = [
    ((3, 5), (5, 7)),
    ((5,), (5, 7)),
    ((2, 3, 5), (5, 7)),
    ((2, 3, 5), (2, 5, 7)),
    ((1, 3, 5), (2, 5, 7)),
    ((4, 1, 3, 5), (1, 2, 5, 7)),
    ((3, 5), (2, 5, 7)),
    ((2, 3, 0), (0, 7)),
    ((2, 64, 128), (2, 128, 64)),  # Large enough to stay in bfloat16.
    ((2, 16, 300), (300, 500)),  # Large enough for oneDNN.
    ((16, 1100), (1100, 1000)),  # Large enough to be widened in pieces.
    ((1, 1100), (1100, 500)),  # One row, as in a decode step.
    ((7, 1, 301), (301, 1003)),  # A few rows, and sizes that nothing divides.
    ((600,), (600, 512)),
    ((2, 20, 300), (300, 1024)),  # For MKL to get in strips.
    ((1, 8, 120), (120, 9000)),  # Wide enough for MKL to get it in panels.
]


@pytest.mark.parametrize(("native", "untuned"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("bias_rank", [None, 1, 2])
@pytest.mark.parametrize(
    ("stored", "result"),
    [(torch.float32,) * 2, (torch.bfloat16,) * 2, (torch.bfloat16, torch.float64)],
)
def test_every_route_gives_numpys_product(
    monkeypatch, stored, result, bias_rank, transposed, native, untuned
):
    monkeypatch.setattr(products, "_NATIVE_BFLOAT16", native)
    monkeypatch.setattr(products, "_AVX512", native)
    monkeypatch.setattr(products, "_UNTUNED_MKL", untuned)
    for left, right in SHAPES:
        a, b = (torch.from_numpy(normal(*shape)).to(stored) for shape in (left, right))
        b = b.mT.contiguous().mT if transposed else b
        wanted, bias = a.double().numpy() @ b.double().numpy(), None
        if bias_rank:
            bias = torch.from_numpy(normal(*(1, right[-1])[-bias_rank:])).to(stored)
            wanted = wanted + bias.double().numpy()
        product = products.multiply(a, b, bias, result)
        # One rounding of the result, or a random walk of one for each term of the sum.
        steps = 1 if result is torch.bfloat16 else 1 + left[-1] ** 0.5
        rounding = steps * torch.finfo(result).eps / 2
        np.testing.assert_allclose(product.double(), wanted, atol=rounding * np.abs(wanted).max())


def test_threads_share_a_product_of_few_rows_without_changing_a_bit():
    a, b = torch.from_numpy(normal(3, 300)), torch.from_numpy(normal(1024, 300)).T
    with threads_for(1):
        alone = products.multiply(a, b, None, torch.float32)
    assert torch.equal(products.multiply(a, b, None, torch.float32), alone)


def test_broadcast_batches_are_not_copied():
    a, b = torch.ones(2048, 1, 1, 4096), torch.ones(1, 1024, 4096, 1)  # 32 GB each, if they were.
    product = products.multiply(a, b, None, torch.float32)
    assert product.shape == (2048, 1024, 1, 1) and (product == 4096).all()
