"""The fastest way to multiply two matrices on this CPU. Weights are read where they lie.

The route depends on the kind of CPU and the operands, never on a timing, so runs repeat.
"""

import torch

from ttrt.tensor.block_float import Packed, widened
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_private import has_avx512_bfloat16, onednn_linear

# Unlike the CPU's own flags, this follows a cap that is set with ATEN_CPU_CAPABILITY.
_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_AVX2 = _AVX512 or torch.backends.cpu.get_cpu_capability() == "AVX2"
_ONEDNN: bool = torch.backends.mkldnn.is_available()
# Older releases of torch cannot name the CPU.
_CPU = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
# torch gives float32 products to MKL. That is best left alone on Intel's CPUs, and not on others.
_UNTUNED_MKL: bool = torch.backends.mkl.is_available() and "Intel" not in _CPU.get("cpu_name", "")
# Without these instructions, torch's bfloat16 product is many times slower than its float32 one.
_NATIVE_BFLOAT16 = _ONEDNN and _AVX512 and has_avx512_bfloat16()
# Below these sizes, setting a route up takes longer than the product.
_NATIVE_LEAST_PRODUCTS = 1 << 20
_ONEDNN_LEAST_PRODUCTS = 1 << 22
_PANEL_LEAST_PRODUCTS = 1 << 23
_LARGE_WEIGHT = 1 << 16  # Elements. A smaller one is left to torch, however few the rows.
_FEW_ROWS = 8  # Below this, reading the weight takes longer than multiplying by it.
_WIDENED_AT_ONCE = 1 << 20  # Elements of a weight, so that they stay in cache.


def multiply(a: Shard, b: Shard, bias: Shard | None, dtype: torch.dtype) -> Shard:
    """`a @ b + bias`, accumulated in at least float32, for a result of `dtype`."""
    a = widened(a)
    if _is_bound_by_memory(a, b, dtype):
        from ttrt.arithmetic.row_products import multiply_rows  # LLVM is slow to import.

        product = multiply_rows(a.float().contiguous(), b.t())
        return product if bias is None else product + bias
    if isinstance(b, Packed) and _is_weight(a, b, dtype):
        from ttrt.arithmetic.packed_products import multiply_packed

        product = multiply_packed(a, b)
        return product if bias is None else product + bias
    b = widened(b)
    narrow = _NATIVE_BFLOAT16 and dtype is a.dtype is b.dtype is torch.bfloat16
    narrow = narrow and max(a.numel() * b.shape[-1], b.numel()) >= _NATIVE_LEAST_PRODUCTS
    if narrow and (bias is None or (bias.dtype is dtype and _is_per_column(bias, b))):
        return _product(a, b, bias)
    if not (a.is_floating_point() or b.is_floating_point()):
        wide = torch.int64
    else:
        wide = torch.float64 if dtype is torch.float64 else torch.float32
    a = a.to(dtype=wide)
    if b.dtype is not wide and b.dim() == 2 and b.numel() > _WIDENED_AT_ONCE:
        product = _widening_product(a, b)
    elif bias is None or (wide.is_floating_point and _is_per_column(bias, b)):
        return _product(a, b.to(dtype=wide), bias if bias is None else bias.to(dtype=wide))
    else:
        product = _product(a, b.to(dtype=wide), None)
    return product if bias is None else product + bias


def _is_bound_by_memory(a: Shard, b: Shard, dtype: torch.dtype) -> bool:
    if b.numel() < _LARGE_WEIGHT or isinstance(b, Packed) or not _is_by_matrix(a, b):
        return False
    depth, is_narrow = b.shape[0], {a.dtype, b.dtype, dtype} <= {torch.float32, torch.bfloat16}
    return is_narrow and a.numel() < _FEW_ROWS * depth and b.stride() == (1, depth)


def _is_weight(a: Shard, b: Packed, dtype: torch.dtype) -> bool:
    is_matrix = 2 <= b.dim() <= max(a.dim(), 2) and b.shape[:-2].numel() == 1
    fits = is_matrix and a.numel() > 0 and a.shape[-1] == b.shape[-2]
    return fits and a.is_floating_point() and dtype is not torch.float64


def _is_per_column(bias: Shard, b: Shard) -> bool:
    return b.dim() == 2 and bias.shape == b.shape[1:]


def _product(a: Shard, b: Shard, bias: Shard | None) -> Shard:
    """Of operands with one dtype. A bias is per column, and is added before rounding."""
    if _suits_onednn(a, b):
        return onednn_linear(a, b.t(), bias if bias is None else bias.contiguous())
    if suits_panels(a, b):
        return _by_panels(a, b, bias)
    if b.dim() > 2 and a.dim() > 1 and a.shape[:-2] != b.shape[:-2] and a.shape[-1] == b.shape[-2]:
        return torch.einsum("...ij,...jk->...ik", a, b)  # `@` would copy what it broadcasts.
    if bias is None:
        return torch.bmm(a, b) if a.dim() == b.dim() == 3 and len(a) == len(b) else a @ b
    if a.dim() == 2:
        return torch.addmm(bias, a, b)
    return torch.addmm(bias, a.reshape(a.shape[:-1].numel(), a.shape[-1]), b).view(
        *a.shape[:-1], b.shape[1]
    )


def _suits_onednn(a: Shard, b: Shard) -> bool:
    """On AMD's CPUs, MKL leaves AVX-512 unused."""
    if not (_AVX512 and _ONEDNN and _UNTUNED_MKL and a.dtype is torch.float32):
        return False
    if not _is_by_matrix(a, b):
        return False
    depth, width = b.shape
    is_dense = b.stride() == (1, depth) or b.is_contiguous()
    is_large = a.numel() >= _FEW_ROWS * depth and a.numel() * width >= _ONEDNN_LEAST_PRODUCTS
    return is_dense and is_large


def _is_by_matrix(a: Shard, b: Shard) -> bool:
    return b.dim() == 2 and a.dim() > 0 and a.numel() > 0 and a.shape[-1] == b.shape[0]


def suits_panels(a: Shard, b: Shard) -> bool:
    """Whether `multiply_panels` can take them, and repays the time to compile it."""
    if not (_UNTUNED_MKL and _AVX2 and a.dtype is b.dtype is torch.float32 and a.dim() > 1):
        return False
    is_batch = 2 < b.dim() <= 4 and a.shape[:-1] == (*b.shape[:-2], a.shape[-2])
    if not (is_batch or b.dim() == 2) or a.shape[-1] != b.shape[-2] or 1 not in b.stride()[-2:]:
        return False
    rows = a.shape[-2] if is_batch else a.shape[:-1].numel()
    return rows > 1 and max(rows, 32) * b.numel() >= _PANEL_LEAST_PRODUCTS


def _by_panels(a: Shard, b: Shard, bias: Shard | None) -> Shard:
    from ttrt.arithmetic.panel_products import multiply_panels  # LLVM is slow to import.

    rows = a if b.dim() > 2 else a.reshape(-1, a.shape[-1])
    rows = rows if rows.stride(-1) == 1 else rows.contiguous()
    product = multiply_panels(rows, b, bias if bias is None else bias.contiguous())
    return product.view(*a.shape[:-1], -1)


def _widening_product(a: Shard, b: Shard) -> Shard:
    """`a @ b`, a few columns at a time, so that `b` is never held whole in `a`'s dtype."""
    rows = a.reshape(a.shape[:-1].numel(), a.shape[-1])
    product = a.new_empty(len(rows), b.shape[1])
    width = max(_WIDENED_AT_ONCE // len(b) // 64, 1) * 64
    for columns, part in zip(product.split(width, 1), b.split(width, 1), strict=True):
        columns.copy_(_product(rows, part.to(dtype=a.dtype), None))
    return product.view(*a.shape[:-1], b.shape[1])
