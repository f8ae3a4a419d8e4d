"""`ttrt.runtime`, called as upstream's scripts call it."""

import runpy
import struct

import numpy as np
import pytest
import torch

import ttrt
import ttrt.runtime as rt
from support import ROOT, normal
from ttrt.binary import fbb_as_dict, load_binary_from_bytes
from ttrt.common.util import Binary, convert_input_layouts
from ttrt.runtime import DataType

F32 = DataType.Float32
TILED = rt.test.get_dram_interleaved_tile_layout(F32)
ROWS = rt.test.get_dram_interleaved_row_major_layout(F32)


@pytest.fixture(autouse=True)
def fresh_process_state(monkeypatch):
    monkeypatch.delenv("TTRT_SYSTEM", raising=False)
    yield
    rt.unregister_hooks()
    rt.DebugStats.get().clear()


def opened(*mesh_shape):
    options = rt.MeshDeviceOptions()
    options.mesh_shape = mesh_shape
    return rt.open_mesh_device(options)


def noise(*shape, seed=0):
    return torch.from_numpy(normal(*shape, seed=seed))


def described(x):
    return list(x.shape), list(x.stride()), x.element_size(), Binary.Program.to_data_type(x.dtype)


def owned(x):
    return rt.create_owned_host_tensor(x.data_ptr(), *described(x))


def borrowed(x):
    return rt.create_borrowed_host_tensor(x.data_ptr(), *described(x))


def sharded(shards, mesh_shape, create=rt.create_multi_device_host_tensor):
    return create([x.data_ptr() for x in shards], *described(shards[0]), {}, mesh_shape)


def fetched(tensor):
    results = []
    for shard in rt.to_host(tensor, untilize=True):
        dtype = Binary.Program.from_data_type(shard.get_dtype().name)
        results.append(torch.empty(shard.get_shape(), dtype=dtype))
        rt.memcpy(results[-1].data_ptr(), shard)
    return torch.stack(results)


def loaded(builder):
    return load_binary_from_bytes(builder.to_bytes())


def negate_then_add(mesh_shape=(1, 1)):
    """(-a) + b, which frees both."""
    b = ttrt.Builder(mesh_shape)
    x, y = b.input((2, 3)), b.input((2, 3))
    b.output(b.op("add", b.op("neg", x, location="first"), y))
    b.deallocate(x)
    b.deallocate(y)
    return loaded(b)


def run(device, binary, *inputs):
    return rt.submit(device, binary, 0, convert_input_layouts(device, inputs, binary, 0))


def dram_used(device):
    return device.get_memory_view()[rt.MemoryBufferType.DRAM].total_bytes_allocated_per_bank


def test_the_example_runs_a_compiled_program_on_two_devices(capsys):
    runpy.run_path(f"{ROOT}/examples/upstream_style.py", run_name="__main__")
    assert "output 0 on device 1" in capsys.readouterr().out


# Host tensors


def test_borrowed_tensors_see_later_writes_and_owned_ones_do_not():
    x = torch.zeros(2, 3)
    view, copy, on_device = borrowed(x), owned(x), rt.to_layout(borrowed(x), opened(1, 1), TILED)
    x += 1
    assert [fetched(t).sum() for t in (view, copy, on_device)] == [6, 0, 0]


@pytest.mark.parametrize(
    "view", [np.transpose, np.flip, lambda a: a[1:, ::2], lambda a: np.broadcast_to(a, (2, 4, 5))]
)
def test_owned_tensors_gather_any_stride(view):
    x = view(normal(4, 5))
    tensor = rt.create_owned_host_tensor(
        x.ctypes.data, x.shape, [s // 4 for s in x.strides], 4, F32
    )
    assert tensor.get_data_buffer() == x.tobytes()


@pytest.mark.parametrize("shape", [(), (0, 3)])
@pytest.mark.parametrize("create", [owned, borrowed])
def test_scalars_and_empty_tensors_go_to_a_device_and_back(create, shape):
    x = torch.full(shape, 2.5)
    assert torch.equal(fetched(rt.to_layout(create(x), opened(1, 1), TILED))[0], x)


def test_address_zero_gives_zeros():
    assert rt.create_owned_host_tensor(0, [3], [1], 4, F32).get_data_buffer() == bytes(12)


@pytest.mark.parametrize(
    ("dtype", "given", "held", "read"),
    [
        (torch.float64, [0.5, 1 + 2**-40], F32, [0.5, 1]),
        (torch.float16, [0.5, 257], DataType.BFloat16, [0.5, 256]),
        (torch.int64, [-(2**40), 7, 2**40], DataType.Int32, [-(2**31), 7, 2**31 - 1]),
        (torch.uint64, [7, 2**63 + 1], DataType.UInt32, [7, 2**32 - 1]),
        (torch.int16, [-5, 300], DataType.UInt16, [0, 300]),
        (torch.int8, [-5, 100], DataType.UInt8, [0, 100]),
        (torch.bool, [True, False], DataType.BFloat16, [True, False]),
    ],
)
def test_dtypes_that_a_device_lacks_are_cast_both_ways(dtype, given, held, read):
    x = torch.tensor(given, dtype=dtype)
    tensor, result = owned(x), torch.empty_like(x)
    rt.memcpy(result.data_ptr(), tensor, Binary.Program.to_data_type(dtype))
    assert (tensor.get_dtype(), result.tolist()) == (held, read)


def test_uint32_indices_read_out_as_int64():
    result = torch.zeros(1, dtype=torch.int64)
    source = owned(torch.tensor([2**32 - 1], dtype=torch.uint32))
    rt.memcpy(dst=result.data_ptr(), src=source, dstDataType=DataType.Int64)
    assert result.item() == 2**32 - 1


@pytest.mark.parametrize(("scalar", "code"), [(1.5, "<f"), (-2, "<i"), (2**31, "<I")])
def test_scalar_tensors_hold_raw_bits(scalar, code):
    assert rt.create_scalar_tensor(scalar).get_data_buffer() == struct.pack(code, scalar)


def test_a_tensor_describes_itself():
    x = noise(2, 3, 5)
    tensor = rt.to_layout(owned(x), opened(1, 1), TILED)
    assert tensor.get_tensor_desc() == rt.TensorDesc([2, 3, 5], [15, 5, 1], 4, F32, 2 * 32 * 32)
    assert tensor.get_logical_volume() == 30
    assert tensor.has_layout(TILED) and not tensor.has_layout(ROWS)
    assert tensor.get_data_buffer() == x.numpy().tobytes()


def test_shards_keep_row_major_mesh_order():
    shards = [noise(3, 4, seed=n) for n in range(4)]
    tensor = rt.to_layout(sharded(shards, [2, 2]), opened(2, 2), TILED)
    assert rt.get_num_shards(tensor) == 4
    assert torch.equal(fetched(tensor), torch.stack(shards))
    assert torch.equal(fetched(rt.get_device_tensors(tensor)[2])[0], shards[2])


def test_to_layout_converts_the_dtype():
    device, layout = opened(1, 1), rt.test.get_dram_interleaved_tile_layout
    x = torch.tensor([[64, 1, 0.25]])
    assert fetched(rt.to_layout(owned(x), device, layout(DataType.Int32))).tolist() == [
        [[64, 1, 0]]
    ]
    # Seven bits of mantissa under the exponent of 64 leave steps of 1.
    block = rt.to_layout(owned(x), device, layout(DataType.BFP_BFloat8))
    assert fetched(block).tolist() == [[[64, 1, 0]]]
    assert fetched(rt.to_layout(block, device, ROWS)).tolist() == [[[64, 1, 0]]]


# memcpy


def test_memcpy_goes_to_a_device_and_back_into_borrowed_memory():
    shards, results = [noise(4, 6, seed=n) for n in range(2)], torch.zeros(2, 4, 6)
    on_device = rt.create_empty_tensor(opened(1, 2), ROWS, [4, 6], [6, 1], 4)
    rt.memcpy(on_device, sharded(shards, [1, 2]))
    rt.memcpy(sharded(results, [1, 2], rt.create_multi_device_borrowed_host_tensor), on_device)
    assert torch.equal(results, torch.stack(shards))


def test_memcpy_changes_only_its_destination():
    source = torch.ones(2, 3)
    on_device = rt.to_layout(owned(torch.zeros(2, 3)), opened(1, 1), ROWS)
    (on_host,) = rt.to_host(on_device)
    alias = rt.create_unsafe_borrowed_host_tensor(on_host)
    rt.memcpy(on_host, borrowed(source))
    source += 1
    assert [fetched(t).sum() for t in (on_host, alias, on_device)] == [6, 6, 0]


def test_memcpy_leaves_tiles_in_face_order():
    x = torch.arange(1024.0).reshape(32, 32)
    tiled = rt.to_layout(owned(x), opened(1, 1), TILED)
    by_address, by_tensor = torch.empty(2, 1024)
    rt.memcpy(by_address.data_ptr(), tiled)
    rt.memcpy(borrowed(by_tensor), tiled)
    faces = x.reshape(2, 16, 2, 16).transpose(1, 2).flatten()
    assert torch.equal(by_address, faces) and torch.equal(by_tensor, faces)


# Retaining and freeing


def test_deallocating_returns_device_memory_unless_retained():
    device = opened(1, 1)
    tensor = rt.to_layout(owned(noise(128, 128)), device, TILED, retain=True)
    rt.deallocate_tensor(tensor, force=True)
    assert dram_used(device) == 8192  # 16 tiles of 4096 bytes over 12 banks.
    tensor.set_retain(False)
    rt.deallocate_tensor(tensor)
    assert dram_used(device) == 0


def test_to_layout_frees_an_unretained_source_on_the_device_only():
    device, on_host = opened(1, 1), owned(noise(2, 3))
    tiled = rt.to_layout(on_host, device, TILED)
    rows = rt.to_layout(tiled, device, ROWS)
    assert [t.is_allocated() for t in (on_host, tiled, rows)] == [True, False, True]


def test_a_shared_buffer_is_freed_only_by_force():
    device = opened(1, 1)
    first = rt.to_layout(owned(noise(2, 3)), device, TILED)
    second = rt.to_layout(first, device, TILED)
    rt.deallocate_tensor(second)
    assert first.is_allocated() and dram_used(device) == 4096
    rt.deallocate_tensor(second, force=True)
    assert not first.is_allocated()


def test_a_program_frees_the_inputs_that_are_not_retained():
    device, binary, x, y = opened(1, 1), negate_then_add(), noise(2, 3), noise(2, 3, seed=1)
    inputs = convert_input_layouts(device, [borrowed(x), borrowed(y)], binary, 0)
    inputs[1].set_retain(False)
    (output,) = rt.submit(device=device, executable=binary, program_index=0, inputs=inputs)
    assert torch.equal(fetched(output)[0], y - x)
    assert [t.is_allocated() for t in inputs] == [True, False]
    with pytest.raises(ttrt.Error, match=r"program main, input 1: .* deallocated"):
        rt.submit(device, binary, 0, inputs)


def test_an_aggregated_result_is_one_host_tensor():
    b, x = ttrt.Builder((1, 2)), noise(2, 4)
    parts = b.to_device(b.distribute(b.input((2, 4), layout="row_major", place="host"), [None, 1]))
    b.output(b.aggregate(b.from_device(parts), [None, 1]))
    assert torch.equal(fetched(run(opened(1, 2), loaded(b), borrowed(x))[0]), x[None])


# Machines and devices


def test_with_no_system_any_mesh_opens_and_a_default_one_fits_its_first_program():
    assert rt.get_num_available_devices() == 32
    assert fbb_as_dict(rt.get_current_system_desc())["product_identifier"] == "n150"
    device, x = rt.open_mesh_device(), noise(2, 3)
    assert device.get_mesh_shape() == [1, 1]
    (output,) = run(device, negate_then_add((2, 4)), owned(x), owned(3 * x))
    assert device.get_mesh_shape() == [2, 4]
    assert torch.equal(fetched(output), (3 * x - x).expand(8, 2, 3))


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("system", "shape", "arch", "channels"),
    [("t3k", [2, 4], rt.Arch.WORMHOLE_B0, 12), ("p150", [1, 1], rt.Arch.BLACKHOLE, 8)],
)
def test_a_chosen_system_is_the_machine(
    monkeypatch, tmp_path, from_file, system, shape, arch, channels
):
    monkeypatch.setenv("TTRT_SYSTEM", system)
    if from_file:
        rt.get_current_system_desc().store(tmp_path / "machine.ttsys")
        monkeypatch.setenv("TTRT_SYSTEM", str(tmp_path / "machine.ttsys"))
    device = rt.open_mesh_device(rt.MeshDeviceOptions())
    assert (device.get_mesh_shape(), rt.get_arch()) == (shape, arch)
    assert rt.get_num_available_devices() == shape[0] * shape[1]
    assert device.get_memory_view()[rt.MemoryBufferType.DRAM].num_banks == channels
    assert fbb_as_dict(rt.get_current_system_desc(None, device))["product_identifier"] == system
    with pytest.raises(ttrt.Error, match="fewer than the 32 chips"):
        opened(4, 8)


def test_a_mistyped_system_names_the_variable(monkeypatch):
    monkeypatch.setenv("TTRT_SYSTEM", "n301")
    with pytest.raises(ttrt.Error, match=r"TTRT_SYSTEM: .* choose from n150"):
        rt.get_current_system_desc()


def test_sub_meshes_have_their_parents_devices_and_close_with_it():
    parent = opened(2, 4)
    child = rt.create_sub_mesh_device(parent, mesh_shape=[2, 2], mesh_offset=(0, 1))
    assert child.get_device_ids() == [1, 2, 5, 6]
    rt.reshape_mesh_device(child, [1, 4])
    assert child.get_mesh_shape() == [1, 4]
    rt.close_mesh_device(parent)
    with pytest.raises(ttrt.Error, match="closed"):
        child.get_mesh_shape()


# Hooks and counters


def test_hooks_fire_in_order_until_unregistered():
    device, binary, x, seen = opened(1, 1), negate_then_add(), owned(noise(2, 3)), []
    rt.DebugHooks.get(lambda b, context, op: seen.append(rt.get_op_debug_str(op)))
    rt.DebugHooks.get(
        pre_program=lambda b, context: seen.append(b),
        post_program=lambda b, context: seen.append(rt.get_program_index(context)),
    )
    run(device, binary, x, x)
    rt.unregister_hooks()
    run(device, binary, x, x)
    walked = []
    rt.walk_program(binary, 0, lambda op: walked.append(rt.get_op_debug_str(op)))
    assert seen == [binary, *walked, 0]
    assert "ttnn.neg" in walked[0] and "ttnn.deallocate" in walked[-1]


def test_a_hook_reads_and_replaces_an_intermediate_on_each_device():
    xs, new = [noise(2, 3, seed=n) for n in (1, 2)], [noise(6, seed=n) for n in (3, 4)]
    seen = {}

    def post_op(binary, context, op):
        if "ttnn.deallocate" in rt.get_op_debug_str(op):
            assert rt.get_op_output_tensor(op, context) == {}
            assert rt.retrieve_tensor_from_pool(context, rt.get_op_input_refs(op)[0]) is None
        if "first" in rt.get_op_loc_info(op):
            (ref,) = rt.get_op_output_refs(op)
            assert (ref.get_shape(), ref.get_dtype()) == ([2, 3], F32)
            assert rt.retrieve_tensor_from_pool(context, ref).has_layout(TILED)
            seen.update(rt.get_op_output_tensor(op, context))
            with pytest.raises(ttrt.Error, match="has 2 shards, and the new one has 1"):
                rt.update_tensor_in_pool(context, ref, owned(new[0]))
            with pytest.raises(ttrt.Error, match="dtypes and volumes"):
                rt.update_tensor_in_pool(context, ref, owned(new[0].bfloat16()))
            rt.update_tensor_in_pool(context, ref, sharded(new, [1, 2]))

    rt.DebugHooks.get(post_op=post_op)
    inputs = sharded(xs, [1, 2]), owned(torch.ones(2, 3))
    (output,) = run(opened(1, 2), negate_then_add((1, 2)), *inputs)
    assert torch.equal(torch.cat([fetched(seen[0]), fetched(seen[1])]), -torch.stack(xs))
    assert torch.equal(fetched(output), torch.stack(new).reshape(2, 2, 3) + 1)


def calling(how):
    b = ttrt.Builder()
    callee = b.function("negated")
    callee.output(callee.op("neg", callee.input((2, 3))))
    b.output(*getattr(b, how)(callee, b.input((2, 3))))
    return loaded(b)


def test_the_const_eval_cache_is_counted_and_follows_memcpy():
    device, binary, stats = opened(1, 1), calling("load_cached"), rt.DebugStats.get()
    inputs = [rt.to_layout(owned(torch.ones(2, 3)), device, TILED, True)]
    for _ in range(3):
        rt.submit(device, binary, 0, inputs)
    assert [stats.get_stat(f"ConstEvalCache{n}") for n in ("Miss", "Hit")] == [1, 2]
    stats.clear()
    rt.memcpy(inputs[0], rt.to_host(rt.to_layout(owned(torch.full((2, 3), 5.0)), device, TILED))[0])
    assert fetched(rt.submit(device, binary, 0, inputs)[0]).unique() == -5
    assert [stats.get_stat(f"ConstEvalCache{n}") for n in ("Miss", "Hit")] == [1, 0]


def test_clearing_the_counters_does_not_disturb_a_trace():
    device, binary, stats = opened(1, 1), calling("trace"), rt.DebugStats.get()
    run(device, binary, owned(noise(2, 3)))
    assert stats.get_stat("TraceCacheMiss") == stats.get_stat("CapturedTrace") == 1
    stats.clear()
    run(device, binary, owned(noise(2, 3)))
    assert str(stats) == "DebugStats({'ExecutedTrace': 1})"


# Misuse

X = noise(2, 3)
ROOM = torch.empty(4096)


def on(device, layout=TILED):
    return rt.to_layout(owned(X), device, layout)


def after_closing(device, value):
    rt.close_mesh_device(device)
    return value


MISUSES = {
    "device is closed": lambda d: on(after_closing(d, d)),
    "is closed; open another": lambda d: rt.close_mesh_device(after_closing(d, d)),
    "device was closed": lambda d: rt.to_host(after_closing(d, on(d))),
    "on another device": lambda d: rt.to_layout(on(opened(1, 2)), d, ROWS),
    "input 1: it is not on": lambda d: rt.submit(
        d, negate_then_add(), 0, [on(d), on(opened(1, 2))]
    ),
    "needs a 2x4 mesh": lambda d: run(d, negate_then_add((2, 4)), owned(X), owned(X)),
    "over a 2x1 mesh": lambda d: rt.to_layout(sharded([X, X], [2, 1]), d, TILED),
    "got 1 shards": lambda d: sharded([X], [1, 2]),
    "takes 2 inputs": lambda d: rt.submit(d, negate_then_add(), 0, [on(d)]),
    "must have \\[2, 3\\]": lambda d: run(d, negate_then_add(), owned(X), owned(X.T)),
    "convert it with get_layout": lambda d: rt.submit(d, negate_then_add(), 0, [owned(X)] * 2),
    "Tensor, not torch.Tensor": lambda d: rt.submit(d, negate_then_add(), 0, [X, X]),
    "no input 2": lambda d: rt.get_layout(negate_then_add(), 0, 2),
    "no program 1": lambda d: rt.get_layout(negate_then_add(), 1, 0),
    "only contiguous": lambda d: borrowed(X.T),
    "no Float64": lambda d: borrowed(X.double()),
    "4 bytes, not 2": lambda d: rt.create_owned_host_tensor(X.data_ptr(), [6], [1], 2, F32),
    "differ in rank": lambda d: rt.create_owned_host_tensor(X.data_ptr(), [2, 3], [1], 4, F32),
    "address, .* not 0": lambda d: rt.create_borrowed_host_tensor(0, [2], [1], 4, F32),
    "address, .* not Tensor": lambda d: rt.memcpy(ROOM, owned(X)),
    "as Int32": lambda d: rt.memcpy(ROOM.data_ptr(), owned(X), DataType.Int32),
    "as Float64, use": lambda d: rt.memcpy(ROOM.data_ptr(), on(d, ROWS), DataType.Float64),
    "would overrun": lambda d: rt.memcpy(ROOM.data_ptr(), on(d)),
    "shards differ": lambda d: rt.memcpy(ROOM.data_ptr(), sharded(torch.eye(2), [1, 2])),
    "24 bytes .* 4,096": lambda d: rt.memcpy(on(d), owned(X)),
    "dtypes and padded": lambda d: rt.memcpy(owned(X.int()), owned(X)),
    "must be on the host": lambda d: rt.memcpy(on(d), on(d)),
    "read-only": lambda d: rt.memcpy(rt.get_device_tensors(on(d, ROWS))[0], owned(X)),
    "out of DRAM": lambda d: rt.create_empty_tensor(d, TILED, [2**17, 2**17], [2**17, 1], 4),
    "outside a 1x2": lambda d: rt.create_sub_mesh_device(d, [1, 2], [0, 1]),
    "do not make a 2x2": lambda d: rt.reshape_mesh_device(d, [2, 2]),
    "TTMetal": lambda d: rt.set_current_device_runtime(rt.DeviceRuntime.TTMetal),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_is_explained(message):
    with pytest.raises(ttrt.Error, match=message):
        MISUSES[message](opened(1, 2))


def test_a_hook_can_call_a_host_function_on_other_tensors():
    b, type = ttrt.Builder(), "tensor<2x3xf32>"
    b.source = f"""module {{ ttcore.cpu_module {{ builtin.module {{
      func.func @f(%x: {type}) -> {type} {{
        %y = "ttir.neg"(%x) : ({type}) -> {type}
        return %y : {type}
      }}
    }} }} }}"""
    ref = b.input((2, 3), layout="row_major", place="host")
    b.output(b.op("cpu", ref, func_name="f_helper", out=ref.type))
    x, other, seen = noise(2, 3), noise(2, 3, seed=1), []

    def post_op(_, program, op):
        seen.extend(rt.invoke_cpu_op(program, op, [owned(other)]))
        with pytest.raises(ttrt.Error, match=r"its inputs must be float32\[2, 3\]"):
            rt.invoke_cpu_op(program, op, [owned(noise(3, 2))])

    rt.DebugHooks.get(post_op=post_op)
    (y,) = rt.submit(opened(1, 1), load_binary_from_bytes(b.to_bytes()), 0, [owned(x)])
    assert [fetched(each)[0].tolist() for each in (y, *seen)] == [(-x).tolist(), (-other).tolist()]
