"""The names by which upstream's tests, explorer, builder and chisel reach the runtime."""

import os
import subprocess
import sys

import pytest

import ttrt
from support import PROGRAMS
from ttrt.common import check, perf, query, read, run
from ttrt.common.api import API
from ttrt.common.util import Binary, FileManager, Logger, SystemDesc

MATMUL = PROGRAMS / "mesh" / "sharded_matmul_1x2.ttnn"


def python(code, *more_folders):
    """Runs `code` with those folders at the very end of the path."""
    extend = f"import sys; sys.path += {list(map(os.fspath, more_folders))}\n"
    done = subprocess.run([sys.executable, "-c", extend + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_each_command_has_a_module_of_its_own():
    found = check.Check, perf.Perf, query.Query, read.Read, run.Run
    assert found == (API.Check, API.Perf, API.Query, API.Read, API.Run)


def test_the_explorer_finds_the_module_in_a_binarys_dictionary():
    logger = Logger()
    binary = Binary(logger, FileManager(logger), MATMUL)
    assert binary.fbb_dict["programs"][0]["name"] == binary.get_program(0).name
    assert "func.func" in binary.fbb_dict["mlir"]["source"]


def test_a_saved_descriptor_opens_as_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TTRT_SYSTEM", "n300")
    ttrt.runtime.get_current_system_desc().store(tmp_path / "n300.ttsys")
    logger = Logger()
    saved = SystemDesc(logger, FileManager(logger), tmp_path / "n300.ttsys")
    assert len(saved.fbb_dict["system_desc"]["chip_desc_indices"]) == 2


def test_the_native_bindings_name_gives_the_same_objects():
    from _ttmlir_runtime.binary import Binary
    from _ttmlir_runtime.runtime import CallbackContext, test

    import _ttmlir_runtime

    assert isinstance(_ttmlir_runtime.binary.load_binary_from_path(MATMUL), Binary)
    assert (CallbackContext, test) == (ttrt.runtime.CallbackContext, ttrt.runtime.test)


def test_real_bindings_win_even_from_later_on_the_path(tmp_path):
    # Bytecode stands in for the extension, which only a build of tt-mlir makes.
    (tmp_path / "real.py").write_text("origin = 'real'")
    compiled = tmp_path / "_ttmlir_runtime.pyc"
    code = f"""
import py_compile
py_compile.compile({os.fspath(tmp_path / "real.py")!r}, {os.fspath(compiled)!r})
import _ttmlir_runtime
print(_ttmlir_runtime.origin, "ttrt" in sys.modules)
"""
    assert python(code, tmp_path) == "real False"


def test_a_wrong_argument_is_named_as_a_script_knows_it():
    with pytest.raises(ttrt.Error, match=r"be a ttrt\.binary\.Binary, not ttrt\.runtime\.Tensor"):
        ttrt.runtime.set_compatible_device_runtime(ttrt.runtime.create_scalar_tensor(1))
