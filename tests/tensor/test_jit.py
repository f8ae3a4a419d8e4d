"""numba's cache of kernels."""

import importlib.util
import sys

from ttrt.tensor import jit


def _load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_a_kernel_is_compiled_again_when_a_file_that_it_imports_changes(tmp_path, monkeypatch):
    (tmp_path / "ttrt").mkdir()
    (tmp_path / "kernels.py").write_text(
        "from ttrt.tensor.jit import kernel\n"
        "from ttrt.sizes import SIZE\n"
        "@kernel()\n"
        "def size(): return SIZE\n"
    )
    monkeypatch.setattr(jit, "_LIBRARY", tmp_path)
    for size, hits in (16, 0), (16, 1), (32, 0):
        (sizes := tmp_path / "ttrt/sizes.py").write_text(f"SIZE = {size}  {'#' * size}\n")
        monkeypatch.setitem(sys.modules, "ttrt.sizes", _load(sizes))
        jit._stamp.cache_clear()
        monkeypatch.setitem(sys.modules, "kernels", kernels := _load(tmp_path / "kernels.py"))
        assert (kernels.size(), kernels.size.stats.cache_hits.total()) == (size, hits)
