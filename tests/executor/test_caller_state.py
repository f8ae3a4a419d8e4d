"""Nothing about the calling process reaches a run."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

import ttrt
from support import PROGRAMS


@contextmanager
def setting(get, set, value):
    before = get()
    set(value)
    try:
        yield
        assert get() == value
    finally:
        set(before)


STATES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "default device": lambda: torch.device("meta"),
    "default dtype": lambda: setting(
        torch.get_default_dtype, torch.set_default_dtype, torch.float64
    ),
    "matmul precision": lambda: setting(
        torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"
    ),
    "inference mode": torch.inference_mode,
}


@pytest.mark.parametrize("name", ["models/llama", "models/resnet", "models/llama_bfp8"])
@pytest.mark.parametrize("state", STATES)
def test_torch_settings_change_no_bit_during_or_after(state, name):
    binary = ttrt.load(PROGRAMS / f"{name}.ttnn")

    def run(mesh):
        files = ttrt.read_inputs(PROGRAMS / f"{name}.inputs.safetensors", binary)
        inputs = files, ttrt.generate_inputs(binary)
        return [out.to_bytes() for given in inputs for out in mesh.submit(binary, given)]

    wanted, mesh = run(ttrt.open_mesh()), ttrt.open_mesh()
    with STATES[state]():
        assert run(mesh) == wanted
    assert run(mesh) == wanted


@pytest.mark.parametrize("state", STATES)
def test_torch_settings_change_no_conversion(state):
    values = torch.arange(64.0).reshape(2, 32)
    with STATES[state]():
        tiled = ttrt.Tensor.from_torch(values).to_layout("tile")
        back = ttrt.Tensor.from_bytes(tiled.to_bytes(), (2, 32), "float32", "tile").to_torch()
        packed = tiled.typecast("bfloat8_b").to_torch()
    assert torch.equal(back, values) and torch.equal(packed, values)


def test_writing_to_one_replica_changes_no_other():
    b = ttrt.Builder((1, 2))
    b.output(b.op("neg", b.input((2,))))
    (output,) = ttrt.open_mesh((1, 2)).submit(b.build(), [torch.ones(2)])
    shards = output.shards()
    shards[1] *= 3
    assert shards[0].tolist() == output.shards()[0].tolist() == [-1, -1]


def test_block_floats_need_no_writable_folder():
    code = """
import numba.core.caching, torch, ttrt
def refuse(self):
    raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
print(ttrt.Tensor.from_torch(torch.ones(32, 32)).typecast("bfloat8_b").to_torch().sum().item())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "1024.0", done.stderr


def test_a_run_needs_no_sysconf(monkeypatch):
    monkeypatch.delattr(os, "sysconf")
    binary = ttrt.load(PROGRAMS / "core" / "embedding.ttnn")
    assert ttrt.open_mesh().submit(binary, ttrt.generate_inputs(binary))
