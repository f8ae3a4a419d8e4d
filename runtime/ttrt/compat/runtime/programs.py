"""Ask what a program takes, and run it."""

from collections.abc import Sequence

from ttrt.compat.binary import BinaryHandle
from ttrt.compat.runtime.arguments import expect
from ttrt.compat.runtime.debug import DebugStats, registered_hooks
from ttrt.compat.runtime.devices import Device
from ttrt.compat.runtime.tensors import Layout, Tensor, live
from ttrt.errors import Error, located
from ttrt.executor.mesh import Mesh
from ttrt.ir.types import TensorType
from ttrt.tensor.tensor import Tensor as CoreTensor


def get_layout(executable: BinaryHandle, program_index: int, input_index: int) -> Layout:
    binary = expect(executable, BinaryHandle, "executable").core
    program = binary.program(program_index)
    if input_index not in range(count := len(program.inputs)):
        raise Error(f"{binary.name}: {program} has {count} inputs, and no input {input_index}")
    return Layout.of(program.inputs[input_index].type, program.mesh_shape)


def submit(
    device: Device, executable: BinaryHandle, program_index: int, inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Run a program on inputs in its layouts. It may deallocate those that are not retained."""
    binary = expect(executable, BinaryHandle, "executable").core
    program = binary.program(program_index)
    with located(binary.name):
        mesh = expect(device, Device, "device").mesh_for(program.mesh_shape)
        if not isinstance(inputs, list | tuple):
            raise Error(f"the inputs must be a list, not {type(inputs).__name__}")
        if len(inputs) == len(program.inputs):  # If not, the mesh says what the program takes.
            for position, (tensor, ref) in enumerate(zip(inputs, program.inputs, strict=True)):
                with located(f"{program}, input {position}"):
                    _require_laid_out(live(tensor, "it"), ref.type, mesh)
        tensors = [live(tensor, "an input") for tensor in inputs]

    with mesh.engine.lock:
        for handle, core in zip(inputs, tensors, strict=True):
            core.retain = handle.is_kept()
        before = mesh.stats.copy()
        try:
            hooks = registered_hooks(executable, mesh.engine.allow_native_code)
            outputs = mesh.submit(binary, tensors, program.index, hooks=hooks)
        finally:
            for name, count in (mesh.stats - before).items():
                DebugStats.get().increment_stat(name, count)
    return list(map(_output, outputs))


def _require_laid_out(tensor: CoreTensor, wanted: TensorType, mesh: Mesh) -> None:
    """The mesh could convert the tensor, but a card would not."""
    if tensor.on_device and tensor.mesh is not mesh:
        raise Error("it is not on this device; bring it back with to_host, then use to_layout")
    given = tensor.dtype, tensor.layout, tensor.on_device
    if given != (wanted.dtype, wanted.layout, wanted.on_device):
        raise Error(f"it is {tensor.type}, not {wanted}; convert it with get_layout and to_layout")


def _output(tensor: CoreTensor) -> Tensor:
    if not tensor.on_device and not isinstance(tensor.contents.value(), tuple):
        # An aggregated result is one tensor, not one for each device.
        tensor.contents.mesh_shape = None
    return Tensor(tensor)


def wait(
    tensor: Tensor | Sequence[Tensor] = (),
    cq_id: int | None = None,
    *,
    tensors: Sequence[Tensor] = (),
) -> None:
    """Every call has finished by the time it returns, so this only checks its arguments."""
    for each in (*(tensor if isinstance(tensor, list | tuple) else [tensor]), *tensors):
        expect(each, Tensor, "tensor")
