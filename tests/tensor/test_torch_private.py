"""A failure here means that this release of torch has moved a call in tensor/torch_private.py."""

import numpy as np
import pytest
import torch

from support import normal
from ttrt.tensor import torch_private

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


def test_autograd_can_be_skipped():
    values = torch.zeros(2)
    with torch_private.without_autograd():
        assert values.view(1, 2)._base is None


def test_a_subclass_can_be_passed_over():
    class Refusing(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_):
            raise AssertionError

    values = torch.zeros(2).as_subclass(Refusing)
    with torch_private.as_plain_tensors():
        assert values.numel() == 2


def test_the_cpu_says_whether_it_has_bfloat16():
    assert isinstance(torch_private.has_avx512_bfloat16(), bool)


@needs_onednn
def test_onednn_multiplies():
    a, weight, bias = normal(3, 5), normal(7, 5), normal(7)
    product = torch_private.onednn_linear(*map(torch.from_numpy, (a, weight, bias)))
    np.testing.assert_allclose(product, a @ weight.T + bias, atol=1e-5)


@needs_onednn
def test_onednn_convolves_with_a_reordered_weight():
    x, weight, bias = map(torch.from_numpy, (normal(1, 4, 9, 8), normal(6, 2, 3, 2), normal(6)))
    padding, stride, dilation, groups = geometry = [1, 0], [2, 1], [1, 2], 2
    blocks = torch_private.onednn_reorder(weight, geometry, x.shape)
    planes = torch_private.onednn_convolve(x, blocks, bias, geometry)
    wanted = torch.conv2d(x, weight, bias, stride, padding, dilation, groups)
    np.testing.assert_allclose(planes, wanted, atol=1e-5)
