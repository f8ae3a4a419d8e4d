"""Runs the cases of tests/data/chip in ttrt, and reads what the simulated chips gave for them."""

import hashlib
import json
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

import ttrt
from data.chip.operands import Operand
from support import DATA
from ttrt.arithmetic.base import FLOAT64

SYSTEMS = {"blackhole": "blackhole", "wormhole": "n150"}


class Recording(NamedTuple):
    digest: str
    error: float | None
    """None if the result has special values."""


def recordings(source):
    entries = json.loads((DATA / "chip" / f"{source}.json").read_text())
    return {name: Recording(*entry) for name, entry in entries.items()}


def as_input(operand):
    values = torch.from_numpy(operand.values)
    if operand.dtype == "bfloat16":  # By its bits, so that a NaN keeps its sign.
        return (values.view(torch.int32) >> 16).short().view(torch.bfloat16)
    return values


@cache
def build(last, chip):
    """A binary of a case and those that it needs, and its inputs."""
    builder, inputs, results = ttrt.Builder(system=SYSTEMS[chip]), [], {}
    for case in last.steps():
        fields = {}
        for name, value in case.fields.items():
            if isinstance(value, Operand):
                inputs.append(as_input(value))
                value = builder.input(value.values.shape, value.dtype, value.layout)
            elif name == "matmul_program_config":
                value = {key: setting for key, setting in value.items() if key != "type"}
            fields["input" if name == "in" else name] = results.get(id(value), value)
        (results[id(case)],) = builder.add(case.op, out=case.shape, dtype=case.dtype, **fields)
    builder.output(results[id(last)])
    return builder.build(), inputs


def compute(binary, inputs, arithmetic):
    with ttrt.open_mesh(arithmetic="torch" if arithmetic is FLOAT64 else arithmetic) as mesh:
        if arithmetic is FLOAT64:
            mesh.engine.arithmetic = FLOAT64
        values = mesh.submit(binary, inputs)[0].contents.value()
    return (values.float() if values.dtype is torch.bfloat16 else values).numpy()


def digest(values):
    """Of every bit, those of NaNs and zeros included."""
    return hashlib.sha256(np.ascontiguousarray(values)).hexdigest()[:16]


def error(values, truth):
    """The RMS error, as a share of the RMS of the truth."""
    with np.errstate(all="ignore"):
        values, truth = (np.asarray(x, np.float64).ravel() for x in (values, truth))
        return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))
