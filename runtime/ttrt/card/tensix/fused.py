"""The kernels that take a compute config: products, sums, norms and attention."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Closeness, Dims, Sizes
from ttrt.card.ops.attention import key_tiles
from ttrt.card.ops.convolution import inner_blocks
from ttrt.card.ops.matmul import Blocking, blocking_of
from ttrt.card.ops.normalization import group_split
from ttrt.card.tensix import attention, convolution, group_norm, loops, matmul, norms, reductions
from ttrt.card.tensix.core import Core
from ttrt.card.tensix.kernel import Kernel, config
from ttrt.ir.fields import Record
from ttrt.ir.types import TILE, DType
from ttrt.tensor.shards import Shard


class Matmul(Kernel):
    def default_config(self) -> Record:
        dtypes = {self.op["a"].dtype, self.op["b"].dtype}
        if dtypes == {DType.FLOAT32}:
            fidelity = "HiFi3" if self.chip.is_wormhole else "HiFi4"
        else:
            is_tuned = self.op.fields.get("matmul_program_config")
            fidelity = "LoFi" if is_tuned or all(d.is_block_float for d in dtypes) else "HiFi2"
        wide = self.dtype is DType.FLOAT32
        return config(fidelity, wide=wide, l1=not wide)

    @cached_property
    def _blocking(self) -> Blocking:
        return blocking_of(self.launch)

    @cached_property
    def _fused_activation(self) -> Record | None:
        """One that the kernel applies to Dst. The op's own is a unary op after it."""
        return (self.op.fields.get("matmul_program_config") or {}).get("fused_activation")

    def has_wide_functions(self) -> bool:
        return self.core.wide if self._fused_activation else self.dtype is DType.FLOAT32

    def closeness(self) -> Closeness:
        fused = self._fused_activation or {}
        activation = (fused.get("op_type") or self.op.fields.get("activation") or "relu").lower()
        is_plain = activation == "relu" or self.is_looked_up(activation)
        is_known = self._blocking.is_known or not matmul.blocks_matter(self.core, self.dtype)
        is_exact = self.exact and is_known and is_plain and not any(fused.get("params") or ())
        return Closeness.EXACT if is_exact else Closeness.APPROXIMATE

    def multiply(self, a: Shard, b: Shard, bias: Shard | None, dtype: torch.dtype) -> Shard:
        compute = matmul.exact_product if self.exact else matmul.quick_product
        a, b, inner = self._unpacked(a, "a"), self._unpacked(b, "b"), None
        if bias is not None and self._blocking.fuses_bias:
            inner = bias.reshape(-1, bias.shape[-1] if bias.dim() else 1).squeeze(0)
        if self.op.fields.get("transpose_a") and self.op["a"].dtype.is_block_float:
            a = self.core.pack(a, self.op["a"].dtype)  # It is transposed in Dst, and stored again.
        left, right = a[None] if a.dim() == 1 else a, b[:, None] if b.dim() == 1 else b
        dst = compute(self.core, left, right, inner, self.dtype, self._blocking.width)
        if not self._fused_activation:
            dst = self.core.pack(dst, self.dtype)
        dst = dst.squeeze(-2) if a.dim() == 1 else dst
        dst = dst.squeeze(-1) if b.dim() == 1 else dst
        return dst if bias is None or inner is not None else self._then_add(dst, bias)

    def _unpacked(self, values: Shard, field: str) -> Shard:
        """bfloat16 holds every value of a block float."""
        return values.bfloat16() if self.op[field].dtype.is_block_float else values

    def _then_add(self, product: Shard, bias: Shard) -> Shard:
        wide = [dtype is DType.FLOAT32 for dtype in (self.dtype, self.op["bias"].dtype)]
        core, instruction = Core(self.core.wormhole, wide=any(wide)), loops.MATRIX_ADD
        product = core.pack(product, self.dtype)
        return core.apply(loops.ADD if all(wide) else instruction, product, bias, self.dtype)


class SparseMatmul(Matmul):
    def closeness(self) -> Closeness:
        return Closeness.APPROXIMATE


class Convolution(Kernel):
    def default_config(self) -> Record:
        wide = self.op["input"].dtype is self.op["weight"].dtype is DType.FLOAT32
        return config("HiFi4", wide=wide, approximate=True)

    def convolve(
        self,
        input: Shard,
        weight: Shard,
        bias: Shard | None,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
    ) -> Shard:
        if self.op["input"].dtype is self.op["weight"].dtype is DType.BFLOAT16:
            input, weight = input.bfloat16(), weight.bfloat16()
        strides, sides, gaps = _per_axis(input, stride, padding, dilation)
        padded = functional.pad(input, [side for both in reversed(sides) for side in (both, both)])
        if (blocks := inner_blocks(self.launch)) is None:
            rows, matrix = input.movedim(1, -1), weight.flatten(1).T
            sums = matmul.quick_product(self.core, rows, matrix, bias, self.dtype, 1)
            return sums.movedim(-1, 1)
        steps = strides, gaps
        return convolution.convolve(self.core, padded, weight, bias, steps, blocks, self.dtype)

    def convolve_transposed(
        self,
        input: Shard,
        weight: Shard,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
    ) -> Shard:
        steps = _per_axis(input, stride, padding, dilation)
        input, weight = convolution.as_convolution(input, weight, steps, groups)
        return self.convolve(input, weight, None, 1, 0, dilation, groups)


def _per_axis(input: Shard, *steps: Sizes) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    axes = input.dim() - 2
    stride, padding, dilation = ([step] * axes if isinstance(step, int) else step for step in steps)
    return stride, padding, dilation


class ReductionKernel(Kernel):
    def default_config(self) -> Record:
        return config("HiFi3" if self.chip.is_wormhole else "HiFi4", wide=True)

    def sum(self, values: Shard, dims: Dims, keep: bool) -> Shard:
        return self._reduce(values, dims, keep, mean=False)

    def mean(self, values: Shard, dims: Dims, keep: bool) -> Shard:
        return self._reduce(values, dims, keep, mean=True)

    def _reduce(self, values: Shard, dims: Dims, keep: bool, mean: bool) -> Shard:
        stored = values if self.op["input"].dtype is DType.FLOAT32 else values.bfloat16()
        return reductions.reduce(self.core, stored, dims, keep, mean, self.chip.cores)


class Softmax(Kernel):
    def default_config(self) -> Record:
        fidelity = "HiFi3" if self.has_float32 and self.chip.is_wormhole else "HiFi4"
        return config(fidelity, wide=self.has_float32, approximate=not self.has_float32)

    def softmax(self, values: Shard, dim: int, stable: bool = True) -> Shard:
        if values.dim() and dim % values.dim() != values.dim() - 1:
            return norms.general_softmax(self.core, values.movedim(dim, -1)).movedim(-1, dim)
        return norms.softmax(self.core, values if values.dim() else values[None], stable)


class Norm(Kernel):
    def default_config(self) -> Record:
        return config("HiFi4", wide=True)

    def layer_norm(
        self, values: Shard, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        normalized = norms.normalized(self.core, values, epsilon, centred=True)
        return norms.affine(self.core, normalized, weight, bias)

    def rms_norm(
        self, values: Shard, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        normalized = norms.normalized(self.core, values, epsilon, centred=False)
        return norms.affine(self.core, normalized, weight, bias)


class RmsNorm(Norm):
    def default_config(self) -> Record:
        return config("HiFi4", wide=False, approximate=True)


class GroupNorm(Kernel):
    def default_config(self) -> Record:
        return config("HiFi4", wide=self.has_float32, approximate=True)

    def group_norm(
        self, values: Shard, groups: int, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        rows = values.movedim(1, -1)
        shares = max(group_split(self.launch)[0] // len(rows), 1)
        normalized = group_norm.normalized(self.core, shares, rows, groups, epsilon)
        return norms.affine(self.core, normalized, weight, bias).movedim(-1, 1)


class BatchNorm(Kernel):
    """The vector unit takes each step in float32, so only the packing differs from torch."""

    def default_config(self) -> Record:
        return config("HiFi4", wide=True)


class Attention(Kernel):
    def default_config(self) -> Record:
        return config("HiFi2", wide=False, approximate=True)

    def attend(
        self, query: Shard, key: Shard, value: Shard, mask: Shard | None, scale: float, causal: bool
    ) -> Shard:
        chunk = key_tiles(self.launch) * TILE
        return attention.attend(self.core, chunk, query, key, value, mask, scale, causal)


class Rotary(Kernel):
    def default_config(self) -> Record:
        return config("HiFi4", wide=False, approximate=True)

    def product(self, a: Shard, b: Shard) -> Shard:
        return matmul.quick_product(self.core, a, b, None, self.dtype, 1)

    def rotate(self, values: Shard, cos: Shard, rotated: Shard, sin: Shard) -> Shard:
        terms = (self.core.multiply(x, y, self.dtype) for x, y in ((values, cos), (rotated, sin)))
        return self.core.add(next(terms), next(terms))
