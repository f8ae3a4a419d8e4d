"""The arithmetic of one op: what ttnn's kernel for it does, on a core set up by its config."""

from collections.abc import Sequence
from typing import ClassVar

from ttrt.arithmetic.base import Arithmetic, Closeness, Formula
from ttrt.arithmetic.overrides import PHASES, Override
from ttrt.card.chip import Chip
from ttrt.card.launch import Launch
from ttrt.card.tensix import functions
from ttrt.card.tensix.core import Core
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import DType
from ttrt.tensor.casts import packed_on_device
from ttrt.tensor.shards import Shard


def config(fidelity: str, *, wide: bool, approximate: bool = False, l1: bool = False) -> Record:
    return {
        "math_fidelity": fidelity,
        "fp32_dest_acc_en": wide,
        "math_approx_mode": approximate,
        "packer_l1_acc": l1,
    }


# tt-mlir's runtime fills the gaps in a config from this, and not from the op's own default.
_UNSET = config("LoFi", wide=False, approximate=True)


class Kernel(Arithmetic):
    models_chip = True
    is_configurable: ClassVar[bool] = True
    """Whether ttnn takes a compute config for it."""

    def __init__(self, op: Op, chip: Chip, overrides: Sequence[Override], exact: bool) -> None:
        self.op, self.chip, self.exact = op, chip, exact
        self.launch = Launch(op, chip)
        self.dtype = op.results[0].dtype
        self.has_float32 = any(ref.dtype is DType.FLOAT32 for ref in (*op.operands, *op.results))
        settings = self.default_config()
        if self.is_configurable:
            if (given := op.fields.get("compute_config")) is not None:
                settings = _UNSET | {k: value for k, value in given.items() if value is not None}
            settings |= {each.field: each.value for each in overrides if each.chooses(op)}
        self.core = Core(
            chip.is_wormhole,
            PHASES[settings["math_fidelity"]],
            settings["fp32_dest_acc_en"],
            settings["math_approx_mode"],
            settings["packer_l1_acc"],
        )

    @staticmethod
    def takes(op: Op) -> bool:
        """Whether the model is for the op's dtypes."""
        steering = [op.fields.get(name) for name in (*spec_of(op).indexes, "sparsity")]
        return all(ref.dtype.is_float for ref in (*op.operands, *op.results) if ref not in steering)

    def default_config(self) -> Record:
        """What ttnn uses for an op that has no config."""
        return config("HiFi4", wide=self.has_float32)

    def closeness(self) -> Closeness:
        return Closeness.APPROXIMATE

    def round(self, values: Shard, dtype: DType) -> Shard:
        if dtype.is_block_float:
            return packed_on_device(values, dtype, precise=False)
        return self.core.pack(values, dtype) if dtype.is_float else super().round(values, dtype)

    def function(self, name: str, formula: Formula) -> Formula:
        return functions.on_chip(name, formula, self.core.wormhole, self.has_wide_functions())

    def has_wide_functions(self) -> bool:
        return self.core.wide

    def is_looked_up(self, name: str) -> bool:
        """Whether a function gives the chip's own bits."""
        return not self.has_wide_functions() and functions.is_recorded(name, self.core.wormhole)
