"""`ttrt.common.util`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ttrt
from support import PROGRAMS, normal
from ttrt.common import util

MATMUL = PROGRAMS / "mesh" / "sharded_matmul_1x2.ttnn"


@pytest.fixture
def binary(monkeypatch):
    monkeypatch.delenv("TTRT_SYSTEM", raising=False)
    logger = util.Logger()
    return util.Binary(logger, util.FileManager(logger), str(MATMUL))


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_a_star_import_brings_what_scripts_rely_on():
    names = {}
    exec("from ttrt.common.util import *", names)
    assert {"os", "torch", "ttrt", "Binary", "Logger", "FileManager", "Artifacts"} < set(names)


def test_populated_inputs_run(binary):
    program, device = binary.get_program(0), ttrt.runtime.open_mesh_device()
    program.populate_inputs(torch.ones)
    program.populate_outputs(torch.zeros)
    tensors = [util.create_tensor(shards, program.mesh_shape) for shards in program.input_tensors]
    inputs = util.convert_input_layouts(device, tensors, binary.fbb, 0)
    output = ttrt.runtime.submit(device, binary.fbb, 0, inputs)[0]
    result = util.convert_runtime_to_torch_tensor(ttrt.runtime.to_host(output, untilize=True)[1])
    # Each device sums its own half of the contracted dimension.
    depth = 2 * program.input_tensors[0][0].shape[-1]
    assert torch.equal(result, program.output_tensors[0][0] + depth)


def test_a_binary_is_checked_against_the_chosen_system(binary, monkeypatch):
    assert binary.check_system_desc(None)
    monkeypatch.setenv("TTRT_SYSTEM", "t3k")
    assert binary.check_system_desc(None)
    monkeypatch.setenv("TTRT_SYSTEM", "p150")
    assert not binary.check_system_desc(None, ignore=True)
    with pytest.raises(ttrt.Error, match="for Wormhole_b0, and the system p150 is Blackhole"):
        binary.check_system_desc(None)


def test_errors_and_correlation_agree_with_numpy():
    golden = normal(8, 9)
    actual = golden + normal(8, 9, seed=1) / 4
    atol, _, pcc, text = util.get_atol_rtol_pcc(torch.tensor(golden), torch.tensor(actual), 0, 0)
    assert atol == pytest.approx(np.abs(golden - actual).max())
    assert pcc == pytest.approx(np.corrcoef(golden.ravel(), actual.ravel())[0, 1])
    assert text.endswith(f"PCC: {pcc}")


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(("atol", "pcc"), [(0.1, 1), (0.001, 0)])
def test_constants_correlate_when_they_are_close(size, atol, pcc):
    assert util.get_atol_rtol_pcc(torch.ones(size), torch.ones(size) + 0.01, atol, 0)[2] == pcc


def test_a_logger_writes_its_own_file_at_the_chosen_level(tmp_path, monkeypatch):
    monkeypatch.setenv("TTRT_LOGGER_LEVEL", "WARNING")
    log = util.Logger(tmp_path / "log").get_logger()
    log.info("quiet")
    log.warning("loud")
    log.handlers[0].close()
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.endswith(" - WARNING - loud")


def test_the_file_manager_finds_and_copies(tmp_path):
    files = util.FileManager(util.Logger())
    for name in ("b.ttnn", "a/c.ttnn", "a/d.ttsys"):
        files.create_file(tmp_path / name)
    files.copy_file(tmp_path / "a", tmp_path / "b.ttnn")
    found = files.find_ttnn_binary_paths(tmp_path)
    assert found == [str(tmp_path / name) for name in ("a/b.ttnn", "a/c.ttnn", "b.ttnn")]
    with pytest.raises(ttrt.Error, match="missing"):
        files.copy_file(tmp_path / "a", tmp_path / "missing")


def test_artifacts_have_upstreams_layout_and_cleaning_spares_other_files(binary, tmp_path):
    artifacts = util.Artifacts(binary.logger, artifacts_folder_path=tmp_path)
    binary.get_program(0).populate_inputs(torch.ones)
    artifacts.create_binary_artifacts_folder(binary)
    binary.save(artifacts, SimpleNamespace(system_desc=ttrt.runtime.get_current_system_desc()))
    folder = tmp_path / MATMUL.name
    inputs = {"run/program_0/input_0.pt", "run/program_0/input_1.pt"}
    assert files_under(folder) == {MATMUL.name, "system_desc.ttsys", *inputs}
    assert torch.load(folder / min(inputs), weights_only=True)[0].unique() == 1

    mine = {"model.ttnn", f"{MATMUL.name}/run/notes.txt"}
    for name in mine:
        (tmp_path / name).touch()
    artifacts.clean_artifacts()
    assert files_under(tmp_path) == mine


def test_a_program_takes_upstreams_keywords(binary):
    assert util.Binary.Program(index=0, binary=binary.fbb).name == "main"
