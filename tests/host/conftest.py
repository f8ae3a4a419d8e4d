import pytest

import ttrt
from ttrt.builder import tensor_type


@pytest.fixture
def hosting():
    """Makes a binary whose one op calls `@f` of a host module with these functions."""

    def build(functions, inputs, outputs, mesh_shape=(1, 1), library=None):
        def host_type(array):
            return tensor_type(array.shape, str(array.dtype), "row_major", "host")

        b = ttrt.Builder(mesh_shape)
        b.source = f"module {{ ttcore.cpu_module {{ builtin.module {{{functions}\n}} }} }}"
        b.libraries += [library] if library else []
        refs = [b.input(each.shape, str(each.dtype), "row_major", "host") for each in inputs]
        types = list(map(host_type, outputs))
        b.output(*b.add("cpu", *refs, func_name="f_helper", dylib_id=0, out=types))
        return b.build()

    return build
