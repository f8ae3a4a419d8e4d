"""Unary functions, and how other ops fuse them: by name, or as a `UnaryWithParam` table."""

from collections.abc import Callable

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.errors import UnsupportedError
from ttrt.ir.fields import Record
from ttrt.tensor.shards import Shard


def _erf(input: Shard) -> Shard:
    """torch's bfloat16 kernel loses all accuracy near zero."""
    return input.float().erf().bfloat16() if input.dtype is torch.bfloat16 else input.erf()


UNARY: dict[str, Callable[[Shard], Shard]] = {
    "abs": torch.abs,
    "acos": torch.acos,
    "asin": torch.asin,
    "asinh": torch.asinh,
    "atan": torch.atan,
    "bitwise_not": torch.bitwise_not,
    "cos": torch.cos,
    "erf": _erf,
    "erfc": torch.erfc,
    "exp": torch.exp,
    "expm1": torch.expm1,
    "gelu": functional.gelu,
    "hardsigmoid": functional.hardsigmoid,
    "log": torch.log,
    "log1p": torch.log1p,
    "mish": functional.mish,
    "neg": torch.neg,
    "reciprocal": torch.reciprocal,
    "relu": torch.relu,
    "relu6": functional.relu6,
    "rsqrt": torch.rsqrt,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "sin": torch.sin,
    "sqrt": torch.sqrt,
    "tan": torch.tan,
    "tanh": torch.tanh,
}
DISCRETE_UNARY: dict[str, Callable[[Shard], Shard]] = {
    "ceil": torch.ceil,
    "floor": torch.floor,
    "isfinite": torch.isfinite,
    "logical_not": torch.logical_not,
    "round": torch.round,
    "sign": torch.sign,
}

# Any parameter of these only picks a faster approximation on the chip.
_PLAIN: dict[str, Callable[[Shard], Shard]] = {
    **{name.replace("_", ""): formula for name, formula in (UNARY | DISCRETE_UNARY).items()},
    "exp2": torch.exp2,
    "geluapprox": functional.gelu,
    "identity": torch.positive,
    "log10": torch.log10,
    "log2": torch.log2,
    "logicalnotunary": torch.logical_not,
    "recip": torch.reciprocal,
    "sigmoidapprox": torch.sigmoid,
    "softplus": functional.softplus,
    "square": torch.square,
}
_OP_NAMES = {"logicalnot": "logical_not", "logicalnotunary": "logical_not", "recip": "reciprocal"}
_WITH_PARAMETERS: dict[str, Callable[..., Shard]] = {
    "addunarysfpu": torch.add,
    "divunarysfpu": torch.div,
    "elu": functional.elu,
    "leakyrelu": functional.leaky_relu,
    "mulunarysfpu": torch.mul,
    "power": torch.pow,
    "relumax": lambda values, top: values.clamp(0, top),
    "relumin": torch.clamp_min,
    "round": lambda values, decimals: values.round(decimals=int(decimals)),
    "softplus": functional.softplus,
    "subunarysfpu": torch.sub,
}


def activate(values: Shard, arithmetic: Arithmetic, *activations: str | Record | None) -> Shard:
    """Apply each activation that is present, in order."""
    for activation in filter(None, activations):
        if isinstance(activation, str):
            name, parameters = activation, None
        else:
            name, parameters = str(activation["op_type"]), activation["params"]
        key = name.replace("_", "").lower()
        key = "geluapprox" if key == "gelu" and any(parameters or ()) else key
        if parameters and key in _WITH_PARAMETERS:
            values = _WITH_PARAMETERS[key](values, *parameters)
        elif key in _PLAIN:
            activated = arithmetic.function(_OP_NAMES.get(key, key), _PLAIN[key])(values)
            values = activated.to(values.dtype) if activated.dtype == torch.bool else activated
        else:
            raise UnsupportedError(f"the fused activation {name!r} is not supported")
    return values
