"""Each route that a product can take, whichever this CPU would choose."""

import numpy as np
import pytest
import torch

from support import normal
from ttrt.arithmetic import products
from ttrt.arithmetic.panel_products import multiply_panels
from ttrt.tensor.one_call import ORIGINALS
from ttrt.tensor.tasks import TASKS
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
    ((2, 20, 300), (300, 1024)),  # In panels.
    ((2, 3, 101, 133), (2, 3, 133, 197)),  # A batch in panels.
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


@pytest.mark.parametrize("seed", range(30))
def test_panels_take_any_sizes_and_strides_and_sum_in_one_order(seed):
    rng = np.random.default_rng(seed)
    batch = rng.integers(1, 4, seed % 3).tolist()
    rows, depth, width = (int(rng.integers(1, rng.choice([20, 900]))) for _ in range(3))

    def within_nans(*shape):
        whole = torch.full([size + 2 for size in shape], torch.nan)
        whole = whole.mT.contiguous().mT if rng.random() < 0.5 else whole
        return whole[(slice(1, -1),) * len(shape)].copy_(torch.from_numpy(normal(*shape)))

    a, b = within_nans(*batch, rows, depth), within_nans(*batch, depth, width)
    a = a if a.stride(-1) == 1 else a.contiguous()
    bias, guarded = torch.from_numpy(normal(width)), torch.zeros(a[..., 0].numel() * width + 16)
    product = guarded[:-16].view(*batch, rows, width)
    TASKS[ORIGINALS[multiply_panels]](product, a, b, bias).run()
    wanted = a.double().numpy() @ b.double().numpy() + bias.numpy()
    np.testing.assert_allclose(product, wanted, atol=4e-6 * depth**0.5)
    assert not guarded[-16:].any()
    corner = multiply_panels(a[..., -1:, :].contiguous(), b[..., -3:].contiguous(), bias[-3:])
    assert torch.equal(corner, product[..., -1:, -3:])


def test_threads_share_a_product_of_few_rows_without_changing_a_bit():
    a, b = torch.from_numpy(normal(3, 300)), torch.from_numpy(normal(1024, 300)).T
    with threads_for(1):
        alone = products.multiply(a, b, None, torch.float32)
    assert torch.equal(products.multiply(a, b, None, torch.float32), alone)


def test_broadcast_batches_are_not_copied():
    a, b = torch.ones(2048, 1, 1, 4096), torch.ones(1, 1024, 4096, 1)  # 32 GB each, if they were.
    product = products.multiply(a, b, None, torch.float32)
    assert product.shape == (2048, 1024, 1, 1) and (product == 4096).all()
