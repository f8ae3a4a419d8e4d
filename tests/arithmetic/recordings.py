"""Runs the cases of tests/data/chip in ttrt, and reads what the simulated chips gave for them."""

import numpy as np
import torch

import ttrt
from data.chip.operands import Operand
from ttrt.arithmetic.base import FLOAT64

SYSTEMS = {"blackhole": "p150", "wormhole": "n150"}


def as_input(operand):
    values = torch.from_numpy(operand.values)
    if operand.dtype == "bfloat16":  # By its bits, so that a NaN keeps its sign.
        return (values.view(torch.int32) >> 16).short().view(torch.bfloat16)
    return values


def build(steps, chip):
    """A binary of these cases in order, and its inputs. A field may be an earlier case."""
    builder, inputs, results = ttrt.Builder(system=SYSTEMS[chip]), [], {}
    for case in steps:
        fields = {}
        for name, value in case.fields.items():
            if isinstance(value, Operand):
                inputs.append(as_input(value))
                value = builder.input(value.values.shape, value.dtype, value.layout)
            elif name == "matmul_program_config":
                value = {key: setting for key, setting in value.items() if key != "type"}
            fields["input" if name == "in" else name] = results.get(id(value), value)
        (results[id(case)],) = builder.add(case.op, out=case.shape, dtype=case.dtype, **fields)
    builder.output(results[id(steps[-1])])
    return builder.build(), inputs


def compute(binary, inputs, arithmetic):
    with ttrt.open_mesh(arithmetic="torch" if arithmetic is FLOAT64 else arithmetic) as mesh:
        if arithmetic is FLOAT64:
            mesh.engine.arithmetic = FLOAT64
        values = mesh.submit(binary, inputs)[0].contents.value()
    return (values.float() if values.dtype is torch.bfloat16 else values).numpy()


def error(values, truth):
    """The RMS error, as a share of the RMS of the truth."""
    return float(np.linalg.norm(values.reshape(truth.shape) - truth) / np.linalg.norm(truth))
