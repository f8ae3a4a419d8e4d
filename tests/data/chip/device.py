"""Calls ttnn as tt-mlir's runtime does. It runs in ttnn's Python, on the device that ttnn opens."""

import numpy as np
import ttnn

from .operands import Case, Operand

_HAS_FAST_MODE = {"erf", "exp", "gelu", "log", "log1p", "mish", "rsqrt", "sqrt"}
_GELUS = {"none": ttnn.GeluVariant.Accurate, "tanh": ttnn.GeluVariant.Tanh}
_PROGRAM_FIELDS = {"per_core_m": "per_core_M", "per_core_n": "per_core_N"}
_RENAMED = {
    "attention_mask": "attn_mask",
    "compute_config": "compute_kernel_config",
    "dim_arg": "dim",
    "dimension": "dim",
    "keep_dim": "keepdim",
    "matmul_program_config": "program_config",
}
_POSITIONAL = {"in", "input", "lhs", "rhs", "a", "b", "query", "key", "value"}
_POSITIONAL |= {"shape", "permutation", "parameter", "first", "second", "third", "grad"}


def upload(operand, device):
    dtype, layout = getattr(ttnn, operand.dtype), getattr(ttnn, f"{operand.layout.upper()}_LAYOUT")
    values = operand.values
    tensor = ttnn.Tensor(values.ravel().tolist(), values.shape, dtype, layout)
    return tensor if device is None else ttnn.to_device(tensor, device)


def download(tensor):
    dtype = tensor.dtype.name.lower()
    return np.array(ttnn.from_device(tensor).to_list(), dtype if "int" in dtype else np.float32)


def _compute_config(config):
    """Fields that are left out have the defaults of the C++ structure, not those of Python."""
    unset = {"math_approx_mode": True, "fp32_dest_acc_en": False, "packer_l1_acc": False}
    fidelity = getattr(ttnn.MathFidelity, config["math_fidelity"])
    return ttnn.WormholeComputeKernelConfig(**unset | config | {"math_fidelity": fidelity})


def _activation(record):
    kind = getattr(ttnn.UnaryOpType, record["op_type"].upper())
    return ttnn.UnaryWithParam(kind, *record.get("params", ()))


def _program_config(config):
    fields = {_PROGRAM_FIELDS.get(name, name): value for name, value in config.items()}
    kind, grid = fields.pop("type"), fields.pop("compute_with_storage_grid_size")
    if "MultiCast" in kind:
        fused = fields.get("fused_activation")
        fields["fused_activation"] = fused and _activation(fused)
    return getattr(ttnn, kind)(compute_with_storage_grid_size=(grid["x"], grid["y"]), **fields)


def _convolve(op, input, keywords, dtype, device):
    keywords["compute_config"] = keywords.pop("compute_kernel_config", None)
    tensors = {f"{name}_tensor": keywords.pop(name, None) for name in ("weight", "bias")}
    convolve = getattr(ttnn, op)
    return convolve(input_tensor=input, device=device, dtype=dtype, **tensors, **keywords)


def run(case, device):
    results = {}
    for step in case.steps():
        results[step] = _run_step(step, results, device)
    return results[case]


def _run_step(case, results, device):
    op, dtype = case.op, getattr(ttnn, case.dtype)
    operands, keywords = [], {}
    for name, value in case.fields.items():
        if isinstance(value, Operand):
            on_host = op.startswith("conv") and name != "input"
            value = upload(value, None if on_host else device)
        elif isinstance(value, Case):
            value = results[value]
        elif name == "compute_config":
            value = _compute_config(value)
        elif name == "matmul_program_config":
            value = _program_config(value)
        if name in _POSITIONAL:
            operands.append(value)
        else:
            keywords[_RENAMED.get(name, name)] = value
    if op.startswith("conv"):
        return _convolve(op, *operands, keywords, dtype, device)
    if op.startswith("scaled_dot"):
        return getattr(ttnn.transformer, op)(*operands, **keywords)
    if op == "rotary_embedding":
        return ttnn.experimental.rotary_embedding(*operands, *keywords.values())
    if op == "gelu_bw":
        return ttnn.gelu_bw(*operands, variant=_GELUS[keywords["approximate"]])[0]
    if op == "batch_norm_inference":
        return ttnn.batch_norm(*operands, eps=keywords.pop("epsilon"), **keywords)
    if op in ("matmul", "linear", "typecast", "add", "subtract", "multiply", "divide"):
        keywords["dtype"] = dtype
    if op == "group_norm":
        keywords["inplace"] = False
    if op in _HAS_FAST_MODE:
        keywords["fast_and_approximate_mode"] = False
    return getattr(ttnn, op.removesuffix("_scalar").removesuffix("_tensor"))(*operands, **keywords)
