"""Checkpoints, files of one tensor, and ttnn's own files."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import ttrt
from support import DATA
from ttrt.formats.tensors.files import read_tensors

A, B = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0])
STATE = {"a": A, "fc.b": B}
TENSORBINS = DATA / "tensorbin"


def program(names=("a", "fc.b"), shape=(2,), mesh_shape=(1, 1)):
    b = ttrt.Builder(mesh_shape)
    b.output(*(b.input(shape, name=name) for name in names))
    return b.build()


def sharded(folder, stem, suffix, save, index=True):
    homes = {key: f"{stem}-0000{n}-of-00002.{suffix}" for n, key in enumerate(STATE, 1)}
    for key, name in homes.items():
        save({key: STATE[key]}, folder / name)
    (folder / "config.json").write_text("{}")
    path = folder / f"{stem}.{suffix}.index.json"
    if index:
        path.write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return path


def pickled(content, name="last.pt"):
    return lambda folder: torch.save(content, folder / name) or folder / name


def arrays(**tensors):
    def save(folder):
        for name, tensor in tensors.items():
            np.save(folder / f"{name}.npy", tensor.numpy())
        return [folder / f"{name}.npy" for name in tensors]

    return save


OPTIMIZER = {"state": {0: {"exp_avg": -A}}, "param_groups": [{"lr": 0.1}]}
FORMS = {
    "index": lambda p: sharded(p, "model", "safetensors", save_file),
    "folder": lambda p: sharded(p, "model", "safetensors", save_file).parent,
    "no index": lambda p: sharded(p, "model", "safetensors", save_file, index=False).parent,
    "bin shards": lambda p: sharded(p, "pytorch_model", "bin", torch.save).parent,
    "both formats": lambda p: FORMS["bin shards"](p) and FORMS["folder"](p),
    "bin": pickled(STATE, "pytorch_model.bin"),
    "bin in a folder": lambda p: FORMS["bin"](p).parent,
    "epoch": pickled({"epoch": 3, "name": "run", **STATE}),
    "nested": pickled({"state_dict": STATE, "ema": {"a": B}, "opt": OPTIMIZER}, "last.ckpt"),
    "wrapped": pickled({"net": {f"module._orig_mod.{key}": STATE[key] for key in STATE}}),
    "positions": arrays(input_1=B, input_0=A),
    "names": arrays(**{"fc.b": B, "a": A}),
    "arguments": arrays(arg1=B, arg0=A),
    "the one that is left": arrays(mine=B, a=A),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_inputs(tmp_path, form):
    inputs = ttrt.read_inputs(FORMS[form](tmp_path), program())
    assert [each.tolist() for each in inputs] == [[1, 2], [3, 4]]


def listing(name):
    def save(folder):
        (folder / "m.index.json").write_text(json.dumps({"weight_map": {"a": name}}))
        return folder / "m.index.json"

    return save


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (arrays(**{"fc.b": B}), r"lacks input_0 \(a\)"),
        (arrays(x=A), "x.npy must be named after what the program has.*: a float32"),
        (arrays(x=A, y=B), "x.npy and .*y.npy must be named"),
        (pickled({"teacher": STATE, "student": STATE}), "under teacher and student"),
        (listing("lost.safetensors"), "lost.safetensors: No such file"),
        (listing("../m.safetensors"), "not a file of tensors beside it"),
        (listing("m.index.json"), "not a file of tensors beside it"),
    ],
)
def test_what_is_missing_or_unclear_is_named(tmp_path, save, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.read_inputs(save(tmp_path), program())


def test_a_file_of_another_name_is_not_taken_in_silence(tmp_path, caplog):
    ttrt.read_inputs(arrays(b=B)(tmp_path), program(["a"]))
    assert "b.npy is taken for input 0 (a)" in caplog.text


def test_an_export_gives_each_device_its_shard(tmp_path):
    (tmp_path / "tensors").mkdir()
    (tmp_path / "tensors/arg0.tensorbin").symlink_to(TENSORBINS / "sharded.tensorbin")
    binary = program(["x"], (4, 6), (1, 2))
    ((first, second),) = ttrt.read_inputs(tmp_path, binary)
    assert first.flatten().tolist() == list(range(7, 31))
    assert second.flatten().tolist() == list(range(50, 74))
    (tmp_path / "tensors/arg1.tensorbin").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ttrt.Error, match=r"arg1\.tensorbin: this is a Git LFS pointer"):
        ttrt.read_inputs(tmp_path, binary)


def test_tiles_are_read_without_their_padding():
    (values,) = read_tensors(TENSORBINS / "tiled.tensorbin")[0].values()
    assert torch.equal(values, torch.arange(35 * 40).view(35, 40).to(values.dtype))


@pytest.mark.skipif("TTRT_FIELD" not in os.environ, reason="it needs tt-xla's exports")
def test_exported_tensors_have_the_values_that_ttnn_reads():
    folder = Path(os.environ["TTRT_FIELD"], "tensorbin")
    for key, expected in np.load(folder / "expected.npz").items():
        name, _, device = key.partition(".device_")
        shards = list(read_tensors(folder / f"{name}.tensorbin")[0].values())
        np.testing.assert_array_equal(shards[int(device or 0) % len(shards)].double(), expected)


def test_a_length_in_a_pickle_is_not_allocated(tmp_path):
    (tmp_path / "model.bin").write_bytes(b"\x80\x02X\xff\xff\xff\x7fshort")
    tracemalloc.start()
    try:
        with pytest.raises(ttrt.Error, match="cannot be read as tensors"):
            read_tensors(tmp_path / "model.bin")
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
