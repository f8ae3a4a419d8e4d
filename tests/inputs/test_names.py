"""Inputs by the binary's own names, and whole tensors for sharded ones."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import ttrt
from ttrt.formats.tensors.reading import read_outputs

X, BIAS = torch.arange(8.0).reshape(2, 4), torch.tensor([10.0, 20, 30, 40])


def biased(names=("args_0", "norm.bias")):
    b = ttrt.Builder()
    b.output(b.op("subtract", b.input((2, 4)), b.input((4,))))
    binary = b.build()
    binary.programs[0].input_names = names
    return binary


def run(binary, inputs):
    return ttrt.open_mesh(binary.mesh_shape).submit(binary, inputs)[0]


@pytest.mark.parametrize("keys", [("args_0", "norm.bias"), ("input_0", "norm.bias")])
def test_names_and_positions_are_keys(keys):
    assert torch.equal(run(biased(), {keys[1]: BIAS, keys[0]: X}).to_torch(), X - BIAS)


def test_a_position_means_the_position_whatever_the_names_are():
    binary = biased(("input_1", "input_0"))
    assert torch.equal(run(binary, {"input_0": X, "input_1": BIAS}).to_torch(), X - BIAS)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"args_0": X, "nrom.bias": BIAS}, r"has nrom.bias.*did you mean norm.bias\?"),
        ({"args_0": X}, r"lacks input_1 \(norm.bias\)"),
        ({"args_0": X, "norm.bias": BIAS, "norm.bais": BIAS}, "did you mean norm.bias"),
        ({"args_0": X, "input_0": X}, r"input 0 \(args_0\) is given twice"),
        ({"args_0": X, "norm.bias": X}, r"input 1 \(norm.bias\): it has shape \[2, 4\]"),
        ({0: X, 1: BIAS}, "must be names, not int"),
    ],
)
def test_a_wrong_key_is_explained(inputs, message):
    with pytest.raises(ttrt.Error, match=message):
        run(biased(), inputs)


def test_a_name_of_two_inputs_is_not_guessed():
    with pytest.raises(ttrt.Error, match="x names both input_0 and input_1"):
        run(biased(("x", "x")), {"x": X})


def test_one_file_of_weights_serves_beside_any_other(tmp_path, caplog):
    save_file({"norm.bias": BIAS, "norm.steps": torch.tensor(3)}, tmp_path / "weights")
    np.savez(tmp_path / "case.npz", args_0=X.numpy())
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "folder" / "args_0.npy", X.numpy())
    binary = biased()
    for case in ("case.npz", "folder"):
        inputs = ttrt.read_inputs([tmp_path / "weights", tmp_path / case], binary)
        assert torch.equal(run(binary, inputs).to_torch(), X - BIAS)
    assert "does not use 1 of its tensors: norm.steps" in caplog.text
    with pytest.raises(ttrt.Error, match=r"case.npz and .*folder both hold args_0"):
        ttrt.read_inputs([tmp_path / name for name in ("weights", "case.npz", "folder")], binary)


def negated(sharding):
    b = ttrt.Builder((2, 2))
    b.output(b.op("neg", b.input((2, 3))))
    binary = b.build()
    binary.programs[0].input_shardings = binary.programs[0].output_shardings = (sharding,)
    return binary


WHOLE = torch.arange(48.0).reshape(8, 6)
SPLITS = {
    (0, 1): (WHOLE[:4], [WHOLE[:2, :3], WHOLE[:2, 3:], WHOLE[2:4, :3], WHOLE[2:4, 3:]]),
    (1, None): (WHOLE[:2], [WHOLE[:2, :3], WHOLE[:2, :3], WHOLE[:2, 3:], WHOLE[:2, 3:]]),
    (0, 0): (WHOLE[:, :3], list(WHOLE[:, :3].split(2))),
}


@pytest.mark.parametrize("sharding", SPLITS, ids=str)
def test_a_whole_tensor_is_split_as_the_binary_records(tmp_path, sharding):
    binary, (whole, shards) = negated(sharding), SPLITS[sharding]
    save_file({"input_0": whole.contiguous()}, tmp_path / "in")
    save_file({"output_0": -whole.contiguous()}, tmp_path / "out")
    wanted = [-shard for shard in shards]
    for inputs in (
        [whole],
        [ttrt.Tensor.from_torch(whole)],
        ttrt.read_inputs(tmp_path / "in", binary),
    ):
        torch.testing.assert_close(run(binary, inputs).shards(), wanted)
    torch.testing.assert_close(read_outputs(tmp_path / "out", binary.programs[0])[0][0], wanted)


def test_a_whole_tensor_is_never_split_by_a_guess():
    with pytest.raises(ttrt.Error, match="does not record how it is sharded"):
        run(negated(None), [WHOLE[:4]])


def test_generated_shards_differ_along_the_recorded_axes():
    (shards,) = ttrt.generate_inputs(negated((1, None)))
    assert shards[0] is shards[1] and not torch.equal(shards[0], shards[2])
