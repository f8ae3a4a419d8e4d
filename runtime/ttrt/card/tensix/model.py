"""The arithmetics `chip` and `exact`: which kernel each op has."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ttrt.arithmetic.base import TORCH, Arithmetic, Closeness
from ttrt.arithmetic.overrides import Override
from ttrt.card.chip import BLACKHOLE, WORMHOLE, Chip
from ttrt.card.system import describe
from ttrt.card.tensix import elementwise, functions, fused
from ttrt.card.tensix.kernel import Kernel
from ttrt.errors import UnsupportedError, abridged
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.specs import Work, spec_of

_FAMILIES: dict[type[Kernel], str] = {
    elementwise.TwoOperands: "add subtract multiply divide maximum minimum",
    elementwise.Selection: "eq ne lt le gt ge max min",
    elementwise.Where: "where",
    elementwise.Typecast: "typecast",
    elementwise.Quantize: "quantize requantize dequantize",
    fused.Matmul: "matmul linear",
    fused.SparseMatmul: "sparse_matmul",
    fused.Convolution: "conv1d conv2d conv3d conv_transpose2d",
    fused.ReductionKernel: "sum mean",
    fused.Softmax: "softmax",
    fused.Norm: "layer_norm",
    fused.RmsNorm: "rms_norm dit_rms_norm_unary_fused",
    fused.GroupNorm: "group_norm",
    fused.BatchNorm: "batch_norm_inference",
    fused.Rotary: "rotary_embedding rotary_embedding_llama",
    fused.Attention: """
        scaled_dot_product_attention chunked_scaled_dot_product_attention flash_mla_prefill
        scaled_dot_product_attention_decode paged_scaled_dot_product_attention_decode
        paged_flash_multi_latent_attention_decode""",
}
_KERNELS = {name: kind for kind, names in _FAMILIES.items() for name in names.split()}
_USUAL_CHIP = Chip.of(describe("n150"))


@dataclass(frozen=True)
class ChipModel(Arithmetic):
    name: str
    overrides: tuple[Override, ...] = ()
    chip: Chip = _USUAL_CHIP
    models_chip = True

    def __str__(self) -> str:
        return " ".join([self.name, *(override.text for override in self.overrides)])

    def on(self, system: Record | None) -> "ChipModel":
        chip = Chip.of(system) if system and system["chip_descs"] else _USUAL_CHIP
        if chip.arch not in (WORMHOLE, BLACKHOLE):
            raise UnsupportedError(
                f"ttrt has no model of the arithmetic of {abridged(str(chip.arch))}, only of "
                "Wormhole and Blackhole; choose one with --system, or use the arithmetic torch"
            )
        return replace(self, chip=chip)

    def for_op(self, op: Op) -> Arithmetic:
        return self.kernel(op) or TORCH

    def kernel(self, op: Op) -> Kernel | None:
        """None for an op that has no model, needs none, or is not a device's op on floats."""
        kind = elementwise.FunctionKernel if functions.has_model(op.name) else _KERNELS.get(op.name)
        if kind and op.results and kind.takes(op):
            return kind(op, self.chip, self.overrides, self.name == "exact")
        return None

    def match(self, op: Op) -> Closeness:
        if kernel := self.kernel(op):
            return kernel.closeness()
        has_floats = any(ref.dtype.is_float for ref in (*op.operands, *op.results))
        rounds = has_floats and spec_of(op).work is Work.COMPUTES
        return Closeness.UNMODELLED if rounds else Closeness.EXACT

    def idle_overrides(self, ops: Iterable[Op]) -> list[str]:
        configurable = [op for op in ops if (kernel := self.kernel(op)) and kernel.is_configurable]
        return [each.text for each in self.overrides if not any(map(each.chooses, configurable))]
