"""Tensor files as users save them."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ttrt
from support import normal, submit
from ttrt.formats.tensors import files
from ttrt.formats.tensors.reading import open_inputs
from ttrt.formats.tensors.spool import TensorSpool

X, IDS = normal(3, 5).round(1).astype(np.float16).astype(np.float32), np.arange(4, dtype=np.int32)


def identity(mesh_shape=(1, 1)):
    b = ttrt.Builder(mesh_shape)
    b.output(b.input((3, 5)), b.input((4,), "uint16"))
    return b


def save_npy(path, *arrays):
    path.mkdir()
    for index, array in enumerate(arrays):
        np.save(path / f"input_{index}.npy", array)


def save_pt(path, *values):
    path.mkdir()
    for index, value in enumerate(values):
        torch.save(value, path / f"input_{index}.pt")


TX, TIDS = torch.from_numpy(X), torch.from_numpy(IDS)
FORMS = {
    "in.safetensors": lambda p: save_file({"input_0": TX.half(), "input_1": TIDS.long()}, p),
    "named.npz": lambda p: np.savez_compressed(p, input_1=IDS.astype(float), input_0=X),
    "positional.npz": lambda p: np.savez(p, X.astype(">f8"), IDS.astype(">i2")),
    "fortran order": lambda p: save_npy(p, np.asfortranarray(X.astype(">f4")), IDS.astype(">u8")),
    "tensors": lambda p: save_pt(p, TX.T.contiguous().T.requires_grad_(), TIDS),
    "lists of shards": lambda p: save_pt(p, [TX], [TIDS]),
    "DICTIONARY.PTH": lambda p: torch.save({"input_0": TX, "input_1": TIDS}, p),
    "dictionary.pt": lambda p: torch.save({"input_0": TX, "input_1": TIDS}, p),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_inputs(tmp_path, form):
    FORMS[form](tmp_path / form)
    b = identity()
    outputs = submit(b, *ttrt.read_inputs(tmp_path / form, b.build()))
    assert [output.to_torch().tolist() for output in outputs] == [X.tolist(), IDS.tolist()]


def test_a_list_of_shards_goes_to_the_devices_in_order(tmp_path):
    save_pt(tmp_path / "in", [TX, -TX], [TIDS])
    b = identity((1, 2))
    x, _ = submit(b, *ttrt.read_inputs(tmp_path / "in", b.build()))
    assert [shard.tolist() for shard in x.shards()] == [X.tolist(), (-X).tolist()]


def test_bfloat16_saved_by_numpy_is_understood(tmp_path):
    save_npy(tmp_path / "in", TX.bfloat16().view(torch.int16).numpy().view("V2"), IDS)
    assert torch.equal(ttrt.read_inputs(tmp_path / "in", identity().build())[0], TX.bfloat16())


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


WANTS = r"inputs are: input_0 float32\[3, 5\], input_1 uint16\[4\]"
LFS = "version https://git-lfs.github.com/spec/v1\n"
FAULTS = {
    "few.npz": (lambda p: np.savez(p, X), f"lacks input_1.*{WANTS}"),
    "many.npz": (lambda p: np.savez(p, X, IDS, X), f"has input_2.*{WANTS}"),
    "keys.npz": (lambda p: np.savez(p, x=X, ids=IDS), f"{WANTS}. The file has x, ids"),
    "shape.npz": (lambda p: np.savez(p, X.T, IDS), r"input_0 has shape \[5, 3\].* \[3, 5\]"),
    "complex.npz": (lambda p: np.savez(p, X * 1j, IDS), "cannot hold complex64"),
    "shards": (lambda p: save_pt(p, [TX, TX], TIDS), "must have either input_0, or each of"),
    "code": (lambda p: save_pt(p, MakesAFolder(p / "ran")), "runs no pickled code"),
    "code.npz": (lambda p: np.savez(p, np.array([MakesAFolder(p / "ran")])), "cannot be read"),
    "empty.npz": (lambda p: p.touch(), "the file is empty"),
    "pointer.npz": (lambda p: p.write_text(LFS), "git lfs pull"),
    "pointer.safetensors": (lambda p: p.write_text(LFS), "git lfs pull"),
    "text.safetensors": (lambda p: p.write_text("1, 2, 3" * 9), "cannot be read as safetensors"),
    "later.safetensors": (lambda p: save_file({}, p, {"ttrt_format": "2"}), "from a later ttrt"),
    "pipe.safetensors": (os.mkfifo, "not a regular file"),
    "absent.npz": (lambda p: None, "No such file"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, name):
    save, message = FAULTS[name]
    save(tmp_path / name)
    with pytest.raises(ttrt.Error, match=f"{name}.*{message}"):
        ttrt.read_inputs(tmp_path / name, identity().build())
    assert not (tmp_path / name / "ran").exists()


@pytest.mark.parametrize("code", np.typecodes["AllInteger"])
def test_every_numpy_integer_type_is_an_input(code):
    assert submit(identity(), X, IDS.astype(code))[1].to_torch().tolist() == IDS.tolist()


READERS = {
    "out.npz": lambda p: dict(np.load(p)),
    "OUT.NPZ": lambda p: dict(np.load(p)),
    "out.pth": torch.load,
    "out.safetensors": load_file,
    "out": load_file,
}


@pytest.mark.parametrize("name", READERS)
def test_outputs_are_saved_in_the_format_of_the_extension(tmp_path, name):
    ttrt.save_outputs(tmp_path / name, submit(identity(), X, IDS))
    saved = READERS[name](tmp_path / name)
    assert {k: v.tolist() for k, v in saved.items()} == {
        "output_0": X.tolist(),
        "output_1": IDS.tolist(),
    }


def test_safetensors_that_an_earlier_release_saved_as_npz_are_read(tmp_path):
    save_file({"input_0": TX, "input_1": TIDS}, tmp_path / "old.npz", {"ttrt_format": "1"})
    assert torch.equal(ttrt.read_inputs(tmp_path / "old.npz", identity().build())[0], TX)


def test_a_spool_of_mixed_widths_is_written_as_the_library_reads_it(tmp_path):
    tensors = {
        "a": TIDS[:3].byte(),
        "b": TX.T.bfloat16(),
        "c": TX.double(),
        "d": TX[:0],
        "e": TX[0, 0],
    }
    spool = TensorSpool()
    for key, tensor in tensors.items():
        spool[key] = tensor
    files.write_tensors(tmp_path / "all", spool)
    torch.testing.assert_close(load_file(tmp_path / "all"), tensors, rtol=0, atol=0)


def one_large_input():
    b = ttrt.Builder()
    b.output(b.input((512, 512)))
    return b


SAVERS = {
    "x.safetensors": lambda p, x: save_file({"input_0": x}, p),
    "x.npz": lambda p, x: np.savez(p, x.numpy()),
    "x.npy": lambda p, x: np.save(p, x.numpy()),
    "x.pt": lambda p, x: torch.save(x, p),
}


@pytest.mark.parametrize("name", SAVERS)
def test_inputs_outlive_their_file_being_overwritten(tmp_path, name):
    SAVERS[name](tmp_path / name, torch.ones(512, 512))
    (x,) = ttrt.read_inputs(tmp_path / name, one_large_input().build())
    (tmp_path / name).write_bytes(b"short")
    assert x.sum() == 512 * 512


@pytest.mark.parametrize("name", ["x.safetensors", "x.npz", "x.npy"])
def test_a_file_that_changes_before_it_is_needed_is_named(tmp_path, name):
    SAVERS[name](tmp_path / name, torch.ones(512, 512))
    b = one_large_input()
    sources = open_inputs(tmp_path / name, b.build())
    (tmp_path / name).write_bytes(b"short")
    with pytest.raises(ttrt.Error, match=f"{name}: the file changed while it was in use"):
        submit(b, *sources)


def test_a_torch_that_reads_pickles_unsafely_reads_none(tmp_path, monkeypatch):
    torch.save(TX, tmp_path / "x.pt")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ttrt.Error, match=r"x.pt: torch 2.9.1\+cpu cannot read such a file safely"):
        ttrt.read_inputs(tmp_path / "x.pt", identity().build())
