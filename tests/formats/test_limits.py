"""Each bound of limits.py. Past one, the work would never end, so these also show it is not begun.

Those of the reader are in test_reader.py, and that of host memory in tests/device/.
"""

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, load_data, operations, relu, run
from support import run_op
from ttrt import limits
from ttrt.builder import tensor_type
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.ttnn.schemas import binary_schema


def test_file_size(tmp_path):
    with (tmp_path / "sparse.ttnn").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(ttrt.Error, match="the limit is 2 GiB"):
        ttrt.load(file.name)


def test_ops_in_a_file(monkeypatch):
    monkeypatch.setattr(limits, "OPS", 3)
    data = as_data(relu())
    data["programs"] *= 3
    assert len(load_data(data).programs) == 3
    data["programs"] *= 2
    with pytest.raises(ttrt.Error, match="past the limit of 3 ops"):
        load_data(data)


def test_a_million_uses_of_one_op():
    data = as_data(relu())
    operations(data)[:] *= 1000
    data["programs"] *= 1000
    with pytest.raises(ttrt.Error, match="expand to far more than the file holds"):
        ttrt.load(encode(binary_schema(), data))


def test_ops_that_share_a_long_text():
    data = as_data(relu())
    shared = {"debug_info": " " * 100_000}
    operations(data)[:] = [operations(data)[0] | shared for _ in range(100)]
    with pytest.raises(ttrt.Error, match="its ops share text"):
        ttrt.load(encode(binary_schema(), data))


def nested(depth, call):
    """`depth` programs, of which each but the last uses `call(caller, callee)` on the next."""
    b = ttrt.Builder()
    programs = [b, *(b.function(f"f{level}") for level in range(1, depth))]
    programs[-1].output(programs[-1].op("ones", shape=[1]))
    for caller, callee in zip(programs[-2::-1], programs[::-1], strict=False):
        call(caller, callee)
    return b


@pytest.mark.parametrize("how", ["call", "load_cached"])
def test_call_depth(how):
    def call(caller, callee):
        caller.output(*getattr(caller, how)(callee))

    assert run(nested(limits.CALL_DEPTH, call).build()).to_torch().tolist() == [1]
    with pytest.raises(ttrt.Error, match="nest past the limit of 64"):
        nested(limits.CALL_DEPTH + 1, call).build()


def test_calls_that_fan_out():
    with pytest.raises(ttrt.Error, match="its calls run past the limit of 1,000,000 ops"):
        nested(60, lambda caller, callee: [caller.call(callee) for _ in range(2)]).build()


def test_traces_that_fan_out():
    def execute_twice(caller, callee):
        id = caller.op("begin_trace_capture", out=tensor_type((), "uint32", "row_major", "host"))
        caller.call(callee)
        for name in ("end_trace_capture", "execute_trace", "execute_trace"):
            caller.add(name, id)

    with pytest.raises(ttrt.Error, match="its calls run past the limit of 1,000,000 ops"):
        nested(60, execute_twice).build()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([1] * 25, "rank 25, and the limit is 24"),
        ([2**31 - 1] * 10_000, "rank 10000"),
        ([2**20, 2**20 + 1], r"limit of 2\^40 elements"),
        ([0, 2**30, 2**30, 2**30], r"limit of 2\^40 elements"),  # Its strides would overflow.
        ([2, -3], "negative size"),
    ],
)
def test_shapes(shape, message):
    data = as_data(relu())
    data["programs"][0]["inputs"][0]["desc"]["shape"] = shape
    with pytest.raises(ttrt.Error, match=message):
        load_data(data)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [(32, 33, "limit of 1024"), (2**30, 2**30, "limit of 1024"), (0, 1, "two positive sizes")],
)
def test_meshes(rows, columns, message):
    data = as_data(relu())
    data["programs"][0]["mesh_shape"] = {"y": rows, "x": columns}
    with pytest.raises(ttrt.Error, match=message):
        load_data(data)
    with pytest.raises(ttrt.Error, match=message):
        ttrt.open_mesh((rows, columns))


def pool(channels, stride, padding):
    return run_op(
        "avg_pool2d",
        np.ones((1, 1, 16, channels), np.float32),
        **{"batch_size": 1, "input_height": 4, "input_width": 4, "channels": channels},
        **{"kernel_size": [2, 2], "stride": [stride] * 2, "dilation": [1, 1], "padding": padding},
        **{"ceil_mode": False, "count_include_pad": True},
    )


def test_window_geometry():
    assert pool(1, 4 + limits.WINDOW_OVERREACH, [0, 0]).item() == 1
    with pytest.raises(ttrt.Error, match="4,101 is out of all proportion"):
        pool(1, 5 + limits.WINDOW_OVERREACH, [0, 0])


def test_padding_that_no_window_needs():
    with pytest.raises(ttrt.Error, match="out of all proportion to its input and result"):
        pool(4096, 4000, [4000, 4000, 0, 0])
