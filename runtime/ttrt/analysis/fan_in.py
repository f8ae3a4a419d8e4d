"""Find the inputs that are weights, and how many terms each is summed over."""

import math
from collections.abc import Sequence

from ttrt.executor.traces import first_slot
from ttrt.ir.program import Binary, Op, Program
from ttrt.ops.registry import KERNELS

_REARRANGES = frozenset(
    {"reshape", "permute", "transpose", "concat", "slice_static", "slice_dynamic"}
    | {"repeat", "write_tensor", "all_gather", "mesh_partition", "distribute_tensor"}
    | {"prepare_conv2d_weights", "prepare_conv3d_weights", "prepare_conv_transpose2d_weights"}
)


def fan_ins(binary: Binary, program: Program, outputs: Sequence[int] = ()) -> list[int]:
    """For each input, its fan-in, or 1 if it is no weight. `outputs` has those of the outputs."""
    found = {ref.id: terms for ref, terms in zip(program.outputs, outputs, strict=False)}
    for op in reversed(program.ops):
        results = [found.get(ref.id, 1) for ref in op.results]
        for ref, terms in zip(op.operands, _of_operands(binary, op, results), strict=False):
            found[ref.id] = max(terms, found.get(ref.id, 1))
    return [found.get(ref.id, 1) for ref in program.inputs]


def _of_operands(binary: Binary, op: Op, results: list[int]) -> list[int]:
    if op.name in ("call", "load_cached"):
        return fan_ins(binary, binary.programs[op.callees[0]], results)
    if op.name == "while_loop":
        return fan_ins(binary, binary.programs[op["body_program_id"]])
    if op.name == "capture_or_execute_trace":
        terms = fan_ins(binary, binary.programs[op["capture_program_id"]])
        return terms[first_slot(op, binary.programs) :]
    if op.name in ("matmul", "linear") and len(op.operands) > 1:
        left = (1, 1, *op.operands[0].shape)
        return [1, left[-2] if op.fields.get("transpose_a") else left[-1]]
    if op.name.startswith("conv") and len(op.operands) > 1:
        return [1, math.prod(op.operands[1].shape) // (op.fields.get("out_channels") or 1)]
    if op.name in _REARRANGES or (op.name in KERNELS and KERNELS[op.name].copies):
        return results[:1] * len(op.operands)
    return []
